#include "tests/harness/sim/end.h"

#include <endian.h>

#include "softnic/core/objects/multicast.h"

#include "softnic/core/objects/operation.h"

enum {
	GUARD_BYTES = 2 * SN_MAX_MTU_BYTES,
	GUARD_VALUE = 0xa5,
};

static void on_async_event(struct sn_event_ops *event_ops, enum ibv_event_type type)
{
	sn_container_of(event_ops, struct sim_end, event_ops)->events[type]++;
}

static void on_completion_event(struct sn_event_ops *event_ops)
{
	sn_container_of(event_ops, struct sim_end, event_ops)->completion_events++;
}

static void register_memory(struct sim_end *end, unsigned int access)
{
	end->mr = (struct sn_mr){ .pd = &end->pd,
				  .addr = end->memory,
				  .len_bytes = end->memory_bytes,
				  .iova = (uintptr_t)end->memory,
				  .access = access };
	assert_int_equal(sn_mr_init(&end->mr), 0);
}

void sim_reregister(struct sim_end *end, unsigned int access)
{
	sn_mr_free(&end->mr);
	register_memory(end, access);
}

static void init_memory(struct sim_end *end, size_t len_bytes)
{
	uint8_t *block = must_alloc(GUARD_BYTES + len_bytes + GUARD_BYTES);

	end->memory = block + GUARD_BYTES;
	end->memory_bytes = len_bytes;
	end->original = must_alloc(len_bytes);
	memset(block, GUARD_VALUE, GUARD_BYTES);
	memset(end->memory + len_bytes, GUARD_VALUE, GUARD_BYTES);
	random_fill(&end->node->sim->seed, end->memory, len_bytes);
	memcpy(end->original, end->memory, len_bytes);
	register_memory(
		end, SIM_ALL_ACCESS &
			     ~(end->node->profile.max_read_depth ? 0 : IBV_ACCESS_REMOTE_ATOMIC));
}

static void init_queues(struct sim_end *end, const struct sim_end_options *options)
{
	uint32_t depth = options->depth ?: 128;
	int entries = options->cq_entries ?: (int)depth;
	struct sn_qp_params params = { .pd = &end->pd,
				       .send_cq = &end->send_cq,
				       .recv_cq = &end->recv_cq,
				       .srq = options->srq,
				       .event_ops = &end->event_ops,
				       .type = options->type ?: IBV_QPT_RC,
				       .cap = { depth, depth, SN_MAX_SGE, SN_MAX_SGE, 512 },
				       .signal_all = options->signal_all };

	if (sn_profile_has_transport(&end->node->profile, SN_SRD_TRANSPORT)) {
		params.cap = (struct ibv_qp_cap){ depth, depth, 2, 2, 32 };
		params.send_ops = UINT64_MAX;
	}
	assert_int_equal(sn_cq_init(&end->send_cq, end->pd.nic, entries, &end->event_ops), 0);
	assert_int_equal(sn_cq_init(&end->recv_cq, end->pd.nic, entries, &end->event_ops), 0);
	assert_int_equal(sn_qp_init(&end->qp, &params), 0);
}

struct sim_end *sim_new_end(struct sim *sim, struct sim_end_options options)
{
	require(sim->end_count < SIM_MAX_ENDS, "too many ends");

	struct sim_end *end = must_alloc(sizeof(*end));

	sim->ends[sim->end_count++] = end;
	end->node = &sim->nodes[options.node];
	end->counters = &end->node->nic.counters;
	end->event_ops = (struct sn_event_ops){ on_async_event, on_completion_event };
	end->attr = (struct ibv_qp_attr){ .path_mtu = IBV_MTU_1024,
					  .qkey = SIM_QKEY,
					  .sq_psn = SIM_FIRST_PSN,
					  .qp_access_flags = SIM_REMOTE,
					  .ah_attr = { .is_global = 1, .port_num = 1 },
					  .max_rd_atomic = SN_MAX_READ_DEPTH,
					  .max_dest_rd_atomic = SN_MAX_READ_DEPTH,
					  .min_rnr_timer = 12,
					  .port_num = 1,
					  .timeout = 14,
					  .retry_cnt = 7,
					  .rnr_retry = 7 };
	assert_int_equal(sn_pd_init(&end->pd, &end->node->nic), 0);
	init_memory(end, options.memory_bytes ?: 64 * KIB);
	init_queues(end, &options);
	return end;
}

