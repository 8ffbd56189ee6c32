/* The UD transport. */
#include <endian.h>

#include "tests/harness/sim/expect.h"
#include "wire/bytes.h"

static struct sim *with_ud(void **state)
{
	sim_use_pair(*state, .type = IBV_QPT_UD);
	return *state;
}

static void data_starts_after_40_bytes(void **state)
{
	static const uint32_t lengths[] = { 0, 101, SN_MAX_MTU_BYTES };
	struct sim *sim = with_ud(state);

	for_each_row(len_bytes, lengths) {
		post_receive(sim->b, 0, 40 + *len_bytes);
		post(sim->a, IBV_WR_SEND, .len_bytes = *len_bytes);
		sim_run_until_idle(sim);

		struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

		assert_int_equal(wc.byte_len, 40 + *len_bytes);
		assert_int_equal(wc.wc_flags, IBV_WC_GRH);
		assert_int_equal(wc.src_qp, sim->a->qp.qpn);
		assert_copied(sim->b, 40, sim->a, 0, *len_bytes);
		assert_untouched_from(sim->b, 40 + *len_bytes);
	}
	assert_all_completed(sim->a);
	assert_int_equal(sim_count(sim, SIM_ANY), SN_ARRAY_SIZE(lengths));
}

/* Datagram i has 100 bytes of the value i, and one buffer serves them all. */
static void send_from_one_buffer_to_a_full_link(struct sim *sim)
{
	enum {
		COUNT = 300,
		WAITING = 20,
		ROOM_BYTES = 140
	};
	unsigned int received = 0;
	struct ibv_wc wc;

	sim_use_pair(sim, .type = IBV_QPT_UD, .depth = 32);
	sim->a->node->nic.has_efa_reorder = true;
	for (unsigned int i = 0; i < COUNT + WAITING; i++) {
		if (i < COUNT) {
			memset(sim->a->memory, (int)i, 100);
			post_receive(sim->b, (uint64_t)i * ROOM_BYTES, ROOM_BYTES);
			post(sim->a, IBV_WR_SEND, .len_bytes = 100);
		}
		if (i < WAITING)
			continue;
		sim->a->node->link_room = 1;
		for (int steps = 0; steps < 100 && !sn_cq_count(&sim->a->send_cq); steps++) {
			sim_transmit(sim->a->node);
			if (!sn_cq_count(&sim->a->send_cq))
				sim_step(sim, SN_NEVER);
		}
		assert_int_equal(sn_cq_poll(&sim->a->send_cq, 1, &wc), 1);
		sim->a->node->link_room = 0;
		sim_run_for(sim, 100 * SN_US_NS);
		for (; sn_cq_poll(&sim->b->recv_cq, 1, &wc) == 1; received++)
			assert_int_equal(sim->b->memory[received * ROOM_BYTES + 139],
					 received % 256);
	}
	assert_int_equal(received, COUNT);
}

static void a_datagram_that_has_to_wait_keeps_the_bytes_of_its_post(void **state)
{
	send_from_one_buffer_to_a_full_link(*state);
}

static void so_does_a_datagram_of_efa(NO_STATE)
{
	struct sim *sim = sim_new(1);

	sim_use_profile(sim, "efa");
	send_from_one_buffer_to_a_full_link(sim);
	sim_free(sim);
}

static void a_receive_without_room_for_the_grh_fails(void **state)
{
	struct sim *sim = with_ud(state);

	post_receive(sim->b, 0, 100);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_received(sim->b, IBV_WC_LOC_LEN_ERR);
	assert_untouched(sim->b);
	assert_logged(sim, "holds 100 bytes and needs 140", "GRH");
}

