/* What a program has posted or seen stays true, however its process then ends. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/explanations.h"
#include "tests/harness/verbs/fixture.h"
#include "tests/harness/verbs/process.h"
#include "tests/harness/verbs/work.h"

enum {
	MANY_QPS = 48, /* more than have a record for their ACK at one time */
	BURST = 19,    /* enough posts to be taken for a stream, and fewer than a batch */
	WARM_UP_MS = 5
};

enum ending {
	BY_KILL,
	BY_EXECL,
	BY_EXECLP,
	BY_EXECLE,
	BY_EXECV,
	BY_EXECVP,
	BY_EXECVPE,
	BY_EXECVE,
	BY_EXECVEAT,
	BY_FEXECVE,
	ENDINGS
};

static struct shared_state {
	unsigned int qp_count;
	enum ending ending;
	struct address parent[MANY_QPS], child[MANY_QPS];
	atomic_bool child_is_connected, parent_is_connected, child_is_polling, parent_is_stopped;
} * shared_state;

static struct end ends[MANY_QPS];

/* The shell's exit status shows that its arguments and its environment arrived. */
static void end_process(void)
{
	char *argv[] = { "sh", "-c", "exit $STATUS", NULL }, *envp[] = { "STATUS=7", NULL };

	switch (shared_state->ending) {
	case BY_EXECL:
		execl("/bin/sh", argv[0], argv[1], argv[2], NULL);
		break;
	case BY_EXECLP:
		execlp("sh", argv[0], argv[1], argv[2], NULL);
		break;
	case BY_EXECLE:
		execle("/bin/sh", argv[0], argv[1], argv[2], NULL, envp);
		break;
	case BY_EXECV:
		execv("/bin/sh", argv);
		break;
	case BY_EXECVP:
		execvp("sh", argv);
		break;
	case BY_EXECVPE:
		execvpe("sh", argv, envp);
		break;
	case BY_EXECVE:
		execve("/bin/sh", argv, envp);
		break;
	case BY_EXECVEAT:
		execveat(AT_FDCWD, "/bin/sh", argv, envp, 0);
		break;
	case BY_FEXECVE:
		fexecve(open("/bin/sh", O_RDONLY), argv, envp);
		break;
	default:
		break;
	}
	raise(SIGKILL);
}

static int wanted_status(enum ending ending)
{
	bool inherits = ending == BY_EXECL || ending == BY_EXECLP || ending == BY_EXECV ||
			ending == BY_EXECVP;

	return ending == BY_KILL ? SIGKILL : W_EXITCODE(inherits ? 6 : 7, 0);
}

/* A NIC holds packets back only for a program that polls. */
static void poll_for_a_while(struct end *end)
{
	struct ibv_wc wc;

	for (int64_t end_ms = now_ms() + WARM_UP_MS; now_ms() < end_ms;)
		assert_int_equal(ibv_poll_cq(end->cq, 1, &wc), 0);
}

static void connect_child(void)
{
	static struct fixture fixture;

	setenv("STATUS", "6", true);
	fixture_open(&fixture);
	for (unsigned int i = 0; i < shared_state->qp_count; i++) {
		end_open(&ends[i], fixture.pd, NULL);
		end_connect(&ends[i], shared_state->parent[i]);
		post_recv(&ends[i], sizeof(uint64_t));
		shared_state->child[i] = end_address(&ends[i]);
	}
	shared_state->child_is_connected = true;
	await(shared_state->parent_is_connected, "the parent did not connect");
	poll_for_a_while(&ends[0]);
	shared_state->child_is_polling = true;
}

static pid_t start_child(struct fixture *fixture, void (*body)(void *arg), unsigned int qp_count,
			 enum ending ending)
{
	*shared_state = (struct shared_state){ .qp_count = qp_count, .ending = ending };
	for (unsigned int i = 0; i < qp_count; i++) {
		end_open(&ends[i], fixture->pd, NULL);
		shared_state->parent[i] = end_address(&ends[i]);
	}

	pid_t child = child_start(body, NULL);

