/* The nodes of the simulator, and the loop that runs them in virtual time. */
#include "tests/harness/sim/sim.h"

#include <arpa/inet.h>

#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"
#include "softnic/device/memory_ops.h"
#include "tests/harness/sim/end.h"
#include "tests/harness/sim/link.h"

enum {
	MAX_STEPS = 5000000,
};

#define HOLD_NS (20 * SN_US_NS)

static struct sim_node *node_of(struct sn_nic *nic)
{
	return sn_container_of(nic, struct sim_node, nic);
}

static uint32_t random_u32(struct sn_nic *nic)
{
	return (uint32_t)random_next(&node_of(nic)->sim->seed);
}

static bool is_block_held(struct sn_nic *nic, uint32_t qpn_block)
{
	const struct sim *sim = node_of(nic)->sim;
	uint32_t index = qpn_block - SIM_FIRST_QPN_BLOCK;

	return qpn_block == nic->qpn_block ||
	       (sim->is_one_host && index < SIM_NODES && !sim->nodes[index].has_ended);
}

static int join_mcast(struct sn_nic *nic, const struct in6_addr *addr)
{
	struct sim_node *node = node_of(nic);

	assert_true(sn_addr_is_multicast(addr));
	return node->join_error ? -node->join_error : (int)node->memberships++;
}

static void leave_mcast(struct sn_nic *nic, int handle)
{
	assert_true(handle >= 0);
	node_of(nic)->memberships--;
}

static bool lock_registry(struct sn_nic *nic, bool lock)
{
	bool changes = node_of(nic)->registry_is_locked != lock;

	node_of(nic)->registry_is_locked = lock;
	return changes;
}

static void append_to_log(struct sn_log *log, const char *sentence)
{
	struct sim *sim = sn_container_of(log, struct sim_node, log)->sim;
	size_t used = strlen(sim->log_text);

	snprintf(sim->log_text + used, sizeof(sim->log_text) - used, "%s\n", sentence);
	sim->log_lines++;
}

/* A ticket is the time of the request. */
static uint64_t request_heartbeat(struct sn_nic *nic, uint32_t qpn_block)
{
	(void)qpn_block;
	return nic->now_ns;
}

/* A node has answered for the time before its oldest unread packet, unless it is stopped. */
static struct sn_heartbeat read_heartbeat(struct sn_nic *nic, uint32_t qpn_block)
{
	const struct sim *sim = node_of(nic)->sim;

	if (!is_block_held(nic, qpn_block))
		return (struct sn_heartbeat){ 0 };

	const struct sim_node *node = &sim->nodes[qpn_block - SIM_FIRST_QPN_BLOCK];
	uint64_t ticket = sim->now_ns;

	if (node->busy_until_ns > sim->now_ns + SN_MS_NS)
		ticket = 0;
	else if (!sn_list_is_empty(&node->rx_buffers))
		ticket = sim_packet_of(node->rx_buffers.next)->at_ns - sim->latency_ns - 1;
	return (struct sn_heartbeat){ .is_leased = true, .ticket = ticket };
}

static uint32_t count_overloads(struct sn_nic *nic, uint32_t qpn, uint32_t qpn_block)
{
	(void)qpn;
	(void)qpn_block;
	return node_of(nic)->sim->overflows;
}

static void init_node(struct sim *sim, unsigned int index)
{
	static const struct sn_nic_ops ops = { .random = random_u32,
					       .request_heartbeat = request_heartbeat,
					       .read_heartbeat = read_heartbeat,
					       .count_overloads = count_overloads,
					       .join_mcast = join_mcast,
					       .leave_mcast = leave_mcast,
					       .lock_registry = lock_registry,
					       .is_block_held = is_block_held };
	struct sim_node *node = &sim->nodes[index];
	struct sn_gid *gids = node->gids.gids;

	node->sim = sim;
	node->profile = sn_default_profile;
	node->gids.count = 3;
	node->gids.netdev_index = gids[SIM_IPV4].ifindex = gids[SIM_IPV6].ifindex = 2;
	node->gids.active_mtu_bytes = SN_MAX_MTU_BYTES;
	gids[SIM_IPV4].addr = sn_addr_from_ipv4((uint8_t[]){ 192, 0, 2, index + 1 });
	inet_pton(AF_INET6, "2001:db8::", &gids[SIM_IPV6].addr);
	gids[SIM_IPV6].addr.s6_addr[15] = index + 1;
	gids[SIM_LOOPBACK].addr = sn_addr_from_ipv4((uint8_t[]){ 127, 0, 0, 1 });
	node->log.verbosity = SN_NORMAL;
	node->log.print = append_to_log;
	sim_link_init(node);
	node->link_room = node->flush_at_ns = SN_NEVER;
	sn_list_init(&node->rx_buffers);
	node->nic = (struct sn_nic){ .ops = &ops,
				     .memory = &sn_process_memory,
				     .profile = &node->profile,
				     .gids = &node->gids,
				     .link = &node->link,
				     .subject = { .log = &node->log },
				     .qpn_block = SIM_FIRST_QPN_BLOCK + index,
				     .now_ns = sim->now_ns };
	sn_nic_init(&node->nic);
}

struct sim *sim_new(uint64_t seed)
{
	struct sim *sim = must_alloc(sizeof(*sim));

