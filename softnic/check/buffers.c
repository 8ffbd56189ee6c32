/*
 * Send buffers that change too early. Our NIC mostly reads a buffer within the post, which hides
 * that mistake, so each is summed at its post and watched until the program could know that it has
 * arrived: from its completion, or from any message that the program sees after it has left.
 */
#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/check/check.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/operation.h"

/* These bound the time that one call holds the NIC's lock. */
enum {
	MAX_WATCHES = 4096,
	BLOCK_BYTES = 4096,
	MAX_BLOCKS = 4096
};

struct watch {
	struct sn_list node;
	struct sn_qp *qp;
	const struct sn_send_wqe *wqe; /* NULL once it has ended */
	uint32_t place;		       /* then, among the queue's completed requests */
	uint64_t wr_id;
	enum ibv_wr_opcode opcode;
	bool is_signaled;
	uint32_t len_bytes;
	uint32_t sum;
	int sge_count;
	struct ibv_sge sges[];
};

static struct watch *watch_at(struct sn_list *node)
{
	return sn_container_of(node, struct watch, node);
}

/* Of a long buffer, blocks spread evenly from the first to the last. False if it is out of reach.
 */
static bool take_sum(struct sn_check *check, const struct watch *watch, uint32_t *sum)
{
	uint64_t blocks = (watch->len_bytes - 1) / BLOCK_BYTES + 1;
	uint64_t taken = sn_min(blocks, MAX_BLOCKS);
	uint8_t block[BLOCK_BYTES];
	bool is_readable = true;
	struct sn_why why;

	*sum = 0;
	check->is_peeking = true;
	for (uint64_t i = 0; i < taken && is_readable; i++) {
		uint32_t at = i * (blocks - 1) / sn_max(taken - 1, 1) * BLOCK_BYTES;
		struct sn_span span = { watch->sges, at,
					sn_min(BLOCK_BYTES, watch->len_bytes - at) };

		is_readable = sn_memory_gather(watch->qp->pd, span, block, &why);
		if (is_readable)
			*sum = crc32_gzip_refl(*sum, block, span.len_bytes);
	}
	check->is_peeking = false;
	return is_readable;
}

void sn_check_send_posted(struct sn_qp *qp, const struct sn_send_wqe *wqe, int sge_count)
{
	const struct sn_operation *operation = &sn_operations[wqe->opcode];
	struct sn_check *check = qp->nic->check;

	if (wqe->send_flags & IBV_SEND_INLINE || !wqe->len_bytes || operation->fetches ||
	    operation->is_local || check->watch_count == MAX_WATCHES)
		return;

	struct watch *watch = malloc(sizeof(*watch) + sge_count * sizeof(*wqe->sges));

	if (!watch)
		return;
	*watch = (struct watch){ .qp = qp,
				 .wqe = wqe,
				 .wr_id = wqe->wr_id,
				 .opcode = wqe->opcode,
				 .is_signaled = wqe->send_flags & IBV_SEND_SIGNALED,
				 .len_bytes = wqe->len_bytes,
				 .sge_count = sge_count };
	memcpy(watch->sges, wqe->sges, sge_count * sizeof(*wqe->sges));
	if (!take_sum(check, watch, &watch->sum)) {
		free(watch);
		return;
	}
	sn_list_init(&watch->node);
	sn_list_append(&check->watches, &watch->node);
	check->watch_count++;
}

static void forget(struct sn_check *check, struct watch *watch)
{
	sn_list_remove(&watch->node);
	check->watch_count--;
	free(watch);
}

#define CHANGED "the buffer at %#" PRIx64 " changed while wr_id %" PRIu64 " (%s of %u bytes) was "
#define OF(watch)                                                                           \
	(uint64_t)(watch)->sges->addr, (watch)->wr_id, sn_operations[(watch)->opcode].name, \
		(watch)->len_bytes

