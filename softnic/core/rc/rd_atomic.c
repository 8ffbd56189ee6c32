#include "softnic/core/rc/rd_atomic.h"

#include "softnic/core/rc/rejection.h"
#include "softnic/core/rc/responses.h"

static uint32_t moved_bytes(const struct sn_packet *packet)
{
	if (packet->opcode == SN_OP_READ_REQUEST)
		return packet->dma_bytes;
	return packet->opcode == SN_OP_FLUSH ? 0 : SN_ATOMIC_BYTES;
}

/*
 * Accept a request whose response has @packets packets, and queue that response, which
 * also serves as its ACK. The request replaces the oldest responder resource.
 */
static struct sn_resp_resource *add_resource(struct sn_qp *qp, const struct sn_packet *packet,
					     uint32_t packets)
{
	struct sn_responder *resp = sn_responder_of(qp);
	struct sn_resp_resource *resource =
		&resp->resources[resp->resource_count++ % SN_MAX_READ_DEPTH];

	resp->pending_resources -= resource->is_pending;
	resp->expected_psn = sn_psn_add(packet->psn, packets);
	resp->msn = sn_psn_add(resp->msn, 1);
	resp->ack_pending = false;
	*resource = (struct sn_resp_resource){ .first_psn = packet->psn,
					       .packets = packets,
					       .msn = resp->msn,
					       .opcode = packet->opcode };
	if (qp->nic->totals)
		sn_totals_add_as_responder(qp, packet, qp->attr.dest_qp_num, moved_bytes(packet));
	sn_responses_queue_rd_atomic(qp, resource, packet);
	return resource;
}

static void execute_atomic(struct sn_qp *qp, const struct sn_packet *packet)
{
	uint64_t original = 0;
	struct sn_access atomic = { .op = packet->opcode == SN_OP_FETCH_ADD
						  ? SN_MEMORY_FETCH_ADD
						  : SN_MEMORY_COMPARE_SWAP,
				    .right = IBV_ACCESS_REMOTE_ATOMIC,
				    .qpn = qp->qpn,
				    .key = packet->rkey,
				    .va = packet->va,
				    .len_bytes = SN_ATOMIC_BYTES,
				    .out = &original,
				    .swap_add = packet->swap_add,
				    .compare = packet->compare };

	if (sn_access_or_reject(qp, packet, &atomic))
		add_resource(qp, packet, 1)->original = original;
}

static void execute_read(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_access check = sn_reth_check(qp->qpn, packet, IBV_ACCESS_REMOTE_READ);

	if (sn_access_or_reject(qp, packet, &check))
		add_resource(qp, packet, sn_qp_packets(qp, packet->dma_bytes));
}

static void execute_atomic_write(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_access store = sn_reth_check(qp->qpn, packet, IBV_ACCESS_REMOTE_WRITE);

	store.op = SN_MEMORY_ATOMIC_STORE;
	store.in = packet->payload;
	if (sn_access_or_reject(qp, packet, &store))
		add_resource(qp, packet, 1);
}

/* Every earlier request has already been stored in memory, so only the rights are checked. */
static void execute_flush(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_access check = sn_reth_check(qp->qpn, packet, sn_flush_rights(packet));
	struct sn_why why;

	if (sn_memory_check_flush(qp->pd, check, packet->flush_level == SN_FLUSH_MR, &why))
		add_resource(qp, packet, 1);
	else
		sn_reject_request(qp, packet, SN_NAK_ACCESS, &why);
}

void sn_rd_atomic_execute(struct sn_qp *qp, const struct sn_packet *packet)
{
	if (packet->opcode == SN_OP_READ_REQUEST)
		execute_read(qp, packet);
	else if (packet->opcode == SN_OP_FLUSH)
		execute_flush(qp, packet);
	else if (packet->opcode == SN_OP_ATOMIC_WRITE)
		execute_atomic_write(qp, packet);
	else
		execute_atomic(qp, packet);
}

static bool may_read_again(const struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_access check = sn_reth_check(qp->qpn, packet, IBV_ACCESS_REMOTE_READ);
	struct sn_why why;

	return qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_READ &&
	       sn_memory_access(qp->pd, &check, &why);
}

void sn_rd_atomic_repeat(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	bool is_read = packet->opcode == SN_OP_READ_REQUEST;
	uint32_t packets = is_read ? sn_qp_packets(qp, packet->dma_bytes) : 1;

	/* A late duplicate may outlive its MR in a correct program, so it must not fail the QP. */
	if (is_read && !may_read_again(qp, packet))
		return;
	for (uint64_t age = 1; age <= sn_min(resp->resource_count, SN_MAX_READ_DEPTH); age++) {
		struct sn_resp_resource *resource =
			&resp->resources[(resp->resource_count - age) % SN_MAX_READ_DEPTH];
		uint32_t nth = (packet->psn - resource->first_psn) & SN_24_BITS;

		if (resource->opcode == packet->opcode && nth + packets <= resource->packets) {
			sn_responses_queue_rd_atomic(qp, resource, packet);
			return;
		}
	}
}
