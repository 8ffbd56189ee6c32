/*
 * connections server|client COUNT ADDRESS: make that many rdma_cm connections between two
 * processes. Each side prints a line when all are established. At SIGUSR1 the server destroys them
 * all at once. The client exits when each of its ids has had its DISCONNECTED event.
 */
#include <signal.h>

#include "tests/harness/verbs/cm.h"

enum {
	PORT = 7471,
	AT_ONCE = 50, /* below the listener's backlog */
	MAX_IDS = 20000,
	/* A DREQ to another host that found its socket full is sent again after 4.3 s. */
	DISCONNECT_MS = 30000
};

static struct rdma_cm_id *ids[MAX_IDS];

static void announce(const char *state)
{
	puts(state);
	fflush(stdout);
}

static struct rdma_cm_event next_event(struct rdma_event_channel *channel, int within_ms)
{
	struct rdma_cm_event *event;

	require(is_readable(channel->fd, within_ms), "no event came");
	must(rdma_get_cm_event(channel, &event));

	struct rdma_cm_event copy = *event;

	must(rdma_ack_cm_event(event));
	return copy;
}

static void run_server(struct rdma_event_channel *channel, unsigned int count, const char *ip)
{
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	listen_at(channel, ip, PORT);
	announce("listening");
	for (unsigned int established = 0; established < count;) {
		struct rdma_cm_event event = next_event(channel, TIMEOUT_MS);

		if (event.event == RDMA_CM_EVENT_ESTABLISHED)
			ids[established++] = event.id;
		else
			must(rdma_accept(event.id, &(struct rdma_conn_param){ .qp_num = 2 }));
	}
	announce("established");
	sigwait(&signals, &number);
	for (unsigned int i = 0; i < count; i++)
		destroy_id(&ids[i]);
}

static void run_client(struct rdma_event_channel *channel, unsigned int count, const char *ip)
{
	for (unsigned int i = 0; i < count; i++) {
		ids[i] = new_id(channel, RDMA_PS_TCP);
		resolve_peer(ids[i], ip, PORT);
	}
	for (unsigned int i = 0; i < count + AT_ONCE; i++) {
		if (i < count)
			must(rdma_connect(ids[i], &(struct rdma_conn_param){ .qp_num = 2 }));
		if (i >= AT_ONCE)
			must(rdma_establish(
				expect_cm_event(channel, CONNECT_RESPONSE, 0).event.id));
	}
	announce("established");
	for (unsigned int i = 0; i < count; i++) {
		struct rdma_cm_event event = next_event(channel, DISCONNECT_MS);

		assert_int_equal(event.event, RDMA_CM_EVENT_DISCONNECTED);
		destroy_id(&event.id);
	}
	announce("disconnected");
}

int main(int argc, char **argv)
{
	abort_on_failure();
	require(argc == 4, "give server or client, the number of connections, and the address");

	unsigned int count = strtoul(argv[2], NULL, 10);

	assert_in_range(count, AT_ONCE, MAX_IDS);
	(strcmp(argv[1], "server") ? run_client : run_server)(new_channel(), count, argv[3]);
	return 0;
}
