/* What each RC operation does, and how it looks on a wire that loses nothing. */
#include <endian.h>

#include "tests/harness/sim/expect.h"

static void a_send_lands_in_the_receive(void **state)
{
	struct sim *sim = *state;

	post_receive(sim->b, 0, 4000);
	post(sim->a, IBV_WR_SEND, .len_bytes = 3501, .local_at = 7);
	sim_run_until_idle(sim);

	struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.byte_len, 3501);
	assert_int_equal(wc.wc_flags, 0);
	assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	assert_copied(sim->b, 0, sim->a, 7, 3501);
	assert_untouched_from(sim->b, 3501);
}

static void a_write_needs_nothing_of_the_peer(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 2501, .remote_at = 3);
	sim_run_until_idle(sim);

	assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	assert_no_completion(sim->b);
	assert_copied(sim->b, 0, sim->b, 0, 3);
	assert_copied(sim->b, 3, sim->a, 0, 2501);
	assert_untouched_from(sim->b, 2504);
}

static void a_write_with_immediate_takes_a_receive_and_leaves_it_empty(void **state)
{
	struct sim *sim = *state;

	post_receive(sim->b, 0, 0);
	post_receive(sim->b, 8 * KIB, 8 * KIB);
	for (int i = 0; i < 2; i++) {
		post(sim->a, IBV_WR_RDMA_WRITE_WITH_IMM, .len_bytes = 4 * KIB);
		sim_run_until_idle(sim);

		struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

		assert_int_equal(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
		assert_int_equal(be32toh(wc.imm_data), SIM_IMM);
		assert_int_equal(wc.byte_len, 4 * KIB);
	}
	assert_int_equal(sim_sent(sim, SN_OP_WRITE_LAST_IMM, 0)->packet.imm, SIM_IMM);
	assert_copied(sim->b, 0, sim->a, 0, 4 * KIB);
	assert_untouched_from(sim->b, 4 * KIB);
}

static void a_read_fetches_the_peers_bytes(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 3501, .remote_at = 9);
	sim_run_until_idle(sim);

	struct ibv_wc wc = assert_completed(sim->a, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
	assert_int_equal(wc.byte_len, 3501);
	assert_copied(sim->a, 0, sim->b, 9, 3501);
	assert_untouched_from(sim->a, 3501);
	assert_untouched(sim->b);
}

static void atomics_return_what_they_found(void **state)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint64_t before, compare_add, swap, after;
	} rows[] = {
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0xffffffff, 5, 99, 0x100000004 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 3, UINT64_MAX, 99, 2 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 7, 7, 0x1122334455667788, 0x1122334455667788 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 7, 0x100000007, 99, 7 },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		*word_at(sim->b, 0) = row->before;
		post(sim->a, row->opcode, .len_bytes = 8, .compare_add = row->compare_add,
		     .swap = row->swap);
		sim_run_until_idle(sim);

		assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).byte_len, 8);
		assert_int_equal(*word_at(sim->a, 0), row->before);
		assert_int_equal(sim_sent(sim, SN_OP_ATOMIC_ACK, -1)->packet.original, row->before);
		assert_int_equal(*word_at(sim->b, 0), row->after);
	}
	assert_untouched_from(sim->b, 8);
}

static void the_packets_are_those_that_rxe_sends(void **state)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint32_t len_bytes;
		const char *packets;
	} rows[] = {
		{ IBV_WR_SEND, 3501,
		  "SEND_FIRST:0 SEND_MIDDLE:1 SEND_MIDDLE:2 SEND_LAST:3 ACK:3 " },
		{ IBV_WR_SEND_WITH_IMM, 13, "SEND_ONLY_IMM:4 ACK:4 " },
		{ IBV_WR_SEND_WITH_IMM, 1025, "SEND_FIRST:5 SEND_LAST_IMM:6 ACK:6 " },
		{ IBV_WR_RDMA_WRITE_WITH_IMM, 2501,
		  "WRITE_FIRST:7 WRITE_MIDDLE:8 WRITE_LAST_IMM:9 ACK:9 " },
		{ IBV_WR_RDMA_WRITE, 1024, "WRITE_ONLY:10 ACK:10 " },
		{ IBV_WR_RDMA_READ, 2049,
		  "READ_REQUEST:11 READ_RESPONSE_FIRST:11 READ_RESPONSE_MIDDLE:12 "
		  "READ_RESPONSE_LAST:13 " },
		{ IBV_WR_RDMA_READ, 0, "READ_REQUEST:14 READ_RESPONSE_ONLY:14 " },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 8, "COMPARE_SWAP:15 ATOMIC_ACK:15 " },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		size_t at = sim->record_count;
		char packets[256] = "";

		post_receive(sim->b, 0, 4 * KIB);
		post(sim->a, row->opcode, .len_bytes = row->len_bytes);
		sim_run_until_idle(sim);
		for (; at < sim->record_count; at++) {
			const struct sn_packet *packet = &sim->records[at].packet;

			snprintf(packets + strlen(packets), sizeof(packets) - strlen(packets),
				 "%s:%u ", sn_opcodes[packet->opcode].name + strlen("RC_"),
				 packet->psn - SIM_FIRST_PSN);
		}
		assert_string_equal(packets, row->packets);
		assert_int_equal(sim_sent(sim, SIM_ANY, -1)->packet.msn, row - rows + 1);
	}
	assert_all_completed(sim->a);
}

