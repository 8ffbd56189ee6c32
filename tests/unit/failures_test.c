/* Each error status: its cause, its explanation, and what it does to the two QPs. */
#include <byteswap.h>

#include "tests/harness/sim/expect.h"

/* Post @work between two good requests. It must fail with @status, and flush the one after it. */
#define assert_fails(sim, status, ...) \
	expect_failure(sim, status, (struct sim_work){ .opcode = __VA_ARGS__ })

static void expect_failure(struct sim *sim, enum ibv_wc_status status, struct sim_work work)
{
	work.unsignaled = true;
	post_receive(sim->a, 0, 0);
	post(sim->a, IBV_WR_RDMA_WRITE);
	assert_int_equal(sim_post(sim->a, work), 0);
	post(sim->a, IBV_WR_RDMA_WRITE, .unsignaled = true);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_int_equal(assert_completed(sim->a, status).wr_id, sim->a->sends_posted - 1);
	assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
	assert_received(sim->a, IBV_WC_WR_FLUSH_ERR);
	assert_no_completion(sim->a);
	assert_state(sim->a, IBV_QPS_ERR);
}

/* The peer refused a request that took no receive, so its program gets an asynchronous event. */
static void assert_peer_refused(struct sim *sim, enum ibv_event_type event)
{
	assert_state(sim->b, IBV_QPS_ERR);
	assert_int_equal(sim->b->events[event], 1);
	assert_untouched(sim->b);
	assert_int_equal(sim->log_lines, 2);
	sim->b->events[event] = 0;
	sim_connect(sim->a, sim->b);
}

static const struct one_sided {
	enum ibv_wr_opcode opcode;
	uint32_t len_bytes;
	unsigned int right;
	const char *right_name;
} one_sided[] = {
#define RIGHT(name) name, #name
	{ IBV_WR_RDMA_WRITE, 16, RIGHT(IBV_ACCESS_REMOTE_WRITE) },
	{ IBV_WR_RDMA_WRITE, 5000, RIGHT(IBV_ACCESS_REMOTE_WRITE) },
	{ IBV_WR_RDMA_READ, 5000, RIGHT(IBV_ACCESS_REMOTE_READ) },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 8, RIGHT(IBV_ACCESS_REMOTE_ATOMIC) },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, 8, RIGHT(IBV_ACCESS_REMOTE_ATOMIC) },
};

static void assert_denied(struct sim *sim, const struct one_sided *row, uint32_t rkey,
			  uint64_t remote_at, const char *cause)
{
	assert_fails(sim, IBV_WC_REM_ACCESS_ERR, row->opcode, .len_bytes = row->len_bytes,
		     .rkey = rkey, .remote_at = remote_at, .compare_add = 1);
	assert_peer_refused(sim, IBV_EVENT_QP_ACCESS_ERR);
	assert_untouched(sim->a);
	assert_logged(sim, "IBV_WC_REM_ACCESS_ERR", "remote-access NAK", cause);
}

