/*
 * many-processes COUNT: that many processes open the device at the same moment. Then each WRITEs to
 * its neighbour and to the first process, and READs the data back.
 * many-processes COUNT full: the processes only open the device, one by one, and one more process
 * must then be refused.
 * many-processes COUNT in-turn: one after another, the processes send a datagram to a stopped
 * process and end. It must get them all when it continues.
 */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"
#include "tests/stress/process_pair.h"

enum {
	MAX_RANKS = 2048,
	MESSAGE_BYTES = 4 * KIB,
	JOB_SECONDS = 150
};

static struct job {
	pthread_barrier_t barrier; /* for the ranks and their parent */
	unsigned int count;
	_Atomic unsigned int opened;
	struct address receiver;
	struct rank {
		struct address to_next, from_previous, to_hub, at_hub;
	} ranks[MAX_RANKS];
} * job;

static struct end hub_ends[MAX_RANKS];

static void barrier(void)
{
	pthread_barrier_wait(&job->barrier);
}

static struct address open_end(struct end *end, struct ibv_pd *pd)
{
	end_open(end, pd, &(struct end_options){ .depth = 2 });
	return end_address(end);
}

static uint8_t fill_byte_of(unsigned int number)
{
	return 1 + number % UINT8_MAX;
}

static void sleep_until_completion(struct end *end)
{
	const struct cq_wait wait = { .mode = CQ_SLEEP, .sleep_ms = 50, .awaited = "a completion" };
	struct ibv_wc wc = cq_await(end->cq, wait);

	expect_silence();
	assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(IBV_WC_SUCCESS));
}

static void write_and_read_back(struct end *end, struct address to, uint8_t fill_byte)
{
	end_connect(end, to);
	memset(end->buffer, fill_byte, MESSAGE_BYTES);
	post_remote(end, IBV_WR_RDMA_WRITE, to, MESSAGE_BYTES);
	sleep_until_completion(end);
	memset(end->buffer, 0, MESSAGE_BYTES);
	post_remote(end, IBV_WR_RDMA_READ, to, MESSAGE_BYTES);
	sleep_until_completion(end);
	expect_filled(end->buffer, MESSAGE_BYTES, fill_byte);
}

static void run_rank(void *arg)
{
	struct rank *self = arg, *ranks = job->ranks;
	unsigned int count = job->count, number = self - ranks;
	unsigned int previous = (number + count - 1) % count, hub_count = number ? 0 : count;
	struct end to_hub;
	struct fixture fixture;

	alarm(JOB_SECONDS);
	deadline_set_default(JOB_SECONDS * 1000);
	barrier();
	fixture_open(&fixture);
	self->to_next = open_end(&fixture.a, fixture.pd);
	self->from_previous = open_end(&fixture.b, fixture.pd);
	self->to_hub = open_end(&to_hub, fixture.pd);
	for (unsigned int i = 0; i < hub_count; i++)
		ranks[i].at_hub = open_end(&hub_ends[i], fixture.pd);
	barrier();
	end_connect(&fixture.b, ranks[previous].to_next);
	for (unsigned int i = 0; i < hub_count; i++)
		end_connect(&hub_ends[i], ranks[i].to_hub);
	barrier();
	write_and_read_back(&fixture.a, ranks[(number + 1) % count].from_previous,
			    fill_byte_of(number));
	write_and_read_back(&to_hub, self->at_hub, fill_byte_of(number));
	barrier();
	expect_filled(fixture.b.buffer, MESSAGE_BYTES, fill_byte_of(previous));
	for (unsigned int i = 0; i < hub_count; i++)
		expect_filled(hub_ends[i].buffer, MESSAGE_BYTES, fill_byte_of(i));
}

static void open_and_pause(void *arg)
{
	(void)arg;
	alarm(JOB_SECONDS);
	open_softnic();
	job->opened++;
	pause();
}

static void open_beyond_the_limit(void *arg)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	(void)arg;
	assert_null(ibv_open_device(*list));
	assert_int_equal(errno, EUSERS);
	expect_explanation("processes have the device open, which is the limit");
}

/* Exit when a rank fails, because the barrier would wait for it for ever. */
static void on_child(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)context;
	if (info->si_status)
		_exit(1);
}

static void create_job(unsigned int count)
{
	pthread_barrierattr_t shared;

	assert_in_range(count, 2, MAX_RANKS);
	job = map_shared(sizeof(*job));
	job->count = count;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, count + 1);
}

static pid_t pids[MAX_RANKS];

static void exchange_among_all(void)
{
	const int barriers = 4;

	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_sigaction = on_child,
				       .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
	for (unsigned int i = 0; i < job->count; i++)
		pids[i] = child_start(run_rank, &job->ranks[i]);
	for (int i = 0; i < barriers; i++)
		barrier();
	for (unsigned int i = 0; i < job->count; i++)
		assert_int_equal(child_wait(pids[i]), 0);
}

static void open_up_to_the_limit(void)
{
	for (unsigned int i = 0; i < job->count; i++) {
		pids[i] = child_start(open_and_pause, NULL);
		await(job->opened > i, "process number %u did not open the device", i + 1);
	}
	assert_int_equal(child_wait(child_start(open_beyond_the_limit, NULL)), 0);
	for (unsigned int i = 0; i < job->count; i++) {
		assert_int_equal(kill(pids[i], SIGKILL), 0);
		assert_int_equal(child_wait(pids[i]), SIGKILL);
	}
}

static void stop_and_then_receive(void *arg)
{
	struct fixture fixture;

	(void)arg;
	alarm(JOB_SECONDS);
	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd,
		 &(struct end_options){ .type = IBV_QPT_UD, .depth = job->count });
	job->receiver = end_address(&fixture.a);
	end_connect(&fixture.a, job->receiver);
	for (unsigned int i = 0; i < job->count; i++)
		post_recv(&fixture.a, MESSAGE_BYTES);
	raise(SIGSTOP);
	for (unsigned int i = 0; i < job->count; i++)
		sleep_until_completion(&fixture.a);
}

static void send_one_datagram(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd, &(struct end_options){ .type = IBV_QPT_UD });
	end_connect(&fixture.a, job->receiver);

	struct ibv_ah_attr route = end_route(&fixture.a, job->receiver.gid);

	post_datagram(&fixture.a, ibv_create_ah(fixture.pd, &route), job->receiver.qpn, 64);
	expect_completion(&fixture.a, IBV_WC_SUCCESS);
}

static void send_in_turn(void)
{
	pid_t receiver = child_start(stop_and_then_receive, NULL);

	assert_true(WIFSTOPPED(child_wait(receiver)));
	for (unsigned int i = 0; i < job->count; i++)
		child_run(send_one_datagram, NULL);
	assert_int_equal(kill(receiver, SIGCONT), 0);
	assert_int_equal(child_wait(receiver), 0);
}

int main(int argc, char **argv)
{
	struct process_pair *pair = process_pair_create();

	require(argc >= 2, "give the number of processes");
	create_job(strtoul(argv[1], NULL, 10));
	if (argc > 2 && !strcmp(argv[2], "in-turn"))
		send_in_turn();
	else if (argc > 2)
		open_up_to_the_limit();
	else
		exchange_among_all();
	process_pair_expect_success(pair);
	expect_nothing_left();
	printf("%u processes were served\n", job->count);
	return 0;
}
