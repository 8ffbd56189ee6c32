/* SRD, and EFA's UD. */
#include <endian.h>

#include "softnic/core/efa/srd.h"
#include "softnic/core/port/schedule.h"
#include "tests/harness/sim/expect.h"

enum {
	MAX_SEND_BYTES = 8928,
	SEND = SN_SRD | SN_OP_SEND_ONLY,
	ACK = SN_SRD | SN_OP_ACK,
};

static struct ibv_wc poll_one(struct sn_cq *cq)
{
	struct ibv_wc wc;

	assert_int_equal(sn_cq_poll(cq, 1, &wc), 1);
	return wc;
}

static void expect_end(struct sim *sim, enum ibv_wc_status status, enum sn_srd_outcome code)
{
	sim_run_until_idle(sim);
	assert_int_equal(assert_completed(sim->a, status).vendor_err, code);
}

static void expect_usable(struct sim *sim)
{
	assert_state(sim->a, IBV_QPS_RTS);
	post_receive(sim->b, 0, 8);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	assert_received(sim->b, IBV_WC_SUCCESS);
}

static void a_send_arrives_whole_at_every_mtu(void **state)
{
	static const uint32_t lengths[] = { 0, 1, 224, 225, 4064, 4065, MAX_SEND_BYTES };
	struct sim *sim = *state;

	for (uint32_t mtu_bytes = 256; mtu_bytes <= SN_MAX_MTU_BYTES; mtu_bytes *= 4) {
		sim->nodes[0].gids.active_mtu_bytes = mtu_bytes;
		sim->max_packet_bytes = mtu_bytes + SN_MAX_OVERHEAD_BYTES;
		sim_connect(sim->a, sim->b);
		for_each_row(len_bytes, lengths) {
			memset(sim->b->memory, 0, MAX_SEND_BYTES);
			post_receive(sim->b, 0, *len_bytes);
			post(sim->a, IBV_WR_SEND_WITH_IMM, .len_bytes = *len_bytes);
			expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);

			struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

			assert_int_equal(wc.byte_len, *len_bytes);
			assert_int_equal(be32toh(wc.imm_data), SIM_IMM);
			assert_int_equal(wc.src_qp, sim->a->qp.qpn);
			assert_in_range(wc.src_qp, 1, UINT16_MAX);
			assert_copied(sim->b, 0, sim->a, 0, *len_bytes);
		}
	}
}

static void a_longer_send_stops_the_send_queue(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_SEND, .len_bytes = MAX_SEND_BYTES + 1);
	expect_end(sim, IBV_WC_LOC_LEN_ERR, SN_SRD_TOO_LONG);
	assert_logged(sim, "max_msg_sz, 8928 bytes");
	assert_state(sim->a, IBV_QPS_SQE);
	post(sim->a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_WR_FLUSH_ERR, SN_SRD_FLUSHED);
	sim_set_state(sim->a, IBV_QPS_RTS);
	expect_usable(sim);
}

/* Return the order in which the messages arrive, encoded as one number. */
static uint64_t order_under(uint64_t seed)
{
	struct sim *sim = sim_new(seed);
	uint64_t order = 0;
	bool is_sorted = true;

	sim_use_profile(sim, "efa");
	sim_use_pair(sim, .type = IBV_QPT_DRIVER);
	for (uint32_t i = 0; i < 64; i++) {
		post_receive(sim->b, 0, 64);
		post(sim->a, IBV_WR_SEND, .len_bytes = i);
	}
	sim_run_until_idle(sim);
	for (uint32_t i = 0; i < 64; i++) {
		uint32_t place = assert_received(sim->b, IBV_WC_SUCCESS).byte_len;

		is_sorted &= place == i;
		order = order * 67 + place;
	}
	assert_false(is_sorted);
	sim_free(sim);
	return order;
}

static void the_seed_decides_the_order(NO_STATE)
{
	assert_int_equal(order_under(1), order_under(1));
	assert_int_not_equal(order_under(1), order_under(2));
}

/* Return how many of @count messages arrive after a later one. A @ppm of -1 sets no share. */
static uint32_t count_late(enum ibv_qp_type type, int ppm, uint32_t count)
{
	struct sim *sim = sim_new(1);
	uint32_t late = 0, newest = 0;

	sim_use_profile(sim, "efa");
	sim->nodes[0].nic.has_efa_reorder = ppm >= 0;
	sim->nodes[0].nic.efa_reorder_ppm = ppm;
	sim_use_pair(sim, .type = type, .depth = count, .cq_entries = count);
	for (uint32_t i = 0; i < count; i++) {
		post_receive(sim->b, 0, 2 * KIB);
		post(sim->a, IBV_WR_SEND, .len_bytes = i);
	}
	sim_run_until_idle(sim);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t place = assert_received(sim->b, IBV_WC_SUCCESS).byte_len;

		late += place < newest;
		newest = sn_max(newest, place);
	}
	sim_free(sim);
	return late;
}

