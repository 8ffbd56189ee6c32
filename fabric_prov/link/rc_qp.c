/* Creates, connects and destroys a peer's RC QP as the handshake proceeds. */
#include "fabric_prov/link/rc.h"

#include "fabric_prov/common/mr_cache.h"

/* With this much inline data a WQE of mlx5 has 128 bytes, and a send queue pins one page. */
#define INLINE_BYTES 92
#define PSN_MASK 0xffffff
/* These two values encode 268 ms and 0.16 ms. */
#define ACK_TIMEOUT 16
#define RNR_TIMER 8
/* Soft-RoCE treats 7 as unlimited, and would then never give up on a dead peer. */
#define RETRIES 6
#define RNR_RETRY_INFINITE 7
/*
 * Soft-RoCE of older kernels never sends IBV_EVENT_QP_LAST_WQE_REACHED, so the wait for that event
 * is short until the device has sent one.
 */
#define FIRST_LAST_WQE_TIMEOUT_NS (200 * SF_NS_PER_MS)
#define LAST_WQE_TIMEOUT_NS (5000 * SF_NS_PER_MS)

/* The move of a QP to RTS. If its peer gives the QP up meanwhile, the job destroys it. */
struct sf_rc_job {
	struct sf_job job;
	struct sf_link *link;
	struct sf_rc_peer *peer;
	struct ibv_qp *qp;
	struct ibv_qp_attr attr;
};

/* Unless it is told the opcodes, mlx5 leaves room for binding a memory window in each WQE. */
static struct ibv_qp *create_qp(struct sf_link *link, struct sf_rc_peer *peer,
				uint32_t inline_bytes)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_context = peer,
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.srq = ((struct sf_rc *)link)->srq,
		.cap = { .max_send_wr = SF_LINK_PEER_TX_ENTRIES,
			 .max_send_sge = 1,
			 .max_inline_data = inline_bytes },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = link->domain->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(link->domain->verbs, &attr);

	if (!qp && errno != ENOMEM) {
		attr.comp_mask = IBV_QP_INIT_ATTR_PD;
		qp = ibv_create_qp_ex(link->domain->verbs, &attr);
	}
	peer->inline_bytes = attr.cap.max_inline_data;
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
				    .pkey_index = device->pkey_index,
				    .port_num = device->port };

	if (!find_free_index(rc))
		return -FI_ENOMEM;
	peer->qp = create_qp(link, peer, INLINE_BYTES);
	if (!peer->qp && errno == ENOMEM && sf_mr_cache_trim(link->domain))
		peer->qp = create_qp(link, peer, INLINE_BYTES);
	/* No query reports a device's limit on inline data, so try again without any. */
	if (!peer->qp && errno != ENOMEM)
		peer->qp = create_qp(link, peer, 0);
	if (!peer->qp)
		return sf_warn_errno("create an RC QP (see ulimit -l)");
	rc->peers[rc->first_free] = peer;
	connection->local.index = rc->first_free;
	connection->local.qpn = peer->qp->qp_num;
	connection->local.psn = sf_random() & PSN_MASK;
	connection->local.mtu = device->port_attr.active_mtu;
	connection->local.read_depth = MIN(device->attr.max_qp_rd_atom, UINT8_MAX);
	errno = ibv_modify_qp(peer->qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return errno ? sf_warn_errno("initialize an RC QP") : 0;
}

static bool has_failed(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;

	return !ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }) &&
	       attr.qp_state == IBV_QPS_ERR;
}

static int move_qp_to_rts(struct sf_job *base)
{
	struct sf_rc_job *job = (struct sf_rc_job *)base;
	int error = ibv_modify_qp(job->qp, &job->attr,
				  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					  IBV_QP_MIN_RNR_TIMER);

	job->attr.qp_state = IBV_QPS_RTS;
	if (!error)
		error = ibv_modify_qp(job->qp, &job->attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC);
	/* A QP that has failed meanwhile gives EINVAL, but a new QP is worth trying. */
	return sf_warn_if(error, "connect an RC QP") && has_failed(job->qp) ? EAGAIN : error;
}

