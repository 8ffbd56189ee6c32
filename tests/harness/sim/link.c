#include "tests/harness/sim/link.h"

#include "softnic/core/port/port.h"
#include "softnic/core/qpn.h"

static uint8_t *reserve(struct sn_link *link, const struct sn_route *route,
			const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sim_node *node = sn_container_of(link, struct sim_node, link);

	if (node->link_taken >= node->link_room ||
	    random_percent(&node->sim->seed, node->sim->faults.no_room))
		return NULL;
	assert_true(sn_addr_equal(&route->dst, &ip_udp->dst));
	ip_udp->src_port = ip_udp->dst_port = SN_ROCE_PORT;
	ip_udp->ip_id = node->ip_id++;
	free(node->reserved);
	node->reserved = must_alloc(sizeof(struct sim_packet) + sn_packet_bytes(packet));
	node->reserved->ip_udp = *ip_udp;
	node->reserved->len_bytes = sn_packet_bytes(packet);
	node->reserved->burst_mtu_bytes = packet->burst_mtu_bytes;
	ip_udp->lacks_icrc = packet->burst_mtu_bytes;
	assert_true(!packet->burst_mtu_bytes || packet->payload_bytes <= node->sim->burst_bytes);
	return node->reserved->bytes;
}

static uint32_t burst_bytes_to(struct sn_link *link, const struct sn_route *route,
			       uint32_t qpn_block)
{
	struct sim_node *node = sn_container_of(link, struct sim_node, link);

	(void)route;
	(void)qpn_block;
	return node->link_room == SN_NEVER ? node->sim->burst_bytes : 0;
}

/* This counts the drops of all ports, and not only those of the two ends. */
static uint64_t switch_drops(struct sn_link *link, const struct sn_route *route)
{
	const struct sim *sim = sn_container_of(link, struct sim_node, link)->sim;
	uint64_t drops = 0;

	(void)route;
	for (size_t i = 0; i < SIM_NODES; i++)
		drops += sim->ports[i].drops;
	return drops;
}

static uint64_t ready_at_ns(struct sn_link *link)
{
	return sn_switch_ready_at_ns(&sn_container_of(link, struct sim_node, link)->sender);
}

static void record_packet(struct sim_node *from, const struct sn_packet *packet)
{
	struct sim *sim = from->sim;
	size_t count = sim->record_count++;

	if (!(count & (count - 1))) {
		struct sim_record *grown = must_alloc(sn_max(2 * count, 1) * sizeof(*grown));

		if (count)
			memcpy(grown, sim->records, count * sizeof(*grown));
		free(sim->records);
		sim->records = grown;
	}
	sim->records[count] =
		(struct sim_record){ *packet, from, sim->now_ns, from->reserved->ip_udp.tos };
	sim->records[count].packet.payload = NULL;
}

static bool matches(int wanted, uint32_t value)
{
	return wanted == SIM_ANY || (uint32_t)wanted == value;
}

static bool is_lost(struct sim *sim, const struct sn_packet *packet)
{
	for (unsigned int i = 0; i < sim->drop_count; i++) {
		if (sim->drops[i].count && matches(sim->drops[i].opcode, packet->opcode) &&
		    matches(sim->drops[i].psn, packet->psn)) {
			sim->drops[i].count--;
			return true;
		}
	}
	return sn_packet_bytes(packet) > sim->max_packet_bytes ||
	       random_percent(&sim->seed, sim->faults.drop);
}

