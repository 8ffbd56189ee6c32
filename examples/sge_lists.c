/*
 * Scatter and gather. A request names its memory by a list of scatter/gather entries (SGEs), each
 * with an address, a length and a key. The sender's NIC joins its pieces into one message, and the
 * receiver's fills its own pieces in turn. Neither end sees how the other cut it.
 *
 * So a header and a body can go out together with no copy, and arrive apart.
 *
 * Build: cc -o sge_lists sge_lists.c common.c -libverbs
 * Run:   softnic run -- ./sge_lists [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#define HEADER "PUT:"
#define BODY "scatter and gather"
#define TRAILER ":END"
#define MESSAGE HEADER BODY TRAILER
#define LENGTH(text) ((int)sizeof(text) - 1)

enum {
	FIRST_BYTES = 11,
	SECOND_AT = 1000,
	SECOND_BYTES = 100,
};

static struct ibv_sge piece(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

static void post_scatter(struct side *side)
{
	struct ibv_sge list[] = {
		piece(side->mr, 0, FIRST_BYTES),
		piece(side->mr, SECOND_AT, SECOND_BYTES),
	};
	struct ibv_recv_wr wr = { .sg_list = list, .num_sge = 2 }, *refused;

	require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
	printf("Receiver: posted one receive of 2 SGEs, %d + %d bytes.\n", FIRST_BYTES,
	       SECOND_BYTES);
}

static void gather_and_send(struct side *side)
{
	/* The body stays where it is, in a region of its own. Sending needs no access flag. */
	char body[] = BODY;
	struct ibv_mr *body_mr = ibv_reg_mr(side->pd, body, sizeof(body), 0);

	require(body_mr, "cannot register the body");
	memcpy(side->buffer, TRAILER HEADER, sizeof(TRAILER HEADER));

	/* The list's order counts, not that of the addresses. The QP's max_send_sge limits it. */
	struct ibv_sge list[] = {
		piece(side->mr, LENGTH(TRAILER), LENGTH(HEADER)),
		piece(body_mr, 0, LENGTH(BODY)),
		piece(side->mr, 0, LENGTH(TRAILER)),
	};
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = list,
		.num_sge = 3,
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a send");
	await_completion(side->cq, IBV_WC_SUCCESS);
	printf("Sender: sent 3 SGEs from 2 regions: \"%s\" \"%s\" \"%s\".\n", HEADER, body,
	       TRAILER);
	require(!ibv_dereg_mr(body_mr), "cannot deregister the body");
}

int main(int argc, char **argv)
{
	struct side sender, receiver;
	const char *first = receiver.buffer, *second = receiver.buffer + SECOND_AT;
	struct ibv_wc wc;

	open_connection(&sender, &receiver, start_lesson(argc, argv));
	post_scatter(&receiver);
	gather_and_send(&sender);

	wc = await_completion(receiver.cq, IBV_WC_SUCCESS);
	printf("Receiver: got %u bytes, as \"%s\" \"%s\".\n", wc.byte_len, first, second);
	require(wc.byte_len == LENGTH(MESSAGE), "the message has the wrong length");
	require(strlen(first) == FIRST_BYTES && !memcmp(first, MESSAGE, FIRST_BYTES),
		"the first piece is wrong");
	require(!strcmp(second, &MESSAGE[FIRST_BYTES]), "the second piece is wrong");

	close_side(&sender);
	close_side(&receiver);
	return EXIT_SUCCESS;
}
