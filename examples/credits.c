/*
 * Credit-based flow control. A sender that outruns its receiver gets RNR NAKs, and each costs a
 * wait. Programs avoid them by counting. A credit is the right to send one message:
 *
 *   The sender starts with one credit for each receive that the receiver has posted.
 *
 *   Each SEND spends a credit. With none left, the sender waits.
 *
 *   The receiver posts its buffers again as it finishes with them, and then returns their credits.
 *
 * Both QPs have an rnr_retry of 0 here, so a single message without a receive would end the lesson.
 *
 * Build: cc -o credits credits.c common.c -libverbs
 * Run:   softnic run -- ./credits [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <arpa/inet.h>

enum {
	MESSAGES = 8,
	RECEIVES = 4,
	FIRST_CREDITS = RECEIVES,
	BATCH = 2, /* the receiver returns this many credits in one message */
	/* Those messages need receives too, but no more than this many can be on their way. */
	CREDIT_RECEIVES = RECEIVES / BATCH,
};

struct sender {
	struct side side;
	uint64_t credits, sent;
};

struct receiver {
	struct side side;
	uint64_t received;
};

/* The receiver's sends have a CQ of their own, so that it can wait for one while messages queue. */
static void open_receiver(struct side *side, struct options options)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = RECEIVES, .max_recv_sge = 1 },
	};

	open_side_without_queues(side, options);
	attr.send_cq = ibv_create_cq(side->context, 1, NULL, NULL, 0);
	attr.recv_cq = side->cq = ibv_create_cq(side->context, RECEIVES, NULL, NULL, 0);
	require(attr.send_cq && attr.recv_cq, "cannot create a completion queue");
	side->qp = ibv_create_qp(side->pd, &attr);
	require(side->qp, "cannot create a queue pair");
}

static void close_receiver(struct side *side)
{
	struct ibv_cq *send_cq = side->qp->send_cq;

	require(!ibv_destroy_qp(side->qp) && !ibv_destroy_cq(send_cq) && !ibv_destroy_cq(side->cq),
		"cannot destroy the queues");
	close_side_without_queues(side);
}

static void spend_credits(struct sender *sender)
{
	uint64_t first = sender->sent + 1;

	for (; sender->credits && sender->sent < MESSAGES; sender->credits--)
		send_number(&sender->side, ++sender->sent, 0);
	if (sender->sent >= first)
		printf("Sender: sent messages %" PRIu64 " to %" PRIu64 ", and has %" PRIu64
		       " credits left.\n",
		       first, sender->sent, sender->credits);
}

/* The count travels as immediate data, in a SEND of no bytes. */
static void return_credits(struct side *side, uint32_t count)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htonl(count),
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a send");
	await_completion(side->qp->send_cq, IBV_WC_SUCCESS);
}

/* The order matters: a credit may be spent as soon as it is sent, so its receive comes first. */
static void consume_batch(struct receiver *receiver)
{
	for (int i = 0; i < BATCH; i++) {
		struct ibv_wc wc = await_completion(receiver->side.cq, IBV_WC_SUCCESS);

		require(*number_at(&receiver->side, wc.wr_id) == ++receiver->received,
			"a message is missing or out of order");
		post_number_receive(&receiver->side, wc.wr_id);
	}
	printf("Receiver: has read up to message %" PRIu64 ", and returns %d credits.\n",
	       receiver->received, BATCH);
	return_credits(&receiver->side, BATCH);
}

static void collect_credits(struct sender *sender)
{
	struct ibv_wc wc = await_completion(sender->side.cq, IBV_WC_SUCCESS);

	require(wc.wc_flags & IBV_WC_WITH_IMM, "a message holds no credits");
	sender->credits += ntohl(wc.imm_data);
	post_number_receive(&sender->side, wc.wr_id);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct sender sender = { .credits = FIRST_CREDITS };
	struct receiver receiver = { .received = 0 };

	open_side(&sender.side, options, IBV_QPT_RC);
	open_receiver(&receiver.side, options);
	sender.side.rnr_retry = receiver.side.rnr_retry = 0;
	connect_sides(&sender.side, &receiver.side);
	for (int i = 0; i < RECEIVES; i++)
		post_number_receive(&receiver.side, i);
	for (int i = 0; i < CREDIT_RECEIVES; i++)
		post_number_receive(&sender.side, i);
	printf("Receiver: posted %d receives, so the sender starts with %d credits.\n", RECEIVES,
	       FIRST_CREDITS);

	/* The two take turns. The sender is the quicker one: it always sends all that it may. */
	while (receiver.received < MESSAGES) {
		spend_credits(&sender);
		consume_batch(&receiver);
		collect_credits(&sender);
	}
	require(sender.credits == FIRST_CREDITS, "credits were lost or invented");
	printf("Sender: all %d messages found a receive, and all %d credits are back.\n", MESSAGES,
	       FIRST_CREDITS);

	close_side(&sender.side);
	close_receiver(&receiver.side);
	return EXIT_SUCCESS;
}
