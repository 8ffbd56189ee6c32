/* How RC recovers from loss and from a missing receive, and when it gives up. */
#include "tests/harness/sim/expect.h"

#define TIMEOUT_NS(code) (UINT64_C(4096) << (code))

static void a_sequence_nak_brings_all_from_the_lost_packet_again(void **state)
{
	struct sim *sim = *state;

	sim_drop(sim, SN_OP_SEND_MIDDLE, SIM_FIRST_PSN + 2, 1);
	post_receive(sim->b, 0, 6000);
	post(sim->a, IBV_WR_SEND, .len_bytes = 6000);
	assert_true(sim_run_until_idle(sim) < SN_MS_NS);

	assert_all_completed(sim->a);
	assert_copied(sim->b, 0, sim->a, 0, 6000);
	assert_int_equal(sim_count(sim, SN_OP_ACK), 2);
	assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.syndrome, SN_NAK_SEQUENCE);
	assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.psn, SIM_FIRST_PSN + 2);
	assert_int_equal(sim->a->counters->resent_packets, 4);
}

static void a_lost_last_packet_is_sent_again_at_the_timeout(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, SN_OP_WRITE_ONLY);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(sim_sent(sim, SN_OP_WRITE_ONLY, 1)->at_ns -
				 sim_sent(sim, SN_OP_WRITE_ONLY, 0)->at_ns,
			 TIMEOUT_NS(14));
}

static void a_path_that_lost_lately_is_probed_before_the_timeout(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, SN_OP_WRITE_FIRST);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 2000);
	sim_run_until_idle(sim);

	/* There are more losses than retry_cnt allows, which shows that probes use up no retry. */
	sim_use_pair(sim, .type = IBV_QPT_RC);
	sim->a->attr.retry_cnt = 0;
	sim_connect(sim->a, sim->b);
	sim_drop(sim, SN_OP_WRITE_ONLY, SIM_ANY, 3);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	assert_true(sim_run_until_idle(sim) < 5 * SN_MS_NS);
	assert_all_completed(sim->a);
}

static void a_silent_peer_gets_exactly_retry_cnt_resends(void **state)
{
	static const struct {
		uint8_t retry_cnt, timeout, in_effect;
	} rows[] = { { 0, 14, 14 }, { 3, 14, 14 }, { 7, 18, 18 }, { 2, 1, 14 } };
	struct sim *sim = *state;

	for_each_row(row, rows) {
		sim->record_count = 0;
		sim->a->attr.retry_cnt = row->retry_cnt;
		sim->a->attr.timeout = row->timeout;
		sim_connect(sim->a, sim->b);
		sim_set_state(sim->b, IBV_QPS_RESET);
		post(sim->a, IBV_WR_SEND, .len_bytes = 64);
		sim_run_for(sim, (row->retry_cnt + 1) * TIMEOUT_NS(row->in_effect) - 1);
		assert_no_completion(sim->a);
		sim_run_for(sim, 1);

		assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
		assert_state(sim->a, IBV_QPS_ERR);
		assert_int_equal(sim_count(sim, SIM_ANY), row->retry_cnt + 1);
		assert_logged(sim, "IBV_WC_RETRY_EXC_ERR", "PSN 0x100", "never answered");
	}
}

static void a_timeout_of_0_waits_for_ever(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.timeout = 0;
	sim_connect(sim->a, sim->b);
	sim_drop_next(sim, SIM_ANY);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	sim_run_for(sim, 3600 * SN_SECOND_NS);

	assert_no_completion(sim->a);
	assert_int_equal(sim_count(sim, SIM_ANY), 1);
}

static void progress_restores_the_retries(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.retry_cnt = 1;
	sim_connect(sim->a, sim->b);
	for (int i = 0; i < 4; i++) {
		sim_drop_next(sim, SN_OP_WRITE_FIRST);
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 2000);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_SUCCESS);
	}
}

static void a_peer_that_reaches_rtr_late_still_gets_the_send(void **state)
{
	struct sim *sim = *state;

	sim_bring_to(sim->b, IBV_QPS_INIT);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	sim_run_for(sim, 100 * SN_MS_NS);
	sim_bring_to(sim->b, IBV_QPS_RTR);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(sim->b->counters->stray, 2);
}

static void a_lost_ack_does_not_repeat_a_send(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, SN_OP_ACK);
	post_receive(sim->b, 0, 64);
	post_receive(sim->b, 64, 64);
	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_received(sim->b, IBV_WC_SUCCESS);
	assert_no_completion(sim->b);
	assert_int_equal(sim->b->counters->duplicate_requests, 1);
}

static void lost_answers_do_not_repeat_atomics(void **state)
{
	struct sim *sim = *state;

	*word_at(sim->b, 0) = 0;
	sim_drop(sim, SN_OP_ATOMIC_ACK, SIM_ANY, SN_MAX_READ_DEPTH + 1);
	for (int i = 0; i < 40; i++)
		post(sim->a, IBV_WR_ATOMIC_FETCH_AND_ADD, .len_bytes = 8, .local_at = 8 * i,
		     .compare_add = 5);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(*word_at(sim->b, 0), 40 * 5);
	for (int i = 0; i < 40; i++)
		assert_int_equal(*word_at(sim->a, 8 * i), 5 * i);
}