	sim->seed = seed;
	sim->now_ns = SN_SECOND_NS; /* to the NIC, a time of 0 means "off" */
	sim->latency_ns = 5 * SN_US_NS;
	sim->service_ns = SN_US_NS;
	sim->batch_packets = 64;
	sim->max_packet_bytes = SN_MAX_PACKET_BYTES;
	sim->burst_bytes = SN_MAX_BURST_PAYLOAD_BYTES;
	for (unsigned int i = 0; i < SIM_NODES; i++)
		init_node(sim, i);
	return sim;
}

void sim_free(struct sim *sim)
{
	while (sim->end_count)
		sim_free_end(sim->ends[--sim->end_count]);
	for_each_row(node, sim->nodes) {
		struct sn_nic *nic = &node->nic;

		assert_int_equal(nic->pd_count + nic->mr_count + nic->cq_count + nic->ah_count, 0);
		assert_int_equal(nic->qps.count + nic->keys.count + nic->peers.count, 0);
		assert_int_equal(nic->timers.count, 0);
		assert_int_equal(
			nic->srq_count + nic->mw_count + nic->mcast_count + node->memberships, 0);
		sn_nic_free(nic);
		sn_list_for_each(waiting, &node->rx_buffers)
			free(sim_packet_of(waiting));
		free(node->reserved);
	}
	free(sim->records);
	free(sim->ports);
	free(sim);
}

void sim_use_profile(struct sim *sim, const char *name)
{
	const struct sn_profile *profile = sn_profile_find(name);

	require(profile && !sim->end_count, "cannot use the profile %s", name);
	for_each_row(node, sim->nodes) {
		node->profile = *profile;
		node->nic.seed = sim->seed;
	}
}

void sim_transmit(struct sim_node *node)
{
	struct sim *sim = node->sim;

	sn_nic_transmit(&node->nic, sim->hold_acks && sim->now_ns < node->flush_at_ns);
	node->link_taken = 0;
	node->flush_at_ns = sn_nic_holds_acks(&node->nic)
				    ? sn_min(node->flush_at_ns, sim->now_ns + HOLD_NS)
				    : SN_NEVER;
	sim_check_invariants(node);
}

static uint64_t next_packet_ns(const struct sim_node *node)
{
	if (sn_list_is_empty(&node->rx_buffers))
		return SN_NEVER;
	return sn_max(sim_packet_of(node->rx_buffers.next)->at_ns, node->busy_until_ns);
}

static uint64_t next_event_ns(const struct sim_node *node)
{
	return sn_min(next_packet_ns(node),
		      sn_min(node->flush_at_ns, sn_nic_deadline_ns(&node->nic)));
}

static void receive_batch(struct sim_node *node)
{
	struct sim *sim = node->sim;
	uint32_t count = 0;

	for (; count < sim->batch_packets && next_packet_ns(node) <= sim->now_ns; count++) {
		struct sim_packet *queued = sim_packet_of(node->rx_buffers.next);

		node->rx_buffers.next = queued->node.next;
		node->rx_buffers.next->prev = &node->rx_buffers;
		node->rx_queued_bytes -= queued->len_bytes + SN_PACKET_COST_BYTES;
		if (queued->burst_mtu_bytes)
			sn_link_hand_in_burst(&node->nic, &queued->ip_udp, queued->bytes,
					      queued->len_bytes, queued->burst_mtu_bytes);
		else
			sn_port_receive(&node->nic, &queued->ip_udp, queued->bytes,
					queued->len_bytes);
		free(queued);
	}
	if (count)
		node->busy_until_ns = sim->now_ns + count * sim->service_ns;
}

static void set_time(struct sim *sim, uint64_t now_ns)
{
	sim->now_ns = sn_max(sim->now_ns, now_ns);
	for_each_row(node, sim->nodes)
		node->nic.now_ns = sim->now_ns;
}

bool sim_step(struct sim *sim, uint64_t until_ns)
{
	struct sim_node *next = NULL;
	uint64_t at_ns = SN_NEVER;

	for_each_row(node, sim->nodes) {
		if (next_event_ns(node) < at_ns) {
			at_ns = next_event_ns(node);
			next = node;
		}
	}
	if (!next || at_ns > until_ns)
		return false;
	set_time(sim, at_ns);
	receive_batch(next);
	sn_nic_run_timers(&next->nic);
	sim_transmit(next);
	return true;
}

static void run_until(struct sim *sim, uint64_t until_ns)
{
	for_each_row(node, sim->nodes)
		sim_transmit(node);
	for (int steps = 0; sim_step(sim, until_ns); steps++)
		require(steps < MAX_STEPS, "the fabric never becomes idle");
}

void sim_run_for(struct sim *sim, uint64_t duration_ns)
{
	uint64_t until_ns = sim->now_ns + duration_ns;

	run_until(sim, until_ns);
	set_time(sim, until_ns);
}

uint64_t sim_run_until_idle(struct sim *sim)
{
	uint64_t start_ns = sim->now_ns;

	run_until(sim, SN_NEVER);
	if (!sim->record_count)
		return 0;
	return sn_max(sim->records[sim->record_count - 1].at_ns, start_ns) - start_ns;
}
