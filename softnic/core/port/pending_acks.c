#include "softnic/core/port/pending_acks.h"

#include "softnic/core/objects/qp.h"

#define IS_PENDING (UINT64_C(1) << 63)

enum {
	MSN_SHIFT = 24,
	GENERATION_SHIFT = 48
};

void sn_pending_acks_record(struct sn_qp *qp, uint32_t psn, uint32_t msn)
{
	struct sn_pending_acks *pending = &qp->nic->pending_acks;

	if (!qp->ack_record) {
		if (!pending->records || pending->in_use == UINT32_MAX)
			return;

		unsigned int index = __builtin_ctz(~pending->in_use);

		pending->in_use |= 1U << index;
		pending->qps[index] = qp;
		qp->ack_record = &pending->records[index];
		atomic_thread_fence(memory_order_release); /* readers see the record freed first */
		qp->ack_record->generation++;
		qp->ack_record->dest_qpn = qp->attr.dest_qp_num;
		qp->ack_record->route = qp->route;
	}
	atomic_store_explicit(&qp->ack_record->numbers,
			      IS_PENDING |
				      (uint64_t)qp->ack_record->generation << GENERATION_SHIFT |
				      (uint64_t)msn << MSN_SHIFT | psn,
			      memory_order_release);
}

/*
 * An ACK to another host is never held back. That peer would not wait for a stopped process. It
 * would also get nothing if the daemon ended with us, as it does when a container's first process
 * ends.
 */
bool sn_pending_acks_allow_delay(const struct sn_qp *qp)
{
	return !qp->nic->pending_acks.records || (qp->ack_record && qp->route.is_on_host);
}

void sn_pending_acks_detach(struct sn_qp *qp)
{
	struct sn_pending_acks *pending = &qp->nic->pending_acks;

	if (pending->records && qp->ack_record)
		pending->qps[qp->ack_record - pending->records] = NULL;
	qp->ack_record = NULL;
}

void sn_pending_acks_release(struct sn_nic *nic)
{
	struct sn_pending_acks *pending = &nic->pending_acks;

	for (uint32_t left = pending->in_use; left; left &= left - 1) {
		unsigned int index = __builtin_ctz(left);
		struct sn_qp *qp = pending->qps[index];

		if (qp && qp->transport->has_pending_responses(qp))
			continue;
		if (qp)
			qp->ack_record = NULL;
		atomic_store_explicit(&pending->records[index].numbers, 0, memory_order_release);
		pending->in_use &= ~(1U << index);
	}
}

bool sn_pending_ack_read(const struct sn_pending_ack *record, struct sn_packet *ack,
			 struct sn_route *route)
{
	uint64_t numbers = record->numbers;

	if (!numbers)
		return false;
	*route = record->route;
	*ack = (struct sn_packet){ .opcode = SN_OP_ACK,
				   .migrated = true,
				   .pkey = sn_route_pkey(route),
				   .encap = route->encap,
				   .dest_qpn = record->dest_qpn & SN_24_BITS,
				   .psn = numbers & SN_24_BITS,
				   .syndrome = SN_ACK_NO_CREDITS,
				   .msn = numbers >> MSN_SHIFT & SN_24_BITS };
	atomic_thread_fence(memory_order_acquire);
	return record->numbers == numbers;
}
