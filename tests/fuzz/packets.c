/*
 * Feeds mutated copies of real packets, with a valid ICRC, to busy QPs of each type. Some are
 * stretched to bursts, as a ring would deliver them.
 */
#include "softnic/core/objects/operation.h"
#include "softnic/core/port/port.h"
#include "tests/fuzz/input.h"
#include "tests/harness/sim/expect.h"

enum {
	MAX_STEPS = 64,
	MEMORY_BYTES = 16 * KIB,
	HEADER_BYTES = 64
};

static void post_some(struct sim_end *end, struct input *input)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_SEND_WITH_INV,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		SN_IBV_WR_FLUSH,
		SN_IBV_WR_ATOMIC_WRITE,
	};
	enum ibv_wr_opcode opcode = opcodes[take_byte(input) % SN_ARRAY_SIZE(opcodes)];
	uint32_t len_bytes = take_byte(input);
	struct ibv_sge sge = sge_at(end->peer, 0, MEMORY_BYTES);
	union sn_flush_operand flush = { .len_bytes = len_bytes * 128,
					 .type = len_bytes % 4,
					 .level = len_bytes / 4 % 2 };

	try_post_receive(end->peer, &sge, 1);
	try_post(end, opcode, .len_bytes = len_bytes < 128 ? len_bytes : len_bytes * 32,
		 .swap = flush.word);
}

static void forge(struct sim *sim, struct input *input)
{
	const struct sim_record *seen = &sim->records[take_byte(input) % sim->record_count];
	struct sim_end *to = seen->from == sim->a->node ? sim->b : sim->a;
	struct sn_ip_udp_info ip_udp = sim_ip_udp_to(to);
	uint8_t bytes[2 * SN_MAX_PACKET_BYTES] = { 0 };
	size_t len_bytes = sim_forge(bytes, &ip_udp, &seen->packet);

	take_changes(input, bytes, HEADER_BYTES);
	if (take_byte(input) & 1)
		len_bytes = SN_BTH_BYTES + SN_ICRC_BYTES + (size_t)4 * take_byte(input) * 5;
	sn_icrc_seal(&ip_udp, bytes, len_bytes);
	sim_inject_bytes(to->node, ip_udp, bytes, len_bytes);
}

/* The payload ends at or near a multiple of the MTU, which is usually that of the QP. */
static void forge_burst(struct sim *sim, struct input *input)
{
	static uint8_t bytes[2 * SN_MAX_BURST_PAYLOAD_BYTES];
	const struct sim_record *seen = &sim->records[take_byte(input) % sim->record_count];
	struct sim_end *to = seen->from == sim->a->node ? sim->b : sim->a;
	struct sn_ip_udp_info ip_udp = sim_ip_udp_to(to);
	struct sn_packet burst = seen->packet;
	uint8_t mtu_choice = take_byte(input), packets = 1 + take_byte(input) % 9;
	uint32_t mtu_bytes = mtu_choice < 128 ? to->qp.mtu_bytes : (mtu_choice - 128U) * 64;

	burst.payload = NULL;
	burst.payload_bytes = packets * sn_min(mtu_bytes, SN_MAX_MTU_BYTES) + take_byte(input) % 8;
	if (take_byte(input) & 1)
		burst.dma_bytes = burst.payload_bytes;

	/* A copy of the exact size lets ASan see a read past the end. */
	size_t len_bytes = sim_forge(bytes, &ip_udp, &burst);
	uint8_t *copy = memcpy(must_alloc(len_bytes), bytes, len_bytes);

	take_changes(input, copy, sn_min(len_bytes, HEADER_BYTES));
	ip_udp.lacks_icrc = true;
	sn_link_hand_in_burst(&to->node->nic, &ip_udp, copy, len_bytes, mtu_bytes);
	free(copy);
}

static struct sim *start(uint8_t kind)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
						  IBV_QPT_DRIVER, IBV_QPT_UD };
	struct sim *sim = sim_new(1);
	size_t nth = kind % SN_ARRAY_SIZE(types);

	sim->delivers_bursts = kind & 0x80;
	sim_use_profile(sim, nth < 3 ? "default" : "efa");
	for_each_row(node, sim->nodes)
		node->log.verbosity = SN_VERBOSE;
	sim_use_pair(sim, .type = types[nth], .memory_bytes = MEMORY_BYTES);
	if (types[nth] == IBV_QPT_RC) {
		sim_reregister(sim->b, SIM_ALL_ACCESS | SN_IBV_ACCESS_FLUSH_GLOBAL);
		sim->b->qp.attr.qp_access_flags |= SN_IBV_ACCESS_FLUSH;
	}
	return sim;
}

/* The simulator checks its invariants at each step, and at the end the bytes around each MR. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes)
{
	struct input input = { bytes, len_bytes };
	struct sim *sim = start(take_byte(&input));

	for (int step = 0; input.left_bytes && step < MAX_STEPS; step++) {
		uint8_t choice = take_byte(&input);

		if (choice % 4 == 0 || !sim->record_count)
			post_some(choice & 4 ? sim->a : sim->b, &input);
		else if (choice % 8 == 7)
			forge_burst(sim, &input);
		else
			forge(sim, &input);
		sim->faults.drop = choice & 8 ? 100 : 0;
		sim_run_for(sim, (uint64_t)1 << (choice >> 4) * 3 / 2);
		sim_clear_log(sim);
	}
	sim_set_state(sim->a, IBV_QPS_ERR);
	require(sn_cq_count(&sim->a->send_cq) == sim->a->sends_posted,
		"a request ended twice or never");
	sim_free(sim);
	return 0;
}
