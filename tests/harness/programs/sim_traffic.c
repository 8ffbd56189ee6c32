/*
 * sim-traffic SEED LOSS_PERCENT
 *
 * Runs random work between two simulated hosts, and prints a line for each packet: the time in
 * nanoseconds, the sending host, 1 if the network lost the packet or else 0, and the frame in hex.
 * The seed chooses between SRD and a mix of RC, UC, UD and the CM, and whether IP IDs count.
 */
#include "tests/harness/frame.h"
#include "tests/harness/sim/cm.h"

enum {
	MAX_PAIRS = 5,
	ROUNDS = 12,
	MAX_BURST = 4,
	MAX_MESSAGE_BYTES = 1500,
	MAX_DATAGRAM_BYTES = 200,
};

/* The tap sits between each NIC and its link. */
static struct {
	struct sn_link link; /* the simulator's own functions */
	uint32_t loss_percent;
	bool counts_ip_ids;
	struct sn_ip_udp_info ip_udp;
	const uint8_t *bytes;
	size_t len_bytes;
} tap;

static uint8_t *reserve(struct sn_link *link, const struct sn_route *route,
			const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	if (!tap.counts_ip_ids)
		sn_container_of(link, struct sim_node, link)->ip_id = 0;

	uint8_t *bytes = tap.link.reserve(link, route, packet, ip_udp);

	tap.ip_udp = *ip_udp;
	tap.bytes = bytes;
	tap.len_bytes = sn_packet_bytes(packet);
	return bytes;
}

static void commit(struct sn_link *link)
{
	struct sim_node *node = sn_container_of(link, struct sim_node, link);
	struct sim *sim = node->sim;
	bool lost = random_percent(&sim->seed, tap.loss_percent);
	uint8_t frame[SN_MAX_PACKET_BYTES + SN_MAX_FRAMING_BYTES];
	size_t len_bytes = frame_of_packet(frame, &tap.ip_udp, tap.bytes, tap.len_bytes);

	printf("%" PRIu64 " %td %d ", sim->now_ns, node - sim->nodes, lost);
	for (size_t i = 0; i < len_bytes; i++) {
		putchar("0123456789abcdef"[frame[i] >> 4]);
		putchar("0123456789abcdef"[frame[i] & 15]);
	}
	putchar('\n');
	if (!lost)
		tap.link.commit(link);
}

static void install_tap(struct sim *sim)
{
	tap.link = sim->nodes[0].link;
	tap.counts_ip_ids = random_percent(&sim->seed, 60);
	for_each_row(node, sim->nodes) {
		node->link.reserve = reserve;
		node->link.commit = commit;
		/* A capture holds packets with ICRCs, and no bursts. */
		node->link.burst_bytes_to = NULL;
		node->ip_id = random_next(&sim->seed);
	}
}

static void add_pair(struct sim *sim, enum ibv_qp_type type)
{
	enum ibv_mtu mtu = IBV_MTU_256 + random_below(&sim->seed, 3);
	struct sim_end *ends[2];

	for (unsigned int side = 0; side < 2; side++) {
		ends[side] = sim_add_end(sim, .node = side, .type = type);
		ends[side]->attr.path_mtu = mtu;
		/* The first PSN of the first end lies shortly before the wrap. */
		ends[side]->attr.sq_psn =
			(sim->end_count * 100000 - 100001 - random_below(&sim->seed, 50)) &
			SN_24_BITS;
	}
	sim_connect(ends[0], ends[1]);
	for (int i = 0; i < 2 * ROUNDS * MAX_BURST; i++)
		post_receive(ends[i % 2], 0, 2 * MAX_MESSAGE_BYTES);
}

static void post_random_work(struct sim *sim, struct sim_end *end, enum ibv_qp_type type)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	  IBV_WR_RDMA_WRITE,	     IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	uint32_t choices = type == IBV_QPT_RC	? 6
			   : type == IBV_QPT_UC ? 3
			   : type == IBV_QPT_UD ? 1
						: 4;
	uint32_t choice = random_below(&sim->seed, choices);
	uint32_t len_bytes = random_below(&sim->seed, type == IBV_QPT_UD ? MAX_DATAGRAM_BYTES
									 : MAX_MESSAGE_BYTES);

	post(end, opcodes[choice], .len_bytes = choice > 3 ? SN_ATOMIC_BYTES : len_bytes);
}

static void run_work(struct sim *sim, const enum ibv_qp_type *types, unsigned int pairs)
{
	for (unsigned int i = 0; i < pairs; i++)
		add_pair(sim, types[i]);
	for (int round = 0; round < ROUNDS; round++) {
		for (unsigned int i = 0; i < sim->end_count; i++)
			for (int n = random_percent(&sim->seed, 50)
					     ? random_below(&sim->seed, MAX_BURST + 1)
					     : 0;
			     n; n--)
				post_random_work(sim, sim->ends[i], types[i / 2]);
		sim_run_for(sim, SN_US_NS << random_below(&sim->seed, 12));
	}
	sim_run_until_idle(sim);
}

static void run_srd(struct sim *sim, uint32_t loss_percent)
{
	sim_use_profile(sim, "efa");
	sim->nodes[0].gids.active_mtu_bytes = sim->nodes[1].gids.active_mtu_bytes = 512;
	tap.loss_percent = loss_percent;
	run_work(sim, (const enum ibv_qp_type[]){ IBV_QPT_DRIVER, IBV_QPT_DRIVER }, 2);
}

static void run_mix(struct sim *sim, uint32_t loss_percent)
{
	static const enum ibv_qp_type types[MAX_PAIRS] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC,
							   IBV_QPT_UD, IBV_QPT_RC };
	struct cm_fabric *fabric = cm_fabric_new(sim);

	cm_bring_to(fabric, SN_CM_ESTABLISHED);
	tap.loss_percent = loss_percent;
	run_work(sim, types, 1 + random_below(&sim->seed, MAX_PAIRS));
	cm_disconnect(fabric->client);
	cm_disconnect(fabric->server);
	sim_run_until_idle(sim);
	cm_fabric_free(fabric);
}

int main(int argc, char **argv)
{
	require(argc == 3, "usage: sim-traffic SEED LOSS_PERCENT");

	struct sim *sim = sim_new(strtoull(argv[1], NULL, 10));
	uint32_t loss_percent = strtoul(argv[2], NULL, 10);

	sim->hold_acks = random_percent(&sim->seed, 50);
	install_tap(sim);
	if (random_percent(&sim->seed, 15))
		run_srd(sim, loss_percent);
	else
		run_mix(sim, loss_percent);
	sim_free(sim);
	return 0;
}
