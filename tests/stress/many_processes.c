/*
 * crowd COUNT: that many processes open the device at one moment. Then each WRITEs to its neighbour
 * and to the first, and READs back.
 * crowd COUNT full: they only open it, one by one, and one more must be refused.
 */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"
#include "tests/stress/process_pair.h"

enum {
	MAX_MEMBERS = 1024,
	MESSAGE_BYTES = 4 * KIB,
	CROWD_SECONDS = 150
};

static struct crowd {
	pthread_barrier_t barrier; /* of the members and their parent */
	unsigned int count;
	_Atomic unsigned int seated;
	struct member {
		struct address to_next, from_previous, to_hub, at_hub;
	} members[MAX_MEMBERS];
} * crowd;

static struct end hub_ends[MAX_MEMBERS];

static void meet(void)
{
	pthread_barrier_wait(&crowd->barrier);
}

static struct address open_end(struct end *end, struct ibv_pd *pd)
{
	end_open(end, pd, &(struct end_options){ .depth = 2 });
	return end_address(end);
}

static uint8_t mark_of(unsigned int number)
{
	return 1 + number % UINT8_MAX;
}

static void sleep_until_completion(struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->cq, 1, &wc))
		sleep_ms(50);
	expect_silence();
	assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(IBV_WC_SUCCESS));
}

static void write_and_read_back(struct end *end, struct address to, uint8_t mark)
{
	end_connect(end, to);
	memset(end->buffer, mark, MESSAGE_BYTES);
	post_remote(end, IBV_WR_RDMA_WRITE, to, MESSAGE_BYTES);
	sleep_until_completion(end);
	memset(end->buffer, 0, MESSAGE_BYTES);
	post_remote(end, IBV_WR_RDMA_READ, to, MESSAGE_BYTES);
	sleep_until_completion(end);
	expect_filled(end->buffer, MESSAGE_BYTES, mark);
}

static void take_part(void *arg)
{
	struct member *self = arg, *members = crowd->members;
	unsigned int count = crowd->count, number = self - members;
	unsigned int previous = (number + count - 1) % count, hub_count = number ? 0 : count;
	struct end to_hub;
	struct fixture fixture;

	alarm(CROWD_SECONDS);
	meet();
	fixture_open(&fixture);
	self->to_next = open_end(&fixture.a, fixture.pd);
	self->from_previous = open_end(&fixture.b, fixture.pd);
	self->to_hub = open_end(&to_hub, fixture.pd);
	for (unsigned int i = 0; i < hub_count; i++)
		members[i].at_hub = open_end(&hub_ends[i], fixture.pd);
	meet();
	end_connect(&fixture.b, members[previous].to_next);
	for (unsigned int i = 0; i < hub_count; i++)
		end_connect(&hub_ends[i], members[i].to_hub);
	meet();
	write_and_read_back(&fixture.a, members[(number + 1) % count].from_previous,
			    mark_of(number));
	write_and_read_back(&to_hub, self->at_hub, mark_of(number));
	meet();
	expect_filled(fixture.b.buffer, MESSAGE_BYTES, mark_of(previous));
	for (unsigned int i = 0; i < hub_count; i++)
		expect_filled(hub_ends[i].buffer, MESSAGE_BYTES, mark_of(i));
}

static void take_a_seat(void *arg)
{
	(void)arg;
	alarm(CROWD_SECONDS);
	open_softnic();
	crowd->seated++;
	pause();
}

static void be_one_too_many(void *arg)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	(void)arg;
	assert_null(ibv_open_device(*list));
	assert_int_equal(errno, EUSERS);
	expect_explanation("processes have the device open, which is the limit");
}

/* The barrier would wait for ever for a member that has failed. */
static void on_child(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)context;
	if (info->si_status)
		_exit(1);
}

static void create_crowd(unsigned int count)
{
	pthread_barrierattr_t shared;

	assert_in_range(count, 2, MAX_MEMBERS);
	crowd = map_shared(sizeof(*crowd));
	crowd->count = count;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&crowd->barrier, &shared, count + 1);
}

static pid_t pids[MAX_MEMBERS];

static void let_all_talk(void)
{
	const int meetings = 4;

	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_sigaction = on_child,
				       .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
	for (unsigned int i = 0; i < crowd->count; i++)
		pids[i] = child_start(take_part, &crowd->members[i]);
	for (int i = 0; i < meetings; i++)
		meet();
	for (unsigned int i = 0; i < crowd->count; i++)
		assert_int_equal(child_wait(pids[i]), 0);
}

static void fill_the_house(void)
{
	for (unsigned int i = 0; i < crowd->count; i++) {
		pids[i] = child_start(take_a_seat, NULL);
		await(crowd->seated > i, "process number %u did not open the device", i + 1);
	}
	assert_int_equal(child_wait(child_start(be_one_too_many, NULL)), 0);
	for (unsigned int i = 0; i < crowd->count; i++) {
		assert_int_equal(kill(pids[i], SIGKILL), 0);
		assert_int_equal(child_wait(pids[i]), SIGKILL);
	}
}

int main(int argc, char **argv)
{
	struct process_pair *pair = process_pair_create();

	require(argc >= 2, "give the number of processes");
	create_crowd(strtoul(argv[1], NULL, 10));
	if (argc > 2)
		fill_the_house();
	else
		let_all_talk();
	process_pair_expect_success(pair);
	expect_nothing_left();
	printf("%u processes were served\n", crowd->count);
	return 0;
}