void sim_use_srq(struct sim_end *end, uint32_t depth)
{
	struct ibv_srq_attr attr = { .max_wr = depth, .max_sge = SN_MAX_SGE };
	struct sn_qp_params params = { .pd = &end->pd,
				       .send_cq = &end->send_cq,
				       .recv_cq = &end->recv_cq,
				       .srq = &end->srq,
				       .event_ops = &end->event_ops,
				       .type = end->qp.type,
				       .cap = end->qp.attr.cap };

	assert_int_equal(sn_srq_init(&end->srq, &end->pd, &attr, &end->event_ops), 0);
	assert_int_equal(sn_qp_free(&end->qp), 0);
	assert_int_equal(sn_qp_init(&end->qp, &params), 0);
}

static bool is_intact(const uint8_t *guard)
{
	return guard[0] == GUARD_VALUE && memcmp(guard, guard + 1, GUARD_BYTES - 1) == 0;
}

void sim_free_end(struct sim_end *end)
{
	sn_multicast_detach_all(&end->qp);
	assert_int_equal(sn_qp_free(&end->qp), 0);
	if (end->srq.pd) {
		assert_int_equal(end->srq.wq.freed, end->srq.wq.completed);
		assert_int_equal(sn_srq_free(&end->srq), 0);
	}
	sn_mr_free(&end->mr);
	if (end->ah.pd)
		sn_ah_free(&end->ah);
	assert_int_equal(sn_cq_free(&end->send_cq), 0);
	assert_int_equal(sn_cq_free(&end->recv_cq), 0);
	assert_int_equal(sn_pd_free(&end->pd), 0);
	assert_true(is_intact(end->memory - GUARD_BYTES));
	assert_true(is_intact(end->memory + end->memory_bytes));
	free(end->memory - GUARD_BYTES);
	free(end->original);
	free(end);
}

void sim_new_pair(struct sim *sim, struct sim_end_options options)
{
	options.node = 0;
	sim->a = sim_new_end(sim, options);
	options.node = 1;
	sim->b = sim_new_end(sim, options);
	sim_connect(sim->a, sim->b);
}

static const struct in6_addr *address_of(const struct sim_end *end)
{
	return &end->node->gids.gids[end->attr.ah_attr.grh.sgid_index].addr;
}

void sim_set_peer(struct sim_end *end, struct sim_end *peer)
{
	end->peer = peer;
	end->attr.dest_qp_num = peer->qp.qpn;
	end->attr.rq_psn = peer->attr.sq_psn;
	memcpy(&end->attr.ah_attr.grh.dgid, address_of(peer), sizeof(union ibv_gid));
	if (!sn_qp_is_datagram(&end->qp))
		return;
	if (end->ah.pd)
		sn_ah_free(&end->ah);
	assert_int_equal(sn_ah_init(&end->ah, &end->pd, &end->attr.ah_attr), 0);
}

/* The masks are those of the table in ibv_modify_qp(3). */
unsigned int sim_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	static const unsigned int rc[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	};
	static const unsigned int uc[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	static const unsigned int ud[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	if (type == IBV_QPT_UC)
		return IBV_QP_STATE | uc[state];
	return IBV_QP_STATE | (type == IBV_QPT_RC ? rc : ud)[state];
}

void sim_bring_to(struct sim_end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = end->attr;

	for (attr.qp_state = IBV_QPS_RESET; attr.qp_state <= state; attr.qp_state++)
		require(!sn_qp_modify(&end->qp, &attr, sim_mask(end->qp.type, attr.qp_state)), "%s",
			end->node->sim->log_text);
}

void sim_connect(struct sim_end *a, struct sim_end *b)
{
	sim_set_peer(a, b);
	sim_set_peer(b, a);
	sim_bring_to(a, IBV_QPS_RTS);
	sim_bring_to(b, IBV_QPS_RTS);
}

void sim_set_state(struct sim_end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	assert_int_equal(sn_qp_modify(&end->qp, &attr, IBV_QP_STATE), 0);
}

struct ibv_sge sge_at(const struct sim_end *end, uint64_t at, uint32_t len_bytes)
{
	return (struct ibv_sge){ end->mr.iova + at, len_bytes, end->mr.lkey };
}

static void set_target(struct ibv_send_wr *wr, const struct sim_end *end,
		       const struct sim_work *work)
{
	const struct sn_mr *mr = &end->peer->mr;

	if (end->qp.type == IBV_QPT_UD) {
		wr->wr.ud.remote_qpn = end->peer->qp.qpn;
		wr->wr.ud.remote_qkey = work->rkey ?: SIM_QKEY;
	} else if (sn_operation_is_atomic(wr->opcode) || sn_operation_is_placement(wr->opcode)) {
		wr->wr.atomic.remote_addr = mr->iova + work->remote_at;
		wr->wr.atomic.rkey = work->rkey ?: mr->rkey;
		wr->wr.atomic.compare_add = work->compare_add;
		wr->wr.atomic.swap = work->swap;
	} else if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_SEND_WITH_INV) {
		wr->invalidate_rkey = work->rkey;
	} else {
		wr->wr.rdma.remote_addr = mr->iova + work->remote_at;
		wr->wr.rdma.rkey = work->rkey ?: mr->rkey;
	}
}

