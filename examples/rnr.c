/*
 * Receiver not ready (RNR). A NIC has nowhere to keep a SEND for which no receive is posted. It
 * answers with an RNR NAK, and the sender's NIC waits and tries again. Two attributes rule that:
 *
 *   min_rnr_timer   the receiver's: how long to wait, as a code. 0 is the longest, 655 ms.
 *   rnr_retry       the sender's: how often to try again. 7 means for ever.
 *
 * Build: cc -o rnr rnr.c common.c -libverbs
 * Run:   softnic run -- ./rnr [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#define MESSAGE "anyone home?"

enum {
	WAIT_20_MS = 22, /* 20.48 ms */
	FOR_EVER = 7,
	LATE_MS = 50,
};

static void to_rts(struct side *side, uint8_t rnr_retry)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.min_rnr_timer = WAIT_20_MS,
		.rnr_retry = rnr_retry,
		.sq_psn = side->first_psn,
		.timeout = 16,
		.retry_cnt = 7,
	};
	int mask = IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		   IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_MAX_QP_RD_ATOMIC;

	require(!ibv_modify_qp(side->qp, &attr, mask), "cannot move the QP to RTS");
}

static void send_too_early(struct side *sender, struct side *receiver, uint8_t rnr_retry)
{
	struct ibv_sge sge = { (uintptr_t)sender->buffer, sizeof(MESSAGE), sender->mr->lkey };

	make_ready_to_receive(sender, receiver);
	make_ready_to_receive(receiver, sender);
	to_rts(sender, rnr_retry);
	to_rts(receiver, rnr_retry);
	printf("Sender: sends with rnr_retry %u. No receive is posted.\n", rnr_retry);
	memcpy(sender->buffer, MESSAGE, sizeof(MESSAGE));
	post_signaled_send(sender->qp, sge, 0);
}

static void receive_late(struct side *sender, struct side *receiver)
{
	struct ibv_sge sge = { (uintptr_t)receiver->buffer, sizeof(MESSAGE), receiver->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;
	struct ibv_wc wc;
	double until_ms;

	send_too_early(sender, receiver, FOR_EVER);
	until_ms = now_ms() + LATE_MS;
	do
		require(ibv_poll_cq(sender->cq, 1, &wc) == 0, "the send did not wait");
	while (now_ms() < until_ms);
	printf("Sender: no completion and no error after %d ms.\n", LATE_MS);

	require(!ibv_post_recv(receiver->qp, &wr, &refused), "cannot post a receive");
	await_completion(receiver->cq, IBV_WC_SUCCESS);
	await_completion(sender->cq, IBV_WC_SUCCESS);
	require(!strcmp(receiver->buffer, MESSAGE), "the message is wrong");
	printf("Receiver: posts a receive at last, and gets \"%s\"\n\n", receiver->buffer);
}

static void never_receive(struct side *sender, struct side *receiver)
{
	struct ibv_wc wc;

	send_too_early(sender, receiver, 2);
	wc = await_completion(sender->cq, IBV_WC_RNR_RETRY_EXC_ERR);
	require(state_of(sender->qp) == IBV_QPS_ERR, "the sender's QP has not failed");
	printf("Sender: \"%s\", and its QP is in ERR.\n", ibv_wc_status_str(wc.status));
	require(state_of(receiver->qp) == IBV_QPS_RTS, "the receiver's QP has failed");
	puts("Receiver: still in RTS, and none the wiser.");
}

static void on_new_qps(struct options options, void (*scenario)(struct side *, struct side *))
{
	struct side sender, receiver;

	open_side(&sender, options, IBV_QPT_RC);
	open_side(&receiver, options, IBV_QPT_RC);
	scenario(&sender, &receiver);
	close_side(&sender);
	close_side(&receiver);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);

	on_new_qps(options, receive_late);
	on_new_qps(options, never_receive);
	return EXIT_SUCCESS;
}