static void a_bad_rkey_fails_the_receive_of_a_write_with_immediate_data(void **state)
{
	struct sim *sim = *state;

	post_receive(sim->b, 0, 0);
	post_receive(sim->b, 0, 0);
	assert_fails(sim, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE_WITH_IMM, .len_bytes = 16,
		     .rkey = sim->b->mr.rkey ^ 1);
	assert_received(sim->b, IBV_WC_LOC_ACCESS_ERR);
	assert_received(sim->b, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(sim->b->events[IBV_EVENT_QP_ACCESS_ERR], 0);
	assert_untouched(sim->b);
	assert_logged(sim, "a WRITE with immediate data cannot be stored: rkey");

	/* The first packet of a longer WRITE does not show that it will use a receive. */
	sim_connect(sim->a, sim->b);
	post_receive(sim->b, 0, 0);
	assert_fails(sim, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE_WITH_IMM, .len_bytes = 5000,
		     .rkey = sim->b->mr.rkey ^ 1);
	assert_received(sim->b, IBV_WC_WR_FLUSH_ERR);
	assert_peer_refused(sim, IBV_EVENT_QP_ACCESS_ERR);
	assert_logged(sim, "remote-access NAK");
}

static void remote_access_needs_the_right_key(void **state)
{
	struct sim *sim = *state;
	struct sn_mr elsewhere = sim->b->mr;

	elsewhere.pd = &sim_add_end(sim, .node = 1)->pd;
	assert_int_equal(sn_mr_init(&elsewhere), 0);
	for_each_row(row, one_sided) {
		uint32_t stale = sim->b->mr.rkey;

		sim_reregister(sim->b, SIM_ALL_ACCESS);
		assert_denied(sim, row, stale, 0,
			      "was deregistered; the nearest MR is 65536 bytes");
		assert_denied(sim, row, sim->b->mr.rkey ^ 1, 0, "is wrong");
		assert_denied(sim, row, bswap_32(sim->b->mr.rkey), 0, "in the wrong byte order");
		assert_denied(sim, row, elsewhere.rkey, 0, "another PD");
	}
	sn_mr_free(&elsewhere);
}

static void remote_access_stays_within_the_mr(void **state)
{
	struct sim *sim = *state;

	for_each_row(row, one_sided) {
		assert_denied(sim, row, 0, -8, "not within the MR");
		assert_denied(sim, row, 0, 64 * KIB - row->len_bytes + 8, "not within the MR");
		assert_denied(sim, row, 0, -8 - sim->b->mr.iova, "not within the MR");
	}
}

static void remote_access_needs_the_mrs_flag(void **state)
{
	struct sim *sim = *state;

	for_each_row(row, one_sided) {
		sim_reregister(sim->b, SIM_ALL_ACCESS & ~row->right);
		assert_denied(sim, row, 0, 0, row->right_name);
	}
}

static void remote_access_needs_the_qps_flag(void **state)
{
	struct sim *sim = *state;

	for_each_row(row, one_sided) {
		sim->b->attr.qp_access_flags = SIM_REMOTE & ~row->right;
		sim_connect(sim->a, sim->b);
		post(sim->a, row->opcode, .len_bytes = row->len_bytes, .compare_add = 1);
		sim_run_until_idle(sim);

		assert_completed(sim->a, IBV_WC_REM_INV_REQ_ERR);
		assert_peer_refused(sim, IBV_EVENT_QP_REQ_ERR);
		assert_logged(sim, "qp_access_flags lacks", row->right_name);
	}
}

static void an_unaligned_atomic_is_invalid(void **state)
{
	struct sim *sim = *state;

	assert_fails(sim, IBV_WC_REM_INV_REQ_ERR, IBV_WR_ATOMIC_FETCH_AND_ADD, .len_bytes = 8,
		     .remote_at = 4, .compare_add = 1);
	assert_peer_refused(sim, IBV_EVENT_QP_REQ_ERR);
	assert_logged(sim, "not 8-byte aligned");
}

static void an_atomic_on_unaligned_memory_is_explained_by_its_own_address(void **state)
{
	struct sim *sim = *state;

	sim->b->mr.iova = 0x1004;
	assert_fails(sim, IBV_WC_REM_ACCESS_ERR, IBV_WR_ATOMIC_FETCH_AND_ADD, .len_bytes = 8,
		     .remote_at = 4, .compare_add = 1);
	assert_peer_refused(sim, IBV_EVENT_QP_ACCESS_ERR);
	assert_logged(sim, "the atomic's target, 0x1008, is not 8-byte aligned", "4 bytes past");
}

static void reads_beyond_the_responders_depth_are_invalid(void **state)
{
	struct sim *sim = *state;

	sim->b->attr.max_dest_rd_atomic = 2;
	sim_connect(sim->a, sim->b);
	for (int i = 0; i < 3; i++)
		post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 64);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_REM_INV_REQ_ERR);
	assert_logged(sim, "max_dest_rd_atomic, 2", "max_dest_rd_atomic is too low",
		      "max_rd_atomic 16");
}

