/* Creating a QP, its state machine, and what posting refuses. */
#include <arpa/inet.h>

#include "softnic/core/objects/names.h"
#include "softnic/core/qpn.h"
#include "tests/harness/sim/expect.h"

static int create(struct sim *sim, struct sn_qp *qp, enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct sim_end *a = sim->a;

	return sn_qp_init(qp, &(struct sn_qp_params){ .pd = &a->pd,
						      .send_cq = &a->send_cq,
						      .recv_cq = &a->recv_cq,
						      .event_ops = &a->event_ops,
						      .type = type,
						      .cap = cap });
}

static int modify(struct sim_end *end, enum ibv_qp_state to, unsigned int mask)
{
	end->attr.qp_state = to;
	return sn_qp_modify(&end->qp, &end->attr, mask);
}

static void sizes_are_rounded_up_and_reported(void **state)
{
	static const struct {
		struct ibv_qp_cap asked, given;
	} rows[] = {
		{ { 0, 0, 0, 0, 0 }, { 0, 0, 1, 1, 0 } },
		{ { 1, 500, 2, 3, 1 }, { 1, 512, 2, 3, 16 } },
		{ { 129, 128, 30, 30, 1024 }, { 256, 128, 30, 30, 1024 } },
	};
	struct ibv_qp_attr attr;
	struct sn_qp qp;

	for_each_row(row, rows) {
		assert_int_equal(create(*state, &qp, IBV_QPT_RC, row->asked), 0);
		sn_qp_query(&qp, &attr);
		assert_memory_equal(&attr.cap, &row->given, sizeof(attr.cap));
		assert_int_equal(attr.qp_state, IBV_QPS_RESET);
		sn_qp_free(&qp);
	}
}

static void a_cap_above_the_limit_is_named(void **state)
{
	static const struct {
		struct ibv_qp_cap cap;
		const char *words;
	} rows[] = {
		{ { .max_send_wr = 32769 }, "max_send_wr is 32769; the device's limit is 32768" },
		{ { .max_recv_wr = UINT32_MAX }, "max_recv_wr" },
		{ { .max_send_sge = 31 }, "max_send_sge is 31; the device's limit is 30" },
		{ { .max_recv_sge = 31 }, "max_recv_sge" },
	};
	struct sn_qp qp;

	for_each_row(row, rows) {
		assert_int_equal(create(*state, &qp, IBV_QPT_RC, row->cap), EINVAL);
		assert_logged(*state, row->words);
	}
}

static void a_probe_is_explained_only_if_no_try_succeeds(void **state)
{
	struct sim *sim = *state;
	struct ibv_qp_cap cap = { .max_inline_data = 1025 };
	struct sn_qp qp;

	assert_int_equal(create(sim, &qp, IBV_QPT_RC, cap), EINVAL);
	assert_silent(sim);
	sn_log_release_held(&sim->a->node->log);
	assert_logged(sim, "max_inline_data is 1025", "1024");

	assert_int_equal(create(sim, &qp, IBV_QPT_RC, cap), EINVAL);
	cap.max_inline_data--;
	assert_int_equal(create(sim, &qp, IBV_QPT_RAW_PACKET, cap), EOPNOTSUPP);
	assert_int_equal(create(sim, &qp, IBV_QPT_RC, cap), 0);
	sn_qp_free(&qp);
}

static void numbers_stay_in_the_qpn_block_and_are_reused_late(void **state)
{
	struct sim *sim = *state;
	uint32_t first_qpn = 0;
	struct sn_qp qp;

	for (int i = 0; i < SN_QPNS_PER_BLOCK; i++) {
		assert_int_equal(create(sim, &qp, IBV_QPT_UD, (struct ibv_qp_cap){ 0 }), 0);
		assert_int_equal(sn_qpn_block(qp.qpn), sim->a->node->nic.qpn_block);
		assert_int_not_equal(qp.qpn, sim->a->qp.qpn);
		assert_int_equal(qp.qpn == first_qpn, i == SN_QPNS_PER_BLOCK - 1);
		first_qpn = first_qpn ?: qp.qpn;
		sn_qp_free(&qp);
	}
}