static void a_gap_in_a_read_response_asks_at_once_for_the_rest(void **state)
{
	struct sim *sim = *state;

	sim_drop(sim, SN_OP_READ_RESPONSE_MIDDLE, SIM_FIRST_PSN + 2, 1);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 5000);
	assert_true(sim_run_until_idle(sim) < SN_MS_NS);

	const struct sn_packet *again = &sim_sent(sim, SN_OP_READ_REQUEST, 1)->packet;

	assert_all_completed(sim->a);
	assert_copied(sim->a, 0, sim->b, 0, 5000);
	assert_int_equal(sim_count(sim, SN_OP_READ_REQUEST), 2);
	assert_int_equal(again->psn, SIM_FIRST_PSN + 2);
	assert_int_equal(again->va, sim->b->mr.iova + 2048);
	assert_int_equal(again->dma_bytes, 2952);
}

static void a_later_ack_does_not_complete_a_read(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, SN_OP_READ_RESPONSE_ONLY);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 64);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64, .local_at = 64, .remote_at = 64);
	assert_true(sim_run_until_idle(sim) < SN_MS_NS);

	assert_all_completed(sim->a);
	assert_copied(sim->a, 0, sim->b, 0, 64);
}

static void a_resent_response_may_start_with_middle_as_from_rxe(void **state)
{
	static const struct {
		uint8_t opcode, nth;
	} responses[] = {
		{ SN_OP_READ_RESPONSE_FIRST, 0 },  { SN_OP_READ_RESPONSE_MIDDLE, 1 },
		{ SN_OP_READ_RESPONSE_MIDDLE, 3 }, { SN_OP_READ_RESPONSE_LAST, 4 },
		{ SN_OP_READ_RESPONSE_MIDDLE, 2 }, { SN_OP_READ_RESPONSE_MIDDLE, 3 },
		{ SN_OP_READ_RESPONSE_LAST, 4 },
	};
	struct sim *sim = *state;

	sim_set_state(sim->b, IBV_QPS_RESET);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 5000);
	for_each_row(response, responses) {
		sim_run_for(sim, 10 * SN_US_NS);
		assert_no_completion(sim->a);
		inject(sim->a, response->opcode, .psn = SIM_FIRST_PSN + response->nth,
		       .payload = sim->b->memory + response->nth * KIB,
		       .payload_bytes = sn_min(KIB, 5000 - response->nth * KIB));
	}
	assert_all_completed(sim->a);
	assert_copied(sim->a, 0, sim->b, 0, 5000);
}

static void a_huge_read_from_another_kind_of_requester_is_answered(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .memory_bytes = 3 * MIB);
	inject(sim->b, SN_OP_READ_REQUEST, .psn = SIM_FIRST_PSN, .va = sim->b->mr.iova,
	       .rkey = sim->b->mr.rkey, .dma_bytes = 3 * MIB);
	inject(sim->b, SN_OP_WRITE_ONLY, .psn = SIM_FIRST_PSN + 3 * KIB, .ack_request = true);
	sim_run_until_idle(sim);

	assert_int_equal(sim_count(sim, SIM_ANY), 3 * KIB + 1);
	for (uint32_t i = 0; i < sim->record_count; i++)
		assert_int_equal(sim->records[i].packet.psn, SIM_FIRST_PSN + i);
}

/* The requester may have had its answer, and told the program so, long before. */
static void a_late_duplicate_read_of_a_freed_mr_is_harmless(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 64);
	sim_run_until_idle(sim);
	/*
	 * The MR is freed after one duplicate has arrived, before its answer and the next
	 * duplicate.
	 */
	for (int i = 0; i < 2; i++) {
		sim_inject(sim->b, sim_sent(sim, SN_OP_READ_REQUEST, 0)->packet);
		sim_reregister(sim->b, SIM_ALL_ACCESS);
		sim_run_until_idle(sim);
	}

	assert_state(sim->b, IBV_QPS_RTS);
	assert_int_equal(sim_count(sim, SIM_ANY), 2);
}

static void reads_beyond_the_agreed_depth_are_held_back(void **state)
{
	static const uint8_t depths[] = { 1, 4, 16 };
	struct sim *sim = *state;

	for_each_row(depth, depths) {
		int outstanding = 0, most = 0;

		sim->record_count = 0;
		sim->a->attr.max_rd_atomic = sim->b->attr.max_dest_rd_atomic = *depth;
		sim_connect(sim->a, sim->b);
		for (int i = 0; i < 64; i++)
			post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 64);
		sim_run_until_idle(sim);

		assert_all_completed(sim->a);
		for (size_t i = 0; i < sim->record_count; i++) {
			outstanding += sim->records[i].from == sim->a->node ? 1 : -1;
			most = sn_max(most, outstanding);
		}
		assert_int_equal(most, *depth);
	}
}

