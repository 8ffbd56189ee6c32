/*
 * The states of a queue pair. Each step tells the NIC a little more, and allows a little more:
 *
 *   RESET -> INIT   the port, and what a peer may do   now receives can be posted
 *   INIT  -> RTR    who the peer is                    now packets are taken and acknowledged
 *   RTR   -> RTS    how to retry                       now sends can be posted
 *   any   -> ERR    by an error, or by choice          all that is posted is flushed
 *   any   -> RESET                                     the QP can be used again
 *
 * Build: cc -o qp_states qp_states.c common.c -libverbs
 * Run:   softnic run -- ./qp_states [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <errno.h>

#define MESSAGE "ready"

static const char *const state_names[] = {
	[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
	[IBV_QPS_RTS] = "RTS",	   [IBV_QPS_ERR] = "ERR",
};

/* The mask names the fields that are set. Each step demands some, and forbids most others. */
static void move(struct side *side, struct ibv_qp_attr attr, int mask)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr now;

	require(!ibv_modify_qp(side->qp, &attr, IBV_QP_STATE | mask), "the step was refused");
	require(!ibv_query_qp(side->qp, &now, IBV_QP_STATE, &init_attr), "cannot query the QP");
	require(now.qp_state == attr.qp_state, "the QP is in another state");
	printf("QP %#08x is in %s.\n", side->qp->qp_num, state_names[now.qp_state]);
}

static void to_init(struct side *side)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.pkey_index = 0,      /* the default partition */
		.qp_access_flags = 0, /* the peer may only SEND */
	};

	move(side, attr, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
}

static void to_rtr(struct side *side, const struct side *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr.is_global = 1, /* RoCE addresses by GID */
		.ah_attr.grh = { .dgid = peer->gid,
				 .sgid_index = side->gid_index,
				 .hop_limit = 64 },
		.ah_attr.port_num = PORT,
		.dest_qp_num = peer->qp->qp_num,
		.path_mtu = IBV_MTU_1024,  /* both ends must agree */
		.rq_psn = peer->first_psn, /* the peer's sq_psn */
		.max_dest_rd_atomic = 1,   /* how many READs and atomics we serve at once */
		.min_rnr_timer = 12,	   /* see rnr.c */
	};

	move(side, attr,
	     IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
		     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static void to_rts(struct side *side)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = side->first_psn,
		.timeout = 16,	    /* send again after 4.096 us * 2^16 with no ACK, */
		.retry_cnt = 7,	    /* up to 7 times */
		.rnr_retry = 7,	    /* see rnr.c */
		.max_rd_atomic = 1, /* at most the peer's max_dest_rd_atomic */
	};

	move(side, attr,
	     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		     IBV_QP_MAX_QP_RD_ATOMIC);
}

static void try_a_shortcut(struct side *side)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };

	puts("A new QP is in RESET. Asking for RTS at once:");
	require(ibv_modify_qp(side->qp, &attr, IBV_QP_STATE) == EINVAL, "that was not refused");
	require(state_of(side->qp) == IBV_QPS_RESET, "a refused step changed the state");
	puts("EINVAL, and it stays in RESET.");
}

static void post_receive(struct side *side, uint64_t id)
{
	struct ibv_sge sge = {
		.addr = (uintptr_t)side->buffer + id * sizeof(MESSAGE),
		.length = sizeof(MESSAGE),
		.lkey = side->mr->lkey,
	};
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *refused;

	require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
	printf("Posted receive %" PRIu64 ".\n", id);
}

static void send_message(struct side *side)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, sizeof(MESSAGE), side->mr->lkey };

	memcpy(side->buffer, MESSAGE, sizeof(MESSAGE));
	post_signaled_send(side->qp, sge, 0);
	await_completion(side->cq, IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct side sender, receiver;
	struct ibv_wc wc;

	open_side(&sender, options, IBV_QPT_RC);
	open_side(&receiver, options, IBV_QPT_RC);
	try_a_shortcut(&sender);

	puts("\nThe receiver posts its receives before any packet can come:");
	to_init(&receiver);
	post_receive(&receiver, 0);
	post_receive(&receiver, 1);
	to_rtr(&receiver, &sender);

	puts("\nOnly the sender needs RTS:");
	to_init(&sender);
	to_rtr(&sender, &receiver);
	to_rts(&sender);
	send_message(&sender);
	wc = await_completion(receiver.cq, IBV_WC_SUCCESS);
	require(wc.wr_id == 0 && !strcmp(receiver.buffer, MESSAGE), "the message is wrong");
	require(state_of(receiver.qp) == IBV_QPS_RTR, "the receiver has left RTR");
	printf("Receive 0 got \"%s\", on a QP that is still in RTR.\n", receiver.buffer);

	puts("\nERR is how a program gets its buffers back:");
	move(&receiver, (struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, 0);
	wc = await_completion(receiver.cq, IBV_WC_WR_FLUSH_ERR);
	require(wc.wr_id == 1, "another request was flushed");
	printf("Receive 1 ended in \"%s\".\n", ibv_wc_status_str(wc.status));
	move(&receiver, (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET }, 0);

	close_side(&sender);
	close_side(&receiver);
	return EXIT_SUCCESS;
}