static void no_state_can_be_skipped(void **state)
{
	static const enum ibv_qp_state moves[][2] = {
		{ IBV_QPS_RESET, IBV_QPS_RTR },	  { IBV_QPS_RESET, IBV_QPS_RTS },
		{ IBV_QPS_RESET, IBV_QPS_ERR },	  { IBV_QPS_INIT, IBV_QPS_RTS },
		{ IBV_QPS_RTR, IBV_QPS_RTR },	  { IBV_QPS_RTR, IBV_QPS_INIT },
		{ IBV_QPS_RTS, IBV_QPS_RTR },	  { IBV_QPS_RTS, IBV_QPS_SQE },
		{ IBV_QPS_RTS, IBV_QPS_UNKNOWN },
	};
	struct sim *sim = *state;

	for_each_row(move, moves) {
		sim_bring_to(sim->a, (*move)[0]);
		assert_int_equal(modify(sim->a, (*move)[1], IBV_QP_STATE), EINVAL);
		assert_state(sim->a, (*move)[0]);
		assert_logged(sim, "cannot go from", sn_state_name((*move)[0]));
	}
	sim_set_state(sim->a, IBV_QPS_ERR);
	assert_int_equal(modify(sim->a, IBV_QPS_RTS, IBV_QP_STATE), EINVAL);
	assert_logged(sim, "from ERR to RTS");
}

static void check_masks(struct sim *sim, enum ibv_qp_state to)
{
	unsigned int mask = sim_mask(sim->a->qp.type, to);
	unsigned int foreign = sim->a->qp.type == IBV_QPT_UD ? IBV_QP_AV : IBV_QP_QKEY;

	sim_bring_to(sim->a, to - 1);
	for (unsigned int flag = IBV_QP_STATE << 1; flag <= mask; flag <<= 1) {
		if (!(mask & flag))
			continue;
		assert_int_equal(modify(sim->a, to, mask & ~flag), EINVAL);
		assert_logged(sim, "also needs", sn_attr_mask_names(flag).text);
	}
	assert_int_equal(modify(sim->a, to, mask | foreign), EINVAL);
	assert_logged(sim, foreign == IBV_QP_AV ? "must not have IBV_QP_AV"
						: "must not have IBV_QP_QKEY");
	assert_state(sim->a, to - 1);
}

static void each_move_needs_exactly_its_mask(void **state)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UD };

	for_each_row(type, types) {
		sim_use_pair(*state, .type = *type);
		for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++)
			check_masks(*state, to);
	}
	assert_string_equal(sn_attr_mask_names(IBV_QP_RQ_PSN | IBV_QP_DEST_QPN).text,
			    "IBV_QP_RQ_PSN | IBV_QP_DEST_QPN");
}

