/*
 * Packets with a valid ICRC that no correct peer would send. Each is counted and dropped, or gets
 * the right NAK, and none touches memory outside a valid key.
 */
#include "tests/harness/sim/expect.h"

enum {
	PSN = SIM_FIRST_PSN,
	NONE = 0xff
};

#define COUNTER(name) offsetof(struct sn_counters, name)

static uint64_t counter_at(const struct sim_end *end, size_t offset)
{
	return *(const uint64_t *)((const char *)end->counters + offset);
}

/* Give @packet the end's key, and take its address as an offset in the end's memory. */
static struct sn_packet with_key_of(const struct sim_end *end, struct sn_packet packet,
				    uint32_t psn)
{
	packet.psn = psn;
	packet.va += end->mr.iova;
	packet.rkey ^= end->mr.rkey;
	return packet;
}

static void invalid_requests_get_their_nak(void **state)
{
	static const struct {
		uint8_t opener; /* a valid packet of 1024 bytes that goes first; a WRITE has 3000 */
		uint8_t nak;
		const char *cause;
		struct sn_packet packet;
	} rows[] = {
#define INVALID(opener, cause, ...)                    \
	{                                              \
		opener, SN_NAK_INVALID_REQUEST, cause, \
		{                                      \
			.opcode = __VA_ARGS__          \
		}                                      \
	}
#define DENIED(cause, ...)                    \
	{                                     \
		NONE, SN_NAK_ACCESS, cause,   \
		{                             \
			.opcode = __VA_ARGS__ \
		}                             \
	}
		INVALID(NONE, "without a FIRST", SN_OP_SEND_MIDDLE, .payload_bytes = 1024),
		INVALID(NONE, "without a FIRST", SN_OP_WRITE_LAST, .payload_bytes = 8),
		INVALID(SN_OP_SEND_FIRST, "within another", SN_OP_SEND_FIRST,
			.payload_bytes = 1024),
		INVALID(SN_OP_SEND_FIRST, "within another", SN_OP_WRITE_LAST, .payload_bytes = 8),
		INVALID(SN_OP_WRITE_FIRST, "within another", SN_OP_SEND_LAST, .payload_bytes = 8),
		INVALID(SN_OP_WRITE_FIRST, "within another", SN_OP_READ_REQUEST, .dma_bytes = 8),
		INVALID(SN_OP_WRITE_FIRST, "within another", SN_OP_FETCH_ADD, .swap_add = 1),
		INVALID(NONE, "path MTU", SN_OP_SEND_ONLY, .payload_bytes = 1025),
		INVALID(NONE, "path MTU", SN_OP_SEND_FIRST, .payload_bytes = 1020),
		INVALID(SN_OP_WRITE_FIRST, "path MTU", SN_OP_WRITE_MIDDLE, .payload_bytes = 4),
		INVALID(SN_OP_SEND_FIRST, "empty", SN_OP_SEND_LAST),
		INVALID(NONE, "RETH leaves 8", SN_OP_WRITE_ONLY, .dma_bytes = 8,
			.payload_bytes = 9),
		INVALID(NONE, "RETH leaves 8", SN_OP_WRITE_ONLY, .dma_bytes = 8,
			.payload_bytes = 7),
		INVALID(NONE, "RETH leaves 0", SN_OP_WRITE_ONLY, .payload_bytes = 8),
		INVALID(NONE, "RETH leaves 8", SN_OP_WRITE_FIRST, .dma_bytes = 8,
			.payload_bytes = 1024),
		INVALID(SN_OP_WRITE_FIRST, "RETH leaves 1976", SN_OP_WRITE_LAST,
			.payload_bytes = 8),
		INVALID(NONE, "max_msg_sz", SN_OP_READ_REQUEST, .dma_bytes = UINT32_MAX),
		INVALID(NONE, "invalidate", SN_OP_SEND_ONLY_INV, .payload_bytes = 8),
		INVALID(NONE, "aligned", SN_OP_FETCH_ADD, .va = 1, .swap_add = 1),
		DENIED("not within", SN_OP_READ_REQUEST, .va = 1, .dma_bytes = 64 * KIB),
		DENIED("not within", SN_OP_WRITE_FIRST, .va = 62 * KIB, .dma_bytes = 2 * KIB + 1,
		       .payload_bytes = 1024),
		DENIED("not within", SN_OP_WRITE_ONLY, .va = -1, .dma_bytes = 8,
		       .payload_bytes = 8),
		DENIED("not within", SN_OP_WRITE_ONLY_IMM, .va = UINT64_C(1) << 32, .dma_bytes = 8,
		       .payload_bytes = 8),
		DENIED("not within", SN_OP_FETCH_ADD, .va = 64 * KIB, .swap_add = 1),
		DENIED("is wrong", SN_OP_WRITE_ONLY, .rkey = 0x80, .dma_bytes = 8,
		       .payload_bytes = 8),
		DENIED("is wrong", SN_OP_READ_REQUEST, .rkey = 1U << 31, .dma_bytes = 8),
	};
	struct sim *sim = *state;
	struct sim_end *b = sim->b;

	for_each_row(row, rows) {
		struct sn_packet opener = { row->opener, .dma_bytes = 3000, .payload = b->original,
					    .payload_bytes = 1024 };
		uint32_t psn = PSN;

		sim_connect(sim->a, b);
		post_receive(b, 0, 8 * KIB);
		sim->record_count = 0;
		if (row->opener != NONE)
			sim_inject(b, with_key_of(b, opener, psn++));
		sim_inject(b, with_key_of(b, row->packet, psn));
		sim_run_until_idle(sim);

		assert_logged(sim, row->cause);
		assert_int_equal(sim_count(sim, SIM_ANY), 1);
		assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.syndrome, row->nak);
		assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.psn, psn);
		assert_state(b, IBV_QPS_ERR);
		assert_untouched(b);
	}
}

