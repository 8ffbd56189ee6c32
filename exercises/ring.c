/*
 * A ring buffer, by RDMA WRITE with immediate data.
 *
 * A producer writes messages straight into a ring in the consumer's memory. Write both ends.
 *
 * ring_put():
 * - Message N, counted from 0, belongs in slot N % RING_SLOTS. Send it by one RDMA WRITE with
 *   immediate data, which is the slot's number in network byte order.
 * - The caller's message is not in registered memory, but side.buffer is.
 * - Never overwrite a message that the consumer has not taken. If the ring seems full, fetch
 *   ring.consumed by RDMA READ. If it is still full, return false.
 * - Return only when your requests have completed.
 *
 * ring_get():
 * - The immediate data arrives in the completion of a receive, which needs no buffer. The driver
 *   has posted RING_SLOTS receives. Replace each one that you use.
 * - Copy the message out, and then advance ring->consumed.
 *
 * Read first: ring.h, common.h, and the lessons write-imm, read and credits of softnic demo
 * Check with: softnic exercise ring --check
 */
#include "ring.h"

#include <arpa/inet.h>
#include <stddef.h>

/* BEGIN SOLUTION */
/* Runs @wr between the start of the producer's buffer and the place @offset in the ring. */
static void access_ring(struct producer *producer, struct ibv_send_wr wr, size_t offset,
			uint32_t len_bytes)
{
	struct side *side = &producer->side;
	struct ibv_sge sge = { (uintptr_t)side->buffer, len_bytes, side->mr->lkey };
	struct ibv_send_wr *refused;

	wr.send_flags = IBV_SEND_SIGNALED;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.wr.rdma.remote_addr = producer->ring_addr + offset;
	wr.wr.rdma.rkey = producer->rkey;
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a request");
	await_completion(side->cq, IBV_WC_SUCCESS);
}

static bool seems_full(const struct producer *producer)
{
	return producer->produced - producer->consumed == RING_SLOTS;
}

/* END SOLUTION */
bool ring_put(struct producer *producer, const void *message, uint32_t len_bytes)
{
	/* BEGIN SOLUTION */
	uint32_t slot = producer->produced % RING_SLOTS;
	struct ibv_send_wr read = { .opcode = IBV_WR_RDMA_READ };
	struct ibv_send_wr write = { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM };

	if (seems_full(producer)) {
		access_ring(producer, read, offsetof(struct ring, consumed), sizeof(uint64_t));
		memcpy(&producer->consumed, producer->side.buffer, sizeof(uint64_t));
		if (seems_full(producer))
			return false;
	}
	memcpy(producer->side.buffer, message, len_bytes);
	write.imm_data = htonl(slot);
	access_ring(producer, write, offsetof(struct ring, slots) + slot * RING_SLOT_BYTES,
		    len_bytes);
	producer->produced++;
	return true;
	/* END SOLUTION */
}

uint32_t ring_get(struct consumer *consumer, void *message)
{
	/* BEGIN SOLUTION */
	struct ibv_wc wc = await_completion(consumer->side.cq, IBV_WC_SUCCESS);
	struct ibv_recv_wr wr = { .num_sge = 0 }, *refused;
	struct ring *ring = consumer->ring;

	memcpy(message, ring->slots[ntohl(wc.imm_data)], wc.byte_len);
	require(!ibv_post_recv(consumer->side.qp, &wr, &refused), "cannot post a receive");
	/* The producer may reuse the slot as soon as it reads this, so the store comes last. */
	__atomic_store_n(&ring->consumed, ring->consumed + 1, __ATOMIC_RELEASE);
	return wc.byte_len;
	/* END SOLUTION */
}
