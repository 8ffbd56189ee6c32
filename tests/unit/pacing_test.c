/* Small buffers, full links and dead neighbours slow a transfer, and never fail it. */
#include "tests/harness/sim/expect.h"

#define SMALL_BUFFER_BYTES (208 * KIB)

static const enum ibv_wr_opcode bulk_opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

static struct sim_end *add_pair(struct sim *sim, unsigned int from, unsigned int to,
				size_t memory_bytes, enum ibv_mtu mtu)
{
	struct sim_end *a =
		sim_add_end(sim, .node = from, .depth = 8, .memory_bytes = memory_bytes);
	struct sim_end *b = sim_add_end(sim, .node = to, .depth = 8, .memory_bytes = memory_bytes);

	a->attr.path_mtu = b->attr.path_mtu = mtu;
	sim_connect(a, b);
	return a;
}

static void assert_moved(struct sim_end *end, enum ibv_wr_opcode opcode)
{
	struct sim_end *from = opcode == IBV_WR_RDMA_READ ? end->peer : end;

	assert_all_completed(end);
	assert_copied(from->peer, 0, from, 0, end->memory_bytes);
}

struct load {
	unsigned int clients, qps_each;
	uint32_t len_bytes;
	enum ibv_mtu mtu;
};

/* All data flows into node 0. Returns the time taken, in percent of what that node needs. */
static uint64_t run_incast(struct sim *sim, const struct load *load, enum ibv_wr_opcode opcode)
{
	unsigned int first = sim->end_count, count = load->clients * load->qps_each;
	uint64_t packets = (uint64_t)count * load->len_bytes / sn_mtu_bytes(load->mtu);

	for (unsigned int i = 0; i < count; i++) {
		unsigned int client = 1 + i % load->clients;
		bool pulls = opcode == IBV_WR_RDMA_READ;

		post(add_pair(sim, pulls ? 0 : client, pulls ? client : 0, load->len_bytes,
			      load->mtu),
		     opcode, .len_bytes = load->len_bytes);
	}

	uint64_t taken_ns = sim_run_until_idle(sim);

	for (unsigned int i = 0; i < count; i++)
		assert_moved(sim->ends[first + 2 * i], opcode);
	assert_silent(sim);
	return 100 * taken_ns / (packets * sim->service_ns);
}

static struct sim *new_fabric(const struct sim *like, uint32_t buffer_bytes)
{
	struct sim *sim = sim_new(1);

	sim->hold_acks = like->hold_acks;
	sim->service_ns = 4 * SN_US_NS;
	sim_set_buffers(sim, buffer_bytes);
	return sim;
}

static void one_peer_never_overflows_a_small_buffer(void **state)
{
	static const struct load loads[] = {
		{ 1, 1, 4 * MIB, IBV_MTU_4096 },
		{ 1, 1, MIB, IBV_MTU_256 },
		{ 1, 1, 2 * MIB, IBV_MTU_1024 },
		{ 1, 40, 128 * KIB, IBV_MTU_4096 },
	};

	for_each_row(load, loads) {
		for_each_row(opcode, bulk_opcodes) {
			struct sim *sim = new_fabric(*state, SMALL_BUFFER_BYTES);
			uint64_t percent = run_incast(sim, load, *opcode);

			assert_in_range(percent, 1, 150);
			assert_int_equal(sim->overflows, 0);
			sim_free(sim);
		}
	}
}

static void several_peers_share_a_small_buffer(void **state)
{
	static const struct load loads[] = {
		{ 2, 1, 2 * MIB, IBV_MTU_4096 },
		{ 5, 1, MIB, IBV_MTU_4096 },
		{ 5, 8, 128 * KIB, IBV_MTU_1024 },
	};

	for_each_row(load, loads) {
		for_each_row(opcode, bulk_opcodes) {
			struct sim *sim = new_fabric(*state, SMALL_BUFFER_BYTES);
			uint64_t start_ns = sim->now_ns;

			/*
			 * A sender whose whole first burst is lost learns so only by its timeout.
			 */
			run_incast(sim, load, *opcode);
			assert_true(sim_sent(sim, SIM_ANY, -1)->at_ns - start_ns < 100 * SN_MS_NS);
			assert_true(sim->overflows > 0);
			sim_free(sim);
		}
	}
}