static void assert_still_works(struct sim *sim)
{
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 2000);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_copied(sim->a, 0, sim->b, 0, 2000);
	assert_untouched(sim->b);
}

static void strays_are_counted_and_dropped(void **state)
{
	static const struct {
		size_t counter;
		struct sn_packet packet;
	} rows[] = {
#define WRITE(service, ...) \
	{ .opcode = (service) | SN_OP_WRITE_ONLY, .dma_bytes = 8, .payload_bytes = 8, __VA_ARGS__ }
		{ COUNTER(bad_pkey), WRITE(SN_RC, .pkey = 0x8001) },
		{ COUNTER(bad_pkey), WRITE(SN_RC, .pkey = 0x8000) },
		{ COUNTER(stray), WRITE(SN_RC, .dest_qpn = 1) },
		{ COUNTER(stray), WRITE(SN_RC, .dest_qpn = SN_24_BITS) },
		{ COUNTER(stray), WRITE(SN_UC) },
		{ COUNTER(stray), { .opcode = SN_UD | SN_OP_SEND_ONLY } },
		{ COUNTER(rp_cnp_ignored),
		  { .opcode = SN_OP_CNP, .dest_qpn = SN_24_BITS, .payload_bytes = 16 } },
		{ COUNTER(malformed), { .opcode = SN_OP_SEND_ONLY, .payload_bytes = 4097 } },
		{ COUNTER(malformed), { .opcode = SN_OP_READ_REQUEST, .payload_bytes = 4 } },
		{ COUNTER(stale_responses), { .opcode = SN_OP_ACK } },
		{ COUNTER(stale_responses), { .opcode = SN_OP_ACK, .syndrome = SN_NAK_ACCESS } },
		{ COUNTER(stale_responses), { .opcode = SN_OP_ATOMIC_ACK } },
		{ COUNTER(stale_responses),
		  { .opcode = SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 8 } },
	};
	struct sim *sim = *state;

	post_receive(sim->b, 0, 8 * KIB);
	for_each_row(row, rows) {
		uint64_t before = counter_at(sim->b, row->counter);

		sim_inject(sim->b, with_key_of(sim->b, row->packet, PSN));
		sim_run_until_idle(sim);
		assert_int_equal(counter_at(sim->b, row->counter), before + 1);
	}
	assert_int_equal(sim_count(sim, SIM_ANY), 0);
	assert_no_completion(sim->b);
	assert_still_works(sim);
}

