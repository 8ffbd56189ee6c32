/* What a program has posted or seen stays true, however its process then ends. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/verbs/fixture/process.h"
#include "tests/verbs/fixture/rig.h"
#include "tests/verbs/fixture/said.h"
#include "tests/verbs/fixture/work.h"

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

static struct meeting {
	unsigned int qp_count;
	enum ending ending;
	struct address parent[MANY_QPS], child[MANY_QPS];
	atomic_bool child_is_connected, parent_is_connected, child_is_polling;
} * meeting;

static struct end ends[MANY_QPS];

/* The shell's exit status shows that its arguments and its environment arrived. */
static void end_process(void)
{
	char *argv[] = { "sh", "-c", "exit $STATUS", NULL }, *envp[] = { "STATUS=7", NULL };

	switch (meeting->ending) {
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
	static struct rig rig;

	setenv("STATUS", "6", true);
	rig_open(&rig);
	for (unsigned int i = 0; i < meeting->qp_count; i++) {
		end_open(&ends[i], rig.pd, NULL);
		end_connect(&ends[i], meeting->parent[i]);
		post_recv(&ends[i], sizeof(uint64_t));
		meeting->child[i] = end_address(&ends[i]);
	}
	meeting->child_is_connected = true;
	await(meeting->parent_is_connected, "the parent did not connect");
	poll_for_a_while(&ends[0]);
	meeting->child_is_polling = true;
}

static pid_t start_child(struct rig *rig, void (*body)(void *arg), unsigned int qp_count,
			 enum ending ending)
{
	*meeting = (struct meeting){ .qp_count = qp_count, .ending = ending };
	for (unsigned int i = 0; i < qp_count; i++) {
		end_open(&ends[i], rig->pd, NULL);
		meeting->parent[i] = end_address(&ends[i]);
	}

	pid_t child = child_start(body, NULL);

	await(meeting->child_is_connected, "the child did not connect");
	for (unsigned int i = 0; i < qp_count; i++)
		end_connect(&ends[i], meeting->child[i]);
	for (int i = 0; i < BURST; i++)
		post_recv(&ends[0], sizeof(uint64_t));
	meeting->parent_is_connected = true;
	await(meeting->child_is_polling, "the child does not poll");
	return child;
}

static void finish_child(pid_t child)
{
	assert_int_equal(child_wait(child), wanted_status(meeting->ending));
	for (unsigned int i = 0; i < meeting->qp_count; i++)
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

static void expect_burst(struct rig *rig, enum ending ending)
{
	pid_t child = start_child(rig, post_a_burst_and_end, 1, ending);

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
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);
	assert_int_equal(execl("/nowhere", "nothing", NULL), -1);
	assert_int_equal(errno, ENOENT);
	exchange(&rig->a, &rig->b, BUFFER_BYTES, 0);
}

static void see_every_message_and_end(void *arg)
{
	(void)arg;
	connect_child();
	for (unsigned int i = 0; i < meeting->qp_count; i++)
		expect_completion(&ends[i], IBV_WC_SUCCESS);
	end_process();
}

static void sends_on_many_qps_succeed_though_their_receiver_is_killed(void **state)
{
	for (int round = 0; round < 3; round++) {
		pid_t child = start_child(*state, see_every_message_and_end, MANY_QPS, BY_KILL);

		/* They pile up, so that the child takes them in at one go. */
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_burst_arrives_though_exec_follows_it),
		RIG_TEST(traffic_goes_on_after_a_failed_exec),
		RIG_TEST(sends_on_many_qps_succeed_though_their_receiver_is_killed),
	};
	const struct CMUnitTest shared_memory_tests[] = {
		RIG_TEST(a_burst_by_shared_memory_arrives_though_a_kill_follows_it),
	};
	const char *link = getenv("SOFTNIC_LINK");

	meeting = map_shared(sizeof(*meeting));

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	if (link && !strcmp(link, "udp"))
		return failed;
	return failed + cmocka_run_group_tests(shared_memory_tests, NULL, NULL);
}