static void cwnd_shrinks_to_a_buffer_smaller_than_our_own(void **state)
{
	static const struct load load = { 1, 1, 8 * MIB, IBV_MTU_4096 };
	struct sim *sim = new_fabric(*state, 8 * MIB);

	sim->nodes[0].link.buffer_bytes = SMALL_BUFFER_BYTES;
	assert_in_range(run_incast(sim, &load, IBV_WR_RDMA_WRITE), 1, 150);
	assert_true(sim->overflows > 0);
	sim_free(sim);
}

static void steady_loss_costs_few_timeouts(void **state)
{
	static const struct load load = { 1, 1, 4 * MIB, IBV_MTU_1024 };

	for_each_row(opcode, bulk_opcodes) {
		struct sim *sim = new_fabric(*state, 8 * MIB);

		sim->faults.drop = 2;
		assert_in_range(run_incast(sim, &load, *opcode), 1, 400);
		assert_int_equal(sim->nodes[0].nic.counters.timeouts, 0);
		assert_int_equal(sim->nodes[1].nic.counters.timeouts, 0);
		sim_free(sim);
	}
}

static void a_link_with_little_room_causes_no_resend(void **state)
{
	struct sim *sim = *state;

	for (uint64_t room = 1; room < 12; room += 5) {
		for_each_row(opcode, bulk_opcodes) {
			struct sim_end *end = add_pair(sim, 2, 3, 2 * MIB, IBV_MTU_4096);

			end->node->link_room = end->peer->node->link_room = room;
			post(end, *opcode, .len_bytes = 2 * MIB);
			sim_run_until_idle(sim);

			assert_moved(end, *opcode);
			assert_int_equal(end->counters->resent_packets, 0);
		}
	}
}

static void a_link_that_is_full_for_a_while_causes_no_resend(void **state)
{
	struct sim *sim = *state;

	sim->a->node->link_room = 3;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64 * KIB);
	sim_transmit(sim->a->node);
	sim->a->node->link_room = 0;
	sim_run_for(sim, 40 * SN_MS_NS);
	sim->a->node->link_room = SN_NEVER;
	assert_true(sim_run_until_idle(sim) < SN_MS_NS);

	assert_moved(sim->a, IBV_WR_RDMA_WRITE);
	assert_int_equal(sim->a->counters->resent_packets, 0);
}

static void qps_to_one_peer_take_turns(void **state)
{
	struct sim *sim = *state;

	post(add_pair(sim, 0, 1, 4 * MIB, IBV_MTU_1024), IBV_WR_RDMA_WRITE, .len_bytes = 4 * MIB);
	sim_run_for(sim, 20 * SN_US_NS);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	sim_run_for(sim, SN_MS_NS);

	assert_all_completed(sim->a);
	assert_no_completion(sim->ends[2]);
}

/* Returns a QP that has taken all of the cwnd that it shares with @sim->a. */
static struct sim_end *fill_cwnd_unanswered(struct sim *sim)
{
	struct sim_end *dead = add_pair(sim, 0, 1, MIB, IBV_MTU_4096);

