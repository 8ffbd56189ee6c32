/* The driver of the exercise connect. It inspects the student's QP, and then uses it both ways. */
#include "connect.h"
#include "driver.h"

enum {
	MESSAGE_BYTES = 3000,
	MAX_PSN = 0xffffff,
	MAX_TIMEOUT = 18,
	RNR_RETRY_WITHOUT_LIMIT = 7,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

static struct qp_address address_of(const struct side *side)
{
	return (struct qp_address){ side->gid, side->qp->qp_num, side->first_psn };
}

/* With most of these mistakes, a request would fail only after seconds, or would wait for ever. */
static void inspect_qp(struct side *student, const struct side *peer)
{
	int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		   IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	require(!ibv_query_qp(student->qp, &attr, mask, &init_attr), "cannot query the QP");
	require(attr.qp_state == IBV_QPS_RTS,
		"the QP is not in RTS; make all three transitions, and test each one's result");
	require(!memcmp(&attr.ah_attr.grh.dgid, &peer->gid, sizeof(peer->gid)),
		"ah_attr.grh.dgid must be the remote GID");
	require(attr.dest_qp_num == peer->qp->qp_num, "dest_qp_num must be the remote QP's number");
	require(attr.rq_psn == peer->first_psn,
		"rq_psn is the first PSN that the QP expects, so it must be the remote first_psn");
	require(attr.sq_psn == student->first_psn,
		"sq_psn is the first PSN that the QP sends, so it must be the local first_psn");
	require(attr.path_mtu == IBV_MTU_1024, "path_mtu must be IBV_MTU_1024, as the peer's is");
	require(attr.timeout, "a timeout of 0 waits for ever, so a lost packet is never resent");
	require(attr.timeout <= MAX_TIMEOUT, "the QP waits 4.096 us * 2^timeout before it resends, "
					     "so timeout must be at most 18");
	require(attr.retry_cnt, "with a retry_cnt of 0, the first lost packet ends the connection");
	require(attr.rnr_retry == RNR_RETRY_WITHOUT_LIMIT,
		"only an rnr_retry of 7 lets a SEND wait without limit for a receive");
}

static void transfer(struct side *from, struct side *to, enum ibv_wr_opcode opcode,
		     const char *description)
{
	struct ibv_mr *mr = driver_register(to, to->buffer, MESSAGE_BYTES, REMOTE_ACCESS);
	struct ibv_send_wr wr = { .opcode = opcode,
				  .wr.rdma = { driver_remote_addr(to->buffer), mr->rkey } };

	driver_fill(from->buffer, MESSAGE_BYTES);
	driver_fill(to->buffer, MESSAGE_BYTES);
	driver_begin_call("%s, after connect_qp()", description);
	if (opcode == IBV_WR_SEND)
		driver_post_receive(to, 0, MESSAGE_BYTES);
	driver_post_send(from, wr, MESSAGE_BYTES);
	await_completion(from->cq, IBV_WC_SUCCESS);
	if (opcode == IBV_WR_SEND)
		await_completion(to->cq, IBV_WC_SUCCESS);
	require(!memcmp(from->buffer, to->buffer, MESSAGE_BYTES), "the wrong data arrived");
	driver_end_call();
	driver_deregister(mr);
}

int main(int argc, char **argv)
{
	struct options options = driver_start(argc, argv);
	struct qp_address local, remote;
	struct side student, peer;

	open_side(&student, options, IBV_QPT_RC);
	open_side(&peer, options, IBV_QPT_RC);
	student.first_psn = driver_random(1, MAX_PSN / 2);
	peer.first_psn = driver_random(MAX_PSN / 2 + 1, MAX_PSN);
	local = address_of(&student);
	remote = address_of(&peer);
	make_ready_to_receive(&peer, &student);
	make_ready_to_send(&peer);

	driver_begin_call("connect_qp()");
	connect_qp(student.qp, student.gid_index, &local, &remote);
	inspect_qp(&student, &peer);
	driver_end_call();

	transfer(&student, &peer, IBV_WR_SEND, "a SEND to the peer");
	transfer(&student, &peer, IBV_WR_RDMA_READ, "a READ from the peer");
	transfer(&peer, &student, IBV_WR_SEND, "a SEND by the peer");
	transfer(&peer, &student, IBV_WR_RDMA_WRITE, "a WRITE by the peer");
	transfer(&peer, &student, IBV_WR_RDMA_READ, "a READ by the peer");
	close_side(&student);
	close_side(&peer);
	return EXIT_SUCCESS;
}