	await(shared_state->child_is_connected, "the child did not connect");
	for (unsigned int i = 0; i < qp_count; i++)
		end_connect(&ends[i], shared_state->child[i]);
	for (int i = 0; i < BURST; i++)
		post_recv(&ends[0], sizeof(uint64_t));
	shared_state->parent_is_connected = true;
	await(shared_state->child_is_polling, "the child does not poll");
	return child;
}

static void finish_child(pid_t child)
{
	assert_int_equal(child_wait(child), wanted_status(shared_state->ending));
	for (unsigned int i = 0; i < shared_state->qp_count; i++)
		end_close(&ends[i]);
}

static void post_a_burst_and_end(void *arg)
{
	(void)arg;
	connect_child();
	for (int i = 0; i < BURST; i++)
		post_send(&ends[0], sizeof(uint64_t), 0);
	end_process();
}

static void expect_burst(struct fixture *fixture, enum ending ending)
{
	pid_t child = start_child(fixture, post_a_burst_and_end, 1, ending);

	for (int i = 0; i < BURST; i++)
		expect_completion(&ends[0], IBV_WC_SUCCESS);
	finish_child(child);
}

static void a_burst_arrives_though_exec_follows_it(void **state)
{
	for (enum ending ending = BY_EXECL; ending < ENDINGS; ending++)
		expect_burst(*state, ending);
}

static void a_burst_by_shared_memory_arrives_though_a_kill_follows_it(void **state)
{
	for (int round = 0; round < 5; round++)
		expect_burst(*state, BY_KILL);
}

static void traffic_goes_on_after_a_failed_exec(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	assert_int_equal(execl("/nowhere", "nothing", NULL), -1);
	assert_int_equal(errno, ENOENT);
	exchange(&fixture->a, &fixture->b, BUFFER_BYTES, 0);
}

static void see_every_message_and_end(void *arg)
{
	(void)arg;
	connect_child();
	for (unsigned int i = 0; i < shared_state->qp_count; i++)
		expect_completion(&ends[i], IBV_WC_SUCCESS);
	end_process();
}

static void sends_on_many_qps_succeed_though_their_receiver_is_killed(void **state)
{
	for (int round = 0; round < 3; round++) {
		pid_t child = start_child(*state, see_every_message_and_end, MANY_QPS, BY_KILL);

		/* The messages pile up, so that the child receives them in one batch. */
		kill(child, SIGSTOP);
		assert_true(WIFSTOPPED(child_wait(child)));
		for (int i = 0; i < MANY_QPS; i++)
			post_send(&ends[i], sizeof(uint64_t), 0);
		poll_for_a_while(&ends[0]);
		kill(child, SIGCONT);
		for (int i = 0; i < MANY_QPS; i++)
			expect_completion(&ends[i], IBV_WC_SUCCESS);
		finish_child(child);
	}
}

enum {
	RC_END,
	UC_END,
	FLOOD_MESSAGES = 200 /* of 64 KiB, which is more than any ring or socket holds */
};

static void open_rc_and_uc(struct address *own, const struct address *peers, atomic_bool *is_ready,
			   const atomic_bool *is_peer_ready)
{
	static struct fixture fixture;

	fixture_open(&fixture);
	end_open(&ends[RC_END], fixture.pd, NULL);
	end_open(&ends[UC_END], fixture.pd,
		 &(struct end_options){ .type = IBV_QPT_UC, .depth = FLOOD_MESSAGES });
	post_recv(&ends[RC_END], sizeof(uint64_t));
	for (int i = RC_END; i <= UC_END; i++)
		own[i] = end_address(&ends[i]);
	*is_ready = true;
	await(*is_peer_ready, "the peer has no QPs");
	for (int i = RC_END; i <= UC_END; i++)
		end_connect(&ends[i], peers[i]);
}

/* The delay lets the child fill the link before it sees the requests. */
static void fill_the_link_then_see_a_message_and_end(void *arg)
{
	(void)arg;
	setenv("SOFTNIC_FAULT", "delay=300ms,dir=in", true);
	open_rc_and_uc(shared_state->child, shared_state->parent, &shared_state->child_is_connected,
		       &shared_state->parent_is_connected);
	shared_state->child_is_polling = true;
	await(shared_state->parent_is_stopped, "the requester was not stopped");
	for (int i = 0; i < FLOOD_MESSAGES; i++)
		post_remote(&ends[UC_END], IBV_WR_RDMA_WRITE, shared_state->parent[UC_END],
			    BUFFER_BYTES);
	expect_completion(&ends[RC_END], IBV_WC_SUCCESS);
	raise(SIGKILL);
}