static void move_with_each_operation(struct sim *sim, uint32_t len_bytes)
{
	memset(sim->a->memory + 16 * KIB, 0, 16 * KIB);
	memset(sim->b->memory, 0, 32 * KIB);
	post_receive(sim->b, 0, len_bytes);
	post(sim->a, IBV_WR_SEND, .len_bytes = len_bytes);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = len_bytes, .remote_at = 16 * KIB);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = len_bytes, .local_at = 16 * KIB);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, len_bytes);
	assert_copied(sim->b, 0, sim->a, 0, len_bytes);
	assert_copied(sim->b, 16 * KIB, sim->a, 0, len_bytes);
	assert_copied(sim->a, 16 * KIB, sim->a, 0, len_bytes);
}

static void every_mtu_cuts_messages_at_its_size(void **state)
{
	struct sim *sim = *state;

	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++) {
		uint32_t mtu_bytes = sn_mtu_bytes(mtu);
		const uint32_t lengths[] = { 1, mtu_bytes - 1, mtu_bytes, mtu_bytes + 1,
					     3 * mtu_bytes };

		sim->a->attr.path_mtu = sim->b->attr.path_mtu = mtu;
		sim_connect(sim->a, sim->b);
		for_each_row(len_bytes, lengths)
			move_with_each_operation(sim, *len_bytes);
		assert_int_equal(sim_sent(sim, SN_OP_SEND_MIDDLE, -1)->packet.payload_bytes,
				 mtu_bytes);
	}
}

static void both_ip_versions_carry_rc(void **state)
{
	struct sim *sim = *state;

	for (int gid = SIM_IPV4; gid <= SIM_LOOPBACK; gid++) {
		sim->a->attr.ah_attr.grh.sgid_index = sim->b->attr.ah_attr.grh.sgid_index = gid;
		sim_connect(sim->a, sim->b);
		move_with_each_operation(sim, 1501);
		assert_int_equal(sn_addr_is_ipv4(&sim->a->qp.route.dst), gid != SIM_IPV6);
	}
}

static void a_qp_can_be_connected_to_itself(void **state)
{
	struct sim *sim = *state;

	sim_connect(sim->a, sim->a);
	post_receive(sim->a, 8 * KIB, 5000);
	post(sim->a, IBV_WR_SEND, .len_bytes = 5000);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_copied(sim->a, 8 * KIB, sim->a, 0, 5000);
}

static void a_message_of_0_bytes_needs_no_valid_key(void **state)
{
	struct sim *sim = *state;

	post_receive(sim->b, 0, 0);
	post(sim->a, IBV_WR_SEND);
	post(sim->a, IBV_WR_RDMA_WRITE, .rkey = 0xbad);
	post(sim->a, IBV_WR_RDMA_READ, .rkey = 0xbad);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 0);
}

static void an_sge_of_length_0_is_empty_but_not_portable(void **state)
{
	struct sim *sim = *state;
	struct ibv_sge sge = sge_at(sim->a, 0, 0);

	post_receive(sim->b, 0, 64);
	post(sim->a, IBV_WR_SEND, .sges = &sge, .sge_count = 1);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 0);
	assert_silent(sim);

	sim->a->node->log.verbosity = SN_VERBOSE;
	post(sim->a, IBV_WR_SEND, .sges = &sge, .sge_count = 1);
	assert_logged(sim, "SGE 0 has length 0", "not portable");
}

static void thirty_sges_gather_and_scatter(void **state)
{
	struct sim *sim = *state;
	struct ibv_sge from[SN_MAX_SGE], to[SN_MAX_SGE], back[SN_MAX_SGE];

	for (int i = 0; i < SN_MAX_SGE; i++) {
		from[i] = sge_at(sim->a, 1000 * i, 333);
		to[i] = sge_at(sim->b, 333 * (SN_MAX_SGE - 1 - i), 333);
		back[i] = sge_at(sim->a, 32 * KIB + 500 * i, 333);
	}
	assert_int_equal(try_post_receive(sim->b, to, SN_MAX_SGE), 0);
	post(sim->a, IBV_WR_SEND, .sges = from, .sge_count = SN_MAX_SGE);
	post(sim->a, IBV_WR_RDMA_READ, .sges = back, .sge_count = SN_MAX_SGE);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	for (int i = 0; i < SN_MAX_SGE; i++)
		assert_copied(sim->a, 32 * KIB + 500 * i, sim->a, 1000 * (SN_MAX_SGE - 1 - i), 333);
}

