#include "softnic/netem/streams.h"

#include <stdlib.h>

void sn_accounts_init(struct sn_accounts *accounts, struct sn_nic *nic)
{
	*accounts = (struct sn_accounts){ .nic = nic, .first_qpn = nic->next_qpn };
}

void sn_accounts_free(struct sn_accounts *accounts)
{
	for (uint32_t i = 0; i < accounts->by_qpn.capacity; i++)
		free(accounts->by_qpn.slots[i].value);
	sn_map_free(&accounts->by_qpn);
	sn_map_free(&accounts->by_peer_qpn);
}

struct sn_account *sn_account_of_qp(struct sn_accounts *accounts, const struct sn_qp *qp)
{
	struct sn_account *account =
		qp ? sn_map_get(&accounts->by_qpn, qp->qpn) : &accounts->of_no_qp;

	if (account || !qp)
		return account;
	account = calloc(1, sizeof(*account));
	if (!account || sn_map_put(&accounts->by_qpn, qp->qpn, account)) {
		free(account);
		return &accounts->of_no_qp;
	}
	account->qpn = qp->qpn;
	account->nth_qp = 1 + (qp->qpn - accounts->first_qpn) %
				      (qp->qpn < SN_SHORT_QPNS ? 1U << SN_SHORT_QPN_BLOCK_SHIFT
							       : SN_QPNS_PER_BLOCK);
	return account;
}

static bool leads_to(const struct sn_qp *qp, const struct in6_addr *addr, uint32_t qpn)
{
	return qp && qp->peer && qp->attr.dest_qp_num == qpn && sn_addr_equal(&qp->route.dst, addr);
}

static struct sn_qp *find_connected(struct sn_accounts *accounts, const struct in6_addr *addr,
				    uint32_t peer_qpn)
{
	const struct sn_map *qps = &accounts->nic->qps;
	const struct sn_account *known = sn_map_get(&accounts->by_peer_qpn, peer_qpn);
	struct sn_qp *found = known ? sn_map_get(qps, known->qpn) : NULL;

	if (leads_to(found, addr, peer_qpn) && sn_qp_state(found) != IBV_QPS_ERR)
		return found;
	found = NULL;
	for (uint32_t i = 0; i < qps->capacity; i++)
		if (leads_to(qps->slots[i].value, addr, peer_qpn) &&
		    (!found || sn_qp_state(found) == IBV_QPS_ERR))
			found = qps->slots[i].value;
	sn_map_remove(&accounts->by_peer_qpn, peer_qpn);
	if (found)
		sn_map_put(&accounts->by_peer_qpn, peer_qpn, sn_account_of_qp(accounts, found));
	return found;
}

static struct sn_qp *find_qp(struct sn_accounts *accounts, enum sn_direction direction,
			     const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	if (direction == SN_INBOUND)
		return sn_map_get(&accounts->nic->qps, packet->dest_qpn);
	if (sn_packet_flags(packet) & SN_HAS_DETH)
		return sn_map_get(&accounts->nic->qps, packet->src_qpn);
	return find_connected(accounts, &ip_udp->dst, packet->dest_qpn);
}

/* How often RC repeats itself depends on timing, so repeats must not shift the packets after. */
static uint64_t identify_by_psn(struct sn_stream *stream, uint32_t first_psn, uint32_t psn,
				bool is_nak)
{
	if (stream->first_psn != first_psn)
		*stream = (struct sn_stream){ .first_psn = first_psn };

	int32_t ahead = sn_psn_diff(psn, first_psn + (uint32_t)stream->next_place);
	uint64_t place = stream->next_place + ahead;

	if (ahead < 0 || is_nak)
		return sn_mix(place, ++stream->repeats);
	stream->next_place = place + 1;
	return place;
}

struct sn_packet_ctx sn_accounts_enter(struct sn_accounts *accounts, enum sn_direction direction,
				       const struct sn_ip_udp_info *ip_udp,
				       const struct sn_packet *packet)
{
	const struct sn_qp *qp = find_qp(accounts, direction, ip_udp, packet);
	struct sn_packet_ctx packet_ctx = { .account = sn_account_of_qp(accounts, qp),
					    .direction = direction,
					    .packet_class = sn_packet_class_of(packet) };
	bool is_response = sn_packet_flags(packet) & SN_IS_RESPONSE;
	bool has_our_psn = is_response == (direction == SN_INBOUND);
	struct sn_stream *stream = &packet_ctx.account->streams[direction][is_response];
	uint64_t place =
		qp && qp->type == IBV_QPT_RC
			? identify_by_psn(stream, has_our_psn ? qp->attr.sq_psn : qp->attr.rq_psn,
					  packet->psn,
					  packet_ctx.packet_class >= SN_PACKET_CLASS_NAK)
			: stream->next_place++;

	packet_ctx.identity =
		sn_mix(sn_mix(packet_ctx.account->nth_qp, 2 * direction + is_response), place);
	return packet_ctx;
}