static void a_bad_value_is_named_and_changes_nothing(void **state)
{
	static const struct {
		enum ibv_qp_state to;
		size_t offset;
		uint8_t value; /* for every byte of the field */
		size_t len_bytes;
		const char *name;
	} rows[] = {
#define BAD(to, field, value)                                       \
	{ IBV_QPS_##to, offsetof(struct ibv_qp_attr, field), value, \
	  sizeof(((struct ibv_qp_attr *)NULL)->field), #field }
		BAD(INIT, port_num, 0),
		BAD(INIT, port_num, 2),
		BAD(INIT, pkey_index, 1),
		BAD(RTR, path_mtu, 0),
		BAD(RTR, path_mtu, 6),
		BAD(RTR, dest_qp_num, 1),
		BAD(RTR, max_dest_rd_atomic, 17),
		BAD(RTR, min_rnr_timer, 32),
		BAD(RTR, ah_attr.is_global, 0),
		BAD(RTR, ah_attr.port_num, 0),
		BAD(RTR, ah_attr.grh.sgid_index, 3),
		BAD(RTR, ah_attr.grh.dgid, 0),
		BAD(RTS, timeout, 32),
		BAD(RTS, retry_cnt, 8),
		BAD(RTS, rnr_retry, 8),
		BAD(RTS, max_rd_atomic, 17),
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		struct ibv_qp_attr attr = sim->a->attr, before;

		sim_bring_to(sim->a, row->to - 1);
		sn_qp_query(&sim->a->qp, &before);
		attr.qp_state = row->to;
		memset((char *)&attr + row->offset, row->value, row->len_bytes);
		assert_int_equal(sn_qp_modify(&sim->a->qp, &attr, sim_mask(IBV_QPT_RC, row->to)),
				 EINVAL);
		assert_logged(sim, row->name);
		sn_qp_query(&sim->a->qp, &attr);
		assert_memory_equal(&attr, &before, offsetof(struct ibv_qp_attr, alt_timeout));
	}
}

static void an_address_that_no_packet_could_reach_is_refused(void **state)
{
	static const struct {
		const char *dgid, *cause;
		unsigned int netdev_index;
		uint8_t sgid_index;
		int err;
	} rows[] = {
		{ "2001:db8::2", "different IP versions", 2, SIM_IPV4, EINVAL },
		{ "::ffff:192.0.2.2", "--netdev", 0, SIM_IPV4, ENETUNREACH },
		{ "::ffff:192.0.2.2", "127.0.0.1, cannot reach", 2, SIM_LOOPBACK, ENETUNREACH },
	};
	struct sim *sim = *state;
	struct ibv_ah_attr *attr = &sim->a->attr.ah_attr;
	struct sn_ah ah;

	sim_bring_to(sim->a, IBV_QPS_INIT);
	for_each_row(row, rows) {
		inet_pton(AF_INET6, row->dgid, &attr->grh.dgid);
		attr->grh.sgid_index = row->sgid_index;
		sim->a->node->gids.netdev_index = row->netdev_index;
		assert_int_equal(sn_ah_init(&ah, &sim->a->pd, attr), row->err);
		assert_logged(sim, "ibv_create_ah", row->cause);
		assert_int_equal(modify(sim->a, IBV_QPS_RTR, sim_mask(IBV_QPT_RC, IBV_QPS_RTR)),
				 row->err);
		assert_logged(sim, "ibv_modify_qp", row->cause);
	}
}

static void a_connected_qp_cannot_aim_at_a_group(void **state)
{
	struct sim *sim = *state;

	sim_bring_to(sim->a, IBV_QPS_INIT);
	inet_pton(AF_INET6, "::ffff:224.0.0.1", &sim->a->attr.ah_attr.grh.dgid);
	assert_int_equal(modify(sim->a, IBV_QPS_RTR, sim_mask(IBV_QPT_RC, IBV_QPS_RTR)), EINVAL);
	assert_logged(sim, "ibv_modify_qp", "multicast");
}

static void attributes_can_change_in_rts_and_are_read_back(void **state)
{
	struct sim *sim = *state;
	struct ibv_qp_attr attr;

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 3000);
	sim_run_until_idle(sim);
	sim->a->attr.min_rnr_timer = 5;
	assert_int_equal(modify(sim->a, IBV_QPS_ERR, IBV_QP_MIN_RNR_TIMER), 0);
	assert_int_equal(modify(sim->a, IBV_QPS_RTS, IBV_QP_CUR_STATE), EINVAL);
	assert_logged(sim, "cur_qp_state is RESET");

	sn_qp_query(&sim->a->qp, &attr);
	assert_int_equal(attr.qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.min_rnr_timer, 5);
	assert_int_equal(attr.dest_qp_num, sim->b->qp.qpn);
	assert_int_equal(attr.path_mtu, IBV_MTU_1024);
	assert_int_equal(attr.sq_psn, SIM_FIRST_PSN + 3);
	sn_qp_query(&sim->b->qp, &attr);
	assert_int_equal(attr.rq_psn, SIM_FIRST_PSN + 3);
}

