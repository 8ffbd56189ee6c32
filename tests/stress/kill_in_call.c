/*
 * kill-in-call STRIDE: kill -9 a peer within its rdma_cm calls, at every STRIDEth instruction of
 * each call.
 */
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	MAX_STEPS = 100000
};

struct call {
	const char *name;
	int (*make)(struct rdma_cm_id *id);
	enum {
		REQUESTED,
		ANSWERED,
		CONNECTED
	} stage; /* at REQUESTED the server makes the call, and later the client */
};

static struct round {
	const struct call *call;
	long steps;
	_Atomic uint16_t port;
	bool has_returned;
} * shared;

static int accept_request(struct rdma_cm_id *id)
{
	return rdma_accept(id, &(struct rdma_conn_param){ .qp_num = 2 });
}

static int reject_request(struct rdma_cm_id *id)
{
	return rdma_reject(id, NULL, 0);
}

static struct rdma_cm_id *start_server(struct round *round)
{
	struct rdma_event_channel *channel = new_channel();

	round->port = port_of(listen_at(channel, "127.0.0.1", 0));

	struct rdma_cm_id *id = expect_cm_event(channel, CONNECT_REQUEST, 0).event.id;

	if (round->call->stage >= ANSWERED)
		must(accept_request(id));
	if (round->call->stage == CONNECTED)
		expect_cm_event(channel, ESTABLISHED, 0);
	return id;
}

static struct rdma_cm_id *start_client(struct round *round)
{
	await(round->port, "the server does not listen");

	struct rdma_cm_id *id = request_connection(new_channel(), "127.0.0.1", round->port);

	if (round->call->stage >= ANSWERED)
		expect_cm_event(id->channel, CONNECT_RESPONSE, 0);
	if (round->call->stage == CONNECTED)
		must(rdma_establish(id));
	return id;
}

static void run_victim(void *arg)
{
	struct round *round = arg;
	struct rdma_cm_id *id =
		round->call->stage == REQUESTED ? start_server(round) : start_client(round);

	must(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	must(raise(SIGSTOP));
	must(round->call->make(id));
	round->has_returned = true;
	pause();
}

static void kill_within(const struct round *round, pid_t victim)
{
	assert_true(WIFSTOPPED(child_wait(victim)));
	for (long left = round->steps; left && !round->has_returned; left--) {
		must(ptrace(PTRACE_SINGLESTEP, victim, NULL, NULL));
		assert_true(WIFSTOPPED(child_wait(victim)));
	}
	must(kill(victim, SIGKILL));
	assert_true(WIFSIGNALED(child_wait(victim)));
}

/* The handshake may have gone one step further. */
static void expect_rejection_or_disconnect(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	require(is_readable(channel->fd, TIMEOUT_MS), "the peer's end went unnoticed");
	must(rdma_get_cm_event(channel, &event));
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		expect_cm_event(channel, DISCONNECTED, 0);
	else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE)
		expect_cm_event(channel, REJECTED, REJECTED_BY_PROGRAM);
	else
		assert_string_equal(rdma_event_str(event->event), "RDMA_CM_EVENT_REJECTED");
	must(rdma_ack_cm_event(event));
}

static void run_survivor(void *arg)
{
	struct round *round = arg;
	pid_t victim = child_start(run_victim, round);
	struct rdma_cm_id *id =
		round->call->stage == REQUESTED ? start_client(round) : start_server(round);

	kill_within(round, victim);
	if (round->call->stage == CONNECTED)
		expect_cm_event(id->channel, DISCONNECTED, 0);
	else
		expect_rejection_or_disconnect(id->channel);
}

static void step_through(const struct call *call, long stride)
{
	long steps = 0;

	do {
		*shared = (struct round){ .call = call, .steps = steps += stride };
		require(steps < MAX_STEPS, "%s does not return", call->name);
		require(!child_wait(child_start(run_survivor, shared)), "it was step %ld of %s",
			steps, call->name);
	} while (!shared->has_returned);
	printf("%s: %ld kills\n", call->name, steps / stride);
}

/* A single step that wakes another core takes three times as long. */
static void keep_to_one_core(void)
{
	cpu_set_t cores;

	CPU_ZERO(&cores);
	CPU_SET(sched_getcpu(), &cores);
	must(sched_setaffinity(0, sizeof(cores), &cores));
}

int main(int argc, char **argv)
{
	static const struct call calls[] = { { "rdma_accept", accept_request, REQUESTED },
					     { "rdma_reject", reject_request, REQUESTED },
					     { "rdma_establish", rdma_establish, ANSWERED },
					     { "rdma_disconnect", rdma_disconnect, CONNECTED },
					     { "rdma_destroy_id", rdma_destroy_id, CONNECTED } };

	abort_on_failure();
	require(argc == 2, "give the stride");
	keep_to_one_core();
	shared = map_shared(sizeof(*shared));
	for_each_row(call, calls)
		step_through(call, strtol(argv[1], NULL, 10));
	return 0;
}
