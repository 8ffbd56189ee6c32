/*
 * all-to-all [--end-together] COUNT rc|uc|ud [PID|first]: that many processes send to each other at
 * one moment. RC has the shortest timeout and no retry. Each process ends as soon as it has all its
 * completions, or with --end-together once every process has sent its last packet. The process PID
 * is stopped just before the first message is sent. With "first", the job's first process is
 * stopped then, until all the others have posted their messages.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/explanations.h"
#include "tests/harness/verbs/fixture.h"
#include "tests/harness/verbs/process.h"
#include "tests/harness/verbs/work.h"

enum {
	MAX_RANKS = 128,
	MESSAGES = 4,
	CONNECTED_BYTES = 32 * KIB,
	DATAGRAM_BYTES = 4 * KIB,
	GRH_BYTES = 40,
	JOB_SECONDS = 150
};

static struct job {
	pthread_barrier_t barrier;
	unsigned int count;
	bool ends_together;
	pid_t pid_to_stop;	  /* or 0 */
	_Atomic bool awaits_stop; /* of the first process */
	_Atomic unsigned int posted_ranks;
	enum ibv_qp_type type;
	struct address addresses[MAX_RANKS][MAX_RANKS]; /* by the QP's rank, then its peer's */
} * job;

static struct end ends[MAX_RANKS];

/* The first half of each end's buffer is sent, and the second half receives. */
static void post_receives(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer + BUFFER_BYTES / 2, BUFFER_BYTES / 2,
			       end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	for (int i = 0; i < MESSAGES; i++)
		assert_int_equal(ibv_post_recv(end->qp, &wr, &bad), 0);
}

static void await_completions(struct ibv_cq *cq, unsigned int count)
{
	const struct cq_wait wait = { .mode = CQ_SLEEP, .sleep_ms = 5, .awaited = "a completion" };

	for (; count; count--) {
		struct ibv_wc wc = cq_await(cq, wait);

		if (wc.status)
			expect_silence();
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
	}
}

/*
 * A requester may read an ACK from shared memory before that ACK has left, and could then end
 * before it is sent. The query waits for the device's thread, and the poll sends any held ACK.
 */
static void await_last_packets_of_all(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	assert_int_equal(end_state(&ends[0]), IBV_QPS_RTS);
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
	pthread_barrier_wait(&job->barrier);
}

static void run_rank(void *arg)
{
	unsigned int rank = (uintptr_t)arg, count = job->count;
	bool is_ud = job->type == IBV_QPT_UD;
	uint32_t len_bytes = is_ud ? DATAGRAM_BYTES : CONNECTED_BYTES;
	struct fixture fixture;

	alarm(JOB_SECONDS);
	deadline_set_default(JOB_SECONDS * 1000);
	fixture_open(&fixture);

	struct ibv_cq_ex *cq = ibv_create_cq_ex(
		fixture.context, &(struct ibv_cq_init_attr_ex){ .cqe = 2 * MESSAGES * count });

	for (unsigned int peer = 0; peer < count; peer++) {
		end_open(&ends[peer], fixture.pd,
			 &(struct end_options){ .type = job->type, .depth = MESSAGES, .cq = cq });
		ends[peer].has_no_retry = true;
		memset(ends[peer].buffer, (int)rank + 1, len_bytes);
		post_receives(&ends[peer]);
		job->addresses[rank][peer] = end_address(&ends[peer]);
	}
	pthread_barrier_wait(&job->barrier);
	for (unsigned int peer = 0; peer < count; peer++)
		end_connect(&ends[peer], job->addresses[peer][rank]);

	struct ibv_ah_attr route = end_route(&ends[0], job->addresses[0][0].gid);
	struct ibv_ah *ah = ibv_create_ah(fixture.pd, &route);

	if (!rank && job->pid_to_stop)
		assert_int_equal(kill(job->pid_to_stop, SIGSTOP), 0);
	pthread_barrier_wait(&job->barrier);
	if (!rank && job->awaits_stop)
		raise(SIGSTOP);
	while (job->awaits_stop)
		sleep_ms(1);
	for (unsigned int i = 0; i < MESSAGES * count; i++)
		post_datagram(&ends[i % count], ah, job->addresses[i % count][rank].qpn, len_bytes);
	job->posted_ranks++;
	await_completions(ibv_cq_ex_to_cq(cq), 2 * MESSAGES * count);
	for (unsigned int peer = 0; peer < count; peer++)
		expect_filled(ends[peer].buffer + BUFFER_BYTES / 2 + (is_ud ? GRH_BYTES : 0),
			      len_bytes, peer + 1);
	if (job->ends_together)
		await_last_packets_of_all(ibv_cq_ex_to_cq(cq));
}

static void resume_when_others_have_posted(pid_t first_pid)
{
	deadline_set_default(JOB_SECONDS * 1000);
	assert_true(WIFSTOPPED(child_wait(first_pid)));
	job->awaits_stop = false;
	await(job->posted_ranks == job->count - 1, "a post waits for the stopped process");
	assert_int_equal(kill(first_pid, SIGCONT), 0);
}

int main(int argc, char **argv)
{
	pthread_barrierattr_t shared;
	int status;

	abort_on_failure();
	job = map_shared(sizeof(*job));
	job->ends_together = argc > 1 && !strcmp(argv[1], "--end-together");
	argc -= job->ends_together;
	argv += job->ends_together;
	require(argc == 3 || argc == 4, "give the number of processes, and rc, uc or ud");
	job->count = strtoul(argv[1], NULL, 10);
	job->awaits_stop = argc == 4 && !strcmp(argv[3], "first");
	job->pid_to_stop = argc == 4 && !job->awaits_stop ? (pid_t)strtol(argv[3], NULL, 10) : 0;
	job->type = !strcmp(argv[2], "rc")   ? IBV_QPT_RC
		    : !strcmp(argv[2], "uc") ? IBV_QPT_UC
					     : IBV_QPT_UD;
	assert_in_range(job->count, 2, MAX_RANKS);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, job->count);

	pid_t first_pid = child_start(run_rank, NULL);

	for (uintptr_t rank = 1; rank < job->count; rank++)
		child_start(run_rank, (void *)rank);
	if (job->awaits_stop)
		resume_when_others_have_posted(first_pid);
	/* If one process fails, the others die with this one. */
	while (wait(&status) > 0)
		require(!status, "a process ended with the status %#x", status);
	printf("%u processes got every message\n", job->count);
	return 0;
}