static void a_packet_with_the_wrong_address_or_icrc_is_dropped(void **state)
{
	struct sim *sim = *state;
	struct sn_packet write = { SN_OP_WRITE_ONLY, .pkey = SN_DEFAULT_PKEY,
				   .dest_qpn = sim->b->qp.qpn, .dma_bytes = 8, .payload_bytes = 8 };
	struct sn_ip_udp_info right = sim_ip_udp_to(sim->b), from = right, to = right;
	uint8_t bytes[64];

	write = with_key_of(sim->b, write, PSN);
	from.src.s6_addr[15] = to.dst.s6_addr[15] = 99;
	sim_inject_bytes(sim->b->node, from, bytes, sim_forge(bytes, &from, &write));
	sim_inject_bytes(sim->b->node, to, bytes, sim_forge(bytes, &to, &write));
	assert_int_equal(sim->b->counters->stray, 2);
	assert_logged(sim, "which the QP's device does not own");

	size_t len_bytes = sim_forge(bytes, &right, &write);

	bytes[30] ^= 1;
	sim_inject_bytes(sim->b->node, right, bytes, len_bytes);
	assert_int_equal(sim->b->counters->bad_icrc, 1);
	assert_still_works(sim);
}

static void a_limited_member_of_the_partition_is_served(void **state)
{
	struct sim *sim = *state;

	inject(sim->b, SN_OP_WRITE_ONLY, .psn = PSN, .pkey = 0x7fff);
	sim_run_until_idle(sim);
	assert_int_equal(sim_sent(sim, SN_OP_ACK, 0)->packet.syndrome, SN_ACK_NO_CREDITS);
}

static void requests_out_of_sequence_are_not_executed(void **state)
{
	static const int32_t distances[] = { 1, 2, 0x7fffff, -1, -0x800000 };
	struct sim *sim = *state;
	struct sn_packet write = { SN_OP_WRITE_ONLY, .dma_bytes = 8, .payload_bytes = 8 };
	struct sn_packet add = { SN_OP_FETCH_ADD, .swap_add = 1 };

	for_each_row(distance, distances) {
		sim_inject(sim->b, with_key_of(sim->b, write, sn_psn_add(PSN, *distance)));
		sim_inject(sim->b, with_key_of(sim->b, add, sn_psn_add(PSN, *distance)));
		sim_run_until_idle(sim);
	}
	assert_int_equal(sim->b->counters->out_of_sequence, 6);
	assert_int_equal(sim->b->counters->sequence_naks_sent, 1);
	assert_int_equal(sim->b->counters->duplicate_requests, 4);
	assert_int_equal(sim_count(sim, SN_OP_ATOMIC_ACK), 0);
	assert_still_works(sim);
}

static void a_duplicate_read_gets_no_more_than_a_new_one_could(void **state)
{
	static const struct sn_packet duplicates[] = {
		{ SN_OP_READ_REQUEST, .dma_bytes = 2049 },
		{ SN_OP_READ_REQUEST, .dma_bytes = UINT32_MAX },
		{ SN_OP_READ_REQUEST, .dma_bytes = 2000, .va = 64 * KIB - 1024 },
		{ SN_OP_READ_REQUEST, .dma_bytes = 2000, .va = -1024 },
		{ SN_OP_READ_REQUEST, .dma_bytes = 2000, .rkey = 1 },
		{ SN_OP_FETCH_ADD, .swap_add = 1 },
	};
	struct sim *sim = *state;

	assert_still_works(sim);
	sim->record_count = 0;
	for_each_row(duplicate, duplicates) {
		sim_inject(sim->b, with_key_of(sim->b, *duplicate, PSN));
		sim_run_until_idle(sim);
		assert_int_equal(sim_count(sim, SIM_ANY), 0);
	}
	assert_int_equal(sim->b->counters->duplicate_requests, SN_ARRAY_SIZE(duplicates));
	assert_still_works(sim);
}

static void post_unanswered(struct sim *sim, enum ibv_wr_opcode opcode, uint32_t len_bytes)
{
	sim_connect(sim->a, sim->b);
	sim_set_state(sim->b, IBV_QPS_RESET);
	post(sim->a, opcode, .len_bytes = len_bytes);
	sim_run_for(sim, SN_MS_NS);
}

