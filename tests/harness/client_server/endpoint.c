/* Creating queue pairs and walking them from RESET to RTS. */
#include "tests/harness/client_server/endpoint.h"

#include <stdlib.h>

#include "tests/harness/verbs/fail.h"

enum {
	FIRST_INLINE_PROBE_BYTES = 512,
	ACK_TIMEOUT = 14, /* 67 ms */
	RNR_TIMER = 12,	  /* 0.64 ms */
	MOST_RETRIES = 7,
};

/* No verb reports the inline limit, so ask for less until the device agrees. */
static void create_qp(struct endpoint *endpoint, struct endpoint_config config)
{
	const struct link *link = endpoint->link;
	uint32_t inline_bytes = config.wants_inline ? FIRST_INLINE_PROBE_BYTES : 0;
	struct ibv_qp_init_attr attr = {
		.send_cq = endpoint->sends.cq,
		.recv_cq = endpoint->receives.cq,
		.qp_type = config.datagram ? IBV_QPT_UD : IBV_QPT_RC,
	};

	for (;; inline_bytes /= 2) {
		attr.cap = (struct ibv_qp_cap){
			.max_send_wr = config.depth,
			.max_recv_wr = config.depth,
			.max_send_sge = link->max_sge,
			.max_recv_sge = link->max_sge,
			.max_inline_data = inline_bytes,
		};
		endpoint->qp = ibv_create_qp(link->pd, &attr);
		if (endpoint->qp || !inline_bytes)
			break;
	}
	endpoint->qp = must_exist("ibv_create_qp", endpoint->qp);
	endpoint->max_inline_bytes = channel_min(&link->channel, attr.cap.max_inline_data);
}

static void move_to(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr *attr, int mask)
{
	static const char *const calls[] = {
		[IBV_QPS_INIT] = "ibv_modify_qp to INIT",
		[IBV_QPS_RTR] = "ibv_modify_qp to RTR",
		[IBV_QPS_RTS] = "ibv_modify_qp to RTS",
	};

	attr->qp_state = state;
	must_succeed(calls[state], ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static void start_ud(struct endpoint *endpoint, uint32_t psn)
{
	struct ibv_qp_attr attr = { .port_num = LINK_PORT, .qkey = ENDPOINT_QKEY, .sq_psn = psn };

	move_to(endpoint->qp, IBV_QPS_INIT, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	move_to(endpoint->qp, IBV_QPS_RTR, &attr, 0);
	move_to(endpoint->qp, IBV_QPS_RTS, &attr, IBV_QP_SQ_PSN);
}

static enum ibv_mtu mtu_code(uint32_t mtu_bytes)
{
	return IBV_MTU_256 + __builtin_ctz(mtu_bytes / 256);
}

static void start_rc(struct endpoint *endpoint, uint32_t psn)
{
	const struct link *link = endpoint->link;
	struct ibv_qp_attr attr = {
		.port_num = LINK_PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   (link->has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
		.ah_attr = link_path_to_peer(link),
		.path_mtu = mtu_code(endpoint->mtu_bytes),
		.dest_qp_num = endpoint->peer_qpn,
		.rq_psn = channel_swap(&link->channel, psn),
		.max_dest_rd_atomic = link->read_depth,
		.min_rnr_timer = RNR_TIMER,
		.sq_psn = psn,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = MOST_RETRIES,
		.rnr_retry = MOST_RETRIES,
		.max_rd_atomic = link->read_depth,
	};

	move_to(endpoint->qp, IBV_QPS_INIT, &attr,
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_to(endpoint->qp, IBV_QPS_RTR, &attr,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_to(endpoint->qp, IBV_QPS_RTS, &attr,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC);
}

static uint32_t choose_psn(const struct endpoint *endpoint, struct endpoint_config config)
{
	const struct link *link = endpoint->link;
	uint64_t random = link->options.seed + 2 * endpoint->qp->qp_num + link_is_client(link);

	return config.first_psn ? config.first_psn : random_next(&random) & PSN_MASK;
}

struct endpoint *endpoint_open(const struct link *link, struct endpoint_config config)
{
	struct endpoint *endpoint = must_alloc(1, sizeof(*endpoint));

	fail_set_step("opening a QP");
	endpoint->link = link;
	endpoint->mtu_bytes = config.mtu_bytes ? config.mtu_bytes : link->mtu_bytes;
	queue_open(&endpoint->sends, link, config.depth, "a send completion");
	queue_open(&endpoint->receives, link, config.depth, "a receive completion");
	create_qp(endpoint, config);
	endpoint->peer_qpn = channel_swap(&link->channel, endpoint->qp->qp_num);
	(config.datagram ? start_ud : start_rc)(endpoint, choose_psn(endpoint, config));
	channel_barrier(&link->channel);
	return endpoint;
}

void endpoint_close(struct endpoint *endpoint)
{
	fail_set_step("closing a QP");
	if (endpoint->qp)
		must_succeed("ibv_destroy_qp", ibv_destroy_qp(endpoint->qp));
	queue_close(&endpoint->sends);
	queue_close(&endpoint->receives);
	free(endpoint);
}

void endpoint_post_receive(struct endpoint *endpoint, uint64_t wr_id, const struct layout *layout)
{
	struct ibv_sge sges[LINK_MAX_SGE];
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
