/* Creates, connects and destroys a peer's RC QP as the handshake proceeds. */
#include "fabric_prov/link/rc.h"

#define INLINE_BYTES 128
#define PSN_MASK 0xffffff
/* These two values encode 268 ms and 0.16 ms. */
#define ACK_TIMEOUT 16
#define RNR_TIMER 8
/* Soft-RoCE treats 7 as unlimited, and would then never give up on a dead peer. */
#define RETRIES 6
#define RNR_RETRY_INFINITE 7

static struct ibv_qp *create_qp(struct sf_link *link, uint32_t *inline_bytes)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.srq = ((struct sf_rc *)link)->srq,
		.cap = { .max_send_wr = SF_LINK_PEER_TX_ENTRIES,
			 .max_send_sge = 1,
			 .max_inline_data = INLINE_BYTES },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(link->domain->pd, &attr);

	/* No query reports a device's limit on inline data, so try again without any. */
	if (!qp) {
		attr.cap.max_inline_data = 0;
		qp = ibv_create_qp(link->domain->pd, &attr);
	}
	*inline_bytes = attr.cap.max_inline_data;
	return qp;
}

/* Move rc->first_free to a free slot, and add one if necessary. Returns false without memory. */
static bool find_free_index(struct sf_rc *rc)
{
	while (rc->first_free < rc->peer_count && rc->peers[rc->first_free])
		rc->first_free++;
	if (rc->first_free < rc->peer_count)
		return true;

	struct sf_rc_peer **peers =
		reallocarray(rc->peers, rc->peer_count + 1, sizeof(struct sf_rc_peer *));

	if (!peers)
		return false;
	rc->peers = peers;
	peers[rc->peer_count++] = NULL;
	return true;
}

static int create_peer_qp(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	struct sf_rc_peer *peer = (struct sf_rc_peer *)connection;
	const struct sf_device *device = link->domain->device;
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ,
				    .port_num = device->port };

	if (!find_free_index(rc))
		return -FI_ENOMEM;
	peer->qp = create_qp(link, &peer->inline_bytes);
	if (!peer->qp)
		return sf_warn_errno("create an RC QP");
	rc->peers[rc->first_free] = peer;
	connection->local.index = rc->first_free;
	connection->local.qpn = peer->qp->qp_num;
	connection->local.mtu = device->port_attr.active_mtu;
	connection->local.read_depth = MIN(device->attr.max_qp_rd_atom, UINT8_MAX);
	errno = ibv_modify_qp(peer->qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return errno ? sf_warn_errno("initialize an RC QP") : 0;
}

static int connect_peer_qp(struct sf_link *link, struct sf_connection *connection,
			   const struct sf_hello *remote)
{
	struct sf_rc_peer *peer = (struct sf_rc_peer *)connection;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = MIN(remote->mtu, connection->local.mtu),
		.rq_psn = remote->nonce & PSN_MASK,
		.sq_psn = connection->local.nonce & PSN_MASK,
		.dest_qp_num = remote->qpn,
		.ah_attr = sf_link_ah_attr(link, &connection->peer.name),
		.max_rd_atomic =
			MIN(remote->read_depth, link->domain->device->attr.max_qp_init_rd_atom),
		.max_dest_rd_atomic = connection->local.read_depth,
		.min_rnr_timer = RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RNR_RETRY_INFINITE,
	};

	peer->remote_index = remote->index;
	errno = ibv_modify_qp(peer->qp, &attr,
			      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	if (!errno)
		errno = ibv_modify_qp(peer->qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC);
	return errno ? sf_warn_errno("connect an RC QP") : 0;
}

static void flush_peer_qp(struct sf_link *link, struct sf_connection *connection)
{
	struct ibv_qp *qp = ((struct sf_rc_peer *)connection)->qp;

	if (qp)
		sf_warn_if(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
					 IBV_QP_STATE),
			   "flush an RC QP");
}

static void destroy_peer_qp(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	struct sf_rc_peer *peer = (struct sf_rc_peer *)connection;

	if (!peer->qp)
		return;
	sf_warn_if(ibv_destroy_qp(peer->qp), "destroy an RC QP");
	peer->qp = NULL;
	rc->peers[connection->local.index] = NULL;
	rc->first_free = MIN(rc->first_free, connection->local.index);
}

const struct sf_handshake_ops sf_rc_handshake = {
	.prepare = create_peer_qp,
	.accept = connect_peer_qp,
	.flush = flush_peer_qp,
	.release = destroy_peer_qp,
};