static void unequal_mtus_fail_only_large_messages(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.path_mtu = IBV_MTU_4096;
	sim_connect(sim->a, sim->b);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 512);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);

	assert_fails(sim, IBV_WC_REM_INV_REQ_ERR, IBV_WR_RDMA_WRITE, .len_bytes = 8 * KIB);
	assert_logged(sim, "has 4096 bytes", "path MTU is 1024", "path MTU is 4096");

	sim_connect(sim->a, sim->b);
	assert_fails(sim, IBV_WC_BAD_RESP_ERR, IBV_WR_RDMA_READ, .len_bytes = 8 * KIB);
	assert_logged(sim, "1024 bytes where 4096 were due", "path MTU");
}

static void a_path_mtu_above_the_links_loses_large_messages(void **state)
{
	struct sim *sim = *state;

	sim->max_packet_bytes = 1500 - SN_IPV4_BYTES - SN_UDP_BYTES;
	sim->a->node->gids.active_mtu_bytes = 1024;
	sim->a->attr.path_mtu = sim->b->attr.path_mtu = IBV_MTU_4096;
	sim_connect(sim->a, sim->b);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 1024);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 2048);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "path MTU, 4096", "active MTU, 1024");
}

static void silence_is_explained_by_its_likely_cause(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_WRITE);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	sim_set_state(sim->b, IBV_QPS_ERR);
	post(sim->a, IBV_WR_RDMA_WRITE);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "at 192.0.2.2", "8 tries of 67 ms", "answered before");

	sim_set_peer(sim->a, sim->a);
	sim->a->attr.dest_qp_num = 0x123;
	sim_bring_to(sim->a, IBV_QPS_RTS);
	post(sim->a, IBV_WR_RDMA_WRITE);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "No process on this host and port has that QP");
}

static void a_program_that_gives_up_on_a_missing_receive_is_told_at_its_end(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_for(sim, SN_SECOND_NS);
	post_receive(sim->b, 0, 64);
	sim_run_until_idle(sim);
	sn_log_release_held(&sim->nodes[0].log);
	assert_silent(sim);

	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_for(sim, SN_SECOND_NS);
	assert_silent(sim);
	sn_log_release_held(&sim->nodes[0].log);
	assert_logged(sim, "wr_id 2 was still waiting for a receive");
}

static void a_missing_receive_is_still_told_after_another_qp_has_found_one(void **state)
{
	struct sim *sim = *state;
	char who[16];

	snprintf(who, sizeof(who), "QP %#08x: ", sim->a->qp.qpn);
	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_for(sim, SN_SECOND_NS);

	sim_use_pair(sim, .type = IBV_QPT_RC);
	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_for(sim, SN_SECOND_NS);
	post_receive(sim->b, 0, 64);
	sim_run_for(sim, SN_SECOND_NS);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	sn_log_release_held(&sim->nodes[0].log);
	assert_int_equal(sim->log_lines, 1);
	assert_logged(sim, who, "was still waiting for a receive");
}

static void the_third_stall_of_655_ms_is_explained(void **state)
{
	struct sim *sim = *state;

	sim->b->attr.min_rnr_timer = 0;
	sim_connect(sim->a, sim->b);
	for (int i = 1; i <= 5; i++) {
		post(sim->a, IBV_WR_SEND);
		sim_run_for(sim, SN_SECOND_NS);
		post_receive(sim->b, 0, 0);
		sim_run_until_idle(sim);
		assert_all_completed(sim->a);
		if (i == 3)
			assert_logged(sim, "3 messages have each stalled for 655 ms",
				      "min_rnr_timer");
		assert_silent(sim);
	}
}

static void one_byte_and_one_timeout_are_in_the_singular(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.retry_cnt = 0;
	sim_connect(sim->a, sim->b);
	sim_set_state(sim->b, IBV_QPS_ERR);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 1);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "of 1 byte) fails", "in 1 try of");
}

static void one_rnr_nak_is_in_the_singular(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.rnr_retry = 0;
	sim_connect(sim->a, sim->b);
	post(sim->a, IBV_WR_SEND, .len_bytes = 2);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_logged(sim, "of 2 bytes) fails", "in 1 try;");
}