static void the_share_of_reordered_requests_is_a_setting(NO_STATE)
{
	assert_in_range(count_late(IBV_QPT_DRIVER, -1, 400), 30, 70);
	assert_int_equal(count_late(IBV_QPT_DRIVER, 0, 400), 0);
	assert_in_range(count_late(IBV_QPT_UD, -1, 400), 0, 1);
	assert_in_range(count_late(IBV_QPT_UD, 250000, 400), 70, 130);
}

static void a_writes_last_byte_may_land_early_but_its_immediate_never(void **state)
{
	const uint32_t len_bytes = 100 * KIB;
	struct sim *sim = *state;
	bool was_early = false;

	sim->batch_packets = 1;
	for (int i = 0; i < 20; i++) {
		uint8_t *to = sim->b->memory, last = sim->a->memory[len_bytes - 1];
		bool has_imm = i % 2;

		memset(to, ~last, len_bytes);
		if (has_imm)
			post_receive(sim->b, 0, 0);
		post(sim->a, has_imm ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
		     .len_bytes = len_bytes);
		sim_transmit(sim->a->node);
		while (sim_step(sim, SN_NEVER)) {
			bool is_whole = !memcmp(to, sim->a->memory, len_bytes);

			was_early |= to[len_bytes - 1] == last && !is_whole;
			assert_true(is_whole || !sn_cq_count(&sim->b->recv_cq));
		}
		assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).opcode,
				 IBV_WC_RDMA_WRITE);
		if (has_imm)
			assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len,
					 len_bytes);
	}
	assert_true(was_early);
}

static void a_lost_ack_repeats_no_message_even_if_the_qp_is_gone(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, ACK);
	post_receive(sim->b, 0, 8);
	post_receive(sim->b, 0, 8);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8);
	sim_run_for(sim, SN_MS_NS);
	assert_received(sim->b, IBV_WC_SUCCESS);
	sim_set_state(sim->b, IBV_QPS_RESET);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	assert_int_equal(sim_count(sim, SEND), 2);
	assert_no_completion(sim->b);
	sn_log_release_held(&sim->b->node->log);
	assert_logged(sim, "RESET discarded 1 receive,");
}

static void a_lost_ack_is_repeated_when_the_process_ends(void **state)
{
	struct sim *sim = *state;

	sim_drop(sim, ACK, SIM_ANY, 3);
	post_receive(sim->b, 0, 8);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8);
	sim_run_for(sim, SN_MS_NS);
	assert_received(sim->b, IBV_WC_SUCCESS);
	sn_nic_flush_delayed(&sim->b->node->nic);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	assert_int_equal(sim_count(sim, SEND), 1);
}

static void a_send_arrives_though_its_qp_or_process_ends_at_once(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < 64; i++) {
		size_t sent_before = sim_count(sim, SEND);

		post_receive(sim->b, 0, 8);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
		sim_transmit(sim->a->node);
		if (i % 2)
			sn_nic_flush_delayed(&sim->a->node->nic);
		else
			sim_bring_to(sim->a, IBV_QPS_RTS);
		assert_int_equal(sim_count(sim, SEND), sent_before + 1);
		sim_run_until_idle(sim);
		assert_received(sim->b, IBV_WC_SUCCESS);
		if (!(i % 2))
			assert_logged(sim, "to RESET discards");
	}
}

static void a_refusal_fails_one_request_and_not_the_qp(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 100 * KIB, .rkey = sim->b->mr.rkey ^ 1);
	expect_end(sim, IBV_WC_REM_ACCESS_ERR, SN_SRD_BAD_RKEY);
	assert_logged(sim, "is wrong or was deregistered", "the rkey is wrong");
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 2, .remote_at = MIB - 1);
	expect_end(sim, IBV_WC_REM_ACCESS_ERR, SN_SRD_BAD_RKEY);
	assert_logged(sim, "are not within the MR");
	post(sim->a, IBV_WR_SEND, .qkey = 5);
	expect_end(sim, IBV_WC_REM_INV_RD_REQ_ERR, SN_SRD_BAD_QPN);
	assert_logged(sim, "its Q_Key is 0x5");
	sim->a->attr.dest_qp_num ^= 1;
	post(sim->a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_REM_INV_RD_REQ_ERR, SN_SRD_BAD_QPN);
	assert_logged(sim, "no such SRD QP");
	sim->a->attr.dest_qp_num ^= 1;
	assert_untouched(sim->b);
	expect_usable(sim);
}