	dead->attr.timeout = 20;
	sim_connect(dead, dead->peer);
	sim_set_state(dead->peer, IBV_QPS_RESET);
	post(dead, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	sim_transmit(dead->node);
	assert_false(sn_peer_has_room(sim->a->qp.peer));
	return dead;
}

static void a_reads_pieces_grow_with_the_buffer(void **state)
{
	const struct {
		uint32_t buffer_bytes;
		enum ibv_mtu mtu;
		size_t requests;
	} rows[] = {
		{ SMALL_BUFFER_BYTES, IBV_MTU_4096, 16 },
		{ 4 * MIB, IBV_MTU_4096, 4 },
		{ 4 * MIB, IBV_MTU_1024, 16 },
	};

	for_each_row(row, rows) {
		struct sim *sim = new_fabric(*state, row->buffer_bytes);
		struct sim_end *end = add_pair(sim, 0, 1, MIB, row->mtu);

		post(end, IBV_WR_RDMA_READ, .len_bytes = MIB);
		sim_run_until_idle(sim);
		assert_moved(end, IBV_WR_RDMA_READ);
		assert_int_equal(sim_count(sim, SN_OP_READ_REQUEST), row->requests);
		sim_free(sim);
	}
}

static void a_large_read_is_not_starved_by_writes(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < 2; i++)
		post(add_pair(sim, 0, 1, 4 * MIB, IBV_MTU_1024), IBV_WR_RDMA_WRITE,
		     .len_bytes = 4 * MIB);
	sim->a->qp.peer->congestion.max_cwnd = sim->a->qp.peer->congestion.cwnd;
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 64 * KIB);
	sim_run_for(sim, SN_MS_NS);

	assert_moved(sim->a, IBV_WR_RDMA_READ);
	assert_no_completion(sim->ends[2]);
}

static void a_dead_qp_does_not_starve_the_others(void **state)
{
	struct sim *sim = *state;
	struct sim_end *dead = fill_cwnd_unanswered(sim);

	for (int i = 0; i < 64; i++)
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64 * KIB);
	sim_run_for(sim, 30 * SN_MS_NS);
	assert_all_completed(sim->a);

	sim_run_until_idle(sim);
	assert_completed(dead, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "never answered");
}

static void a_qp_that_waits_for_a_receive_does_not_hold_cwnd(void **state)
{
	struct sim *sim = *state;

	post(add_pair(sim, 0, 1, MIB, IBV_MTU_4096), IBV_WR_SEND, .len_bytes = MIB);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64 * KIB);
	sim_run_for(sim, SN_MS_NS);

	assert_all_completed(sim->a);
}

/* Here the QP fails late in a transmit, while its responses are being sent. */
static void a_qp_that_fails_hands_cwnd_on(void **state)
{
	struct sim *sim = *state;
	struct sim_end *dead = fill_cwnd_unanswered(sim);

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	inject(dead, SN_OP_READ_REQUEST, .psn = SIM_FIRST_PSN, .va = dead->mr.iova,
	       .rkey = dead->mr.rkey, .dma_bytes = 64);
	sim_reregister(dead, SIM_ALL_ACCESS);
	sim_transmit(dead->node);

	assert_state(dead, IBV_QPS_ERR);
	assert_int_equal(sim_count(sim, SN_OP_WRITE_ONLY), 1);
	assert_logged(sim, "deregistered");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(one_peer_never_overflows_a_small_buffer),
		TRANSPORT_TEST(several_peers_share_a_small_buffer),
		TRANSPORT_TEST(cwnd_shrinks_to_a_buffer_smaller_than_our_own),
		TRANSPORT_TEST(steady_loss_costs_few_timeouts),
		TRANSPORT_TEST(a_link_with_little_room_causes_no_resend),
		TRANSPORT_TEST(a_link_that_is_full_for_a_while_causes_no_resend),
		TRANSPORT_TEST(qps_to_one_peer_take_turns),
		TRANSPORT_TEST(a_reads_pieces_grow_with_the_buffer),
		TRANSPORT_TEST(a_large_read_is_not_starved_by_writes),
		TRANSPORT_TEST(a_dead_qp_does_not_starve_the_others),
		TRANSPORT_TEST(a_qp_that_waits_for_a_receive_does_not_hold_cwnd),
		TRANSPORT_TEST(a_qp_that_fails_hands_cwnd_on),
	};

	return cmocka_run_group_tests_name("pacing", tests, NULL, NULL);
}