static void immediate_data_arrives_and_the_grh_may_have_its_own_sge(void **state)
{
	struct sim *sim = with_ud(state);
	struct ibv_sge sges[] = { sge_at(sim->b, KIB, 40), sge_at(sim->b, 0, 16) };

	assert_int_equal(try_post_receive(sim->b, sges, 2), 0);
	post(sim->a, IBV_WR_SEND_WITH_IMM, .len_bytes = 16, .flags = IBV_SEND_INLINE);
	sim_run_until_idle(sim);

	struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

	assert_int_equal(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
	assert_int_equal(be32toh(wc.imm_data), SIM_IMM);
	assert_copied(sim->b, 0, sim->a, 0, 16);
}

static struct ibv_wc send_over(struct sim *sim, uint8_t gid_index)
{
	sim->a->attr.ah_attr.grh.sgid_index = sim->b->attr.ah_attr.grh.sgid_index = gid_index;
	sim->a->attr.ah_attr.grh.traffic_class = 0x68;
	sim_connect(sim->a, sim->b);
	memset(sim->b->memory, 0x60, 40);
	post_receive(sim->b, 0, 140);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	sim_run_until_idle(sim);
	return assert_received(sim->b, IBV_WC_SUCCESS);
}

/* libibverbs tells the versions apart by the first byte, and then by the checksum. */
static void over_ipv4_the_header_fills_bytes_20_to_39(void **state)
{
	struct sim *sim = with_ud(state);
	const uint8_t *ip = sim->b->memory + 20;
	uint32_t sum = 0;

	assert_int_equal(send_over(sim, SIM_IPV4).sl, 2);
	for (int at = 0; at < 20; at += 2)
		sum += sn_get16(ip + at);
	assert_int_equal(sum % 0xffff, 0);
	assert_int_not_equal(sim->b->memory[0] >> 4, 6);
	assert_int_equal(sn_get16(ip), 0x4568);
	assert_int_equal(sn_get16(ip + 2), 20 + 8 + 12 + 8 + 100 + 4);
	assert_int_equal(sn_get64(ip + 12), 0xc0000201c0000202);
}

static void over_ipv6_the_header_is_the_grh(void **state)
{
	struct sim *sim = with_ud(state);
	const struct ibv_grh *grh = (const void *)sim->b->memory;

	assert_int_equal(send_over(sim, SIM_IPV6).sl, 1);
	assert_int_equal(be32toh(grh->version_tclass_flow) >> 20, 0x668);
	assert_int_equal(be16toh(grh->paylen), 8 + 12 + 8 + 100 + 4);
	assert_int_equal(grh->next_hdr, IPPROTO_UDP);
	assert_memory_equal(&grh->sgid, &sim->a->node->gids.gids[SIM_IPV6].addr, 16);
	assert_memory_equal(&grh->dgid, &sim->b->node->gids.gids[SIM_IPV6].addr, 16);
}

static void a_wrong_qkey_is_dropped(void **state)
{
	struct sim *sim = with_ud(state);

	post_receive(sim->b, 0, 140);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100, .rkey = 0x2222);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_no_completion(sim->b);
	assert_int_equal(sim->b->counters->bad_qkey, 1);
	assert_logged(sim, "Q_Key is 0x2222, not 0x11111111");
}

static void a_qkey_with_its_top_bit_set_means_the_qps_own(void **state)
{
	struct sim *sim = with_ud(state);

	post_receive(sim->b, 0, 140);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100, .rkey = 0x80000001);
	sim_run_until_idle(sim);

	assert_received(sim->b, IBV_WC_SUCCESS);
}

static void a_burst_fills_the_receives_and_the_rest_is_counted(void **state)
{
	struct sim *sim = with_ud(state);

	sim->a->node->link_room = 7;
	for (int i = 0; i < 100; i++)
		post_receive(sim->b, 0, 40 + 4 * KIB);
	for (int i = 0; i < 103; i++)
		post(sim->a, IBV_WR_SEND, .len_bytes = 4 * KIB - i);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	for (int i = 0; i < 100; i++)
		assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len,
				 40 + 4 * KIB - i);
	assert_int_equal(sim->b->counters->no_receive, 3);
	assert_logged(sim, "no receive is posted");
}

