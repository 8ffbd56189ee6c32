#include "softnic/core/rc/owed_acks.h"

#include "softnic/core/objects/qp.h"

#define IS_OWED (UINT64_C(1) << 63)

enum {
	MSN_SHIFT = 24,
	GENERATION_SHIFT = 48
};

void sn_owed_acks_record(struct sn_qp *qp)
{
	struct sn_owed_acks *owed = &qp->nic->owed_acks;
	struct sn_responder *resp = &qp->responder;

	if (!resp->ack_record) {
		if (!owed->records || owed->in_use == UINT32_MAX)
			return;

		unsigned int index = __builtin_ctz(~owed->in_use);

		owed->in_use |= 1U << index;
		owed->qps[index] = qp;
		resp->ack_record = &owed->records[index];
		atomic_thread_fence(memory_order_release); /* after the store that freed it */
		resp->ack_record->generation++;
		resp->ack_record->dest_qpn = qp->attr.dest_qp_num;
		resp->ack_record->route = qp->route;
	}
	atomic_store_explicit(&resp->ack_record->numbers,
			      IS_OWED | (uint64_t)resp->ack_record->generation << GENERATION_SHIFT |
				      (uint64_t)resp->msn << MSN_SHIFT | resp->ack_psn,
			      memory_order_release);
}

/*
 * A peer on another host would not wait for a stopped process. It would also get nothing if the
 * daemon ended with us, as it does when a container's first process ends.
 */
bool sn_owed_acks_allow_delay(const struct sn_qp *qp)
{
	return !qp->nic->owed_acks.records || (qp->responder.ack_record && qp->route.is_on_host);
}

void sn_owed_acks_detach(struct sn_qp *qp)
{
	struct sn_owed_acks *owed = &qp->nic->owed_acks;

	if (owed->records && qp->responder.ack_record)
		owed->qps[qp->responder.ack_record - owed->records] = NULL;
	qp->responder.ack_record = NULL;
}

void sn_owed_acks_release(struct sn_nic *nic)
{
	struct sn_owed_acks *owed = &nic->owed_acks;

	for (uint32_t left = owed->in_use; left; left &= left - 1) {
		unsigned int index = __builtin_ctz(left);
		struct sn_qp *qp = owed->qps[index];

		if (qp && (qp->responder.ack_owed || qp->responder.owed_responses))
			continue;
		if (qp)
			qp->responder.ack_record = NULL;
		atomic_store_explicit(&owed->records[index].numbers, 0, memory_order_release);
		owed->in_use &= ~(1U << index);
	}
}

bool sn_owed_ack_read(const struct sn_owed_ack *record, struct sn_packet *ack,
		      struct sn_route *route)
{
	uint64_t numbers = record->numbers;

	if (!numbers)
		return false;
	*route = record->route;
	*ack = (struct sn_packet){ .opcode = SN_OP_ACK,
				   .migrated = true,
				   .pkey = SN_DEFAULT_PKEY,
				   .dest_qpn = record->dest_qpn & SN_24_BITS,
				   .psn = numbers & SN_24_BITS,
				   .syndrome = SN_ACK_NO_CREDITS,
				   .msn = numbers >> MSN_SHIFT & SN_24_BITS };
	atomic_thread_fence(memory_order_acquire);
	return record->numbers == numbers;
}
