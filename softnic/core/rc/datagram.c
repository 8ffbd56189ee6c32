#include "softnic/core/rc/datagram.h"

#include <endian.h>
#include <inttypes.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/paging.h"

/* On RoCE, ConnectX reports the kind of packet in wc.sl, and UCX relies on that. */
enum {
	SL_ROCE_V1 = 0,
	SL_IPV6 = 1,
	SL_IPV4 = 2
};

/*
 * A QP that only sends to a multicast group still gets the group's packets, including its own. It
 * is no mistake that such a QP has no receive.
 */
static bool only_sends_to_group(const struct sn_qp *qp, const struct sn_packet *packet)
{
	return packet->dest_qpn == SN_MULTICAST_QPN &&
	       (packet->src_qpn == qp->qpn || (!qp->srq && !qp->rq.posted));
}

static bool accept_datagram(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			    const struct sn_packet *packet)
{
	struct sn_counters *counters = &qp->nic->counters;

	if (packet->qkey != qp->attr.qkey) {
		counters->bad_qkey++;
		sn_log_warn(qp, "dropped a datagram from QP %#08x at %s: its Q_Key is %#x, not %#x",
			    packet->src_qpn, sn_addr_text(&ip_udp->src).text, packet->qkey,
			    qp->attr.qkey);
		return false;
	}
	if (!sn_qp_claim_receive(qp)) {
		counters->no_receive++;
		sn_log_at(&qp->subject, only_sends_to_group(qp, packet) ? SN_VERBOSE : SN_NORMAL,
			  "dropped a datagram from QP %#08x at %s: no receive is posted, and UD "
			  "does not resend",
			  packet->src_qpn, sn_addr_text(&ip_udp->src).text);
		return false;
	}
	return true;
}

/* Returns whether a rule has failed the receive that @packet is about to use. */
static SN_COLD bool apply_fault_rules(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
				      const struct sn_packet *packet)
{
	struct sn_injection injection = sn_injection_for_receive(qp, packet, &ip_udp->src);

	if (injection.status)
		sn_inject_receive_failure(qp, injection);
	return injection.status;
}

static void complete_datagram(struct sn_qp *qp, const struct ibv_wc *wc,
			      const struct sn_packet *packet)
{
	if (qp->nic->totals)
		sn_totals_add_as_responder(qp, packet, packet->src_qpn, packet->payload_bytes);
	sn_complete_receive(qp, wc, packet->solicited);
}

/* A GRH has the length that the packet would have on hardware. */
static size_t bytes_without_trailer(const struct sn_packet *packet)
{
	return sn_packet_bytes(packet) -
	       (sn_packet_names_group(packet) ? SN_GROUP_TRAILER_BYTES : 0);
}

/* Set @grh and the addresses in @wc for a @packet that is not plain RoCEv2. */
static void describe_encapsulated(const struct sn_qp *qp, struct sn_ip_udp_info header,
				  const struct sn_packet *packet, struct ibv_wc *wc, uint8_t *grh)
{
	unsigned int kind = sn_encap_kind(packet->encap);
	bool is_ib = sn_encap_is_ib(packet->encap);
	bool has_port_gids = is_ib || packet->encap & SN_ENCAP_PORT_GIDS;

	if (is_ib) {
		wc->slid = sn_lid_of_addr(&header.src);
		wc->sl = packet->encap & SN_ENCAP_SL_MASK;
		wc->pkey_index = qp->attr.pkey_index;
	} else {
		wc->sl = kind == SN_ENCAP_ROCE_V1 ? SL_ROCE_V1 : SL_IPV6;
	}
	if (has_port_gids)
		header.src = sn_port_gid(&header.src);
	if (sn_addr_is_multicast(&header.dst))
		header.dst = sn_group_name_of(packet, &header.dst).mgid;
	else if (has_port_gids)
		header.dst = sn_port_gid(&header.dst);
	if (kind == SN_ENCAP_IB)
		wc->wc_flags &= ~IBV_WC_GRH;
	else if (kind == SN_ENCAP_ROCE_V2)
		sn_grh_encode(grh, &header, bytes_without_trailer(packet));
	else
		sn_ib_grh_encode(grh, &header, bytes_without_trailer(packet));
}

void sn_datagram_receive(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			 const struct sn_packet *packet)
{
	if (!accept_datagram(qp, ip_udp, packet) ||
	    (qp->nic->has_faults && apply_fault_rules(qp, ip_udp, packet)))
		return;

	const struct sn_recv_wqe *wqe = sn_oldest_receive(qp);
	bool has_imm = sn_packet_flags(packet) & SN_HAS_IMM;
	struct ibv_wc wc = { .opcode = IBV_WC_RECV,
			     .byte_len = SN_GRH_BYTES + packet->payload_bytes,
			     .imm_data = htobe32(packet->imm),
			     .src_qp = packet->src_qpn,
			     .wc_flags = IBV_WC_GRH | (has_imm ? IBV_WC_WITH_IMM : 0),
			     .sl = sn_addr_is_ipv4(&ip_udp->src) ? SL_IPV4 : SL_IPV6 };
	struct sn_span header = { wqe->sges, 0, SN_GRH_BYTES };
	struct sn_span data = { wqe->sges, SN_GRH_BYTES, packet->payload_bytes };
	uint8_t grh[SN_GRH_BYTES];
	struct sn_why why;

	if (packet->encap && qp->nic->gids->port.gid_layout != SN_GIDS_PLAIN)
		describe_encapsulated(qp, *ip_udp, packet, &wc, grh);
	else
		sn_grh_encode(grh, ip_udp, bytes_without_trailer(packet));
	/*
	 * Without a GRH the data still starts at byte 40, and the bytes before it are not written.
	 */
	if (wc.byte_len > wqe->len_bytes)
		sn_fail_receive(qp, IBV_WC_LOC_LEN_ERR,
				"it holds %" PRIu64
				" byte%s and needs %u: 40 for the GRH, then the datagram's %u",
				wqe->len_bytes, sn_plural_s(wqe->len_bytes), wc.byte_len,
				packet->payload_bytes);
	else if ((sn_qp_lacks_paging(qp, true) &&
		  !sn_paging_check_sges(qp, wqe->sges, wc.byte_len, &why)) ||
		 (wc.wc_flags & IBV_WC_GRH &&
		  !sn_memory_scatter(sn_qp_receive_pd(qp), header, grh, &why)) ||
		 !sn_memory_scatter(sn_qp_receive_pd(qp), data, packet->payload, &why))
		sn_fail_receive(qp, IBV_WC_LOC_PROT_ERR, "a datagram cannot be stored: %s",
				why.text);
	else
		complete_datagram(qp, &wc, packet);
}