static void a_short_receive_fails_at_both_ends(void **state)
{
	struct sim *sim = *state;

	post_receive(sim->b, 0, 5000);
	post(sim->a, IBV_WR_SEND, .len_bytes = 5001);
	expect_end(sim, IBV_WC_REM_INV_REQ_ERR, SN_SRD_RECEIVE_TOO_SHORT);
	assert_received(sim->b, IBV_WC_LOC_LEN_ERR);
	assert_logged(sim, "holds 5000 bytes and needs 5001");
	assert_state(sim->a, IBV_QPS_RTS);
}

static void only_an_ah_names_a_sender_and_admits_its_rdma(void **state)
{
	struct sim *sim = *state;
	struct sn_cq *cq = &sim->b->recv_cq;

	post_receive(sim->b, 0, 0);
	post(sim->a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	assert_int_equal(poll_one(cq).slid, sim->b->ah.shared->ahn);

	sn_ah_free(&sim->b->ah);
	sim->b->ah.pd = NULL;
	post_receive(sim->b, 0, 0);
	post(sim->a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	assert_int_equal(sn_cq_poll(cq, 1, &cq->cursor.wc), 1);
	assert_int_equal(cq->cursor.wc.slid, 0xffff);
	assert_true(sn_addr_equal(&cq->cursor.source, &sim->nodes[0].gids.gids[0].addr));

	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 8);
	expect_end(sim, IBV_WC_REM_OP_ERR, SN_SRD_UNKNOWN_PEER);
	assert_logged(sim, "an AH for 192.0.2.1");
}

static void a_send_waits_for_a_receive_and_blocks_no_other(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < 2 * SN_SRD_SLOTS; i++)
		post(sim->a, IBV_WR_SEND);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 8);
	sim_run_for(sim, 2 * SN_SRD_TIMEOUT_NS);
	assert_int_equal(poll_one(&sim->a->send_cq).wr_id, sim->a->sends_posted);
	assert_no_completion(sim->a);
	for (int i = 0; i < 2 * SN_SRD_SLOTS; i++)
		post_receive(sim->b, 0, 0);
	sim_run_until_idle(sim);
	for (int i = 0; i < 2 * SN_SRD_SLOTS; i++)
		assert_int_equal(poll_one(&sim->a->send_cq).status, IBV_WC_SUCCESS);
}

static void rnr_retry_counts_the_tries(void **state)
{
	struct sim *sim = *state;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .rnr_retry = 3 };

	sim_bring_to(sim->a, IBV_QPS_RTR);
	assert_int_equal(
		sn_qp_modify(&sim->a->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY),
		0);
	post(sim->a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_RNR_RETRY_EXC_ERR, SN_SRD_RNR);
	assert_int_equal(sim_count(sim, SEND), 4);
	sn_log_release_held(&sim->a->node->log);
	assert_logged(sim, "no receive was posted", "in 4 tries");

	/* A program that posts the request again, and then succeeds, is correct. */
	post(sim->a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_RNR_RETRY_EXC_ERR, SN_SRD_RNR);
	expect_usable(sim);
}

