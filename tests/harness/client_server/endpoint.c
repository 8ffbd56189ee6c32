/* Connecting a QP to the peer, and posting to it. */
#include "tests/harness/client_server/endpoint.h"

#include <stdlib.h>

#include "tests/harness/client_server/report.h"
#include "tests/harness/verbs/fail.h"

enum {
	FIRST_INLINE_PROBE_BYTES = 512,
	ACK_TIMEOUT = 14, /* 67 ms */
};

/* No verb reports the inline limit, so ask for less until the device agrees. */
static void create_qp(struct endpoint *endpoint, struct endpoint_config config)
{
	const struct side *side = endpoint->side;
	struct qp_config qp_config = {
		.type = config.datagram ? IBV_QPT_UD : IBV_QPT_RC,
		.send_cq = endpoint->sends.cq,
		.recv_cq = endpoint->receives.cq,
		.depth = config.depth,
		.max_sge = side->max_sge,
		.send_ops = config.send_ops,
		.inline_bytes = config.wants_inline ? FIRST_INLINE_PROBE_BYTES : 0,
	};
	struct ibv_qp *qp;

	while (!(qp = qp_try_create(side->pd, &qp_config)) && qp_config.inline_bytes)
		qp_config.inline_bytes /= 2;
	endpoint->qp = must_exist("ibv_create_qp", qp);
	endpoint->max_inline_bytes = oob_min(&side->oob, qp_config.inline_bytes);
}

static enum ibv_mtu mtu_code(uint32_t mtu_bytes)
{
	return IBV_MTU_256 + __builtin_ctz(mtu_bytes / 256);
}

static void move_to_rts(struct endpoint *endpoint, uint32_t psn, unsigned int more_access)
{
	const struct side *side = endpoint->side;
	struct ibv_qp_attr attr = qp_default_attr();

	attr.qp_access_flags = (side->access & ~IBV_ACCESS_LOCAL_WRITE) | more_access;
	attr.ah_attr = side_path_to_peer(side);
	attr.path_mtu = mtu_code(endpoint->mtu_bytes);
	attr.dest_qp_num = endpoint->peer_qpn;
	attr.sq_psn = psn;
	attr.rq_psn = oob_swap(&side->oob, psn);
	attr.max_rd_atomic = attr.max_dest_rd_atomic = side->read_depth;
	attr.timeout = ACK_TIMEOUT;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		qp_move_to(endpoint->qp, state, attr);
}

static uint32_t choose_psn(const struct endpoint *endpoint, struct endpoint_config config)
{
	const struct side *side = endpoint->side;
	uint64_t random = side->options.seed + 2 * endpoint->qp->qp_num + side_is_client(side);

	return config.first_psn ? config.first_psn : random_next(&random) & PSN_MASK;
}

struct endpoint *endpoint_open(const struct side *side, struct endpoint_config config)
{
	struct endpoint *endpoint = must_exist("calloc", calloc(1, sizeof(*endpoint)));

	report_set_step("opening a QP");
	endpoint->side = side;
	endpoint->mtu_bytes = config.mtu_bytes ? config.mtu_bytes : side->mtu_bytes;
	queue_open(&endpoint->sends, side, config.depth, "a send completion");
	queue_open(&endpoint->receives, side, config.depth, "a receive completion");
	create_qp(endpoint, config);
	endpoint->peer_qpn = oob_swap(&side->oob, endpoint->qp->qp_num);
	move_to_rts(endpoint, choose_psn(endpoint, config), config.more_access);
	oob_barrier(&side->oob);
	return endpoint;
}

void endpoint_close(struct endpoint *endpoint)
{
	report_set_step("closing a QP");
	if (endpoint->qp)
		must_succeed("ibv_destroy_qp", ibv_destroy_qp(endpoint->qp));
	queue_close(&endpoint->sends);
	queue_close(&endpoint->receives);
	free(endpoint);
}

void endpoint_post_receive(struct endpoint *endpoint, uint64_t wr_id, const struct layout *layout)
{
	struct ibv_sge sges[SIDE_MAX_SGE];
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = sges }, *refused;

	wr.num_sge = layout ? layout_sges(layout, sges) : 0;
	must_succeed("ibv_post_recv", ibv_post_recv(endpoint->qp, &wr, &refused));
}

void endpoint_post_send(struct endpoint *endpoint, struct ibv_send_wr *list)
{
	struct ibv_send_wr *refused;

	must_succeed("ibv_post_send", ibv_post_send(endpoint->qp, list, &refused));
}

void endpoint_expect_idle(struct endpoint *endpoint)
{
	queue_expect_empty(&endpoint->sends);
	queue_expect_empty(&endpoint->receives);
}