/* Returns whether it is unchanged, or has said that it is not. */
static bool verify(struct sn_check *check, const struct watch *watch)
{
	uint32_t sum;

	if (!take_sum(check, watch, &sum) || sum == watch->sum)
		return true;
	if (watch->wqe || watch->is_signaled)
		sn_check_find(check, &watch->qp->subject, "buffer-changed",
			      CHANGED "in flight, and hardware may send the new bytes. Poll its "
				      "completion first, or use IBV_SEND_INLINE",
			      OF(watch));
	else
		sn_check_warn(check, &watch->qp->subject, SN_WARN_UNSIGNALED_REUSE,
			      CHANGED
			      "unsignaled, and no later completion had been polled. That is "
			      "safe only if the program knew by other means that it had "
			      "arrived",
			      OF(watch));
	return false;
}

static void release(struct sn_check *check, struct watch *watch)
{
	verify(check, watch);
	forget(check, watch);
}

void sn_check_send_ended(struct sn_qp *qp, const struct sn_send_wqe *wqe, bool succeeded)
{
	struct sn_check *check = qp->nic->check;

	sn_list_for_each(node, &check->watches) {
		struct watch *watch = watch_at(node);

		if (watch->wqe != wqe)
			continue;
		if (succeeded && verify(check, watch)) {
			watch->wqe = NULL;
			watch->place = qp->sq.completed;
		} else {
			forget(check, watch);
		}
		return;
	}
}

static bool may_have_arrived(const struct watch *watch)
{
	return !watch->wqe || watch->qp->srd ||
	       watch->wqe->first_seq + watch->wqe->packets <= watch->qp->requester.sent_seq;
}

static bool is_polled(const struct watch *watch)
{
	return !watch->wqe && (int32_t)(watch->qp->sq.freed - watch->place) > 0;
}

void sn_check_polled(struct sn_check *check, const struct ibv_wc *wcs, uint32_t count)
{
	bool has_news = false;

	for (uint32_t i = 0; i < count; i++)
		has_news |= wcs[i].status || wcs[i].opcode & IBV_WC_RECV;
	sn_list_for_each(node, &check->watches)
		if (is_polled(watch_at(node)) || (has_news && may_have_arrived(watch_at(node))))
			release(check, watch_at(node));
}

/* Whether the program can notice @packet without polling: in its memory, or as an rdma_cm event. */
static bool shows_unpolled(const struct sn_packet *packet)
{
	unsigned int flags = sn_packet_flags(packet);

	return flags & (SN_IS_WRITE | SN_IS_ATOMIC) ||
	       (flags & SN_IS_READ && flags & SN_IS_RESPONSE) || packet->dest_qpn == SN_CM_QPN;
}

/* A process that writes to itself, and has asked for a completion, is held to polling that. */
void sn_check_arrival(struct sn_check *check, const struct sn_packet *packet, bool is_own)
{
	if (!shows_unpolled(packet))
		return;
	sn_list_for_each(node, &check->watches)
		if (may_have_arrived(watch_at(node)) && !(is_own && watch_at(node)->is_signaled))
			release(check, watch_at(node));
}

static bool overlaps(const struct watch *watch, uintptr_t start, size_t len_bytes)
{
	for (const struct ibv_sge *sge = watch->sges; sge < watch->sges + watch->sge_count; sge++) {
		const struct sn_mr *mr = sn_key_holder(watch->qp->nic, sge->lkey);
		uintptr_t sge_start = mr ? (uintptr_t)sn_mr_at(mr, sge->addr) : 0;

		if (mr && sge_start < start + len_bytes && start < sge_start + sge->length)
			return true;
	}
	return false;
}

/* What the NIC changes, the program has not: think of a READ and then a fenced WRITE. */
void sn_check_before_store(struct sn_check *check, const uint8_t *addr, size_t len_bytes)
{
	sn_list_for_each(node, &check->watches)
		if (overlaps(watch_at(node), (uintptr_t)addr, len_bytes))
			release(check, watch_at(node));
}

void sn_check_forget_sends(struct sn_qp *qp)
{
	struct sn_check *check = qp->nic->check;

	sn_list_for_each(node, &check->watches)
		if (watch_at(node)->qp == qp)
			forget(check, watch_at(node));
}
