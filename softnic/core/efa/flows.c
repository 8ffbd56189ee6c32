#include "softnic/core/efa/flows.h"

#include <stdlib.h>

enum {
	/*
	 * This many flows are kept however long they are idle, because this process may have been
	 * stopped with their duplicates unread.
	 */
	KEPT_FLOWS = 1 << 10,
	MAX_FLOWS = 1 << 16
};

/* A requester numbers its chunks from its host's uptime. Only a reboot sets that back so far. */
#define REBOOT_SEQS (UINT64_C(1) << 40)

struct flow {
	struct sn_addr_entry entry;
	struct sn_list node; /* in the NIC's @flow_list */
	struct in6_addr own_addr;
	uint64_t heard_ns;
	struct sn_srd_slot slots[SN_SRD_SLOTS];
};

static void free_idle_flows(struct sn_nic *nic, uint64_t silence_ns, uint32_t kept_count)
{
	while (nic->flows.count > kept_count) {
		struct flow *flow = sn_container_of(nic->flow_list.next, struct flow, node);

		if (nic->now_ns - flow->heard_ns < silence_ns)
			return;
		for (int i = 0; i < SN_SRD_SLOTS; i++)
			free(flow->slots[i].message);
		sn_list_remove(&flow->node);
		sn_addr_map_remove(&nic->flows, &flow->entry);
		free(flow);
	}
}

void sn_srd_free_flows(struct sn_nic *nic)
{
	free_idle_flows(nic, 0, 0);
	sn_addr_map_free(&nic->flows);
}

static struct flow *add_flow(struct sn_nic *nic, const struct in6_addr *addr, uint64_t qpns)
{
	struct flow *flow = nic->flows.count < MAX_FLOWS ? calloc(1, sizeof(*flow)) : NULL;

	if (!flow)
		return NULL;
	flow->entry = (struct sn_addr_entry){ .addr = *addr, .number = qpns };
	sn_list_init(&flow->node);
	if (!sn_addr_map_put(&nic->flows, &flow->entry))
		return flow;
	free(flow);
	return NULL;
}

struct sn_srd_slot *sn_srd_slot_of(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				   const struct sn_packet *packet)
{
	uint64_t qpns = (uint64_t)packet->src_qpn << 32 | packet->dest_qpn;

	free_idle_flows(nic, SN_SRD_MEMORY_NS, KEPT_FLOWS);

	struct sn_addr_entry *entry = sn_addr_map_get(&nic->flows, &ip_udp->src, qpns);
	struct flow *flow = entry ? sn_container_of(entry, struct flow, entry)
				  : add_flow(nic, &ip_udp->src, qpns);

	if (!flow)
		return NULL;
	flow->own_addr = ip_udp->dst;
	flow->heard_ns = nic->now_ns;
	sn_list_remove(&flow->node);
	sn_list_append(&nic->flow_list, &flow->node);

	struct sn_srd_slot *slot = &flow->slots[packet->chunk.seq % SN_SRD_SLOTS];

	if (slot->seq > packet->chunk.seq && slot->seq - packet->chunk.seq > REBOOT_SEQS &&
	    nic->now_ns - slot->heard_ns >= SN_SRD_MEMORY_NS)
		slot->seq = 0;
	if (packet->chunk.seq >= slot->seq)
		slot->heard_ns = nic->now_ns;
	return slot;
}

void sn_srd_for_each_recent_ack(struct sn_nic *nic, uint64_t within_ns, sn_srd_ack_fn *visit)
{
	for (struct sn_list *node = nic->flow_list.prev; node != &nic->flow_list;
	     node = node->prev) {
		const struct flow *flow = sn_container_of(node, struct flow, node);
		struct sn_ip_udp_info ip_udp = { .src = flow->entry.addr, .dst = flow->own_addr };
		struct sn_packet request = { .opcode = SN_SRD,
					     .src_qpn = flow->entry.number >> 32,
					     .dest_qpn = (uint32_t)flow->entry.number };

		if (nic->now_ns - flow->heard_ns > within_ns)
			return;
		for (const struct sn_srd_slot *slot = flow->slots;
		     slot < flow->slots + SN_SRD_SLOTS; slot++) {
			request.psn = slot->psn;
			request.chunk.seq = slot->seq;
			if (slot->is_done && nic->now_ns - slot->heard_ns <= within_ns)
				visit(nic, &ip_udp, &request, slot->outcome);
		}
	}
}
