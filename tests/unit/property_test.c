/*
 * Random operations run both ways over several QPs, on a fabric that loses, repeats and reorders
 * packets. A model does each operation once, at the moment it is posted. The NICs must come to the
 * same bytes and the same completions.
 */
#include <endian.h>

#include "tests/harness/sim/expect.h"

enum {
	MAX_PAIRS = 3,
	OPS = 24,
	MAX_OP_BYTES = 80 * KIB,
	/* An end's memory: what its peer works on, then a buffer for each request and receive. */
	TARGET_BYTES = 96 * KIB,
	MEMORY_BYTES = 384 * KIB,
	/* Atomics keep to a few words, so that they meet each other and the WRITEs. */
	ATOMIC_WORDS = 4,
	MAX_ROUNDS = 1000000,
};

struct buffer {
	struct ibv_sge sges[SN_MAX_SGE];
	int count;
};

struct op {
	struct sim_work work;
	struct buffer local, receive;
	uint8_t *data; /* what it moves, in either direction */
};

/* The operations that one end asks of its peer. */
struct flow {
	struct sim_end *end;
	struct op ops[OPS];
	uint8_t *model; /* of the end's memory */
	uint32_t used_bytes;
	bool unfenced_read;
	/* Indexes in @ops: the next to post, to complete, to get its receive and to fill that. */
	unsigned int posted, completed, receives_posted, received;
	struct flow *reverse;
};

static uint64_t *seed_of(const struct flow *flow)
{
	return &flow->end->node->sim->seed;
}

