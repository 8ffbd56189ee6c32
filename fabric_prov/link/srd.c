/*
 * The link for EFA: one SRD queue pair for all peers, which also carries the handshake. SRD is
 * reliable and unordered, and an error fails one work and leaves the QP usable.
 */
#include "fabric_prov/link/handshake.h"
#include "fabric_prov/protocol/packet.h"

#define MAGIC (0x53465300 | SF_PROTOCOL_VERSION)
#define RECEIVES ((size_t)2 * SF_LINK_RECEIVES)
#define RNR_RETRIES 3 /* by the device, whose default is to hold the work for ever */
#define FIRST_PAUSE_NS SF_MS
#define LAST_PAUSE_NS (64 * SF_MS)

struct srd_route {
	struct sf_connection connection;
	/* Packets that found no receive, and those that came after them. */
	struct sf_list paused, pause_node;
	uint64_t pause_ns, resume_ns;
};

struct srd {
	struct sf_handshake handshake;
	struct ibv_qp_ex *qp;
	struct sf_list pausing; /* routes */
};

static size_t packet_bytes(const struct sf_device *device)
{
	return device->port_attr.max_msg_sz - sizeof(struct sf_ud_header);
}

static void begin_request(struct ibv_qp_ex *qp, struct sf_work *work)
{
	ibv_wr_start(qp);
	qp->wr_id = (uintptr_t)work;
	qp->wr_flags = IBV_SEND_SIGNALED;
}

static int end_request(struct ibv_qp_ex *qp, const struct sf_route *route, struct ibv_sge sge)
{
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	ibv_wr_set_ud_addr(qp, route->ah->verbs, route->name.qpn, route->name.qkey);
	return ibv_wr_complete(qp);
}

static int post(struct sf_ud *ud, struct sf_work *work)
{
	struct ibv_qp_ex *qp = ((struct srd *)ud)->qp;

	begin_request(qp, work);
	ibv_wr_send(qp);
	return end_request(qp, work->route, sf_pool_sge(&ud->link.sends, work, work->len));
}

static void pause_packet(struct srd *srd, struct srd_route *route, struct sf_work *work)
{
	if (sf_list_empty(&route->paused)) {
		route->pause_ns = MIN(MAX(2 * route->pause_ns, FIRST_PAUSE_NS), LAST_PAUSE_NS);
		route->resume_ns = sf_now_ns() + route->pause_ns;
		sf_list_append(&srd->pausing, &route->pause_node);
		sf_progress_wake(srd->handshake.ud.link.domain);
	}
	sf_list_append(&route->paused, &work->pause_node);
}

static void packet_sent(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	struct srd_route *route = (struct srd_route *)work->route;

	if (wc->status == IBV_WC_RNR_RETRY_EXC_ERR) {
		pause_packet((struct srd *)link, route, work);
		return;
	}
	route->pause_ns = 0;
	sf_link_work_completed(link, work, wc);
}

static int send_packet(struct sf_link *link, struct sf_route *base, struct sf_work *work,
		       size_t len)
{
	struct srd_route *route = (struct srd_route *)base;
	int error = sf_ud_address((struct sf_ud *)link, base, work, len, false);

	if (error)
		return error;
	work->completed = packet_sent;
	if (sf_list_empty(&route->paused))
		return post((struct sf_ud *)link, work);
	pause_packet((struct srd *)link, route, work);
	return 0;
}

static int read_remote(struct sf_link *link, struct sf_route *route, struct sf_work *work,
		       struct ibv_sge *local, uint64_t addr, uint32_t rkey)
{
	struct ibv_qp_ex *qp = ((struct srd *)link)->qp;

	begin_request(qp, work);
	ibv_wr_rdma_read(qp, rkey, addr);
	return end_request(qp, route, *local);
}

static void resume(struct sf_link *link, struct srd_route *route)
{
	sf_list_remove(&route->pause_node);
	sf_list_for_each(struct sf_work, work, &route->paused, pause_node) {
		sf_list_remove(&work->pause_node);
		if (route->connection.ours.stage == SF_CLOSED)
			sf_peer_work_done(work, SF_PEER_LOST);
		else if (post((struct sf_ud *)link, work))
			sf_peer_work_done(work, SF_DEVICE_ERROR);
	}
}

static bool tick(struct sf_link *link, uint64_t now_ns)
{
	struct srd *srd = (struct srd *)link;

	sf_list_for_each(struct srd_route, route, &srd->pausing, pause_node)
		if (now_ns >= route->resume_ns)
			resume(link, route);
	return sf_handshake_tick(link, now_ns) || !sf_list_empty(&srd->pausing);
}

/* The device acknowledges even a peer that we have given up, which learns of that only from us. */
static void deliver(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	if (header->is_hello) {
		sf_handshake_hear(ud, header, len);
		return;
	}

	struct sf_connection *connection =
		(struct sf_connection *)sf_peer_route(ud->link.ep, &header->sender, true);

	if (!connection)
		return;
	if (connection->ours.stage < SF_JOINED)
		sf_peer_fail(connection->route.peer, SF_PEER_LOST);
	if (connection->ours.stage == SF_CLOSED)
		sf_handshake_say(&ud->link, connection);
	else
		sf_peer_receive(connection->route.peer, header + 1, len);
}

/* EFA serves a peer's RDMA reads only while we hold an address handle for its host. */
static int prepare(struct sf_link *link, struct sf_connection *connection)
{
	sf_list_init(&((struct srd_route *)connection)->paused);
	return sf_route_take_ah(link, &connection->route);
}

static struct ibv_qp *create_qp(struct sf_link *link)
{
	struct efadv_qp_init_attr efa = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.cap = { SF_LINK_WORKS, RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_DRIVER,
		.sq_sig_all = true,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = link->domain->pd,
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | (link->read_bytes ? IBV_QP_EX_WITH_RDMA_READ : 0),
	};

	return efadv_create_qp_ex(link->domain->verbs, &attr, &efa, sizeof(efa));
}

static int open_link(struct sf_link *link)
{
	static const struct sf_handshake_ops steps = { .prepare = prepare, .confirms = true };
	const struct sf_device *device = link->domain->device;
	uint32_t caps = device->efa.device_caps;
	struct srd *srd = (struct srd *)link;
	struct sf_ud *ud = &srd->handshake.ud;

	sf_handshake_init(&srd->handshake, &steps);
	sf_list_init(&srd->pausing);
	if (sf_settings.rdma && caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		link->read_bytes = device->efa.max_rdma_size;
	ud->magic = MAGIC;
	ud->deliver = deliver;
	ud->post = post;
	ud->qp = create_qp(link);
	if (!ud->qp)
		return sf_link_refused("create an SRD QP");
	srd->qp = ibv_qp_to_qp_ex(ud->qp);
	return sf_ud_start(ud, RECEIVES, device->port_attr.max_msg_sz,
			   caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY ? RNR_RETRIES : 0);
}

const struct sf_link_ops sf_srd_link = {
	.link_bytes = sizeof(struct srd),
	.route_bytes = sizeof(struct srd_route),
	.headroom_bytes = sizeof(struct sf_ud_header),
	.packet_bytes = packet_bytes,
	.open = open_link,
	.close = sf_ud_close,
	.tick = tick,
	.send = send_packet,
	.read = read_remote,
	SF_HANDSHAKE_LINK_OPS,
};
