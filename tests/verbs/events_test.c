/* Asynchronous events, and destroying an object whose events are not acknowledged. */
#include <pthread.h>

#include "tests/verbs/fixture/work.h"

static void an_overrun_raises_cq_err(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, &(struct end_options){ .cq_entries = 4 });
	for (int i = 0; i <= rig->b.cq->cqe; i++) {
		post_recv(&rig->b, 64);
		post_send(&rig->a, 64, 0);
	}

	struct ibv_async_event event = expect_async_event(rig->context, IBV_EVENT_CQ_ERR);

	assert_ptr_equal(event.element.cq, rig->b.cq);
	ibv_ack_async_event(&event);
	expect_said("IBV_EVENT_CQ_ERR: a CQ of");
	event = expect_async_event(rig->context, IBV_EVENT_QP_FATAL);
	assert_ptr_equal(event.element.qp, rig->b.qp);
	ibv_ack_async_event(&event);
}

/* Leaves the event unread. */
static void send_to_a_qp_in_rtr(struct rig *rig)
{
	end_open(&rig->a, rig->pd, NULL);
	end_open(&rig->b, rig->pd, NULL);
	end_connect(&rig->a, end_address(&rig->b));
	end_listen(&rig->b, end_address(&rig->a));
	assert_false(is_readable(rig->context->async_fd, 0));
	exchange(&rig->a, &rig->b, 64, 0);
}

static void the_first_message_in_rtr_raises_comm_est(void **state)
{
	struct rig *rig = *state;

	send_to_a_qp_in_rtr(rig);
	exchange(&rig->a, &rig->b, 64, 0);

	struct ibv_async_event event = expect_async_event(rig->context, IBV_EVENT_COMM_EST);

	assert_ptr_equal(event.element.qp, rig->b.qp);
	ibv_ack_async_event(&event);
	assert_false(is_readable(rig->context->async_fd, 0));
}

static void a_write_with_a_wrong_key_raises_an_access_error(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);

	struct address target = end_address(&rig->b);

	target.rkey ^= 1;
	memset(rig->a.buffer, 0xab, 64);
	post_remote(&rig->a, IBV_WR_RDMA_WRITE, target, 64);
	expect_completion(&rig->a, IBV_WC_REM_ACCESS_ERR);

	struct ibv_async_event event = expect_async_event(rig->context, IBV_EVENT_QP_ACCESS_ERR);

	assert_ptr_equal(event.element.qp, rig->b.qp);
	ibv_ack_async_event(&event);
	assert_int_equal(end_state(&rig->b), IBV_QPS_ERR);
	expect_filled(rig->b.buffer, BUFFER_BYTES, 0);
	expect_said("is wrong or was deregistered");
	expect_said("REM_ACCESS_ERR");
}

static void destroying_a_qp_takes_back_its_unread_event(void **state)
{
	struct rig *rig = *state;

	send_to_a_qp_in_rtr(rig);
	assert_true(is_readable(rig->context->async_fd, 0));
	end_close(&rig->b);
	assert_false(is_readable(rig->context->async_fd, 0));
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
	expect_said(sentence);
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
	struct rig *rig = *state;
	struct end_options options = { .channel = ibv_create_comp_channel(rig->context) };

	rig_pair(rig, NULL, &options);

	struct ibv_cq *cq = rig->b.cq;

	/* The third event stays unread, so nobody owes an acknowledgement for it. */
	for (int i = 0; i < 3; i++) {
		assert_int_equal(ibv_req_notify_cq(cq, false), 0);
		exchange(&rig->a, &rig->b, 64, 0);
	}
	expect_cq_event(&rig->b);
	expect_cq_event(&rig->b);

	pthread_t closer =
		expect_close_to_block(&rig->b, "ibv_destroy_cq waits for ibv_ack_cq_events: 2 of");

	ibv_ack_cq_events(cq, 1);
	sleep_ms(20);
	assert_int_equal(pthread_tryjoin_np(closer, NULL), EBUSY);
	ibv_ack_cq_events(cq, 1);
	expect_return(closer);
}

static void destroy_qp_waits_for_the_ack_and_says_why(void **state)
{
	struct rig *rig = *state;
	struct rig other;

	send_to_a_qp_in_rtr(rig);

	struct ibv_async_event event = expect_async_event(rig->context, IBV_EVENT_COMM_EST);
	pthread_t closer = expect_close_to_block(
		&rig->b, "ibv_destroy_qp waits for ibv_ack_async_event: 1 of");

	/* It waits without a lock that others need. */
	rig_open(&other);
	rig_pair(&other, NULL, NULL);
	exchange(&other.a, &other.b, 64, 0);
	rig_close(&other);

	ibv_ack_async_event(&event);
	expect_return(closer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(an_overrun_raises_cq_err),
		RIG_TEST(the_first_message_in_rtr_raises_comm_est),
		RIG_TEST(a_write_with_a_wrong_key_raises_an_access_error),
		RIG_TEST(destroying_a_qp_takes_back_its_unread_event),
		RIG_TEST(destroy_cq_waits_for_the_last_ack_and_says_why),
		RIG_TEST(destroy_qp_waits_for_the_ack_and_says_why),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
