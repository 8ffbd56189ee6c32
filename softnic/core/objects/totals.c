#include "softnic/core/objects/totals.h"

#include <stdatomic.h>

#include "softnic/core/objects/operation.h"
#include "softnic/core/objects/qp.h"

static void add_to_total(struct sn_totals *totals, const struct sn_nic *nic, unsigned int index,
			 uint64_t amount)
{
	atomic_fetch_add_explicit(&totals->rows[nic->qpn_block % SN_TOTALS_ROWS].values[index],
				  amount, memory_order_relaxed);
}

static bool is_own_qpn(const struct sn_totals *totals, uint32_t qpn)
{
	return totals->own_qpns[(qpn & SN_24_BITS) / CHAR_BIT] >> qpn % CHAR_BIT & 1;
}

void sn_totals_count(const struct sn_nic *nic, enum sn_total kind)
{
	for (unsigned int i = 0; i < nic->totals->count; i++)
		add_to_total(nic->totals->items[i], nic, kind, 1);
}

void sn_totals_add_qp(const struct sn_qp *qp)
{
	const struct sn_totals_list *list = qp->nic->totals;

	for (unsigned int i = 0; i < list->count; i++)
		list->items[i]->own_qpns[qp->qpn / CHAR_BIT] |= 1U << qp->qpn % CHAR_BIT;
}

void sn_totals_add_connection(const struct sn_qp *qp)
{
	const struct sn_totals_list *list = qp->nic->totals;
	uint32_t peer_qpn = qp->attr.dest_qp_num;

	for (unsigned int i = 0; i < list->count; i++) {
		bool peer_adds_half = peer_qpn != qp->qpn && is_own_qpn(list->items[i], peer_qpn);

		add_to_total(list->items[i], qp->nic, SN_TOTAL_CONNECTION_HALVES,
			     peer_adds_half ? 1 : 2);
	}
}

/*
 * The receiver of the data knows that it has arrived, even on UC and UD. EFA's responder is the
 * exception, because it sees a long WRITE only as separate chunks.
 */
static bool is_counted_by_responder(const struct sn_qp *qp, enum sn_total_verb verb)
{
	return verb == SN_TOTAL_SEND || (verb == SN_TOTAL_WRITE && qp->type != IBV_QPT_DRIVER);
}

/*
 * @is_left_to_peer says that the QP @peer_qpn counts the operation, if it belongs to the command.
 */
static void add_operation(const struct sn_nic *nic, enum sn_total_verb verb, uint32_t len_bytes,
			  uint32_t peer_qpn, bool is_left_to_peer)
{
	for (unsigned int i = 0; i < nic->totals->count; i++) {
		struct sn_totals *totals = nic->totals->items[i];

		if (is_left_to_peer && is_own_qpn(totals, peer_qpn))
			continue;
		add_to_total(totals, nic, SN_TOTAL_OPERATIONS + verb, 1);
		add_to_total(totals, nic, SN_TOTAL_BYTES + verb, len_bytes);
	}
}

static enum sn_total_verb verb_of_flags(unsigned int packet_flags)
{
	if (packet_flags & SN_IS_SEND)
		return SN_TOTAL_SEND;
	if (packet_flags & SN_IS_WRITE)
		return SN_TOTAL_WRITE;
	if (packet_flags & SN_IS_ATOMIC_WRITE)
		return SN_TOTAL_ATOMIC_WRITE;
	if (packet_flags & SN_IS_FLUSH)
		return SN_TOTAL_FLUSH;
	return packet_flags & SN_IS_ATOMIC ? SN_TOTAL_ATOMIC : SN_TOTAL_READ;
}

void sn_totals_add_as_requester(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
				uint32_t dest_qpn)
{
	const struct sn_operation *operation = &sn_operations[wqe->opcode];

	if (operation->is_local)
		return;

	enum sn_total_verb verb = verb_of_flags(sn_opcodes[operation->only].flags);

	add_operation(qp->nic, verb, wqe->len_bytes, dest_qpn, is_counted_by_responder(qp, verb));
}

void sn_totals_add_as_responder(const struct sn_qp *qp, const struct sn_packet *packet,
				uint32_t src_qpn, uint32_t len_bytes)
{
	enum sn_total_verb verb = verb_of_flags(sn_packet_flags(packet));

	/* A multicast datagram has many receivers, so its sender counts it. */
	add_operation(qp->nic, verb, len_bytes, src_qpn,
		      packet->dest_qpn == SN_MULTICAST_QPN || !is_counted_by_responder(qp, verb));
}