static void enqueue(struct sim_node *to, const struct sim_packet *sent)
{
	struct sim *sim = to->sim;
	size_t cost_bytes = sent->len_bytes + SN_PACKET_COST_BYTES;

	if (to->rx_queued_bytes + cost_bytes > to->link.buffer_bytes) {
		sim->overflows++;
		return;
	}

	struct sim_packet *queued = must_alloc(sizeof(*sent) + sent->len_bytes);
	struct sn_list *later = &to->rx_buffers;

	memcpy(queued, sent, sizeof(*sent) + sent->len_bytes);
	queued->at_ns = sent->at_ns ?: sim->now_ns + sim->latency_ns;
	if (random_percent(&sim->seed, sim->faults.reorder))
		queued->at_ns += random_below(&sim->seed, sim->latency_ns << sim->seed % 8);
	while (later->prev != &to->rx_buffers && sim_packet_of(later->prev)->at_ns > queued->at_ns)
		later = later->prev;
	sn_list_init(&queued->node);
	sn_list_append(later, &queued->node);
	to->rx_queued_bytes += cost_bytes;
}

/* Every host has a QP1, so only the address can choose one. */
static uint32_t host_of(const struct sim_node *from, const struct in6_addr *address)
{
	return sn_addr_is_loopback(address) ? from - from->sim->nodes : address->s6_addr[15] - 1;
}

/* Mark @queued, and set its time of arrival at the node @to. Returns false if it is dropped. */
static bool cross_network(struct sim_node *from, uint32_t to, struct sim_packet *queued,
			  const struct sn_packet *packet)
{
	struct sim *sim = from->sim;
	struct sn_switch_packet frame = { .frame_bytes = sn_framing_bytes(&queued->ip_udp) +
							 queued->len_bytes,
					  .is_ect = queued->ip_udp.tos & SN_ECN_MASK,
					  .is_cnp = packet->opcode == SN_OP_CNP };
	struct sn_switch_verdict verdict = { 0 };

	if (sim->ports)
		verdict = sn_switch_send(&sim->network, &from->sender, &sim->ports[to], &frame,
					 sim->now_ns);
	if (verdict.is_marked ||
	    (frame.is_ect && sim->mark_percent && random_percent(&sim->seed, sim->mark_percent)))
		queued->ip_udp.tos |= SN_ECN_CE;
	queued->at_ns = verdict.arrival_ns;
	return !verdict.is_dropped;
}

/* Let @queued, which holds @packet, travel from @from to its receivers, unless it is lost. */
static void deliver(struct sim_node *from, struct sim_packet *queued, struct sn_packet packet)
{
	struct sim *sim = from->sim;
	uint32_t to = sn_qpn_block(packet.dest_qpn) - SIM_FIRST_QPN_BLOCK;
	unsigned int copies = 1;

	if (sn_addr_is_multicast(&queued->ip_udp.dst)) {
		for_each_row(node, sim->nodes)
			if (node->memberships && !is_lost(sim, &packet))
				enqueue(node, queued);
		return;
	}

	if (packet.dest_qpn == SN_CM_QPN && sim->cm_filter) {
		to = host_of(from, &queued->ip_udp.dst);
		copies = sim->cm_filter->count_copies(sim->cm_filter, &packet);
	}
	if (to >= SIM_NODES || !sn_is_host_address(&sim->nodes[to].gids, &queued->ip_udp.dst) ||
	    !cross_network(from, to, queued, &packet) || is_lost(sim, &packet))
		return;
	queued->ip_udp.ip_id = 0; /* as on a UDP socket, the receiver must work it out */
	while (copies--)
		enqueue(&sim->nodes[to], queued);
	if (random_percent(&sim->seed, sim->faults.duplicate))
		enqueue(&sim->nodes[to], queued);
}

static void commit_burst(struct sim_node *from, struct sim_packet *queued)
{
	struct sim_packet *single = must_alloc(sizeof(*single) + SN_MAX_PACKET_BYTES);
	struct sn_packet burst, packet;

	assert_null(
		sn_burst_parse(&burst, queued->bytes, queued->len_bytes, queued->burst_mtu_bytes));
	from->sim->sent_bursts++;
	for (uint32_t at = 0; at < burst.payload_bytes; at += burst.burst_mtu_bytes) {
		sn_burst_packet_at(&burst, at, &packet);
		record_packet(from, &packet);
		*single = (struct sim_packet){ .ip_udp = queued->ip_udp };
		single->len_bytes = sim_forge(single->bytes, &single->ip_udp, &packet);
		if (!from->sim->delivers_bursts)
			deliver(from, single, packet);
	}
	if (from->sim->delivers_bursts)
		deliver(from, queued, packet);
	free(single);
}

