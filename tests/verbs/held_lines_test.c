/*
 * Explanations that are held until the program ends. Only a later success of the same kind drops
 * one.
 */
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	DEPTH = 4
};

static const struct end_options shallow = { .depth = DEPTH };
static const struct ibv_send_wr a_send = { .opcode = IBV_WR_SEND };

static void move_to(struct end *end, enum ibv_qp_state state)
{
	assert_int_equal(
		ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE),
		0);
}

/* Take a QP that is in RESET back to INIT. */
static void reinit(struct end *end)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	assert_int_equal(
		ibv_modify_qp(end->qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		0);
}

/* Run @body in a child. It gets our capture of standard error, for exit_into_capture(). */
static void run_to_its_exit(void (*body)(void *capture))
{
	int capture = dup(STDERR_FILENO);

	assert_int_equal(child_wait(child_start(body, &capture)), 0);
	close(capture);
}

static void exit_into_capture(const int *capture)
{
	expect_silence();
	dup2(*capture, STDERR_FILENO);
	exit(0);
}

static void fill_send_queue(struct end *end, struct end *peer)
{
	for (int i = 0; i < DEPTH; i++)
		post_remote(end, IBV_WR_RDMA_WRITE, end_address(peer), 8);
	assert_int_equal(try_post(end, a_send, 8), ENOMEM);
}

static void overfill_receive_queue(struct end *end, int room)
{
	struct ibv_recv_wr wr = { 0 }, *bad;

	for (int i = 0; i < room; i++)
		post_recv(end, 8);
	assert_int_equal(ibv_post_recv(end->qp, &wr, &bad), ENOMEM);
}

static void each_topic_keeps_its_line_until_its_own_success(void **state)
{
	struct fixture *fixture = *state;

	end_open(&fixture->a, fixture->pd, NULL);

	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .send_cq = fixture->a.cq,
					 .recv_cq = fixture->a.cq,
					 .cap.max_inline_data = MIB };

	exhaust_device_memory(fixture);
	assert_null(ibv_create_cq_ex(
		fixture->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN }));
	assert_null(ibv_create_qp(fixture->pd, &attr));
	attr.cap.max_inline_data = 0;
	assert_non_null(ibv_create_qp(fixture->pd, &attr));
	expect_silence();
	fixture_close(fixture);
	expect_explanation("ibv_alloc_dm");
	expect_explanation("ibv_create_cq_ex");
}

static void probes_that_end_in_a_fallback_get_no_line(void **state)
{
	struct fixture *fixture = *state;

	exhaust_device_memory(fixture);
	assert_null(ibv_open_xrcd(fixture->context, &(struct ibv_xrcd_init_attr){ 0 }));
	assert_null(ibv_create_cq_ex(
		fixture->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN }));
	end_open(&fixture->a, fixture->pd, NULL);
}

/* librdmacm keeps the device open, so only a process's exit prints its lines. */
static void fail_twice_and_then_connect(void *arg)
{
	void *state;

	cm_fixture_setup(&state);

	struct cm_fixture *cm = state;
	struct rdma_cm_id *rejected = request_connection(cm->client_channel, "127.0.0.1", 7001);

	expect_cm_event(cm->client_channel, REJECTED, REJECTED_NO_LISTENER);
	destroy_id(&rejected);
	cm_fixture_prepare(cm);
	must_fail(rdma_bind_addr(new_id(cm->server_channel, RDMA_PS_TCP),
				 address_of("127.0.0.1", port_of(cm->listener))),
		  EADDRINUSE);
	cm_fixture_connect(cm);
	exit_into_capture(arg);
}

static void a_connection_elsewhere_drops_no_line_about_a_port(NO_STATE)
{
	run_to_its_exit(fail_twice_and_then_connect);
	expect_explanation("listens at 127.0.0.1 port 7001");
	expect_explanation("is taken, by another rdma_cm id");
}

static void a_full_send_queue_is_explained_unless_that_qp_is_polled(void **state)
{
	struct fixture *fixture = *state;
	char who[16];

	fixture_connect_pair(fixture, &shallow, &shallow);
	snprintf(who, sizeof(who), "QP %#08x", fixture->a.qp->qp_num);
	fill_send_queue(&fixture->a, &fixture->b);
	fill_send_queue(&fixture->b, &fixture->a);
	expect_completion(&fixture->b, IBV_WC_SUCCESS);
	end_close(&fixture->a);
	expect_silence();
	fixture_close(fixture);
	assert_contains(
		expect_explanation("the send queue is full, with 4 requests not yet polled"), who);
}