static void psns_wrap_while_packets_are_lost(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.sq_psn = 0xfffffe;
	sim_connect(sim->a, sim->b);
	sim_drop(sim, SN_OP_SEND_MIDDLE, 0, 1);
	sim_drop_next(sim, SN_OP_ATOMIC_ACK);
	*word_at(sim->b, 8 * KIB) = 0;
	post_receive(sim->b, 0, 8 * KIB);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8 * KIB);
	post_fetch_add(sim->a, 8 * KIB, 1);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_copied(sim->b, 0, sim->a, 0, 8 * KIB);
	assert_int_equal(*word_at(sim->b, 8 * KIB), 1);
	assert_int_equal(sim_count(sim, SN_OP_ATOMIC_ACK), 2);
	assert_int_equal(sim_sent(sim, SN_OP_ATOMIC_ACK, -1)->packet.psn, 6);
}

static void a_send_without_a_receive_fails_after_rnr_retry_resends(void **state)
{
	static const uint8_t counts[] = { 0, 2, 6 };
	struct sim *sim = *state;

	for_each_row(count, counts) {
		sim->record_count = 0;
		sim->a->attr.rnr_retry = *count;
		sim->b->attr.min_rnr_timer = 26;
		sim_connect(sim->a, sim->b);
		post(sim->a, IBV_WR_SEND, .len_bytes = 64);
		assert_int_equal(sim_run_until_idle(sim) / sn_rnr_timer_ns(26), *count);

		assert_completed(sim->a, IBV_WC_RNR_RETRY_EXC_ERR);
		assert_state(sim->a, IBV_QPS_ERR);
		assert_state(sim->b, IBV_QPS_RTS);
		assert_int_equal(sim_count(sim, SN_OP_SEND_ONLY), *count + 1);
		assert_int_equal(sim_count(sim, SN_OP_ACK), *count + 1);
		assert_int_equal(sim_sent(sim, SN_OP_ACK, -1)->packet.syndrome, SN_AETH_RNR | 26);
		assert_logged(sim, "IBV_WC_RNR_RETRY_EXC_ERR", "no receive was posted");
	}
}

static void a_late_receive_gets_its_message(void **state)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
	struct sim *sim = *state;

	for_each_row(opcode, opcodes) {
		memset(sim->b->memory, 0, 5000);
		post(sim->a, *opcode, .len_bytes = 5000);
		post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 8, .local_at = 8 * KIB);
		sim_run_for(sim, SN_SECOND_NS);
		assert_no_completion(sim->a);
		post_receive(sim->b, 0, 5000);
		assert_true(sim_run_until_idle(sim) < SN_MS_NS);

		assert_all_completed(sim->a);
		assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 5000);
		assert_copied(sim->b, 0, sim->a, 0, 5000);
	}
	assert_int_equal(sim->b->counters->sequence_naks_sent, 0);
}

static void an_endless_wait_for_a_receive_is_explained_once(void **state)
{
	struct sim *sim = *state;

	sim->b->attr.min_rnr_timer = 0;
	sim_connect(sim->a, sim->b);
	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_for(sim, 9 * SN_SECOND_NS);
	assert_silent(sim);
	sim_run_for(sim, 60 * SN_SECOND_NS);

	assert_no_completion(sim->a);
	assert_int_equal(sim->log_lines, 1);
	assert_logged(sim, "wr_id 1 has waited", "no receive is posted");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(a_sequence_nak_brings_all_from_the_lost_packet_again),
		TRANSPORT_TEST(a_lost_last_packet_is_sent_again_at_the_timeout),
		TRANSPORT_TEST(a_path_that_lost_lately_is_probed_before_the_timeout),
		TRANSPORT_TEST(a_silent_peer_gets_exactly_retry_cnt_resends),
		TRANSPORT_TEST(a_timeout_of_0_waits_for_ever),
		TRANSPORT_TEST(progress_restores_the_retries),
		TRANSPORT_TEST(a_peer_that_reaches_rtr_late_still_gets_the_send),
		TRANSPORT_TEST(a_lost_ack_does_not_repeat_a_send),
		TRANSPORT_TEST(lost_answers_do_not_repeat_atomics),
		TRANSPORT_TEST(a_gap_in_a_read_response_asks_at_once_for_the_rest),
		TRANSPORT_TEST(a_later_ack_does_not_complete_a_read),
		TRANSPORT_TEST(a_resent_response_may_start_with_middle_as_from_rxe),
		TRANSPORT_TEST(a_huge_read_from_another_kind_of_requester_is_answered),
		TRANSPORT_TEST(a_late_duplicate_read_of_a_freed_mr_is_harmless),
		TRANSPORT_TEST(reads_beyond_the_agreed_depth_are_held_back),
		TRANSPORT_TEST(psns_wrap_while_packets_are_lost),
		TRANSPORT_TEST(a_send_without_a_receive_fails_after_rnr_retry_resends),
		TRANSPORT_TEST(a_late_receive_gets_its_message),
		TRANSPORT_TEST(an_endless_wait_for_a_receive_is_explained_once),
	};

	return cmocka_run_group_tests_name("recovery", tests, NULL, NULL);
}
