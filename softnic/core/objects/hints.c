#include "softnic/core/objects/hints.h"

#define OWN_NUMBER_HINT                                                                          \
	"This QP's dest_qp_num is its own number; unless it should talk to itself, set that to " \
	"the peer's"

static bool has_own_number(const struct sn_qp *qp)
{
	return qp->attr.dest_qp_num == qp->qpn;
}

const char *sn_own_number_hint(const struct sn_qp *qp)
{
	return has_own_number(qp) ? ". " OWN_NUMBER_HINT : "";
}

const char *sn_unset_opcode_hint(const struct sn_packet *packet)
{
	bool is_write = packet->opcode == (SN_UC | SN_OP_WRITE_FIRST) ||
			packet->opcode == (SN_UC | SN_OP_WRITE_ONLY);

	return is_write && !packet->va && !packet->rkey ? ". " SN_UNSET_OPCODE_HINT : "";
}

/* A swapped number fits in 24 bits if its lowest byte was 0, and ibv_modify_qp then takes it. */
static const char *hint_for_silence(struct sn_qp *qp, struct sn_why *room)
{
	uint32_t qpn = qp->attr.dest_qp_num, swapped = bswap_32(qpn);

	if (!qp->route.is_on_host || qp->requester.ever_answered || !qpn || swapped > SN_24_BITS ||
	    swapped == qpn || !sn_nic_is_block_held(qp->nic, sn_qpn_block(swapped)) ||
	    (sn_qpn_block(swapped) != sn_qpn_block(qpn) &&
	     sn_nic_is_block_held(qp->nic, sn_qpn_block(qpn))))
		return NULL;
	sn_why_set(room,
		   "A process on this host may have QP %#08x, which is dest_qp_num in the other "
		   "byte order, so check htonl and ntohl",
		   swapped);
	return room->text;
}

const char *sn_hint_for_send(struct sn_qp *qp, const struct sn_send_wqe *wqe, struct sn_why *room)
{
	bool is_refused =
		wqe->status == IBV_WC_REM_ACCESS_ERR || wqe->status == IBV_WC_REM_INV_REQ_ERR;
	bool is_unanswered = wqe->status == IBV_WC_RETRY_EXC_ERR;

	if (is_refused && wqe->opcode == IBV_WR_RDMA_WRITE && !wqe->remote.va && !wqe->remote.rkey)
		return SN_UNSET_OPCODE_HINT;
	if (has_own_number(qp) &&
	    (is_refused || is_unanswered || wqe->status == IBV_WC_RNR_RETRY_EXC_ERR))
		return OWN_NUMBER_HINT;
	return is_unanswered ? hint_for_silence(qp, room) : NULL;
}