static void a_wrong_first_psn_exhausts_the_retries(void **state)
{
	struct sim *sim = *state;

	for (int error = -5; error <= 5; error += 10) {
		sim->b->attr.rq_psn = SIM_FIRST_PSN + error;
		sim_bring_to(sim->a, IBV_QPS_RTS);
		sim_bring_to(sim->b, IBV_QPS_RTS);
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
		sim_run_until_idle(sim);

		assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
		assert_untouched(sim->b);
		char expected[32];

		snprintf(expected, sizeof(expected), "It expects PSN %#x", SIM_FIRST_PSN + error);
		assert_logged(sim, expected);
	}
}

static void a_send_longer_than_its_receive_fails_both(void **state)
{
	struct sim *sim = *state;

	post_receive(sim->b, 0, 2000);
	post_receive(sim->b, 0, 4000);
	assert_fails(sim, IBV_WC_REM_INV_REQ_ERR, IBV_WR_SEND, .len_bytes = 2001);

	assert_received(sim->b, IBV_WC_LOC_LEN_ERR);
	assert_received(sim->b, IBV_WC_WR_FLUSH_ERR);
	assert_untouched_from(sim->b, 2000);
	assert_logged(sim, "holds 2000 bytes", "the SEND has 2001");
}

static void a_receive_that_is_not_writable_fails_both(void **state)
{
	struct sim *sim = *state;

	sim_reregister(sim->b, 0);
	post_receive(sim->b, 0, 64);
	assert_fails(sim, IBV_WC_REM_OP_ERR, IBV_WR_SEND, .len_bytes = 64);

	assert_received(sim->b, IBV_WC_LOC_PROT_ERR);
	assert_untouched(sim->b);
	assert_logged(sim, "IBV_WC_REM_OP_ERR", "without IBV_ACCESS_LOCAL_WRITE");
}

static void a_bad_local_sge_is_a_protection_error(void **state)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	struct sim *sim = *state;
	const struct sn_mr *mr = &sim->a->mr;
	const struct {
		struct ibv_sge sge;
		const char *cause;
	} rows[] = {
		{ { mr->iova, 64, mr->lkey ^ 0x100 }, "the nearest MR" },
		{ { mr->iova, 64, bswap_32(mr->lkey) }, "in the wrong byte order" },
		{ { mr->iova + mr->len_bytes - 63, 64, mr->lkey }, "not within the MR" },
	};

	for_each_row(opcode, opcodes) {
		for_each_row(row, rows) {
			struct ibv_sge sges[] = { sge_at(sim->a, 0, 3000), row->sge };

			sim_connect(sim->a, sim->b);
			assert_fails(sim, IBV_WC_LOC_PROT_ERR, *opcode, .sges = sges,
				     .sge_count = 2);
			assert_state(sim->b, IBV_QPS_RTS);
			assert_int_equal(sim->log_lines, 1);
			assert_logged(sim, "IBV_WC_LOC_PROT_ERR", "in SGE 1", row->cause);
		}
	}
}

static void a_bad_length_fails_in_order(void **state)
{
	struct sim *sim = *state;
	struct ibv_sge huge[] = { sge_at(sim->a, 0, 1U << 31), sge_at(sim->a, 0, 1U << 31) };

	assert_fails(sim, IBV_WC_LOC_LEN_ERR, IBV_WR_SEND, .len_bytes = 1024 * MIB + 1);
	assert_logged(sim, "max_msg_sz");
	sim_connect(sim->a, sim->b);
	assert_fails(sim, IBV_WC_LOC_LEN_ERR, IBV_WR_RDMA_READ, .sges = huge, .sge_count = 2);
	assert_logged(sim, "max_msg_sz");
	sim_connect(sim->a, sim->b);
	assert_fails(sim, IBV_WC_LOC_LEN_ERR, IBV_WR_ATOMIC_CMP_AND_SWP, .len_bytes = 4);
	assert_logged(sim, "8 bytes");
	assert_int_equal(sim_count(sim, SIM_ANY), 3 * 2);
}

