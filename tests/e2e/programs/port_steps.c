/*
 * port-steps STEP...: open every device, and take the steps in order. Each but the first two prints
 * one line.
 *
 *   !COMMAND    run a shell command, which must succeed
 *   stop        stop this process until it is continued
 *   events      the async events that are waiting now, as in 0:PORT_ERR for softnic0
 *   await       the same, once there is one
 *   states      the state of each port
 *   gids=N      the IPv4 GIDs of softnicN, with their indexes
 *   write=AB    the status of a WRITE from a new QP of softnicA to one of softnicB
 *   resolve=IP  the event that rdma_resolve_addr() ends in within 300 ms; an id that fails is used
 * again churn=FILE  use low descriptors as a shell does, until FILE exists reach=IP    the device
 * on which a listener on the wildcard, made at the start, gets a request
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	MAX_DEVICES = 8,
	GIDS = 16,
	RESOLVE_TIMEOUT_MS = 300,
	REACH_TRIES = 100
};

static struct fixture devices[MAX_DEVICES];
static int device_count;
static struct rdma_cm_id *listener;

static void print_events(int timeout_ms)
{
	static const char *const names[] = { [IBV_EVENT_PORT_ERR] = "PORT_ERR",
					     [IBV_EVENT_PORT_ACTIVE] = "PORT_ACTIVE",
					     [IBV_EVENT_GID_CHANGE] = "GID_CHANGE" };
	struct pollfd polled[MAX_DEVICES];

	for (int i = 0; i < device_count; i++)
		polled[i] = (struct pollfd){ devices[i].context->async_fd, POLLIN, 0 };
	poll(polled, device_count, timeout_ms);
	printf("events:");
	for (int i = 0; i < device_count; i++) {
		struct ibv_async_event event;

		while (poll(&polled[i], 1, 0) > 0) {
			must(ibv_get_async_event(devices[i].context, &event));
			require(event.event_type <= IBV_EVENT_GID_CHANGE &&
					names[event.event_type] &&
					event.element.port_num == DEVICE_PORT,
				"the event %s", ibv_event_type_str(event.event_type));
			printf(" %d:%s", i, names[event.event_type]);
			ibv_ack_async_event(&event);
		}
	}
}

static void print_states(void)
{
	printf("states:");
	for (int i = 0; i < device_count; i++) {
		struct ibv_port_attr attr;

		must(ibv_query_port(devices[i].context, DEVICE_PORT, &attr));
		printf(" %s", attr.state == IBV_PORT_ACTIVE ? "ACTIVE" : "DOWN");
	}
}

static void print_gids(struct ibv_context *context)
{
	printf("gids:");
	for (int index = 0; index < GIDS; index++) {
		char text[INET_ADDRSTRLEN];
		union ibv_gid gid;

		must(ibv_query_gid(context, DEVICE_PORT, index, &gid));
		if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&gid))
			printf(" %d=%s", index,
			       inet_ntop(AF_INET, gid.raw + 12, text, sizeof(text)));
	}
}

static void print_write(struct fixture *from, struct fixture *to)
{
	struct end a, b;
	struct ibv_wc wc;

	end_open(&a, from->pd, NULL);
	end_open(&b, to->pd, NULL);
	a.has_no_retry = true;
	end_connect_both(&a, &b);
	post_remote(&a, IBV_WR_RDMA_WRITE, end_address(&b), 64);
	await(ibv_poll_cq(a.cq, 1, &wc), "the WRITE never ended");
	printf("write: %s",
	       wc.status == IBV_WC_RETRY_EXC_ERR ? "lost" : ibv_wc_status_str(wc.status));
	end_close(&a);
	end_close(&b);
}

static void print_resolve(const char *ip)
{
	static struct rdma_cm_id *id;
	struct rdma_cm_event *event;

	if (!id)
		id = new_id(listener->channel, RDMA_PS_TCP);
	must(rdma_resolve_addr(id, NULL, address_of(ip, 1), RESOLVE_TIMEOUT_MS));
	must(rdma_get_cm_event(id->channel, &event));
	printf("resolve: %s %s", rdma_event_str(event->event), strerrorname_np(-event->status));

	bool has_failed = event->status;

	rdma_ack_cm_event(event);
	if (!has_failed)
		destroy_id(&id);
}

static void churn_descriptors(const char *path)
{
	int source = open("/dev/null", O_RDONLY), lowest = dup(source);

	while (access(path, F_OK)) {
		close(lowest);
		close(STDIN_FILENO);
		assert_int_equal(dup(source), STDIN_FILENO);
		assert_int_equal(dup2(source, lowest), lowest);
	}
	printf("churn: ok");
}

/* As on hardware, a listener learns of a new address a moment after the address has come. */
static void print_reach(const char *ip)
{
	struct rdma_event_channel *channel = new_channel();

	for (int tries = 0; tries < REACH_TRIES; tries++) {
		struct rdma_cm_id *id = request_connection(channel, ip, port_of(listener));
		struct pollfd polled[] = { { listener->channel->fd, POLLIN, 0 },
					   { channel->fd, POLLIN, 0 } };

		poll(polled, 2, -1);
		if (polled[0].revents) {
			printf("reach: %s", expect_cm_event(listener->channel, CONNECT_REQUEST, 0)
						    .event.id->verbs->device->name);
			return;
		}
		destroy_id(&id);
		usleep(100 * 1000);
	}
	printf("reach: none");
}

static void print_step(const char *name, const char *value)
{
	if (!strcmp(name, "events") || !strcmp(name, "await"))
		print_events(strcmp(name, "await") ? 0 : -1);
	else if (!strcmp(name, "states"))
		print_states();
	else if (value && !strcmp(name, "gids"))
		print_gids(devices[value[0] - '0'].context);
	else if (value && !strcmp(name, "write"))
		print_write(&devices[value[0] - '0'], &devices[value[1] - '0']);
	else if (value && !strcmp(name, "resolve"))
		print_resolve(value);
	else if (value && !strcmp(name, "churn"))
		churn_descriptors(value);
	else if (value && !strcmp(name, "reach"))
		print_reach(value);
	else
		fail_msg("there is no step %s", name);
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct ibv_device **list = ibv_get_device_list(&device_count);

	abort_on_failure();
	alarm(WATCHDOG_SECONDS);
	setlinebuf(stdout);
	for (int i = 0; i < device_count; i++)
		fixture_open_device(&devices[i], list[i]->name);
	ibv_free_device_list(list);
	listener = listen_at(new_channel(), "0.0.0.0", 0);
	for (int i = 1; i < argc; i++) {
		char *value = argv[i];

		if (value[0] == '!') {
			must(system(value + 1)); /* NOLINT(cert-env33-c): running it is the step. */
		} else if (!strcmp(value, "stop")) {
			raise(SIGSTOP);
		} else {
			const char *name = strsep(&value, "=");

			print_step(name, value);
		}
	}
	return 0;
}