static void move_to_rts_completed(struct sf_job *base, int error)
{
	struct sf_rc_job *job = (struct sf_rc_job *)base;

	if (job->peer) {
		job->peer->job = NULL;
		sf_handshake_accepted(job->link, &job->peer->connection, error);
	} else {
		sf_warn_if(ibv_destroy_qp(job->qp), "destroy an RC QP");
	}
	job->link->job_count--;
	free(job);
}

static int connect_peer_qp(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc_peer *peer = (struct sf_rc_peer *)connection;
	const struct sf_hello *remote = &connection->remote;
	struct sf_rc_job *job = connection->peer.host ? malloc(sizeof(*job)) : NULL;

	if (!job)
		return -FI_ENOMEM;
	*job = (struct sf_rc_job){ .job = { .call = move_qp_to_rts,
					    .completed = move_to_rts_completed },
				   .link = link,
				   .peer = peer,
				   .qp = peer->qp };
	job->attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTR,
		.path_mtu = MIN(remote->mtu, connection->local.mtu),
		.rq_psn = remote->psn & PSN_MASK,
		.sq_psn = connection->local.psn,
		.dest_qp_num = remote->qpn,
		.ah_attr = connection->peer.host->path,
		.max_rd_atomic =
			MIN(remote->read_depth, link->domain->device->attr.max_qp_init_rd_atom),
		.max_dest_rd_atomic = connection->local.read_depth,
		.min_rnr_timer = RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RNR_RETRY_INFINITE,
	};
	peer->remote_index = remote->index;

	int error = sf_warn_if(sf_worker_submit(link->domain, &job->job), "start a thread");

	if (error) {
		free(job);
		return -error;
	}
	peer->job = job;
	link->job_count++;
	return 0;
}

static void destroy_peer_qp(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	struct sf_rc_peer *peer = (struct sf_rc_peer *)connection;

	if (!peer->qp)
		return;
	peer->qp->qp_context = NULL;
	if (peer->job)
		peer->job->peer = NULL;
	else
		sf_warn_if(ibv_destroy_qp(peer->qp), "destroy an RC QP");
	peer->qp = NULL;
	peer->job = NULL;
	peer->flushed_ns = 0;
	rc->peers[connection->local.index] = NULL;
	rc->first_free = MIN(rc->first_free, connection->local.index);
}

/* A QP that is not connected yet has received nothing, so nothing has to be drained. */
static void flush_peer_qp(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_rc_peer *peer = (struct sf_rc_peer *)connection;

	if (peer->job || (peer->qp && peer->qp->state < IBV_QPS_RTR))
		destroy_peer_qp(link, connection);
	if (!peer->qp || peer->flushed_ns)
		return;
	sf_warn_if(ibv_modify_qp(peer->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				 IBV_QP_STATE),
		   "flush an RC QP");
	peer->flushed_ns = sf_now_ns() + (((struct sf_rc *)link)->reports_last_wqe
						  ? LAST_WQE_TIMEOUT_NS
						  : FIRST_LAST_WQE_TIMEOUT_NS);
}

static bool is_peer_qp_flushed(const struct sf_connection *connection, uint64_t now_ns)
{
	return now_ns >= ((const struct sf_rc_peer *)connection)->flushed_ns;
}

void sf_rc_handle_event(struct sf_link *link, struct ibv_qp *qp, enum ibv_event_type type)
{
	struct sf_rc_peer *peer = qp->qp_context;

	if (qp->qp_type == IBV_QPT_UD)
		sf_ud_handle_event(link, qp, type);
	if (!peer)
		return;
	if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
		((struct sf_rc *)link)->reports_last_wqe = true;
		peer->flushed_ns = sf_now_ns();
	}
	sf_handshake_interrupt(link, &peer->connection.peer, false);
}

const struct sf_handshake_ops sf_rc_handshake = {
	.prepare = create_peer_qp,
	.accept = connect_peer_qp,
	.flush = flush_peer_qp,
	.is_flushed = is_peer_qp_flushed,
	.release = destroy_peer_qp,
};
