#include "softnic/netem/flow.h"

#include <stdlib.h>
#include <string.h>

void sn_flow_table_init(struct sn_flow_table *flows, struct sn_nic *nic)
{
	*flows = (struct sn_flow_table){ .nic = nic };
}

void sn_flow_table_restart_rules(struct sn_flow_table *flows)
{
	memset(flows->of_no_qp.rules, 0, sizeof(flows->of_no_qp.rules));
	for (uint32_t i = 0; i < flows->by_qpn.capacity; i++) {
		struct sn_flow *flow = flows->by_qpn.slots[i].value;

		if (flow)
			memset(flow->rules, 0, sizeof(flow->rules));
	}
}

void sn_flow_table_free(struct sn_flow_table *flows)
{
	for (uint32_t i = 0; i < flows->by_qpn.capacity; i++)
		free(flows->by_qpn.slots[i].value);
	sn_map_free(&flows->by_qpn);
	sn_map_free(&flows->by_peer_qpn);
}

uint32_t sn_qp_position(const struct sn_qp *qp)
{
	uint32_t qpns =
		qp->qpn < SN_SHORT_QPNS ? 1U << SN_SHORT_QPN_BLOCK_SHIFT : SN_QPNS_PER_BLOCK;

	return 1 + (qp->qpn - qp->nic->first_qpn) % qpns;
}

struct sn_flow *sn_flow_of_qp(struct sn_flow_table *flows, const struct sn_qp *qp)
{
	struct sn_flow *flow = qp ? sn_map_get(&flows->by_qpn, qp->qpn) : &flows->of_no_qp;

	if (flow || !qp)
		return flow;
	flow = calloc(1, sizeof(*flow));
	if (!flow || sn_map_put(&flows->by_qpn, qp->qpn, flow)) {
		free(flow);
		return &flows->of_no_qp;
	}
	flow->qpn = qp->qpn;
	flow->nth_qp = sn_qp_position(qp);
	return flow;
}

static bool is_connected_to(const struct sn_qp *qp, const struct in6_addr *addr, uint32_t qpn)
{
	return qp && qp->peer && qp->attr.dest_qp_num == qpn && sn_addr_equal(&qp->route.dst, addr);
}

static struct sn_qp *find_connected(struct sn_flow_table *flows, const struct in6_addr *addr,
				    uint32_t peer_qpn)
{
	const struct sn_map *qps = &flows->nic->qps;
	const struct sn_flow *known = sn_map_get(&flows->by_peer_qpn, peer_qpn);
	struct sn_qp *found = known ? sn_map_get(qps, known->qpn) : NULL;

	if (is_connected_to(found, addr, peer_qpn) && sn_qp_state(found) != IBV_QPS_ERR)
		return found;
	found = NULL;
	for (uint32_t i = 0; i < qps->capacity; i++)
		if (is_connected_to(qps->slots[i].value, addr, peer_qpn) &&
		    (!found || sn_qp_state(found) == IBV_QPS_ERR))
			found = qps->slots[i].value;
	sn_map_remove(&flows->by_peer_qpn, peer_qpn);
	if (found)
		sn_map_put(&flows->by_peer_qpn, peer_qpn, sn_flow_of_qp(flows, found));
	return found;
}

static struct sn_qp *find_qp(struct sn_flow_table *flows, enum sn_direction direction,
			     const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	if (direction == SN_INBOUND)
		return sn_map_get(&flows->nic->qps, packet->dest_qpn);
	if (sn_packet_flags(packet) & SN_HAS_DETH)
		return sn_map_get(&flows->nic->qps, packet->src_qpn);
	return find_connected(flows, &ip_udp->dst, packet->dest_qpn);
}

/*
 * Return a number that identifies the RC packet with @psn in @sequence. Timing decides how many
 * retransmissions and NAKs there are, so those must not change the numbers of later packets.
 */
static uint64_t identify_by_psn(struct sn_sequence *sequence, uint32_t first_psn, uint32_t psn,
				bool is_nak)
{
	if (sequence->first_psn != first_psn)
		*sequence = (struct sn_sequence){ .first_psn = first_psn };

	int32_t ahead = sn_psn_diff(psn, first_psn + (uint32_t)sequence->next_index);
	uint64_t index = sequence->next_index + ahead;

	if (ahead < 0 || is_nak)
		return sn_mix(index, ++sequence->repeats);
	sequence->next_index = index + 1;
	return index;
}

struct sn_packet_ctx sn_flow_classify(struct sn_flow_table *flows, enum sn_direction direction,
				      const struct sn_ip_udp_info *ip_udp,
				      const struct sn_packet *packet)
{
	const struct sn_qp *qp = find_qp(flows, direction, ip_udp, packet);
	struct sn_packet_ctx packet_ctx = { .flow = sn_flow_of_qp(flows, qp),
					    .direction = direction,
					    .peer = direction == SN_INBOUND ? &ip_udp->src
									    : &ip_udp->dst,
					    .packet_class = sn_packet_class_of(packet) };

	/* A CNP has no PSN of its own, and must not change the numbers of other packets. */
	if (packet->opcode == SN_OP_CNP) {
		packet_ctx.identity =
			sn_mix(sn_mix(packet_ctx.flow->nth_qp, 2 * SN_DIRECTIONS + direction),
			       packet_ctx.flow->cnp_counts[direction]++);
		return packet_ctx;
	}

	bool is_response = sn_packet_flags(packet) & SN_IS_RESPONSE;
	bool has_our_psn = is_response == (direction == SN_INBOUND);
	struct sn_sequence *sequence = &packet_ctx.flow->sequences[direction][is_response];
	uint64_t index =
		qp && qp->type == IBV_QPT_RC
			? identify_by_psn(sequence, has_our_psn ? qp->attr.sq_psn : qp->attr.rq_psn,
					  packet->psn,
					  packet_ctx.packet_class >= SN_PACKET_CLASS_NAK)
			: sequence->next_index++;

	packet_ctx.identity =
		sn_mix(sn_mix(packet_ctx.flow->nth_qp, 2 * direction + is_response), index);
	return packet_ctx;
}