static void an_answer_to_what_was_never_sent_is_ignored(void **state)
{
	static const uint32_t psns[] = { PSN - 1, PSN + 1, PSN + 0x7fffff, PSN + 0x800000 };
	static const uint8_t syndromes[] = { SN_ACK_NO_CREDITS, SN_AETH_RNR, SN_NAK_ACCESS };
	struct sim *sim = *state;

	post_unanswered(sim, IBV_WR_SEND, 8);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8); /* not yet transmitted */
	for_each_row(psn, psns)
		for_each_row(syndrome, syndromes)
			inject(sim->a, SN_OP_ACK, .psn = *psn, .syndrome = *syndrome);

	assert_no_completion(sim->a);
	assert_int_equal(sim->a->counters->stale_responses, 12);
}

static void an_answer_of_the_wrong_kind_is_a_bad_response(void **state)
{
	static const struct {
		enum ibv_wr_opcode asked;
		struct sn_packet answer;
	} rows[] = {
		{ IBV_WR_SEND, { SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 8 } },
		{ IBV_WR_RDMA_WRITE, { .opcode = SN_OP_ATOMIC_ACK } },
		{ IBV_WR_RDMA_READ, { .opcode = SN_OP_ATOMIC_ACK } },
		{ IBV_WR_RDMA_READ, { SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 9 } },
		{ IBV_WR_RDMA_READ, { SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 7 } },
		{ IBV_WR_RDMA_READ,
		  { SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 8, .syndrome = SN_NAK_ACCESS } },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, { SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 8 } },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, { SN_OP_ATOMIC_ACK, .syndrome = SN_AETH_RNR } },
		{ IBV_WR_SEND, { SN_OP_ACK, .syndrome = SN_AETH_NAK | 9 } },
		{ SN_IBV_WR_ATOMIC_WRITE, { SN_OP_READ_RESPONSE_ONLY, .payload_bytes = 8 } },
		{ SN_IBV_WR_ATOMIC_WRITE, { .opcode = SN_OP_ATOMIC_ACK } },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		post_unanswered(sim, row->asked, 8);
		sim_inject(sim->a, with_key_of(sim->a, row->answer, PSN));

		assert_completed(sim->a, IBV_WC_BAD_RESP_ERR);
		assert_untouched(sim->a);
		assert_logged(sim, "IBV_WC_BAD_RESP_ERR");
	}
}

/* The random packets may write to the first of these bytes by key, and to the next as answers. */
enum {
	EXPOSED_BYTES = 4 * KIB,
	BUFFER_BYTES = 4 * KIB
};

static struct sn_packet draw_packet(uint64_t *seed, const struct sim_end *to,
				    const struct sn_mr *mr)
{
	static const uint32_t lengths[] = { 0, 8, 8, 255, 256, 256, 256, 257, 512, 4096 };
	static const uint8_t syndromes[] = { SN_ACK_NO_CREDITS, SN_ACK_NO_CREDITS, SN_AETH_RNR | 1,
					     SN_NAK_SEQUENCE,	SN_NAK_ACCESS,	   0xff };
	static const int64_t offsets[] = { 0, 0, 8, 1, -1, -8, 3584, 3840, 4088, 4096, INT64_MIN };
	const uint32_t keys[] = { mr->rkey, mr->rkey, mr->rkey, mr->rkey ^ 1, to->mr.rkey, 0 };
	struct sn_packet packet = { .opcode = random_below(seed, SN_OP_FETCH_ADD + 1) };
	bool is_response = sn_packet_flags(&packet) & SN_IS_RESPONSE;

	packet.psn = is_response ? sn_qp_psns(&to->qp).unacked : sn_qp_psns(&to->qp).expected;
	if (random_percent(seed, 40))
		packet.psn += random_below(seed, 12) - 6;
	packet.ack_request = random_percent(seed, 50);
	packet.va = random_percent(seed, 5) ? -random_below(seed, 300) - UINT64_C(1)
					    : mr->iova + random_pick(seed, offsets);
	packet.rkey = random_pick(seed, keys);
	packet.dma_bytes = random_percent(seed, 5) ? random_next(seed) : random_pick(seed, lengths);
	packet.swap_add = random_next(seed);
	packet.syndrome = random_pick(seed, syndromes);
	if (!is_response && random_percent(seed, 10))
		packet.opcode = random_percent(seed, 50) ? SN_OP_FLUSH : SN_OP_ATOMIC_WRITE;
	packet.flush_type = random_below(seed, 5);
	packet.flush_level = random_below(seed, 3);
	if (sn_packet_flags(&packet) & SN_HAS_PAYLOAD)
		packet.payload_bytes = random_percent(seed, 50) ? sn_min(packet.dma_bytes, 256)
								: random_pick(seed, lengths);
	return packet;
}

