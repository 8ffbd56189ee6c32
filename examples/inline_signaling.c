/*
 * Two ways to make small sends cheaper.
 *
 * With IBV_SEND_INLINE, ibv_post_send() copies the data into the send queue, so the NIC need not
 * fetch it. The buffer needs no MR, and is free again as soon as the call returns.
 *
 * With selective signaling, only some sends have IBV_SEND_SIGNALED and give a completion. A send
 * keeps its slot in the send queue until its own or a later completion is polled. So a program must
 * signal at least one send in every queue's worth.
 *
 * Build: cc -o inline_signaling inline_signaling.c common.c -libverbs
 * Run:   softnic run -- ./inline_signaling [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <errno.h>

enum {
	INLINE_BYTES = 32,
	SIGNAL_EVERY = QUEUE_DEPTH,
	MESSAGES = 2 * SIGNAL_EVERY,
};

/* Returns the limits that the device has granted, which may be above those that we ask for. */
static struct ibv_qp_cap open_sender(struct side *side, struct options options)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 0, /* 1 would signal every send, whatever its flags */
		.cap.max_send_wr = QUEUE_DEPTH,
		.cap.max_send_sge = 1,
		.cap.max_inline_data = INLINE_BYTES,
	};

	open_side_without_queues(side, options);
	side->cq = ibv_create_cq(side->context, QUEUE_DEPTH, NULL, NULL, 0);
	require(side->cq, "cannot create a completion queue");
	attr.send_cq = attr.recv_cq = side->cq;
	side->qp = ibv_create_qp(side->pd, &attr);
	require(side->qp, "cannot create a queue pair");
	printf("Sender: its QP has %u send slots, and takes %u bytes inline.\n\n",
	       attr.cap.max_send_wr, attr.cap.max_inline_data);
	return attr.cap;
}

/* Returns 0, or the error with which the request was refused. */
static int post_inline(struct side *side, uint64_t wr_id, const void *data, uint32_t length,
		       bool is_signaled)
{
	struct ibv_sge sge = { .addr = (uintptr_t)data, .length = length }; /* no lkey */
	struct ibv_send_wr wr = {
		.wr_id = wr_id,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE | (is_signaled ? IBV_SEND_SIGNALED : 0),
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_send_wr *refused;

	return ibv_post_send(side->qp, &wr, &refused);
}

/* Sends @number, and checks that it arrives. Returns 0, or the error with which it was refused. */
static int deliver(struct side *sender, struct side *receiver, uint64_t number, bool is_signaled)
{
	uint64_t message = number; /* on the stack, and in no MR */
	int error = post_inline(sender, number, &message, sizeof(message), is_signaled);

	if (error)
		return error;
	*(volatile uint64_t *)&message = 0; /* without IBV_SEND_INLINE, this would be a bug */
	await_completion(receiver->cq, IBV_WC_SUCCESS);
	require(*number_at(receiver, 0) == number, "the wrong number arrived");
	post_number_receive(receiver, 0);
	return 0;
}

static void signal_some(struct side *sender, struct side *receiver)
{
	for (uint64_t number = 1; number <= MESSAGES; number++) {
		bool is_signaled = number % SIGNAL_EVERY == 0;

		require(!deliver(sender, receiver, number, is_signaled), "cannot post a send");
		if (!is_signaled)
			continue;
		require(await_completion(sender->cq, IBV_WC_SUCCESS).wr_id == number,
			"an unsignaled send gave a completion");
		printf("Sender: the completion of send %" PRIu64 " frees %d slots.\n", number,
		       SIGNAL_EVERY);
	}
	printf("Receiver: got 1 to %d, though the sender erased each number after posting it.\n\n",
	       MESSAGES);
}

static void exceed_inline_limit(struct side *sender, uint32_t limit)
{
	require(limit < BUFFER_BYTES, "the inline limit is larger than our buffer");
	require(post_inline(sender, 0, sender->buffer, limit + 1, true),
		"the NIC took too much inline data");
	printf("Sender: an inline send of %u bytes is refused.\n\n", limit + 1);
}

static void signal_none(struct side *sender, struct side *receiver, uint32_t slots)
{
	uint32_t sent = 0;
	struct ibv_wc wc;
	int error = 0;

	while (sent <= slots && !(error = deliver(sender, receiver, MESSAGES + 1 + sent, false)))
		sent++;
	require(ibv_poll_cq(sender->cq, 1, &wc) == 0, "an unsignaled send gave a completion");
	if (!error) {
		puts("Sender: this device frees unsignaled slots by itself, which ConnectX does "
		     "not.");
		return;
	}
	require(abs(error) == ENOMEM && sent == slots,
		"a send was refused before the queue was full");
	printf("Sender: %u unsignaled sends have all arrived, but the next gets ENOMEM.\n", sent);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct side sender, receiver;
	struct ibv_qp_cap granted = open_sender(&sender, options);

	open_side(&receiver, options, IBV_QPT_RC);
	connect_sides(&sender, &receiver);
	post_number_receive(&receiver, 0);

	signal_some(&sender, &receiver);
	exceed_inline_limit(&sender, granted.max_inline_data);
	signal_none(&sender, &receiver, granted.max_send_wr);

	close_side(&sender);
	close_side(&receiver);
	return EXIT_SUCCESS;
}
