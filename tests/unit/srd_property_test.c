/* SRD under random work, random faults and random packets. */
#include "softnic/core/efa/srd.h"
#include "tests/harness/sim/expect.h"

/* Each request has an area of its own at both ends, and each receive one after those. */
enum {
	REQUESTS = 48,
	AREA_BYTES = 40 * KIB,
	RECEIVES_AT = REQUESTS * AREA_BYTES,
	MAX_SEND_BYTES = 8928
};

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
					      IBV_WR_RDMA_WRITE_WITH_IMM };

static void prepare(struct sim *sim)
{
	sim_use_profile(sim, "efa");
	sim->nodes[0].gids.active_mtu_bytes = 256 << random_below(&sim->seed, 5);
	sim->nodes[1].gids.active_mtu_bytes = 256 << random_below(&sim->seed, 5);
	sim_use_pair(sim, .type = IBV_QPT_DRIVER, .memory_bytes = 2 * (size_t)RECEIVES_AT);
}

/* The remainder of a length identifies its request. */
static struct sim_work draw_work(uint64_t *seed, uint32_t nth)
{
	enum ibv_wr_opcode opcode = random_pick(seed, opcodes);
	uint32_t limit_bytes =
		(opcode == IBV_WR_SEND ? MAX_SEND_BYTES : AREA_BYTES) >> random_below(seed, 7);

	return (struct sim_work){
		.opcode = opcode,
		.len_bytes = random_below(seed, limit_bytes / REQUESTS) * REQUESTS + nth,
		.local_at = (uint64_t)nth * AREA_BYTES,
		.remote_at = (uint64_t)nth * AREA_BYTES,
	};
}

static void check_receives(struct sim *sim, const struct sim_work *works, unsigned int *arrivals)
{
	for (uint64_t nth = 0; sn_cq_count(&sim->b->recv_cq); nth++) {
		struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);
		const struct sim_work *work = &works[wc.byte_len % REQUESTS];

		assert_int_equal(wc.byte_len, work->len_bytes);
		arrivals[work - works]++;
		if (work->opcode == IBV_WR_SEND)
			assert_copied(sim->b, RECEIVES_AT + nth * AREA_BYTES, sim->a,
				      work->local_at, work->len_bytes);
	}
}

static void check_results(struct sim *sim, const struct sim_work *works)
{
	unsigned int arrivals[REQUESTS] = { 0 }, completions[REQUESTS] = { 0 };
	struct ibv_wc wc;

	while (sn_cq_poll(&sim->a->send_cq, 1, &wc) == 1) {
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		completions[wc.wr_id - 1]++;
	}
	check_receives(sim, works, arrivals);
	for (const struct sim_work *work = works; work < works + REQUESTS; work++) {
		assert_int_equal(completions[work - works], 1);
		assert_int_equal(arrivals[work - works],
				 work->opcode == IBV_WR_SEND ||
					 work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
		if (work->opcode == IBV_WR_RDMA_READ)
			assert_copied(sim->a, work->local_at, sim->b, work->remote_at,
				      work->len_bytes);
		else if (work->opcode != IBV_WR_SEND)
			assert_copied(sim->b, work->remote_at, sim->a, work->local_at,
				      work->len_bytes);
	}
}

static void exchange_under_faults(struct sim *sim)
{
	struct sim_work works[REQUESTS];
	uint64_t *seed = &sim->seed;

	prepare(sim);
	sim->faults = (struct sim_faults){ random_below(seed, 10), random_below(seed, 20),
					   random_below(seed, 50), random_below(seed, 20) };
	for (uint32_t i = 0; i < REQUESTS; i++) {
		works[i] = draw_work(seed, i);
		assert_int_equal(sim_post(sim->a, works[i]), 0);
		sim_run_for(sim, random_below(seed, 1U << random_below(seed, 24)));
		while (sim->b->receives_posted < REQUESTS &&
		       (i + 1 == REQUESTS || random_percent(seed, 30)))
			post_receive(sim->b, RECEIVES_AT + sim->b->receives_posted * AREA_BYTES,
				     MAX_SEND_BYTES);
	}
	sim_run_until_idle(sim);
	check_results(sim, works);
	assert_silent(sim);
}

static void every_request_is_carried_out_once(NO_STATE)
{
	sim_for_seeds(100, exchange_under_faults);
}

/* Most packets are nearly valid, so that they get past the first checks. */
static struct sn_packet draw_packet(struct sim *sim, const struct sim_end *to)
{
	static const uint8_t ops[] = { SN_OP_SEND_ONLY,	   SN_OP_SEND_ONLY_IMM,
				       SN_OP_WRITE_ONLY,   SN_OP_WRITE_ONLY_IMM,
				       SN_OP_READ_REQUEST, SN_OP_READ_RESPONSE_ONLY,
				       SN_OP_ACK };
	uint64_t *seed = &sim->seed;
	const struct sn_packet *seen = &sim->records[random_below(seed, sim->record_count)].packet;
	struct sn_packet packet = *seen;

	packet.dest_qpn = to->qp.qpn;
	packet.src_qpn = to->peer->qp.qpn;
	packet.qkey = SIM_QKEY;
	packet.rkey = to->mr.rkey;
	packet.syndrome = random_below(seed, 20);
	if (random_percent(seed, 50))
		packet.opcode = SN_SRD | random_pick(seed, ops);
	if (random_percent(seed, 30))
		packet.chunk.seq += SN_SRD_SLOTS;
	if (random_percent(seed, 20))
		random_fill(seed, (uint8_t *)&packet.chunk + random_below(seed, 16), 1);
	if (random_percent(seed, 20))
		packet.va = to->mr.iova + to->memory_bytes - random_below(seed, 64 * KIB);
	if (random_percent(seed, 20))
		packet.payload_bytes = random_below(seed, SN_MAX_MTU_BYTES);
	if (!(sn_packet_flags(&packet) & SN_HAS_PAYLOAD))
		packet.payload_bytes = 0;
	return packet;
}

static void exchange_among_forgeries(struct sim *sim)
{
	prepare(sim);
	sim->faults.drop = 20;
	for (uint32_t i = 0; i < REQUESTS; i++) {
		post_receive(sim->b, RECEIVES_AT, MAX_SEND_BYTES);
		sim_post(sim->a, draw_work(&sim->seed, i));
		sim_run_for(sim, 200 * SN_US_NS);
		for (int j = 0; j < 20; j++) {
			struct sim_end *to = j % 2 ? sim->a : sim->b;

			sim_inject(to, draw_packet(sim, to));
		}
		sim_clear_log(sim);
	}
	sim_set_state(sim->a, IBV_QPS_ERR);
	assert_int_equal(sn_cq_count(&sim->a->send_cq), sim->a->sends_posted);
}

/* Freeing the simulator checks the bytes around each end's memory. */
static void forged_packets_stay_within_the_mr_and_end_no_request_twice(NO_STATE)
{
	sim_for_seeds(50, exchange_among_forgeries);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SEEDED_TEST(every_request_is_carried_out_once),
		SEEDED_TEST(forged_packets_stay_within_the_mr_and_end_no_request_twice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
