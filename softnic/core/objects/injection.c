#include "softnic/core/objects/injection.h"

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/operation.h"

static struct sn_injection match_rules(struct sn_nic *nic, const struct sn_work_request *request)
{
	struct sn_injection injection = { IBV_WC_SUCCESS, NULL };

	if (nic->ops->match_work_request)
		nic->ops->match_work_request(nic, request, &injection);
	nic->counters.injected_wr_errors += injection.status != IBV_WC_SUCCESS;
	return injection;
}

struct sn_injection sn_injection_for_send(struct sn_qp *qp, const struct sn_send_wqe *wqe,
					  const struct in6_addr *peer)
{
	static const enum sn_wr_kind kinds[] = {
		[IBV_WR_RDMA_WRITE] = SN_WR_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = SN_WR_WRITE_IMM,
		[IBV_WR_SEND] = SN_WR_SEND,
		[IBV_WR_SEND_WITH_IMM] = SN_WR_SEND,
		[IBV_WR_RDMA_READ] = SN_WR_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = SN_WR_ATOMIC,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = SN_WR_ATOMIC,
		[IBV_WR_LOCAL_INV] = SN_WR_LOCAL_INV,
		[IBV_WR_BIND_MW] = SN_WR_BIND_MW,
		[IBV_WR_SEND_WITH_INV] = SN_WR_SEND,
		[SN_IBV_WR_FLUSH] = SN_WR_FLUSH,
		[SN_IBV_WR_ATOMIC_WRITE] = SN_WR_ATOMIC_WRITE,
	};
	const struct sn_work_request request = {
		.qp = qp,
		.kind = kinds[wqe->opcode],
		.peer = peer,
		.is_empty = !wqe->len_bytes && wqe->opcode != SN_IBV_WR_FLUSH,
		.uses_lkey = wqe->len_bytes && !(wqe->send_flags & IBV_SEND_INLINE) &&
			     !sn_operation_is_placement(wqe->opcode),
	};

	return match_rules(qp->nic, &request);
}

struct sn_injection sn_injection_for_receive(struct sn_qp *qp, const struct sn_packet *packet,
					     const struct in6_addr *peer)
{
	bool is_send = sn_packet_flags(packet) & SN_IS_SEND;
	/*
	 * No packet of a longer message is empty. A datagram needs room for a GRH, which EFA skips.
	 */
	bool has_grh_room = qp->type == IBV_QPT_UD;
	bool stores_bytes =
		packet->payload_bytes || (has_grh_room && !qp->transport->has_chunk_header);
	const struct sn_work_request request = {
		.qp = qp,
		.kind = is_send ? SN_WR_RECV : SN_WR_RECV_IMM,
		.peer = peer,
		.is_empty = !packet->payload_bytes && !has_grh_room,
		.uses_lkey = is_send && stores_bytes && sn_oldest_receive(qp)->len_bytes,
	};

	return match_rules(qp->nic, &request);
}

void sn_inject_receive_failure(struct sn_qp *qp, struct sn_injection injection)
{
	/*
	 * A flush tells no cause, so hardware reports the QP's failure by an event. EFA has none.
	 */
	if (injection.status == IBV_WC_WR_FLUSH_ERR && !qp->transport->has_chunk_header)
		sn_qp_raise(qp, IBV_EVENT_QP_FATAL);
	sn_fail_receive(qp, injection.status, SN_INJECTED_BY, injection.source);
}
