/* steps STRIDE: kill -9 a client within its calls, at every STRIDEth instruction of each. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/verbs/fixture/cm.h"

enum {
	MAX_STEPS = 100000
};

struct call {
	const char *name;
	int (*make)(struct rdma_cm_id *id);
	bool is_connected;
};

static struct round {
	const struct call *call;
	long steps;
	_Atomic uint16_t port;
	bool has_returned;
} * shared;

static void be_killed(void *arg)
{
	struct round *round = arg;

	await(round->port, "the server does not listen");

	struct rdma_cm_id *id = dial(new_channel(), "127.0.0.1", round->port);

	hear(id->channel, CONNECT_RESPONSE, 0);
	if (round->call->is_connected)
		must(rdma_establish(id));
	must(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	must(raise(SIGSTOP));
	must(round->call->make(id));
	round->has_returned = true;
	pause();
}

static void kill_within(const struct round *round, pid_t client)
{
	assert_true(WIFSTOPPED(child_wait(client)));
	for (long left = round->steps; left && !round->has_returned; left--) {
		must(ptrace(PTRACE_SINGLESTEP, client, NULL, NULL));
		assert_true(WIFSTOPPED(child_wait(client)));
	}
	must(kill(client, SIGKILL));
	assert_true(WIFSIGNALED(child_wait(client)));
}

static void hear_refusal_or_connection(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	require(is_readable(channel->fd, PATIENCE_MS), "the client's end went unnoticed");
	must(rdma_get_cm_event(channel, &event));
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		hear(channel, DISCONNECTED, 0);
	else
		assert_string_equal(rdma_event_str(event->event), "RDMA_CM_EVENT_REJECTED");
	must(rdma_ack_cm_event(event));
}

static void survive(void *arg)
{
	struct round *round = arg;
	pid_t client = child_start(be_killed, round);
	struct rdma_event_channel *channel = new_channel();

	round->port = port_of(listen_at(channel, "127.0.0.1", 0));
	must(rdma_accept(hear(channel, CONNECT_REQUEST, 0).event.id,
			 &(struct rdma_conn_param){ .qp_num = 2 }));
	if (round->call->is_connected)
		hear(channel, ESTABLISHED, 0);
	kill_within(round, client);
	if (round->call->is_connected)
		hear(channel, DISCONNECTED, 0);
	else
		hear_refusal_or_connection(channel);
}

static void step_through(const struct call *call, long stride)
{
	long steps = 0;

	do {
		*shared = (struct round){ .call = call, .steps = steps += stride };
		require(steps < MAX_STEPS, "%s does not return", call->name);
		require(!child_wait(child_start(survive, shared)), "it was step %ld of %s", steps,
			call->name);
	} while (!shared->has_returned);
	printf("%s: %ld kills\n", call->name, steps / stride);
}

int main(int argc, char **argv)
{
	static const struct call calls[] = { { "rdma_establish", rdma_establish, false },
					     { "rdma_disconnect", rdma_disconnect, true },
					     { "rdma_destroy_id", rdma_destroy_id, true } };

	abort_on_failure();
	require(argc == 2, "give the stride");
	shared = map_shared(sizeof(*shared));
	for_each_row(call, calls)
		step_through(call, strtol(argv[1], NULL, 10));
	return 0;
}
