/*
 * Detecting send buffers that change too early.
 *
 * softnic usually reads a buffer within the post, which hides that mistake. So each buffer gets a
 * checksum at its post, and is tracked until the program could know that the data has arrived. The
 * program knows that from the completion, or from any message that it sees after the data has left.
 */
#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/check/check.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/operation.h"

/* These limits bound the time for which one call holds the device's lock. */
enum {
	MAX_TRACKED_SENDS = 4096,
	BLOCK_BYTES = 4096,
	MAX_BLOCKS = 4096
};

struct tracked_send {
	struct sn_list node;
	struct sn_qp *qp;
	const struct sn_send_wqe *wqe; /* NULL once the request has completed */
	uint32_t sq_index;	       /* the value of sq.completed when it did */
	uint64_t wr_id;
	enum ibv_wr_opcode opcode;
	bool is_signaled;
	uint32_t len_bytes;
	uint32_t sum;
	uint64_t foreign_inputs; /* count_foreign_inputs() at the post */
	int sge_count;
	struct ibv_sge sges[];
};

static struct tracked_send *send_at(struct sn_list *node)
{
	return sn_container_of(node, struct tracked_send, node);
}

/*
 * Another device of the process may bring the reply that frees a buffer, or may store into the
 * buffer. It cannot update our sends without our lock, so it only counts such inputs, and a changed
 * buffer is not reported if another device has had one since the post.
 */
static void count_input(struct sn_check *check)
{
	check->input_count++;
	sn_check_process.input_count++;
}

static uint64_t count_foreign_inputs(const struct sn_check *check)
{
	return sn_check_process.input_count - check->input_count;
}

/*
 * Compute the checksum of the buffer of @send. Of a long buffer, only MAX_BLOCKS blocks are read,
 * which are spread evenly from the first to the last. Returns false if the buffer cannot be read.
 */
static bool checksum_buffer(struct sn_check *check, const struct tracked_send *send, uint32_t *sum)
{
	uint64_t blocks = (send->len_bytes - 1) / BLOCK_BYTES + 1;
	uint64_t taken = sn_min(blocks, MAX_BLOCKS);
	uint8_t block[BLOCK_BYTES];
	bool is_readable = true;
	struct sn_why why;

	*sum = 0;
	check->is_reading_buffer = true;
	for (uint64_t i = 0; i < taken && is_readable; i++) {
		uint32_t at = i * (blocks - 1) / sn_max(taken - 1, 1) * BLOCK_BYTES;
		struct sn_span span = { send->sges, at, sn_min(BLOCK_BYTES, send->len_bytes - at) };

		is_readable = sn_memory_gather(send->qp->pd, span, block, &why);
		if (is_readable)
			*sum = crc32_gzip_refl(*sum, block, span.len_bytes);
	}
	check->is_reading_buffer = false;
	return is_readable;
}

void sn_check_send_posted(struct sn_qp *qp, const struct sn_send_wqe *wqe, int sge_count)
{
	const struct sn_operation *operation = &sn_operations[wqe->opcode];
	struct sn_check *check = qp->nic->check;

	if (wqe->send_flags & IBV_SEND_INLINE || !wqe->len_bytes || operation->is_rd_atomic ||
	    operation->is_local || check->send_count == MAX_TRACKED_SENDS)
		return;

	struct tracked_send *send = malloc(sizeof(*send) + sge_count * sizeof(*wqe->sges));

	if (!send)
		return;
	*send = (struct tracked_send){ .qp = qp,
				       .wqe = wqe,
				       .wr_id = wqe->wr_id,
				       .opcode = wqe->opcode,
				       .is_signaled = wqe->send_flags & IBV_SEND_SIGNALED,
				       .len_bytes = wqe->len_bytes,
				       .foreign_inputs = count_foreign_inputs(check),
				       .sge_count = sge_count };
	memcpy(send->sges, wqe->sges, sge_count * sizeof(*wqe->sges));
	if (!checksum_buffer(check, send, &send->sum)) {
		free(send);
		return;
	}
	sn_list_init(&send->node);
	sn_list_append(&check->sends, &send->node);
	check->send_count++;
}

static void untrack_send(struct sn_check *check, struct tracked_send *send)
{
	sn_list_remove(&send->node);
	check->send_count--;
	free(send);
}

#define CHANGED_FORMAT \
	"the buffer at %#" PRIx64 " changed while wr_id %" PRIu64 " (%s of %u byte%s) was "
#define SEND_ARGS(send)                                                                  \
	(uint64_t)(send)->sges->addr, (send)->wr_id, sn_operations[(send)->opcode].name, \
		(send)->len_bytes, sn_plural_s((send)->len_bytes)