static void the_high_bits_of_a_psn_are_ignored(void **state)
{
	struct sim *sim = *state;

	sim->a->attr.sq_psn = 0xab123456;
	sim_connect(sim->a, sim->b);
	post(sim->a, IBV_WR_RDMA_WRITE);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.psn, 0x123456);
}

static void the_first_request_in_rtr_raises_comm_est(void **state)
{
	struct sim *sim = *state;

	sim_bring_to(sim->b, IBV_QPS_RTR);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 3000);
	sim_run_until_idle(sim);

	assert_all_completed(sim->a);
	assert_int_equal(sim->b->events[IBV_EVENT_COMM_EST], 1);
}

static void posting_needs_the_right_state(void **state)
{
	struct sim *sim = *state;

	for (enum ibv_qp_state in = IBV_QPS_RESET; in < IBV_QPS_RTS; in++) {
		sim_bring_to(sim->a, in);
		assert_int_equal(try_post(sim->a, IBV_WR_SEND), EINVAL);
		assert_int_equal(try_post_receive(sim->a, NULL, 0),
				 in == IBV_QPS_RESET ? EINVAL : 0);
		assert_logged(sim, "sending needs RTS", sn_state_name(in));
	}
}

static void a_malformed_request_is_refused(void **state)
{
	static struct ibv_sge sges[SN_MAX_SGE + 1];
	static const struct {
		struct sim_work work;
		int err;
		const char *words;
	} rows[] = {
		{ { .opcode = IBV_WR_TSO }, EINVAL, "opcode 10" },
		{ { .opcode = IBV_WR_BIND_MW }, EINVAL, "no bind_mw.mw" },
		{ { .opcode = 0x7fff }, EINVAL, "RC QPs lack" },
		{ { IBV_WR_SEND, .flags = IBV_SEND_IP_CSUM }, EINVAL, "send_flags 0x10" },
		{ { IBV_WR_SEND, .sges = sges, .sge_count = 31 }, ENOMEM, "31 SGEs" },
		{ { IBV_WR_SEND, .sges = sges, .sge_count = -1 }, ENOMEM, "-1 SGEs" },
		{ { IBV_WR_SEND, 513, .flags = IBV_SEND_INLINE },
		  ENOMEM,
		  "max_inline_data is 512" },
		{ { IBV_WR_RDMA_READ, 8, .flags = IBV_SEND_INLINE }, EINVAL, "cannot be inline" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		assert_int_equal(sim_post(sim->a, row->work), row->err);
		assert_logged(sim, "ibv_post_send: wr_id 1", row->words);
	}
	assert_int_equal(try_post_receive(sim->a, sges, 31), EINVAL);
	assert_logged(sim, "ibv_post_recv: wr_id 1 has 31 SGEs");
	sim_run_until_idle(sim);
	assert_int_equal(sim_count(sim, SIM_ANY), 0);
	assert_no_completion(sim->a);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(sizes_are_rounded_up_and_reported),
		SIM_TEST(a_cap_above_the_limit_is_named),
		SIM_TEST(a_probe_is_explained_only_if_no_try_succeeds),
		SIM_TEST(numbers_stay_in_the_qpn_block_and_are_reused_late),
		SIM_TEST(no_state_can_be_skipped),
		SIM_TEST(each_move_needs_exactly_its_mask),
		SIM_TEST(a_bad_value_is_named_and_changes_nothing),
		SIM_TEST(an_address_that_no_packet_could_reach_is_refused),
		SIM_TEST(a_connected_qp_cannot_aim_at_a_group),
		SIM_TEST(attributes_can_change_in_rts_and_are_read_back),
		SIM_TEST(the_high_bits_of_a_psn_are_ignored),
		SIM_TEST(the_first_request_in_rtr_raises_comm_est),
		SIM_TEST(posting_needs_the_right_state),
		SIM_TEST(a_malformed_request_is_refused),
	};

	return cmocka_run_group_tests_name("qp", tests, NULL, NULL);
}