/* Give @end work of its own, so that forged answers have something to answer. */
static void keep_busy(struct sim_end *end, uint64_t *seed)
{
	struct ibv_wc wcs[8];

	if (sn_qp_state(&end->qp) == IBV_QPS_ERR) {
		assert_int_equal(sn_wq_pending(&end->qp.sq) + sn_wq_pending(&end->qp.rq), 0);
		sim_connect(end, end->peer);
	}
	assert_true(sn_cq_poll(&end->send_cq, 8, wcs) >= 0);
	assert_true(sn_cq_poll(&end->recv_cq, 8, wcs) >= 0);
	if (!sn_wq_is_full(&end->qp.rq) && random_percent(seed, 50))
		post_receive(end, EXPOSED_BYTES + BUFFER_BYTES - 600, 600);
	if (!sn_wq_is_full(&end->qp.sq) && random_percent(seed, 50)) {
		enum ibv_wr_opcode opcode = random_below(seed, IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
		uint32_t len_bytes = opcode > IBV_WR_RDMA_READ ? 8 : 256 * random_below(seed, 4);

		post(end, opcode, .len_bytes = len_bytes,
		     .local_at = EXPOSED_BYTES + BUFFER_BYTES - len_bytes);
	}
}

static void fuzz(struct sim *sim)
{
	sim_use_pair(sim, .depth = 8, .memory_bytes = 16 * KIB);

	struct sim_end *b = sim->b;
	struct sn_mr exposed = b->mr;

	exposed.len_bytes = EXPOSED_BYTES;
	exposed.access |= SN_IBV_ACCESS_FLUSH_GLOBAL;
	b->attr.qp_access_flags |= SN_IBV_ACCESS_FLUSH;
	assert_int_equal(sn_mr_init(&exposed), 0);
	sim_reregister(b, IBV_ACCESS_LOCAL_WRITE);
	b->node->log.verbosity = sim->a->node->log.verbosity = SN_VERBOSE;
	b->attr.path_mtu = sim->a->attr.path_mtu = IBV_MTU_256;
	sim_connect(sim->a, b);
	sim->hold_acks = random_percent(&sim->seed, 50);
	sim->faults.drop = random_percent(&sim->seed, 70) ? 100 : 0;
	sim->faults.no_room = random_percent(&sim->seed, 50) ? 30 : 0;
	for (int i = 0; i < 500; i++) {
		keep_busy(b, &sim->seed);
		sim_inject(b, draw_packet(&sim->seed, b, &exposed));
		if (random_percent(&sim->seed, 60))
			sim_run_for(sim, random_below(&sim->seed, 200 * SN_US_NS));
	}
	assert_copied(b, EXPOSED_BYTES, b, EXPOSED_BYTES, BUFFER_BYTES - 768);
	assert_untouched_from(b, EXPOSED_BYTES + BUFFER_BYTES);
	sn_mr_free(&exposed);
}

static void random_packets_stay_within_valid_keys(NO_STATE)
{
	sim_for_seeds(200, fuzz);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(invalid_requests_get_their_nak),
		SIM_TEST(strays_are_counted_and_dropped),
		SIM_TEST(a_packet_with_the_wrong_address_or_icrc_is_dropped),
		SIM_TEST(a_limited_member_of_the_partition_is_served),
		SIM_TEST(requests_out_of_sequence_are_not_executed),
		SIM_TEST(a_duplicate_read_gets_no_more_than_a_new_one_could),
		SIM_TEST(an_answer_to_what_was_never_sent_is_ignored),
		SIM_TEST(an_answer_of_the_wrong_kind_is_a_bad_response),
		SEEDED_TEST(random_packets_stay_within_valid_keys),
	};

	return cmocka_run_group_tests_name("hostile", tests, NULL, NULL);
}
