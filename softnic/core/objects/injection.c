#include "softnic/core/objects/injection.h"

#include "softnic/core/objects/completion.h"

static struct sn_injection match_rules(struct sn_qp *qp, enum sn_wr_kind kind,
				       const struct in6_addr *peer)
{
	const struct sn_work_request request = { qp, kind, peer };
	struct sn_injection injection = { IBV_WC_SUCCESS, NULL };
	struct sn_nic *nic = qp->nic;

	if (nic->ops->match_work_request)
		nic->ops->match_work_request(nic, &request, &injection);
	nic->counters.injected_wr_errors += injection.status != IBV_WC_SUCCESS;
	return injection;
}

struct sn_injection sn_injection_for_send(struct sn_qp *qp, enum ibv_wr_opcode opcode,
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
	};

	return match_rules(qp, kinds[opcode], peer);
}

struct sn_injection sn_injection_for_receive(struct sn_qp *qp, const struct sn_packet *packet,
					     const struct in6_addr *peer)
{
	return match_rules(qp, sn_packet_flags(packet) & SN_IS_SEND ? SN_WR_RECV : SN_WR_RECV_IMM,
			   peer);
}

void sn_inject_receive_failure(struct sn_qp *qp, struct sn_injection injection)
{
	/* A flush tells no cause, so hardware reports the QP's failure by an event. EFA has none.
	 */
	if (injection.status == IBV_WC_WR_FLUSH_ERR && !qp->transport->has_chunk_header)
		sn_qp_raise(qp, IBV_EVENT_QP_FATAL);
	sn_fail_receive(qp, injection.status, SN_INJECTED_BY, injection.source);
}