/* Every SGE names the same memory, which keeps the test small. */
static void a_message_may_have_1_gib(void **state)
{
	const uint32_t whole_bytes = 1024 * MIB, piece_bytes = whole_bytes / SN_MAX_SGE + 1;
	struct sim *sim = *state;
	struct ibv_sge from[SN_MAX_SGE], to[SN_MAX_SGE];

	sim_use_pair(sim, .memory_bytes = piece_bytes);
	sim->a->attr.path_mtu = sim->b->attr.path_mtu = IBV_MTU_4096;
	sim_connect(sim->a, sim->b);
	for (int i = 0; i < SN_MAX_SGE; i++) {
		from[i] = sge_at(sim->a, 0, sn_min(piece_bytes, whole_bytes - i * piece_bytes));
		to[i] = sge_at(sim->b, 0, piece_bytes);
	}
	assert_int_equal(try_post_receive(sim->b, to, SN_MAX_SGE), 0);
	post(sim->a, IBV_WR_SEND, .sges = from, .sge_count = SN_MAX_SGE);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, whole_bytes);
	assert_copied(sim->b, 0, sim->a, 0, piece_bytes);
}

static void inline_data_is_copied_at_once_and_needs_no_key(void **state)
{
	struct sim *sim = *state;
	uint32_t cap_bytes = sim->a->qp.attr.cap.max_inline_data;
	struct ibv_sge sge = { (uintptr_t)sim->a->memory, cap_bytes, 0 };

	sim_drop_next(sim, SN_OP_WRITE_ONLY);
	post(sim->a, IBV_WR_RDMA_WRITE, .sges = &sge, .sge_count = 1, .flags = IBV_SEND_INLINE);
	memset(sim->a->memory, 0, cap_bytes);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_copied(sim->b, 0, sim->a, 0, cap_bytes);
}

static void a_fence_waits_for_earlier_reads(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 5000);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 5000, .remote_at = 8 * KIB,
	     .flags = IBV_SEND_FENCE);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_copied(sim->b, 8 * KIB, sim->b, 0, 5000);
}

static void a_read_does_not_see_the_write_that_follows_it(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 5000);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 5000, .local_at = 8 * KIB);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_copied(sim->a, 0, sim->b, 0, 5000);
}

static void one_ack_answers_a_batch(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < 20; i++)
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(sim_count(sim, SN_OP_ACK), 1);
	assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.msn, 20);
}

static void receive_one_and_hold_its_ack(struct sim *sim)
{
	sim->hold_acks = true;
	post_receive(sim->b, 0, 64);
	post(sim->a, IBV_WR_SEND, .len_bytes = 64);
	sim_run_for(sim, sim->latency_ns);
	assert_received(sim->b, IBV_WC_SUCCESS);
	assert_int_equal(sim_count(sim, SN_OP_ACK), 0);
}

static void a_held_ack_leaves_with_the_reply(void **state)
{
	struct sim *sim = *state;

	receive_one_and_hold_its_ack(sim);
	post(sim->b, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	sim_transmit(sim->b->node);

	assert_int_equal(sim_sent(sim, SIM_ANY, -2)->packet.opcode, SN_OP_WRITE_ONLY);
	assert_int_equal(sim_sent(sim, SIM_ANY, -1)->packet.opcode, SN_OP_ACK);
}

static void leaving_right_after_a_receive_does_not_fail_the_send(void **state)
{
	static const enum ibv_qp_state exits[] = { IBV_QPS_RESET, IBV_QPS_ERR };
	struct sim *sim = *state;

	for_each_row(exit, exits) {
		sim->record_count = 0;
		sim_connect(sim->a, sim->b);
		receive_one_and_hold_its_ack(sim);
		sim_set_state(sim->b, *exit);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_SUCCESS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(a_send_lands_in_the_receive),
		TRANSPORT_TEST(a_write_needs_nothing_of_the_peer),
		TRANSPORT_TEST(a_write_with_immediate_takes_a_receive_and_leaves_it_empty),
		TRANSPORT_TEST(a_read_fetches_the_peers_bytes),
		TRANSPORT_TEST(atomics_return_what_they_found),
		TRANSPORT_TEST(the_packets_are_those_that_rxe_sends),
		TRANSPORT_TEST(every_mtu_cuts_messages_at_its_size),
		TRANSPORT_TEST(both_ip_versions_carry_rc),
		TRANSPORT_TEST(a_qp_can_be_connected_to_itself),
		TRANSPORT_TEST(a_message_of_0_bytes_needs_no_valid_key),
		TRANSPORT_TEST(an_sge_of_length_0_is_empty_but_not_portable),
		TRANSPORT_TEST(thirty_sges_gather_and_scatter),
		SIM_TEST(a_message_may_have_1_gib),
		TRANSPORT_TEST(inline_data_is_copied_at_once_and_needs_no_key),
		TRANSPORT_TEST(a_fence_waits_for_earlier_reads),
		TRANSPORT_TEST(a_read_does_not_see_the_write_that_follows_it),
		TRANSPORT_TEST(one_ack_answers_a_batch),
		SIM_TEST(a_held_ack_leaves_with_the_reply),
		SIM_TEST(leaving_right_after_a_receive_does_not_fail_the_send),
	};

	return cmocka_run_group_tests_name("operations", tests, NULL, NULL);
}
