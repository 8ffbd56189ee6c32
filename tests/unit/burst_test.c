/* A burst must have exactly the effects of the packets that it stands for. */
#include "softnic/core/port/port.h"
#include "tests/harness/sim/expect.h"

enum {
	MEMORY_BYTES = 256 * KIB,
	REQUESTS = 12,
	SEEDS = 150
};

static uint32_t random_length(uint64_t *seed, uint32_t mtu_bytes)
{
	uint32_t packets = random_below(seed, random_percent(seed, 50) ? 4 : 100 * KIB / mtu_bytes);

	return packets * mtu_bytes + (random_percent(seed, 50) ? random_below(seed, mtu_bytes) : 0);
}

/* Now and then the second SGE is bad, a WRITE or READ leaves the MR, or the receive is too short.
 */
static void post_random_request(struct sim *sim, uint64_t *seed, uint32_t mtu_bytes)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ };
	enum ibv_wr_opcode opcode =
		opcodes[random_below(seed, sim->a->qp.type == IBV_QPT_RC ? 5 : 4)];
	uint32_t len_bytes = random_length(seed, mtu_bytes),
		 first_bytes = random_below(seed, len_bytes + 1);
	struct ibv_sge sges[] = { sge_at(sim->a, random_below(seed, 100), first_bytes),
				  sge_at(sim->a, MEMORY_BYTES / 2, len_bytes - first_bytes) };
	uint32_t remote_at =
		random_percent(seed, 3) ? MEMORY_BYTES - len_bytes / 2 : random_below(seed, 100);

	sges[1].lkey += random_percent(seed, 3) << 8;
	post_receive(sim->b, MEMORY_BYTES / 2, random_percent(seed, 3) ? len_bytes / 2 : 128 * KIB);
	post(sim->a, opcode, .sges = sges, .sge_count = 2, .remote_at = remote_at,
	     .flags = random_percent(seed, 50) ? IBV_SEND_SOLICITED : 0);
}

static struct sim *run_random_requests(uint64_t seed, uint32_t burst_bytes)
{
	struct sim *sim = sim_new(seed);
	enum ibv_mtu mtu = IBV_MTU_256 + random_below(&seed, 5);

	sim->burst_bytes = burst_bytes;
	sim->delivers_bursts = true;
	sim->service_ns = 0;
	sim->batch_packets = UINT32_MAX;
	sim_use_pair(sim, .type = seed % 4 ? IBV_QPT_RC : IBV_QPT_UC, .memory_bytes = MEMORY_BYTES);
	sim->a->attr.path_mtu = sim->b->attr.path_mtu = mtu;
	sim_connect(sim->a, sim->b);
	for (int i = 0; i < REQUESTS; i++)
		post_random_request(sim, &seed, sn_mtu_bytes(mtu));
	sim_run_until_idle(sim);
	return sim;
}

/* The address is left out, because each simulator has its own memory. */
static void assert_same_packets(const struct sim *with, const struct sim *without)
{
	assert_int_equal(with->record_count, without->record_count);
	for (size_t i = 0; i < with->record_count; i++) {
		const struct sn_packet *got = &with->records[i].packet,
				       *wanted = &without->records[i].packet;

		assert_int_equal(got->opcode, wanted->opcode);
		assert_int_equal(got->psn, wanted->psn);
		assert_int_equal(got->payload_bytes, wanted->payload_bytes);
		assert_int_equal(got->ack_request, wanted->ack_request);
		assert_int_equal(got->solicited, wanted->solicited);
		assert_int_equal(!got->va, !wanted->va);
		assert_int_equal(got->rkey, wanted->rkey);
		assert_int_equal(got->dma_bytes, wanted->dma_bytes);
		assert_int_equal(got->syndrome, wanted->syndrome);
		assert_int_equal(got->msn, wanted->msn);
		assert_int_equal(got->imm, wanted->imm);
	}
}

static void assert_same_completions(struct sn_cq *with, struct sn_cq *without)
{
	struct ibv_wc got, wanted;

	assert_int_equal(sn_cq_count(with), sn_cq_count(without));
	while (sn_cq_poll(with, 1, &got) == 1 && sn_cq_poll(without, 1, &wanted) == 1) {
		assert_int_equal(got.status, wanted.status);
		assert_int_equal(got.byte_len, wanted.byte_len);
		assert_int_equal(got.imm_data, wanted.imm_data);
	}
}

static void assert_same_end(struct sim_end *with, struct sim_end *without)
{
	assert_true(!memcmp(with->memory, without->memory, MEMORY_BYTES));
	assert_memory_equal(with->counters, without->counters, sizeof(*with->counters));
	assert_same_completions(&with->send_cq, &without->send_cq);
	assert_same_completions(&with->recv_cq, &without->recv_cq);
}