static bool is_write(const struct op *op)
{
	return op->work.opcode == IBV_WR_RDMA_WRITE ||
	       op->work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool is_send(const struct op *op)
{
	return op->work.opcode == IBV_WR_SEND || op->work.opcode == IBV_WR_SEND_WITH_IMM;
}

static bool is_atomic(const struct op *op)
{
	return op->work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       op->work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool is_rd_atomic(const struct op *op)
{
	return !is_send(op) && !is_write(op);
}

static bool needs_receive(const struct op *op)
{
	return is_send(op) || op->work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* Take fresh memory, in pieces with gaps between them. */
static void cut_buffer(struct flow *flow, struct buffer *buffer, uint32_t len_bytes)
{
	uint64_t *seed = seed_of(flow);
	uint32_t pieces = random_percent(seed, 50) ? 1 : 1 + random_below(seed, SN_MAX_SGE);

	for (; len_bytes; pieces--) {
		uint32_t piece_bytes =
			pieces == 1 ? len_bytes : 1 + random_below(seed, 2 * len_bytes / pieces);

		piece_bytes = sn_min(piece_bytes, len_bytes);
		buffer->sges[buffer->count++] = sge_at(flow->end, flow->used_bytes, piece_bytes);
		flow->used_bytes += piece_bytes + random_below(seed, 4);
		len_bytes -= piece_bytes;
	}
	assert_true(flow->used_bytes <= MEMORY_BYTES);
}

/* Copy between @data and @buffer's place in @memory, which is the end's own or its model. */
static void copy_buffer(const struct flow *flow, uint8_t *memory, const struct buffer *buffer,
			uint8_t *data, uint32_t len_bytes, bool to_buffer)
{
	for (const struct ibv_sge *sge = buffer->sges; len_bytes; sge++) {
		uint8_t *piece = memory + (sge->addr - flow->end->mr.iova);
		uint32_t piece_bytes = sn_min(len_bytes, sge->length);

		memcpy(to_buffer ? piece : data, to_buffer ? data : piece, piece_bytes);
		data += piece_bytes;
		len_bytes -= piece_bytes;
	}
}

static uint32_t draw_length(struct flow *flow)
{
	uint64_t *seed = seed_of(flow);
	uint32_t mtu_bytes = flow->end->qp.mtu_bytes;
	uint32_t used_bytes = sn_max(flow->used_bytes, flow->reverse->used_bytes);
	uint32_t lengths[] = { 0, 0, 0, 0, 0, 0 };

	lengths[1] = random_below(seed, 64);
	lengths[2] = random_below(seed, mtu_bytes);
	lengths[3] = mtu_bytes - 1 + random_below(seed, 3);
	lengths[4] = random_below(seed, 6) * mtu_bytes;
	lengths[5] = random_below(seed, MAX_OP_BYTES);
	/* Once memory runs short, the rest are small. */
	return used_bytes + MAX_OP_BYTES + 16 * KIB < MEMORY_BYTES ? random_pick(seed, lengths)
								   : lengths[1];
}

static void draw_op(struct flow *flow, struct op *op)
{
	uint64_t *seed = seed_of(flow);
	struct sim_work *work = &op->work;

	work->opcode = random_below(seed, IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	work->len_bytes = is_atomic(op) ? SN_ATOMIC_BYTES : draw_length(flow);
	if (is_atomic(op) || random_percent(seed, 30))
		work->remote_at = random_below(seed, ATOMIC_WORDS) * SN_ATOMIC_BYTES;
	else
		work->remote_at = random_below(seed, TARGET_BYTES - work->len_bytes + 1);
	work->unsignaled = op != &flow->ops[OPS - 1] && random_percent(seed, 30);
	if (!is_rd_atomic(op) && work->len_bytes <= 512 && random_percent(seed, 50))
		work->flags |= IBV_SEND_INLINE;

	/* A READ may be executed again, so without a fence it may see what follows it. */
	if ((flow->unfenced_read && (is_write(op) || is_atomic(op))) || random_percent(seed, 5)) {
		work->flags |= IBV_SEND_FENCE;
		flow->unfenced_read = false;
	}
	flow->unfenced_read |= work->opcode == IBV_WR_RDMA_READ;

	cut_buffer(flow, &op->local, work->len_bytes);
	work->sges = op->local.sges;
	work->sge_count = op->local.count;
	if (is_send(op))
		cut_buffer(flow->reverse, &op->receive, work->len_bytes + random_below(seed, 9));
}

static void model_atomic(struct flow *flow, struct sim_work *work, uint64_t *word)
{
	work->swap = random_next(seed_of(flow));
	work->compare_add = random_percent(seed_of(flow), 50) ? *word : ~work->swap;
	if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		*word += work->compare_add;
	else if (*word == work->compare_add)
		*word = work->swap;
}

static void model_op(struct flow *flow, struct op *op)
{
	struct flow *peer = flow->reverse;
	uint8_t *target = peer->model + op->work.remote_at;
	uint32_t len_bytes = op->work.len_bytes;

	op->data = must_alloc(len_bytes + 1);
	if (is_rd_atomic(op))
		memcpy(op->data, target, len_bytes);
	copy_buffer(flow, flow->model, &op->local, op->data, len_bytes, is_rd_atomic(op));
	if (is_atomic(op))
		model_atomic(flow, &op->work, (uint64_t *)target);
	else if (is_write(op))
		memcpy(target, op->data, len_bytes);
	else if (is_send(op))
		copy_buffer(peer, peer->model, &op->receive, op->data, len_bytes, true);
}

/* The bytes must be there by the time that the completion is. */
static void assert_holds(const struct flow *flow, const struct buffer *buffer, const struct op *op)
{
	static uint8_t found[MAX_OP_BYTES];

	copy_buffer(flow, flow->end->memory, buffer, found, op->work.len_bytes, false);
	assert_true(memcmp(found, op->data, op->work.len_bytes) == 0);
}

static void poll_sends(struct flow *flow)
{
	static const enum ibv_wc_opcode wc_opcodes[] = {
		IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND,	IBV_WC_SEND,
		IBV_WC_RDMA_READ,  IBV_WC_COMP_SWAP,  IBV_WC_FETCH_ADD,
	};

	while (sn_cq_count(&flow->end->send_cq)) {
		struct ibv_wc wc = assert_completed(flow->end, IBV_WC_SUCCESS);
		const struct op *op;

		do {
			require(flow->completed < flow->posted, "a completion too many");
			op = &flow->ops[flow->completed++];
			if (is_rd_atomic(op))
				assert_holds(flow, &op->local, op);
		} while (op->work.unsignaled);
		assert_int_equal(wc.wr_id, flow->completed);
		assert_int_equal(wc.opcode, wc_opcodes[op->work.opcode]);
		if (is_rd_atomic(op))
			assert_int_equal(wc.byte_len, op->work.len_bytes);
	}
}

/* Move @index past the next posted operation that takes a receive, and return that, or NULL. */
static struct op *next_with_receive(struct flow *flow, unsigned int *index)
{
	while (*index < flow->posted)
		if (needs_receive(&flow->ops[(*index)++]))
			return &flow->ops[*index - 1];
	return NULL;
}

static void poll_receives(struct flow *flow)
{
	struct sim_end *receiver = flow->reverse->end;

	while (sn_cq_count(&receiver->recv_cq)) {
		uint64_t wr_id = receiver->last_receive_polled + 1;
		struct ibv_wc wc = assert_received(receiver, IBV_WC_SUCCESS);
		const struct op *op = next_with_receive(flow, &flow->received);

		require(op, "a receive completion too many");
		assert_int_equal(wc.wr_id, wr_id);
		assert_int_equal(wc.opcode, is_send(op) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
		assert_int_equal(wc.byte_len, op->work.len_bytes);
		assert_int_equal(wc.wc_flags, op->work.opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM);
		if (wc.wc_flags)
			assert_int_equal(be32toh(wc.imm_data), SIM_IMM);
		if (is_send(op))
			assert_holds(flow->reverse, &op->receive, op);
	}
}

/* Pausing the send queue at any moment must change nothing but the timing. */
static void pause_or_resume(struct flow *flow)
{
	bool paused = sn_qp_state(&flow->end->qp) == IBV_QPS_SQD;

	if (!random_percent(seed_of(flow), paused ? 20 : 1))
		return;
	sim_set_state(flow->end, paused ? IBV_QPS_RTS : IBV_QPS_SQD);
	sim_transmit(flow->end->node);
}

/* Make the two programs' next calls. Receives are sometimes late, which causes RNR NAKs. */
static void make_random_calls(struct flow *flow)
{
	uint64_t *seed = seed_of(flow);
	struct op *op;

	pause_or_resume(flow);
	if (flow->posted < OPS && random_percent(seed, 40)) {
		for (int n = random_below(seed, 8); n >= 0 && flow->posted < OPS; n--) {
			op = &flow->ops[flow->posted++];
			draw_op(flow, op);
			model_op(flow, op);
			assert_int_equal(sim_post(flow->end, op->work), 0);
		}
		sim_transmit(flow->end->node);
	}
	while (random_percent(seed, 60) && (op = next_with_receive(flow, &flow->receives_posted)))
		assert_int_equal(
			try_post_receive(flow->reverse->end, op->receive.sges, op->receive.count),
			0);
	poll_sends(flow);
	poll_receives(flow);
}

static void draw_fabric(struct sim *sim)
{
	static const uint32_t percents[] = { 0, 0, 1, 3, 10 };
	static const uint32_t batches[] = { 1, 4, 64 };
	static const uint32_t buffers[] = { 96 * KIB, 208 * KIB, 8 * MIB };

	sim->faults.drop = random_pick(&sim->seed, percents);
	sim->faults.duplicate = random_pick(&sim->seed, percents);
	sim->faults.reorder = random_pick(&sim->seed, percents);
	sim->faults.no_room = random_pick(&sim->seed, percents);
	sim->hold_acks = random_percent(&sim->seed, 50);
	sim->batch_packets = random_pick(&sim->seed, batches);
	sim_set_buffers(sim, random_pick(&sim->seed, buffers));
}

static void open_pair(struct sim *sim, struct flow *flows)
{
	enum ibv_mtu mtu = IBV_MTU_256 + random_below(&sim->seed, 5);
	uint8_t depth = 1 + random_below(&sim->seed, SN_MAX_READ_DEPTH);
	uint8_t gid_index = random_below(&sim->seed, 2);

	for (unsigned int side = 0; side < 2; side++) {
		/* Most pairs are between the same two nodes, and so share a congestion window. */
		unsigned int node = random_percent(&sim->seed, 85) ? side : 2;
		struct sim_end *end =
			sim_add_end(sim, .node = node, .depth = OPS, .memory_bytes = MEMORY_BYTES);

		if (random_percent(&sim->seed, 30))
			sim_use_srq(end, OPS);
		end->attr.path_mtu = mtu;
		end->attr.max_rd_atomic = end->attr.max_dest_rd_atomic = depth;
		end->attr.ah_attr.grh.sgid_index = gid_index;
		end->attr.sq_psn = (200 - random_below(&sim->seed, 600)) & SN_24_BITS;
		end->attr.min_rnr_timer = 1 + random_below(&sim->seed, 12);
		flows[side].end = end;
		flows[side].model = end->original;
		flows[side].used_bytes = TARGET_BYTES;
		flows[side].reverse = &flows[!side];
	}
	sim_connect(flows[0].end, flows[1].end);
}

static void check_flow(struct flow *flow)
{
	poll_sends(flow);
	poll_receives(flow);
	assert_null(next_with_receive(flow, &flow->received));
	assert_true(sn_qp_is_sending(&flow->end->qp));
	assert_true(memcmp(flow->end->memory, flow->model, MEMORY_BYTES) == 0);
	for_each_row(op, flow->ops)
		free(op->data);
}

static void run_flows(struct sim *sim)
{
	static struct flow flows[2 * MAX_PAIRS];
	unsigned int count = 2 * (1 + random_below(&sim->seed, MAX_PAIRS));
	unsigned int done = 0;

	memset(flows, 0, sizeof(flows));
	draw_fabric(sim);
	for (unsigned int i = 0; i < count; i += 2)
		open_pair(sim, &flows[i]);
	for (int round = 0; done < count; round++) {
		require(round < MAX_ROUNDS, "the operations never complete");
		done = 0;
		for (unsigned int i = 0; i < count; i++) {
			make_random_calls(&flows[i]);
			done += flows[i].completed == OPS;
		}
		sim_step(sim, SN_NEVER);
	}
	/* Packets that are still on their way must change nothing. */
	sim_run_until_idle(sim);
	for (unsigned int i = 0; i < count; i++)
		check_flow(&flows[i]);
	assert_silent(sim);
}

static void each_operation_takes_effect_once_and_in_order(NO_STATE)
{
	sim_for_seeds(200, run_flows);
}

static void run_congested_flows(struct sim *sim)
{
	static const char *const networks[] = { NULL,
						"rate=40G,pfc,cc=none",
						"rate=40G,pfc,cc=dcqcn",
						"rate=1G,delay=1ms,pfc,cc=dcqcn",
						"rate=1G,delay=1ms,ecn,cc=window",
						"rate=10M,buffer=16K,pfc,cc=dcqcn" };
	const char *network = networks[random_below(&sim->seed, SN_ARRAY_SIZE(networks))];

	if (network)
		sim_use_network(sim, network);
	else if (random_percent(&sim->seed, 50))
		sim->latency_ns = 600 * SN_US_NS;
	/* Without loss probes, heavy loss would use up the retries, as it does on hardware. */
	for_each_row(node, sim->nodes) {
		node->nic.network.wants_ect = true;
		node->nic.min_timeout_ns = 10 * SN_SECOND_NS;
	}
	sim->mark_percent = random_below(&sim->seed, 30);
	run_flows(sim);
}

static void congestion_changes_nothing_but_the_timing(NO_STATE)
{
	sim_for_seeds(40, run_congested_flows);
}

enum {
	UC_MESSAGES = 40,
	UC_SLOT_BYTES = 5 * KIB
};

/* A message's length tells which one it is. */
static uint32_t uc_length(uint64_t number)
{
	return 1 + number * 125;
}

static void run_unreliable(struct sim *sim)
{
	draw_fabric(sim);
	sim_use_pair(sim, .type = IBV_QPT_UC, .memory_bytes = (size_t)UC_MESSAGES * UC_SLOT_BYTES);
	if (random_percent(&sim->seed, 50))
		sim_use_srq(sim->b, UC_MESSAGES);
	sim_connect(sim->a, sim->b);
	for (uint64_t i = 0; i < UC_MESSAGES; i++) {
		post_receive(sim->b, i * UC_SLOT_BYTES, UC_SLOT_BYTES);
		post(sim->a, IBV_WR_SEND, .local_at = i * UC_SLOT_BYTES, .len_bytes = uc_length(i));
	}
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	if (!sim->faults.drop && !sim->faults.duplicate && !sim->faults.reorder && !sim->overflows)
		assert_int_equal(sn_cq_count(&sim->b->recv_cq), UC_MESSAGES);
	for (uint64_t slot = 0; sn_cq_count(&sim->b->recv_cq); slot++) {
		uint32_t len_bytes = assert_received(sim->b, IBV_WC_SUCCESS).byte_len;
		uint64_t number = len_bytes / 125;

		assert_int_equal(len_bytes, uc_length(number));
		assert_copied(sim->b, slot * UC_SLOT_BYTES, sim->a, number * UC_SLOT_BYTES,
			      len_bytes);
	}
	assert_state(sim->b, IBV_QPS_RTS);
}

static void uc_delivers_a_message_whole_or_not_at_all(NO_STATE)
{
	sim_for_seeds(200, run_unreliable);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SEEDED_TEST(each_operation_takes_effect_once_and_in_order),
		SEEDED_TEST(congestion_changes_nothing_but_the_timing),
		SEEDED_TEST(uc_delivers_a_message_whole_or_not_at_all),
	};

	return cmocka_run_group_tests_name("property", tests, NULL, NULL);
}
