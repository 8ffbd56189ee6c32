/* A peer's RC queue pair, through the steps of the handshake. */
#include "fabric_prov/link/rc.h"

#define INLINE_BYTES 128
#define PSN_MASK 0xffffff
#define ACK_TIMEOUT 16 /* 268 ms */
#define RNR_TIMER 8    /* 0.16 ms */
#define RETRIES 6      /* Soft-RoCE takes 7 for no limit, and never gives up on a dead peer */
#define RNR_FOREVER 7

static struct ibv_qp *create_qp(struct sf_link *link, uint32_t *inline_bytes)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.srq = ((struct sf_rc *)link)->srq,
		.cap = { .max_send_wr = SF_LINK_WINDOW,
			 .max_send_sge = 1,
			 .max_inline_data = INLINE_BYTES },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(link->domain->pd, &attr);

	/* No query tells a device's inline size. */
	if (!qp) {
		attr.cap.max_inline_data = 0;
		qp = ibv_create_qp(link->domain->pd, &attr);
	}
	*inline_bytes = attr.cap.max_inline_data;
	return qp;
}

static bool find_free_index(struct sf_rc *rc)
{
	while (rc->first_free < rc->route_count && rc->routes[rc->first_free])
		rc->first_free++;
	if (rc->first_free < rc->route_count)
		return true;

	struct sf_rc_route **routes =
		reallocarray(rc->routes, rc->route_count + 1, sizeof(struct sf_rc_route *));

	if (!routes)
		return false;
	rc->routes = routes;
	routes[rc->route_count++] = NULL;
	return true;
}

static int prepare(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	struct sf_rc_route *route = (struct sf_rc_route *)connection;
	const struct sf_device *device = link->domain->device;
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ,
				    .port_num = device->port };

	if (!find_free_index(rc))
		return -FI_ENOMEM;
	route->qp = create_qp(link, &route->inline_bytes);
	if (!route->qp)
		return sf_link_refused("create an RC QP");
	rc->routes[rc->first_free] = route;
	connection->ours.index = rc->first_free;
	connection->ours.qpn = route->qp->qp_num;
	connection->ours.mtu = device->port_attr.active_mtu;
	connection->ours.read_depth = MIN(device->attr.max_qp_rd_atom, UINT8_MAX);
	errno = ibv_modify_qp(route->qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return errno ? sf_link_refused("initialize an RC QP") : 0;
}

static int join(struct sf_link *link, struct sf_connection *connection,
		const struct sf_hello *theirs)
{
	struct sf_rc_route *route = (struct sf_rc_route *)connection;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = MIN(theirs->mtu, connection->ours.mtu),
		.rq_psn = theirs->nonce & PSN_MASK,
		.sq_psn = connection->ours.nonce & PSN_MASK,
		.dest_qp_num = theirs->qpn,
		.ah_attr = sf_link_path(link, &connection->route.name),
		.max_rd_atomic =
			MIN(theirs->read_depth, link->domain->device->attr.max_qp_init_rd_atom),
		.max_dest_rd_atomic = connection->ours.read_depth,
		.min_rnr_timer = RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RNR_FOREVER,
	};

	route->remote_index = theirs->index;
	errno = ibv_modify_qp(route->qp, &attr,
			      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	if (!errno)
		errno = ibv_modify_qp(route->qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC);
	return errno ? sf_link_refused("connect an RC QP") : 0;
}

static void flush(struct sf_link *link, struct sf_connection *connection)
{
	struct ibv_qp *qp = ((struct sf_rc_route *)connection)->qp;

	if (qp)
		ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

static void release(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	struct sf_rc_route *route = (struct sf_rc_route *)connection;

	if (!route->qp)
		return;
	ibv_destroy_qp(route->qp);
	route->qp = NULL;
	rc->routes[connection->ours.index] = NULL;
	rc->first_free = MIN(rc->first_free, connection->ours.index);
}

const struct sf_handshake_ops sf_rc_handshake = {
	.prepare = prepare, .join = join, .flush = flush, .release = release
};