static void a_lost_datagram_is_not_sent_again(void **state)
{
	struct sim *sim = with_ud(state);

	sim_drop_next(sim, SIM_ANY);
	post_receive(sim->b, 0, 140);
	post(sim->a, IBV_WR_SEND, .len_bytes = 1);
	post(sim->a, IBV_WR_SEND, .len_bytes = 2);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 42);
	assert_int_equal(sim_count(sim, SIM_ANY), 2);
}

static void a_failed_send_stops_only_the_send_queue(void **state)
{
	static const struct {
		struct sim_work work;
		enum ibv_wc_status status;
		const char *cause;
	} rows[] = {
		{ { IBV_WR_SEND, .len_bytes = 4097 }, IBV_WC_LOC_LEN_ERR, "MTU, 4096" },
		{ { IBV_WR_SEND, 8, .local_at = MIB }, IBV_WC_LOC_PROT_ERR, "not within" },
	};
	struct sim *sim = with_ud(state);

	for_each_row(row, rows) {
		post_receive(sim->a, 0, 40);
		post_receive(sim->b, 0, 40);
		assert_int_equal(sim_post(sim->a, row->work), 0);
		post(sim->a, IBV_WR_SEND);
		post(sim->b, IBV_WR_SEND);
		sim_run_until_idle(sim);
		post(sim->a, IBV_WR_SEND);

		assert_state(sim->a, IBV_QPS_SQE);
		assert_completed(sim->a, row->status);
		assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
		assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
		assert_received(sim->a, IBV_WC_SUCCESS);
		assert_logged(sim, row->cause);

		sim_set_state(sim->a, IBV_QPS_RTS);
		post(sim->a, IBV_WR_SEND);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_received(sim->b, IBV_WC_SUCCESS);
	}
}

static void a_receive_with_a_bad_sge_fails(void **state)
{
	struct sim *sim = with_ud(state);

	post_receive(sim->b, 64 * KIB - 50, 140);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	sim_run_until_idle(sim);

	assert_received(sim->b, IBV_WC_LOC_PROT_ERR);
	assert_logged(sim, "not within the MR");
}

static void ud_refuses_rdma_and_a_missing_or_foreign_ah(void **state)
{
	struct sim *sim = with_ud(state);
	struct sim_end *other = sim_add_end(sim, .type = IBV_QPT_UD);
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	assert_int_equal(try_post(sim->a, IBV_WR_RDMA_WRITE), EINVAL);
	assert_logged(sim, "UD QPs lack");
	assert_int_equal(sn_qp_post_send(&sim->a->qp, &wr, NULL), EINVAL);
	assert_logged(sim, "no wr.ud.ah");
	sim_set_peer(other, sim->b);
	assert_int_equal(sn_qp_post_send(&sim->a->qp, &wr, &other->ah), EINVAL);
	assert_logged(sim, "another PD");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(data_starts_after_40_bytes),
		SIM_TEST(a_datagram_that_has_to_wait_keeps_the_bytes_of_its_post),
		PLAIN_TEST(so_does_a_datagram_of_efa),
		SIM_TEST(a_receive_without_room_for_the_grh_fails),
		SIM_TEST(immediate_data_arrives_and_the_grh_may_have_its_own_sge),
		SIM_TEST(over_ipv4_the_header_fills_bytes_20_to_39),
		SIM_TEST(over_ipv6_the_header_is_the_grh),
		SIM_TEST(a_wrong_qkey_is_dropped),
		SIM_TEST(a_qkey_with_its_top_bit_set_means_the_qps_own),
		SIM_TEST(a_burst_fills_the_receives_and_the_rest_is_counted),
		SIM_TEST(a_lost_datagram_is_not_sent_again),
		SIM_TEST(a_failed_send_stops_only_the_send_queue),
		SIM_TEST(a_receive_with_a_bad_sge_fails),
		SIM_TEST(ud_refuses_rdma_and_a_missing_or_foreign_ah),
	};

	return cmocka_run_group_tests_name("datagram", tests, NULL, NULL);
}