static void read_add_and_send_then_stop(void *arg)
{
	struct end *end = &ends[RC_END];

	(void)arg;
	open_rc_and_uc(shared_state->parent, shared_state->child,
		       &shared_state->parent_is_connected, &shared_state->child_is_connected);
	await(shared_state->child_is_polling, "the responder did not connect");
	post_remote(end, IBV_WR_RDMA_READ, shared_state->child[RC_END], 8 * KIB);
	post_remote(end, IBV_WR_ATOMIC_FETCH_AND_ADD, shared_state->child[RC_END],
		    sizeof(uint64_t));
	post_send(end, sizeof(uint64_t), 0);
	raise(SIGSTOP);
	for (int i = 0; i < 3; i++)
		expect_completion(end, IBV_WC_SUCCESS);
}

static void responses_outlive_their_sender_though_the_link_is_full(NO_STATE)
{
	*shared_state = (struct shared_state){ 0 };

	pid_t responder = child_start(fill_the_link_then_see_a_message_and_end, NULL);
	pid_t requester = child_start(read_add_and_send_then_stop, NULL);

	assert_true(WIFSTOPPED(child_wait(requester)));
	shared_state->parent_is_stopped = true;
	assert_int_equal(child_wait(responder), SIGKILL);
	kill(requester, SIGCONT);
	assert_int_equal(child_wait(requester), 0);
}

static void see_a_message_whose_ack_is_dropped_and_end(void *arg)
{
	setenv("SOFTNIC_FAULT", "drop,opcode=ack", true);
	await(shared_state->parent_is_connected, "the requester has no QP");
	see_every_message_and_end(arg);
}

static void send_and_time_out(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	end_open(&ends[0], fixture.pd, NULL);
	shared_state->parent[0] = end_address(&ends[0]);
	shared_state->parent_is_connected = true;
	await(shared_state->child_is_polling, "the responder does not poll");
	end_connect(&ends[0], shared_state->child[0]);
	/* The responder holds its ACK back only after its thread has seen that it polls. */
	sleep_ms(10 * WARM_UP_MS);
	post_send(&ends[0], sizeof(uint64_t), 0);
	expect_completion(&ends[0], IBV_WC_RETRY_EXC_ERR);
	expect_explanation("RETRY_EXC_ERR");
}

static void an_ack_obeys_the_fault_rules_though_its_sender_is_killed(NO_STATE)
{
	*shared_state = (struct shared_state){ .qp_count = 1, .ending = BY_KILL };

	pid_t responder = child_start(see_a_message_whose_ack_is_dropped_and_end, NULL);
	pid_t requester = child_start(send_and_time_out, NULL);

	assert_int_equal(child_wait(responder), SIGKILL);
	assert_int_equal(child_wait(requester), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		/* These come first, as a child inherits the options that its parent has read. */
		NO_DEVICE_TEST(responses_outlive_their_sender_though_the_link_is_full),
		NO_DEVICE_TEST(an_ack_obeys_the_fault_rules_though_its_sender_is_killed),
		DEVICE_TEST(a_burst_arrives_though_exec_follows_it),
		DEVICE_TEST(traffic_goes_on_after_a_failed_exec),
		DEVICE_TEST(sends_on_many_qps_succeed_though_their_receiver_is_killed),
	};
	const struct CMUnitTest shared_memory_tests[] = {
		DEVICE_TEST(a_burst_by_shared_memory_arrives_though_a_kill_follows_it),
	};
	const char *link = getenv("SOFTNIC_LINK");

	shared_state = map_shared(sizeof(*shared_state));

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	if (link && !strcmp(link, "udp"))
		return failed;
	return failed + cmocka_run_group_tests(shared_memory_tests, NULL, NULL);
}