static void a_silent_peer_times_out_and_holds_up_no_other(void **state)
{
	struct sim *sim = *state;
	struct sim_end *a = sim->a;

	a->attr.dest_qp_num = UINT16_MAX;
	for (int i = 0; i < 100; i++)
		post(a, IBV_WR_RDMA_WRITE, .len_bytes = 64 * KIB);
	sim_set_peer(a, sim->b);
	post(a, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	sim_run_for(sim, 2 * SN_MS_NS);
	assert_int_equal(poll_one(&a->send_cq).wr_id, 101);
	sim_run_for(sim, SN_SRD_TIMEOUT_NS - SN_SECOND_NS);
	assert_no_completion(a);
	sim_run_for(sim, 2 * SN_SECOND_NS);
	for (int i = 0; i < 100; i++)
		assert_int_equal(poll_one(&a->send_cq).vendor_err, SN_SRD_UNREACHABLE);
	assert_logged(sim, "IBV_WC_RESP_TIMEOUT_ERR", "It never answered");

	sim->faults.drop = 100;
	post(a, IBV_WR_SEND);
	expect_end(sim, IBV_WC_RESP_TIMEOUT_ERR, SN_SRD_UNRESPONSIVE);
	assert_logged(sim, "It answered before");
}

static void sqd_finishes_what_has_begun_and_err_flushes_the_rest(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	sim_run_for(sim, 150 * SN_US_NS);
	sim_set_state(sim->a, IBV_QPS_SQD);
	assert_true(sim->a->qp.attr.sq_draining);
	post(sim->a, IBV_WR_RDMA_WRITE);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	assert_false(sim->a->qp.attr.sq_draining);
	assert_no_completion(sim->a);
	sim_set_state(sim->a, IBV_QPS_RTS);
	expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	sim_run_for(sim, 150 * SN_US_NS);
	sim_set_state(sim->a, IBV_QPS_ERR);
	expect_end(sim, IBV_WC_WR_FLUSH_ERR, SN_SRD_FLUSHED);
	assert_int_equal(try_post(sim->a, IBV_WR_SEND), EINVAL);
	assert_logged(sim, "the QP is in ERR");
}

static void a_long_datagram_starts_after_40_bytes_and_is_not_resent(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .type = IBV_QPT_UD);
	post_receive(sim->b, 0, 40 + MAX_SEND_BYTES);
	sim_drop_next(sim, SN_EFA_UD | SN_OP_SEND_ONLY);
	for (int i = 0; i < 2; i++) {
		assert_no_completion(sim->b);
		post(sim->a, IBV_WR_SEND, .len_bytes = MAX_SEND_BYTES);
		expect_end(sim, IBV_WC_SUCCESS, SN_SRD_OK);
	}

	struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

	assert_int_equal(wc.byte_len, 40 + MAX_SEND_BYTES);
	assert_int_equal(wc.wc_flags, 0);
	assert_copied(sim->b, 40, sim->a, 0, MAX_SEND_BYTES);
	assert_int_equal(sim_count(sim, SIM_ANY), 6);
}

static void a_late_duplicate_is_known_and_a_rebooted_requester_served(void **state)
{
	struct sim *sim = *state;
	struct sn_packet packet = { SEND, .chunk = { UINT64_C(1) << 50, 0, 1, 8, 0 },
				    .qkey = SIM_QKEY };

	for (int i = 0; i < 3; i++)
		post_receive(sim->b, 0, 0);
	for (int i = 0; i < 2; i++) {
		sim_inject(sim->b, packet);
		sim_run_for(sim, 2 * SN_SRD_MEMORY_NS);
		assert_int_equal(sn_cq_count(&sim->b->recv_cq), 1);
	}
	packet.chunk.seq = SN_SRD_SLOTS;
	sim_inject(sim->b, packet);
	assert_int_equal(sn_cq_count(&sim->b->recv_cq), 2);
}

static void silent_requesters_are_forgotten(void **state)
{
	struct sim *sim = *state;
	struct sn_packet packet = { SEND, .chunk = { 1, 0, 2, 8, 16 }, .qkey = SIM_QKEY,
				    .payload_bytes = 8 };

	for (packet.src_qpn = 1; packet.src_qpn <= 2000; packet.src_qpn++)
		sim_inject(sim->b, packet);
	assert_int_equal(sim->b->node->nic.flows.count, 2000);
	sim_run_for(sim, SN_SRD_MEMORY_NS);
	expect_usable(sim);
	assert_int_equal(sim->b->node->nic.flows.count, 1024 + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SRD_TEST(a_send_arrives_whole_at_every_mtu),
		SRD_TEST(a_longer_send_stops_the_send_queue),
		PLAIN_TEST(the_seed_decides_the_order),
		PLAIN_TEST(the_share_of_reordered_requests_is_a_setting),
		SRD_TEST(a_writes_last_byte_may_land_early_but_its_immediate_never),
		SRD_TEST(a_lost_ack_repeats_no_message_even_if_the_qp_is_gone),
		SRD_TEST(a_lost_ack_is_repeated_when_the_process_ends),
		SRD_TEST(a_send_arrives_though_its_qp_or_process_ends_at_once),
		SRD_TEST(a_refusal_fails_one_request_and_not_the_qp),
		SRD_TEST(a_short_receive_fails_at_both_ends),
		SRD_TEST(only_an_ah_names_a_sender_and_admits_its_rdma),
		SRD_TEST(a_send_waits_for_a_receive_and_blocks_no_other),
		SRD_TEST(rnr_retry_counts_the_tries),
		SRD_TEST(a_silent_peer_times_out_and_holds_up_no_other),
		SRD_TEST(sqd_finishes_what_has_begun_and_err_flushes_the_rest),
		SRD_TEST(a_long_datagram_starts_after_40_bytes_and_is_not_resent),
		SRD_TEST(a_late_duplicate_is_known_and_a_rebooted_requester_served),
		SRD_TEST(silent_requesters_are_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