/* Compare the buffer of @send with its checksum. Returns false if it has reported a change. */
static bool verify_buffer(struct sn_check *check, const struct tracked_send *send)
{
	uint32_t sum;

	if (!checksum_buffer(check, send, &sum) || sum == send->sum ||
	    count_foreign_inputs(check) != send->foreign_inputs)
		return true;
	if (send->wqe || send->is_signaled)
		sn_check_find(check, &send->qp->subject, "buffer-changed",
			      CHANGED_FORMAT
			      "in flight, and hardware may send the new bytes. Poll its "
			      "completion first, or use IBV_SEND_INLINE",
			      SEND_ARGS(send));
	else
		sn_check_warn(check, &send->qp->subject, SN_WARN_UNSIGNALED_REUSE,
			      CHANGED_FORMAT
			      "unsignaled, and no later completion had been polled. That is "
			      "safe only if the program knew by other means that it had "
			      "arrived",
			      SEND_ARGS(send));
	return false;
}

static void verify_and_untrack(struct sn_check *check, struct tracked_send *send)
{
	verify_buffer(check, send);
	untrack_send(check, send);
}

void sn_check_send_ended(struct sn_qp *qp, const struct sn_send_wqe *wqe, bool succeeded)
{
	struct sn_check *check = qp->nic->check;

	sn_list_for_each(node, &check->sends) {
		struct tracked_send *send = send_at(node);

		if (send->wqe != wqe)
			continue;
		if (succeeded && verify_buffer(check, send)) {
			send->wqe = NULL;
			send->sq_index = qp->sq.completed;
		} else {
			untrack_send(check, send);
		}
		return;
	}
}

static bool may_have_arrived(const struct tracked_send *send)
{
	return !send->wqe || sn_qp_may_have_sent(send->qp, send->wqe);
}

static bool is_polled(const struct tracked_send *send)
{
	return !send->wqe && (int32_t)(send->qp->sq.freed - send->sq_index) > 0;
}

void sn_check_polled(struct sn_check *check, const struct ibv_wc *wcs, uint32_t count)
{
	bool has_peer_signal = false;

	for (uint32_t i = 0; i < count; i++)
		has_peer_signal |= wcs[i].status || wcs[i].opcode & IBV_WC_RECV;
	if (has_peer_signal)
		count_input(check);
	sn_list_for_each(node, &check->sends)
		if (is_polled(send_at(node)) ||
		    (has_peer_signal && may_have_arrived(send_at(node))))
			verify_and_untrack(check, send_at(node));
}

/* Whether the program can notice @packet without polling: in its memory, or as an rdma_cm event. */
static bool is_visible_without_polling(const struct sn_packet *packet)
{
	unsigned int flags = sn_packet_flags(packet);

	return flags & (SN_IS_WRITE | SN_IS_ATOMIC | SN_IS_ATOMIC_WRITE) ||
	       (flags & SN_IS_READ && flags & SN_IS_RESPONSE) || packet->dest_qpn == SN_CM_QPN;
}

/*
 * A signaled request is not freed by a packet that its own NIC has sent. A program that writes to
 * itself, and has asked for a completion, must poll that completion.
 */
void sn_check_arrival(struct sn_check *check, const struct sn_packet *packet, bool is_own)
{
	if (!is_visible_without_polling(packet))
		return;
	count_input(check);
	sn_list_for_each(node, &check->sends)
		if (may_have_arrived(send_at(node)) && !(is_own && send_at(node)->is_signaled))
			verify_and_untrack(check, send_at(node));
}

static bool buffer_overlaps(const struct tracked_send *send, uintptr_t start, size_t len_bytes)
{
	for (const struct ibv_sge *sge = send->sges; sge < send->sges + send->sge_count; sge++) {
		const struct sn_mr *mr = sn_key_holder(send->qp->nic, sge->lkey);
		uintptr_t sge_start = mr ? (uintptr_t)sn_mr_at(mr, sge->addr) : 0;

		if (mr && sge_start < start + len_bytes && start < sge_start + sge->length)
			return true;
	}
	return false;
}

/*
 * A change that the NIC makes is not the program's mistake. An example is a READ into a buffer,
 * followed by a fenced WRITE from that buffer.
 */
void sn_check_before_store(struct sn_check *check, const uint8_t *addr, size_t len_bytes)
{
	count_input(check);
	sn_list_for_each(node, &check->sends)
		if (buffer_overlaps(send_at(node), (uintptr_t)addr, len_bytes))
			verify_and_untrack(check, send_at(node));
}

void sn_check_forget_sends(struct sn_qp *qp)
{
	struct sn_check *check = qp->nic->check;

	sn_list_for_each(node, &check->sends)
		if (send_at(node)->qp == qp)
			untrack_send(check, send_at(node));
}