/* Post @wr as the ibv_wr_*() calls do. */
static int post_built(struct sim_end *end, const struct ibv_send_wr *wr, uint32_t qkey)
{
	struct sn_posting posting = { .verb = "ibv_wr_complete",
				      .wr = wr,
				      .ah = &end->ah,
				      .qpn = end->attr.dest_qp_num,
				      .qkey = qkey,
				      .is_built = true };
	int err = sn_qp_validate_send(&end->qp, &posting, 0);

	if (!err)
		sn_qp_add_send(&end->qp, &posting);
	return err;
}

int sim_post(struct sim_end *end, struct sim_work work)
{
	struct ibv_sge sge = sge_at(end, work.local_at, work.len_bytes);
	struct ibv_send_wr wr = { .wr_id = end->sends_posted + 1,
				  .sg_list = work.sges ?: &sge,
				  .num_sge = work.sges ? work.sge_count : work.len_bytes > 0,
				  .opcode = work.opcode,
				  .send_flags = work.flags,
				  .imm_data = htobe32(SIM_IMM) };

	if (!work.unsignaled)
		wr.send_flags |= IBV_SEND_SIGNALED;
	set_target(&wr, end, &work);

	int err = end->node->profile.has_efadv || sn_operation_is_placement(work.opcode)
			  ? post_built(end, &wr, work.qkey ?: SIM_QKEY)
			  : sn_qp_post_send(&end->qp, &wr, end->ah.pd ? &end->ah : NULL);

	end->sends_posted += !err;
	return err;
}

int try_post_receive(struct sim_end *end, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = end->receives_posted + 1,
				  .sg_list = sges,
				  .num_sge = count };
	int err = end->srq.pd ? sn_srq_post(&end->srq, &wr) : sn_qp_post_recv(&end->qp, &wr);

	end->receives_posted += !err;
	return err;
}

void post_receive(struct sim_end *end, uint64_t at, uint32_t len_bytes)
{
	struct ibv_sge sge = sge_at(end, at, len_bytes);

	assert_int_equal(try_post_receive(end, &sge, len_bytes > 0), 0);
}

void post_fetch_add(struct sim_end *end, uint64_t remote_at, uint64_t add)
{
	post(end, IBV_WR_ATOMIC_FETCH_AND_ADD, .len_bytes = SN_ATOMIC_BYTES, .remote_at = remote_at,
	     .compare_add = add);
}

struct sn_ip_udp_info sim_ip_udp_to(const struct sim_end *to)
{
	return (struct sn_ip_udp_info){ .src = *address_of(to->peer),
					.dst = *address_of(to),
					.src_port = SN_ROCE_PORT,
					.dst_port = SN_ROCE_PORT,
					.ttl = SN_DEFAULT_TTL };
}

void sim_inject(struct sim_end *to, struct sn_packet packet)
{
	struct sn_ip_udp_info ip_udp = sim_ip_udp_to(to);
	uint8_t bytes[2 * SN_MAX_PACKET_BYTES];

	packet.dest_qpn = packet.dest_qpn ?: to->qp.qpn;
	packet.pkey = packet.pkey ?: SN_DEFAULT_PKEY;
	sim_inject_bytes(to->node, ip_udp, bytes, sim_forge(bytes, &ip_udp, &packet));
}
