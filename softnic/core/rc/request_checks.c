#include "softnic/core/rc/request_checks.h"

#include <inttypes.h>

#include "softnic/core/cm/cm.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/names.h"

static bool check_order(const struct sn_qp *qp, const struct sn_packet *packet, struct sn_why *why)
{
	unsigned int flags = sn_packet_flags(packet);
	unsigned int continues = flags & SN_IS_FIRST ? 0 : flags & (SN_IS_SEND | SN_IS_WRITE);

	if (continues != sn_responder_of(qp)->message)
		return sn_because(why, "it came %s",
				  sn_responder_of(qp)->message ? "within another message"
							       : "without a FIRST packet");
	return true;
}

static bool check_length(const struct sn_qp *qp, const struct sn_packet *packet, struct sn_why *why)
{
	unsigned int flags = sn_packet_flags(packet);

	if (packet->payload_bytes > qp->mtu_bytes ||
	    (!(flags & SN_IS_LAST) && packet->payload_bytes != qp->mtu_bytes))
		return sn_because(why,
				  "it has %u byte%s and the responder's path MTU is %u; both QPs "
				  "must have the same path_mtu",
				  packet->payload_bytes, sn_plural_s(packet->payload_bytes),
				  qp->mtu_bytes);
	if (!(flags & SN_IS_FIRST) && !packet->payload_bytes)
		return sn_because(why, "it is empty");
	if (flags & (SN_IS_WRITE | SN_IS_READ) && flags & SN_HAS_RETH &&
	    packet->dma_bytes > qp->nic->profile->max_message_bytes)
		return sn_because(why, "its length, %u, is above max_msg_sz, %u", packet->dma_bytes,
				  qp->nic->profile->max_message_bytes);
	if (flags & SN_IS_WRITE) {
		uint32_t left_bytes = flags & SN_IS_FIRST
					      ? packet->dma_bytes
					      : sn_responder_of(qp)->write_bytes -
							sn_responder_of(qp)->received_bytes;

		if (flags & SN_IS_LAST ? packet->payload_bytes != left_bytes
				       : packet->payload_bytes >= left_bytes)
			return sn_because(why, "it has %u byte%s where its RETH leaves %u",
					  packet->payload_bytes, sn_plural_s(packet->payload_bytes),
					  left_bytes);
	}
	return true;
}

static uint32_t count_unanswered_rd_atomics(const struct sn_responder *resp)
{
	uint32_t count = 0;

	for (int i = 0; resp->pending_resources && i < SN_MAX_READ_DEPTH; i++)
		count += resp->resources[i].is_pending && !resp->resources[i].answered;
	return count;
}

static SN_COLD bool check_placement(const struct sn_qp *qp, const struct sn_packet *packet,
				    struct sn_why *why)
{
	bool is_flush = packet->opcode == SN_OP_FLUSH;
	unsigned int needed = is_flush ? sn_flush_rights(packet) : IBV_ACCESS_REMOTE_WRITE;
	unsigned int lacking = needed & ~qp->attr.qp_access_flags;

	if (!sn_profile_can(qp->nic->profile, SN_CAN_FLUSH))
		return sn_because(why, "the device has no flush and no atomic write");
	if (is_flush && !sn_flush_is_valid(packet->flush_type, packet->flush_level))
		return sn_because(
			why, "its placement type, %#x, or its selectivity level, %u, is reserved",
			packet->flush_type, packet->flush_level);
	if (!is_flush &&
	    (packet->payload_bytes != SN_ATOMIC_BYTES || packet->dma_bytes != SN_ATOMIC_BYTES))
		return sn_because(why,
				  "it has %u byte%s and its RETH says %u, where both must be 8",
				  packet->payload_bytes, sn_plural_s(packet->payload_bytes),
				  packet->dma_bytes);
	return !lacking ||
	       sn_because(why, "qp_access_flags lacks %s", sn_access_name(lacking & -lacking));
}

static bool check_operation(const struct sn_qp *qp, const struct sn_packet *packet,
			    struct sn_why *why)
{
	unsigned int flags = sn_packet_flags(packet);
	unsigned int allowed = qp->attr.qp_access_flags;

	if (flags & SN_IS_WRITE && !(allowed & IBV_ACCESS_REMOTE_WRITE))
		return sn_because(why, "qp_access_flags lacks IBV_ACCESS_REMOTE_WRITE");
	/* rdma_cm derives these rights and the limit from what both ends have asked for. */
	if (flags & SN_IS_RD_ATOMIC && !qp->attr.max_dest_rd_atomic &&
	    sn_cm_has_id_for(qp->nic, qp->qpn))
		return sn_because(
			why, "the connection allows no READ or atomic; set initiator_depth and "
			     "responder_resources to at least 1 in the rdma_conn_param of both "
			     "rdma_connect and rdma_accept");
	if (flags & SN_IS_READ && !(allowed & IBV_ACCESS_REMOTE_READ))
		return sn_because(why, "qp_access_flags lacks IBV_ACCESS_REMOTE_READ");
	if (flags & SN_IS_ATOMIC && !(allowed & IBV_ACCESS_REMOTE_ATOMIC))
		return sn_because(why, "qp_access_flags lacks IBV_ACCESS_REMOTE_ATOMIC");
	if (flags & (SN_IS_FLUSH | SN_IS_ATOMIC_WRITE) && !check_placement(qp, packet, why))
		return false;
	if (flags & (SN_IS_ATOMIC | SN_IS_ATOMIC_WRITE) && packet->va % SN_ATOMIC_BYTES)
		return sn_because(why, "its address, %#" PRIx64 ", is not 8-byte aligned",
				  packet->va);
	if (flags & SN_IS_RD_ATOMIC &&
	    count_unanswered_rd_atomics(sn_responder_of(qp)) >= qp->attr.max_dest_rd_atomic)
		return sn_because(why,
				  "it exceeds max_dest_rd_atomic, %u, which must be at least 1 and "
				  "at least the peer's max_rd_atomic",
				  qp->attr.max_dest_rd_atomic);
	return !(flags & SN_HAS_IETH) || sn_mw_may_invalidate(qp->pd, qp->qpn, packet->rkey, why);
}

bool sn_request_is_valid(const struct sn_qp *qp, const struct sn_packet *packet, struct sn_why *why)
{
	return check_order(qp, packet, why) && check_length(qp, packet, why) &&
	       check_operation(qp, packet, why);
}