static void fill_and_exit(void *arg)
{
	struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(&fixture, &shallow, &shallow);
	fill_send_queue(&fixture.a, &fixture.b);
	fill_send_queue(&fixture.b, &fixture.a);
	expect_completion(&fixture.b, IBV_WC_SUCCESS);
	exit_into_capture(arg);
}

static void a_full_send_queue_is_explained_at_an_exit_that_destroys_nothing(NO_STATE)
{
	run_to_its_exit(fill_and_exit);
	expect_explanation("only ibv_poll_cq frees their slots");
}

static void a_full_receive_queue_is_explained_unless_the_program_goes_on(void **state)
{
	struct fixture *fixture = *state;

	end_open(&fixture->a, fixture->pd, &shallow);
	overfill_receive_queue(&fixture->a, DEPTH);
	fixture_close(fixture);
	expect_explanation("the receive queue is full: max_recv_wr is 4");

	fixture_open(fixture);
	end_open(&fixture->a, fixture->pd, &shallow);
	overfill_receive_queue(&fixture->a, DEPTH);
	end_connect(&fixture->a, end_address(&fixture->a));
}

/* libfabric's ofi_rxm does this, and it may be the last thing that it does on a connection. */
static void topping_up_a_receive_queue_gets_no_line(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, &shallow, &shallow);
	exchange(&fixture->a, &fixture->b, 8, 0);
	overfill_receive_queue(&fixture->b, DEPTH);
}

/* Gloo does this. */
static void an_empty_sge_gets_no_line(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	post_recv(&fixture->b, 8);

	struct ibv_sge empty = { .addr = (uintptr_t)fixture->a.buffer,
				 .lkey = fixture->a.mr->lkey };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = &empty, .num_sge = 1 }, *bad;

	assert_int_equal(ibv_post_send(fixture->a.qp, &wr, &bad), 0);
	assert_int_equal(expect_completion(&fixture->b, IBV_WC_SUCCESS).byte_len, 0);
}

static void a_reset_that_discards_sends_is_explained_unless_it_follows_err(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	post_send(&fixture->a, 8, 0);
	post_send(&fixture->a, 8, 0);
	post_send(&fixture->b, 8, 0);
	move_to(&fixture->b, IBV_QPS_ERR);
	move_to(&fixture->b, IBV_QPS_RESET);
	expect_silence();
	move_to(&fixture->a, IBV_QPS_RESET);
	expect_explanation("from RTS to RESET discards 2 signaled sends");
	fixture_close(fixture);
}

static void
discarded_receives_are_explained_unless_they_are_posted_again_or_not_needed(void **state)
{
	struct fixture *fixture = *state;
	struct end forgets, reposts, leaves;
	struct end *ends[] = { &forgets, &reposts, &leaves };
	char who[16];

	for_each_row(end, ends) {
		end_open(*end, fixture->pd, NULL);
		post_recv(*end, 8);
		move_to(*end, IBV_QPS_RESET);
	}
	snprintf(who, sizeof(who), "QP %#08x", forgets.qp->qp_num);
	reinit(&forgets);
	reinit(&reposts);
	post_recv(&reposts, 8);
	for_each_row(end, ends)
		end_close(*end);
	expect_silence();
	fixture_close(fixture);
	assert_contains(expect_explanation("from INIT to RESET discarded 1 receive,"), who);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(each_topic_keeps_its_line_until_its_own_success),
		DEVICE_TEST(probes_that_end_in_a_fallback_get_no_line),
		NO_DEVICE_TEST(a_connection_elsewhere_drops_no_line_about_a_port),
		DEVICE_TEST(a_full_send_queue_is_explained_unless_that_qp_is_polled),
		NO_DEVICE_TEST(a_full_send_queue_is_explained_at_an_exit_that_destroys_nothing),
		DEVICE_TEST(a_full_receive_queue_is_explained_unless_the_program_goes_on),
		DEVICE_TEST(topping_up_a_receive_queue_gets_no_line),
		DEVICE_TEST(an_empty_sge_gets_no_line),
		DEVICE_TEST(a_reset_that_discards_sends_is_explained_unless_it_follows_err),
		DEVICE_TEST(
			discarded_receives_are_explained_unless_they_are_posted_again_or_not_needed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