static void bursts_change_no_packet_completion_counter_or_byte(NO_STATE)
{
	uint64_t bursts = 0, failures = 0;

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct sim *with =
			run_random_requests(seed, SN_MAX_BURST_PAYLOAD_BYTES >> seed % 3);
		struct sim *without = run_random_requests(seed, 0);

		assert_same_packets(with, without);
		assert_same_end(with->a, without->a);
		assert_same_end(with->b, without->b);
		assert_int_equal(with->log_lines, without->log_lines);
		assert_int_equal(without->sent_bursts, 0);
		bursts += with->sent_bursts;
		failures += with->a->counters->failed_completions;
		sim_free(with);
		sim_free(without);
	}
	assert_true(bursts > 5 * (uint64_t)SEEDS);
	assert_in_range(failures, SEEDS / 10, SEEDS * 3 / 4);
}

static void lost_and_reordered_bursts_are_sent_again(void **state)
{
	struct sim *sim = *state;

	sim->delivers_bursts = true;
	sim->faults = (struct sim_faults){ .drop = 5, .duplicate = 5, .reorder = 5, .no_room = 5 };
	for (unsigned int i = 0; i < 50; i++) {
		post(sim->a, i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, .len_bytes = 30001,
		     .local_at = i % 2 ? 32 * KIB : i);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_memory_equal(sim->b->memory, sim->a->memory + (i % 2 ? 32 * KIB : i), 30001);
	}
	assert_true(sim->sent_bursts && sim->a->counters->resent_packets);
}

static struct {
	unsigned int packets;
	size_t payload_bytes;
} intercepted;

static void count_sealed_packet(struct sn_link *link, struct sn_ip_udp_info *ip_udp,
				const uint8_t *bytes, size_t len_bytes)
{
	struct sn_packet packet;

	(void)link;
	assert_null(sn_packet_parse(&packet, bytes, len_bytes));
	assert_false(ip_udp->lacks_icrc);
	assert_true(sn_icrc_verify(ip_udp, bytes, len_bytes));
	assert_int_equal(packet.psn, SIM_FIRST_PSN + intercepted.packets++);
	intercepted.payload_bytes += packet.payload_bytes;
}

static void the_fault_rules_of_a_receiver_get_each_packet_with_its_icrc(void **state)
{
	struct sim *sim = *state;

	sim->delivers_bursts = true;
	sim->b->node->link.intercept = count_sealed_packet;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 10001);
	sim_run_for(sim, SN_MS_NS);
	assert_int_equal(sim->sent_bursts, 1);
	assert_int_equal(intercepted.packets, sn_qp_packets(&sim->a->qp, 10001));
	assert_int_equal(intercepted.payload_bytes, 10001);
}

static void a_malformed_burst_is_dropped_whole(void **state)
{
	static const struct {
		uint8_t opcode;
		uint32_t payload_bytes, mtu_bytes;
	} bursts[] = {
		{ SN_OP_SEND_ONLY, 2048, 1000 },	 { SN_OP_SEND_ONLY, 2048, 128 },
		{ SN_OP_SEND_ONLY, 9000, 8191 },	 { SN_OP_SEND_ONLY, 1024, 1024 },
		{ SN_OP_SEND_ONLY, 32 * KIB + 4, 1024 }, { SN_UD | SN_OP_SEND_ONLY, 2048, 1024 },
		{ SN_OP_ATOMIC_WRITE, 2048, 1024 },	 { SN_OP_READ_REQUEST, 2048, 1024 },
	};
	static uint8_t bytes[33 * KIB];
	struct sim *sim = *state;
	struct sn_ip_udp_info ip_udp = sim_ip_udp_to(sim->b);

	for_each_row(row, bursts) {
		struct sn_packet burst = { .opcode = row->opcode,
					   .pkey = SN_DEFAULT_PKEY,
					   .dest_qpn = sim->b->qp.qpn,
					   .psn = SIM_FIRST_PSN,
					   .payload_bytes = row->payload_bytes };

		sn_link_hand_in_burst(&sim->b->node->nic, &ip_udp, bytes,
				      sim_forge(bytes, &ip_udp, &burst), row->mtu_bytes);
	}
	assert_int_equal(sim->b->counters->malformed, SN_ARRAY_SIZE(bursts));
	assert_int_equal(sim->b->counters->received_packets, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(bursts_change_no_packet_completion_counter_or_byte),
		SIM_TEST(lost_and_reordered_bursts_are_sent_again),
		SIM_TEST(the_fault_rules_of_a_receiver_get_each_packet_with_its_icrc),
		SIM_TEST(a_malformed_burst_is_dropped_whole),
	};

	return cmocka_run_group_tests_name("burst", tests, NULL, NULL);
}
