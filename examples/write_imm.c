/*
 * RDMA WRITE, without and with immediate data. The writer chooses where its bytes land, by an
 * address and a key that the target gave it. The target's program is not told of a plain WRITE.
 *
 * Immediate data tells it: 32 bits that arrive in a completion, after the bytes. That uses up a
 * posted receive, but puts nothing into it, so the receive needs no buffer.
 *
 * Build: cc -o write_imm write_imm.c common.c -libverbs
 * Run:   softnic run -- ./write_imm [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <arpa/inet.h>

enum {
	SLOTS = 4,
	SLOT_BYTES = 1500,
};

/* All that a peer needs to reach a region. A real program sends it in a message. */
struct remote {
	uint64_t addr;
	uint32_t rkey;
};

static void write_slot(struct side *side, struct remote remote, uint32_t slot,
		       enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, SLOT_BYTES, side->mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma.remote_addr = remote.addr + slot * SLOT_BYTES,
		.wr.rdma.rkey = remote.rkey,
		.imm_data = htonl(slot), /* in network order; a plain WRITE ignores it */
	};
	struct ibv_send_wr *refused;

	memset(side->buffer, 'a' + slot, SLOT_BYTES);
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a write");
	await_completion(side->cq, IBV_WC_SUCCESS);
	printf("Writer: wrote %d bytes of '%c' into slot %u, %s immediate data.\n", SLOT_BYTES,
	       side->buffer[0], slot, opcode == IBV_WR_RDMA_WRITE ? "without" : "with");
}

static bool is_filled(const char *slot, char letter)
{
	for (int i = 0; i < SLOT_BYTES; i++)
		if (slot[i] != letter)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	static char slots[SLOTS][SLOT_BYTES];
	struct ibv_recv_wr no_buffer = { .num_sge = 0 }, *refused;
	struct side writer, target;
	struct remote remote;
	struct ibv_mr *mr;
	struct ibv_wc wc;

	open_connection(&writer, &target, start_lesson(argc, argv));
	/* A region that others may write must also be locally writable. */
	mr = ibv_reg_mr(target.pd, slots, sizeof(slots),
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	require(mr, "cannot register the slots");
	remote = (struct remote){ (uintptr_t)slots, mr->rkey };
	require(!ibv_post_recv(target.qp, &no_buffer, &refused), "cannot post a receive");
	printf("Target: offers %d slots at %#" PRIx64 ", rkey %#x, and posts an empty receive.\n",
	       SLOTS, remote.addr, remote.rkey);

	write_slot(&writer, remote, 1, IBV_WR_RDMA_WRITE);
	require(ibv_poll_cq(target.cq, 1, &wc) == 0, "a plain WRITE completed at the target");
	puts("Target: no completion.");

	write_slot(&writer, remote, 2, IBV_WR_RDMA_WRITE_WITH_IMM);
	wc = await_completion(target.cq, IBV_WC_SUCCESS);
	require(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wc_flags & IBV_WC_WITH_IMM,
		"the completion is of another kind");
	printf("Target: IBV_WC_RECV_RDMA_WITH_IMM, immediate data %u, byte_len %u.\n",
	       ntohl(wc.imm_data), wc.byte_len);
	require(ntohl(wc.imm_data) == 2 && wc.byte_len == SLOT_BYTES, "the completion is wrong");

	/* RC keeps order, so this completion shows that the earlier WRITE has completed too. */
	require(is_filled(slots[0], 0) && is_filled(slots[1], 'b') && is_filled(slots[2], 'c') &&
			is_filled(slots[3], 0),
		"the slots hold the wrong bytes");
	puts("Target: slots 1 and 2 are filled, and the others untouched.");

	require(!ibv_dereg_mr(mr), "cannot deregister the slots");
	close_side(&writer);
	close_side(&target);
	return EXIT_SUCCESS;
}
