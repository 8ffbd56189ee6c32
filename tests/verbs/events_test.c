/* Asynchronous events, and destroying an object whose events are not acknowledged. */
#include <pthread.h>

#include "tests/harness/verbs/work.h"

static void an_overrun_raises_cq_err(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, &(struct end_options){ .cq_entries = 4 });
	for (int i = 0; i <= fixture->b.cq->cqe; i++) {
		post_recv(&fixture->b, 64);
		post_send(&fixture->a, 64, 0);
	}

	struct ibv_async_event event = expect_async_event(fixture->context, IBV_EVENT_CQ_ERR);

	assert_ptr_equal(event.element.cq, fixture->b.cq);
	ibv_ack_async_event(&event);
	expect_explanation("IBV_EVENT_CQ_ERR: a CQ of");
	event = expect_async_event(fixture->context, IBV_EVENT_QP_FATAL);
	assert_ptr_equal(event.element.qp, fixture->b.qp);
	ibv_ack_async_event(&event);
}

/* Leaves the event unread. */
static void send_to_a_qp_in_rtr(struct fixture *fixture)
{
	end_open(&fixture->a, fixture->pd, NULL);
	end_open(&fixture->b, fixture->pd, NULL);
	end_connect(&fixture->a, end_address(&fixture->b));
	end_to_rtr(&fixture->b, end_address(&fixture->a));
	assert_false(is_readable(fixture->context->async_fd, 0));
	exchange(&fixture->a, &fixture->b, 64, 0);
}

static void the_first_message_in_rtr_raises_comm_est(void **state)
{
	struct fixture *fixture = *state;

	send_to_a_qp_in_rtr(fixture);
	exchange(&fixture->a, &fixture->b, 64, 0);

	struct ibv_async_event event = expect_async_event(fixture->context, IBV_EVENT_COMM_EST);

	assert_ptr_equal(event.element.qp, fixture->b.qp);
	ibv_ack_async_event(&event);
	assert_false(is_readable(fixture->context->async_fd, 0));
}

static void a_write_with_a_wrong_key_raises_an_access_error(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);

	struct address target = end_address(&fixture->b);

	target.rkey ^= 1;
	memset(fixture->a.buffer, 0xab, 64);
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, target, 64);
	expect_completion(&fixture->a, IBV_WC_REM_ACCESS_ERR);

	struct ibv_async_event event =
		expect_async_event(fixture->context, IBV_EVENT_QP_ACCESS_ERR);

	assert_ptr_equal(event.element.qp, fixture->b.qp);
	ibv_ack_async_event(&event);
	assert_int_equal(end_state(&fixture->b), IBV_QPS_ERR);
	expect_filled(fixture->b.buffer, BUFFER_BYTES, 0);
	expect_explanation("is wrong or was deregistered");
	expect_explanation("REM_ACCESS_ERR");
}

static void destroying_a_qp_takes_back_its_unread_event(void **state)
{
	struct fixture *fixture = *state;

	send_to_a_qp_in_rtr(fixture);
	assert_true(is_readable(fixture->context->async_fd, 0));
	end_close(&fixture->b);
	assert_false(is_readable(fixture->context->async_fd, 0));
}

static void *close_end(void *end)
{
	end_close(end);
	return NULL;
}

static pthread_t expect_close_to_block(struct end *end, const char *sentence)
{
	pthread_t closer;

	assert_int_equal(pthread_create(&closer, NULL, close_end, end), 0);
	expect_explanation(sentence);
	sleep_ms(20);
	assert_int_equal(pthread_tryjoin_np(closer, NULL), EBUSY);
	return closer;
}

static void expect_return(pthread_t closer)
{
	await(!pthread_tryjoin_np(closer, NULL), "the call still blocks after the acknowledgement");
}

static void destroy_cq_waits_for_the_last_ack_and_says_why(void **state)
{
	struct fixture *fixture = *state;
	struct end_options options = { .channel = ibv_create_comp_channel(fixture->context) };

	fixture_connect_pair(fixture, NULL, &options);

	struct ibv_cq *cq = fixture->b.cq;

	/* The third event stays unread, so nobody owes an acknowledgement for it. */
	for (int i = 0; i < 3; i++) {
		assert_int_equal(ibv_req_notify_cq(cq, false), 0);
		exchange(&fixture->a, &fixture->b, 64, 0);
	}
	expect_cq_event(&fixture->b);
	expect_cq_event(&fixture->b);

	pthread_t closer = expect_close_to_block(
		&fixture->b, "ibv_destroy_cq waits for ibv_ack_cq_events: 2 of");

	ibv_ack_cq_events(cq, 1);
	sleep_ms(20);
	assert_int_equal(pthread_tryjoin_np(closer, NULL), EBUSY);
	ibv_ack_cq_events(cq, 1);
	expect_return(closer);
}

static void destroy_qp_waits_for_the_ack_and_says_why(void **state)
{
	struct fixture *fixture = *state;
	struct fixture other;

	send_to_a_qp_in_rtr(fixture);

	struct ibv_async_event event = expect_async_event(fixture->context, IBV_EVENT_COMM_EST);
	pthread_t closer = expect_close_to_block(
		&fixture->b, "ibv_destroy_qp waits for ibv_ack_async_event: 1 of");

	/* The destroying thread waits without holding a lock that other threads need. */
	fixture_open(&other);
	fixture_connect_pair(&other, NULL, NULL);
	exchange(&other.a, &other.b, 64, 0);
	fixture_close(&other);

	ibv_ack_async_event(&event);
	expect_return(closer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(an_overrun_raises_cq_err),
		DEVICE_TEST(the_first_message_in_rtr_raises_comm_est),
		DEVICE_TEST(a_write_with_a_wrong_key_raises_an_access_error),
		DEVICE_TEST(destroying_a_qp_takes_back_its_unread_event),
		DEVICE_TEST(destroy_cq_waits_for_the_last_ack_and_says_why),
		DEVICE_TEST(destroy_qp_waits_for_the_ack_and_says_why),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