static void an_mr_that_is_freed_during_a_write_stops_it(void **state)
{
	struct sim *sim = *state;

	sim->batch_packets = 2;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8 * KIB);
	sim_run_for(sim, sim->latency_ns);
	sim_reregister(sim->b, SIM_ALL_ACCESS);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_untouched_from(sim->b, 2 * KIB);
	assert_logged(sim, "deregistered");
}

static void the_last_answer_of_a_failed_qp_waits_for_room_on_the_link(void **state)
{
	struct sim *sim = *state;

	sim->b->node->link_room = 0;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64, .rkey = 0xbad);
	sim_run_for(sim, SN_MS_NS);
	assert_state(sim->b, IBV_QPS_ERR);
	sim->b->node->link_room = SN_NEVER;
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_logged(sim, "rkey 0xbad");
}

/* Before the responder sends the SEND's NAK, it sends the earlier responses, which fails the QP. */
static void two_failures_at_once_complete_each_receive_once(void **state)
{
	struct sim *sim = *state;
	struct sim_end *b;

	sim_use_pair(sim, .memory_bytes = MIB + KIB);
	b = sim->b;

	struct sn_mr freed = b->mr;

	assert_int_equal(sn_mr_init(&freed), 0);
	post_receive(b, 0, 8);
	inject(b, SN_OP_READ_REQUEST, .psn = SIM_FIRST_PSN, .va = b->mr.iova, .rkey = b->mr.rkey,
	       .dma_bytes = MIB + KIB);
	inject(b, SN_OP_READ_REQUEST, .psn = SIM_FIRST_PSN + 1025, .va = freed.iova,
	       .rkey = freed.rkey, .dma_bytes = 8);
	sn_mr_free(&freed);
	inject(b, SN_OP_SEND_ONLY, .psn = SIM_FIRST_PSN + 1026, .payload_bytes = 64);
	sim_run_until_idle(sim);

	assert_received(b, IBV_WC_WR_FLUSH_ERR);
	assert_no_completion(b);
	assert_logged(sim, "deregistered");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(remote_access_needs_the_right_key),
		TRANSPORT_TEST(a_bad_rkey_fails_the_receive_of_a_write_with_immediate_data),
		TRANSPORT_TEST(remote_access_stays_within_the_mr),
		TRANSPORT_TEST(remote_access_needs_the_mrs_flag),
		TRANSPORT_TEST(remote_access_needs_the_qps_flag),
		TRANSPORT_TEST(an_unaligned_atomic_is_invalid),
		TRANSPORT_TEST(an_atomic_on_unaligned_memory_is_explained_by_its_own_address),
		TRANSPORT_TEST(reads_beyond_the_responders_depth_are_invalid),
		TRANSPORT_TEST(unequal_mtus_fail_only_large_messages),
		TRANSPORT_TEST(a_path_mtu_above_the_links_loses_large_messages),
		TRANSPORT_TEST(silence_is_explained_by_its_likely_cause),
		TRANSPORT_TEST(a_program_that_gives_up_on_a_missing_receive_is_told_at_its_end),
		TRANSPORT_TEST(a_missing_receive_is_still_told_after_another_qp_has_found_one),
		TRANSPORT_TEST(the_third_stall_of_655_ms_is_explained),
		TRANSPORT_TEST(one_byte_and_one_timeout_are_in_the_singular),
		TRANSPORT_TEST(one_rnr_nak_is_in_the_singular),
		TRANSPORT_TEST(a_wrong_first_psn_exhausts_the_retries),
		TRANSPORT_TEST(a_send_longer_than_its_receive_fails_both),
		TRANSPORT_TEST(a_receive_that_is_not_writable_fails_both),
		TRANSPORT_TEST(a_bad_local_sge_is_a_protection_error),
		TRANSPORT_TEST(a_bad_length_fails_in_order),
		TRANSPORT_TEST(an_mr_that_is_freed_during_a_write_stops_it),
		TRANSPORT_TEST(the_last_answer_of_a_failed_qp_waits_for_room_on_the_link),
		TRANSPORT_TEST(two_failures_at_once_complete_each_receive_once),
	};

	return cmocka_run_group_tests_name("failures", tests, NULL, NULL);
}
