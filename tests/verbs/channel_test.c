/* Completion channels. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

enum {
	MANY_EVENTS = 5000,
	EVENT_BYTES = 8
};

static struct ibv_comp_channel *open_channel(struct fixture *fixture)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(fixture->context);

	require(channel, "ibv_create_comp_channel: %s", strerror(errno));
	return channel;
}

/* Open a pair of ends, of which only b has a completion channel. */
static struct ibv_comp_channel *open_pair(struct fixture *fixture)
{
	struct end_options options = { .channel = open_channel(fixture) };

	fixture_connect_pair(fixture, NULL, &options);
	return options.channel;
}

static void arm(struct end *end, bool solicited_only)
{
	assert_int_equal(ibv_req_notify_cq(end->cq, solicited_only), 0);
}

static void *send_later(void *end)
{
	sleep_ms(2);
	post_send(end, 64, 0);
	return NULL;
}

static void a_blocked_reader_is_woken_while_nobody_polls(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channel = open_pair(fixture);

	for (int round = 0; round < 20; round++) {
		struct ibv_cq *cq;
		struct ibv_wc wc;
		pthread_t sender;
		void *cq_context;

		/* Polling first lets the background thread think that it is not needed. */
		for (int i = 0; i < 50; i++)
			exchange(&fixture->a, &fixture->b, 64, 0);
		post_recv(&fixture->b, 64);
		arm(&fixture->b, false);
		assert_int_equal(pthread_create(&sender, NULL, send_later, &fixture->a), 0);
		assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), 0);
		pthread_join(sender, NULL);
		assert_ptr_equal(cq, fixture->b.cq);
		ibv_ack_cq_events(cq, 1);
		assert_int_equal(ibv_poll_cq(cq, 1, &wc), 1);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
	}
}

static void expect_would_block(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *cq_context;

	assert_false(is_readable(channel->fd, 0));
	assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), -1);
	assert_int_equal(errno, EAGAIN);
}

static void a_nonblocking_channel_is_readable_only_while_it_has_an_event(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channel = open_pair(fixture);

	assert_int_equal(fcntl(channel->fd, F_SETFL, O_NONBLOCK), 0);
	arm(&fixture->b, false);
	expect_would_block(channel);
	exchange(&fixture->a, &fixture->b, 64, 0);
	exchange(&fixture->a, &fixture->b, 64, 0);
	expect_cq_event(&fixture->b);
	expect_would_block(channel);
	ibv_ack_cq_events(fixture->b.cq, 1);
}

static void solicited_only_lets_a_plain_send_pass(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channel = open_pair(fixture);

	arm(&fixture->b, true);
	exchange(&fixture->a, &fixture->b, 4 * KIB, 0);
	assert_false(is_readable(channel->fd, 0));
	exchange(&fixture->a, &fixture->b, 4 * KIB, IBV_SEND_SOLICITED);
	expect_cq_event(&fixture->b);
	ibv_ack_cq_events(fixture->b.cq, 1);
}

static struct end *pick(struct fixture *fixture, uint64_t *seed)
{
	return random_percent(seed, 50) ? &fixture->a : &fixture->b;
}

/*
 * Leave MANY_EVENTS unread in one channel. pick(), called from 0 upwards, says whether each is a's
 * or b's.
 */
static struct ibv_comp_channel *pile_up_events(struct fixture *fixture)
{
	struct end_options options = { .channel = open_channel(fixture) };
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	uint64_t seed = 0;
	int held_bytes;

	/* A receive that is posted in ERR completes at once. */
	fixture_connect_pair(fixture, &options, &options);
	assert_int_equal(ibv_modify_qp(fixture->a.qp, &error, IBV_QP_STATE), 0);
	assert_int_equal(ibv_modify_qp(fixture->b.qp, &error, IBV_QP_STATE), 0);
	for (int i = 0; i < MANY_EVENTS; i++) {
		struct end *end = pick(fixture, &seed);

		arm(end, false);
		post_recv(end, 64);
		expect_completion(end, IBV_WC_WR_FLUSH_ERR);
	}
	assert_int_equal(ioctl(options.channel->fd, FIONREAD, &held_bytes), 0);
	require(held_bytes < MANY_EVENTS * EVENT_BYTES, "the socket alone holds all the events");
	return options.channel;
}

static void more_events_than_the_socket_holds_come_in_order(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channel = pile_up_events(fixture);
	uint64_t seed = 0;

	for (int i = 0; i < MANY_EVENTS; i++) {
		struct end *end = pick(fixture, &seed);

		expect_cq_event(end);
		ibv_ack_cq_events(end->cq, 1);
	}
	assert_false(is_readable(channel->fd, 0));
}

static void destroying_a_cq_takes_back_its_unread_events_and_no_others(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channel = pile_up_events(fixture);
	uint64_t seed = 0;

	end_close(&fixture->a);
	for (int i = 0; i < MANY_EVENTS; i++) {
		if (pick(fixture, &seed) == &fixture->b) {
			expect_cq_event(&fixture->b);
			ibv_ack_cq_events(fixture->b.cq, 1);
		}
	}
	assert_false(is_readable(channel->fd, 0));
	assert_int_equal(ibv_destroy_comp_channel(channel), EBUSY);
	end_close(&fixture->b);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
}

static void use_a_channel_once(struct fixture *fixture)
{
	struct ibv_comp_channel *channel = open_pair(fixture);

	arm(&fixture->b, false);
	exchange(&fixture->a, &fixture->b, 64, 0);
	expect_cq_event(&fixture->b);
	ibv_ack_cq_events(fixture->b.cq, 1);
	end_close(&fixture->a);
	end_close(&fixture->b);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
}

static void channels_come_and_go_and_leak_no_descriptor(void **state)
{
	/* The first traffic may open descriptors of the link. */
	use_a_channel_once(*state);

	unsigned int descriptors = count_descriptors();

	for (int cycle = 0; cycle < 300; cycle++)
		use_a_channel_once(*state);
	assert_int_equal(count_descriptors(), descriptors);
}

static void a_cq_outlives_the_descriptor_of_its_channel(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *closed = open_pair(fixture), *later[16];

	close(closed->fd);
	closed->fd = -1;
	for_each_row(channel, later)
		*channel = open_channel(fixture);
	arm(&fixture->b, false);
	exchange(&fixture->a, &fixture->b, 64, 0);
	for_each_row(channel, later) {
		assert_false(is_readable((*channel)->fd, 0));
		assert_int_equal(ibv_destroy_comp_channel(*channel), 0);
	}
	end_close(&fixture->b);
	assert_int_equal(ibv_destroy_comp_channel(closed), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_blocked_reader_is_woken_while_nobody_polls),
		DEVICE_TEST(a_nonblocking_channel_is_readable_only_while_it_has_an_event),
		DEVICE_TEST(solicited_only_lets_a_plain_send_pass),
		DEVICE_TEST(more_events_than_the_socket_holds_come_in_order),
		DEVICE_TEST(destroying_a_cq_takes_back_its_unread_events_and_no_others),
		DEVICE_TEST(channels_come_and_go_and_leak_no_descriptor),
		DEVICE_TEST(a_cq_outlives_the_descriptor_of_its_channel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