static void commit(struct sn_link *link)
{
	struct sim_node *from = sn_container_of(link, struct sim_node, link);
	struct sim_packet *queued = from->reserved;
	struct sn_packet packet;

	from->link_taken++;
	if (queued->burst_mtu_bytes) {
		commit_burst(from, queued);
		return;
	}
	assert_null(sn_packet_parse(&packet, queued->bytes, queued->len_bytes));
	record_packet(from, &packet);
	deliver(from, queued, packet);
}

void sim_link_init(struct sim_node *node)
{
	node->link = (struct sn_link){ .reserve = reserve,
				       .burst_bytes_to = burst_bytes_to,
				       .commit = commit,
				       .buffer_bytes = 8 * MIB };
}

void sim_use_network(struct sim *sim, const char *text)
{
	size_t ports_bytes = SIM_NODES * sizeof(*sim->ports);
	struct sn_why why;

	require(sn_network_spec_parse(&sim->network, text, &why), "%s", why.text);
	sim->ports = aligned_alloc(_Alignof(struct sn_switch_port), ports_bytes);
	assert_non_null(sim->ports);
	memset(sim->ports, 0, ports_bytes);
	sim->service_ns = 0;
	for_each_row(node, sim->nodes) {
		node->sender = (struct sn_switch_sender){ .port = &sim->ports[node - sim->nodes],
							  .chances_ppm = random_next(&sim->seed) };
		node->link.ready_at_ns = ready_at_ns;
		node->link.switch_drops = switch_drops;
		node->link.burst_bytes_to = NULL;
		node->nic.network = sn_network_spec_traits(&sim->network);
	}
}

void sim_set_buffers(struct sim *sim, uint32_t buffer_bytes)
{
	for_each_row(node, sim->nodes)
		node->link.buffer_bytes = buffer_bytes;
}

void sim_drop(struct sim *sim, int opcode, int psn, uint64_t count)
{
	require(sim->drop_count < SN_ARRAY_SIZE(sim->drops), "too many drop rules");
	sim->drops[sim->drop_count].opcode = opcode;
	sim->drops[sim->drop_count].psn = psn;
	sim->drops[sim->drop_count++].count = count;
}

size_t sim_forge(uint8_t *out, const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	uint8_t *payload = sn_packet_encode(out, packet);

	if (packet->payload)
		memcpy(payload, packet->payload, packet->payload_bytes);
	else
		memset(payload, 0xee, packet->payload_bytes);
	sn_icrc_seal(ip_udp, out, sn_packet_bytes(packet));
	return sn_packet_bytes(packet);
}

void sim_inject_bytes(struct sim_node *to, struct sn_ip_udp_info ip_udp, const uint8_t *bytes,
		      size_t len_bytes)
{
	/* A copy of the exact size lets ASan see a read past the end. */
	uint8_t *copy = must_alloc(sn_max(len_bytes, 1));

	memcpy(copy, bytes, len_bytes);
	sn_port_receive(&to->nic, &ip_udp, copy, len_bytes);
	free(copy);
}

size_t sim_count(const struct sim *sim, int opcode)
{
	size_t count = 0;

	for (size_t i = 0; i < sim->record_count; i++)
		count += matches(opcode, sim->records[i].packet.opcode);
	return count;
}

const struct sim_record *sim_sent(const struct sim *sim, int opcode, int nth)
{
	size_t skip = nth < 0 ? sim_count(sim, opcode) + nth : (size_t)nth;
	size_t at = 0;

	while (at < sim->record_count &&
	       !(matches(opcode, sim->records[at].packet.opcode) && !skip--))
		at++;
	require(at < sim->record_count, "packet %d of opcode %d was never sent", nth, opcode);
	return &sim->records[at];
}
