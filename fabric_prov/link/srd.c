/*
 * The link for EFA. One SRD QP serves all peers, and also carries the handshake. SRD is reliable
 * but unordered, and an error fails only one work request and leaves the QP usable.
 */
#include "fabric_prov/link/handshake.h"

#define MAGIC (0x53465300 | SF_PROTOCOL_VERSION)
/*
 * The device retries this often if the peer has no receive posted. By default it would retry for
 * ever. After that, the link resends the packet itself, with an exponential backoff.
 */
#define RNR_RETRIES 3
#define MIN_BACKOFF_NS SF_NS_PER_MS
#define MAX_BACKOFF_NS (64 * SF_NS_PER_MS)

struct srd_peer {
	struct sf_connection connection;
	/*
	 * rnr_queue holds the packets that met an RNR error, and the ones sent after them. While it
	 * is not empty, backoff_node is in the link's backoff_peers.
	 */
	struct sf_list rnr_queue, backoff_node;
	uint64_t backoff_ns, resume_ns;
};

struct srd {
	struct sf_handshake handshake;
	struct ibv_qp_ex *qp;
	struct sf_list backoff_peers;
};

static size_t packet_bytes(const struct sf_device *device, size_t max_header_bytes)
{
	return device->port_attr.max_msg_sz - sizeof(struct sf_ud_header);
}

static void begin_request(struct ibv_qp_ex *qp, struct sf_tx_entry *entry)
{
	ibv_wr_start(qp);
	qp->wr_id = (uintptr_t)&entry->wr;
	qp->wr_flags = IBV_SEND_SIGNALED;
}

static int end_request(struct ibv_qp_ex *qp, const struct sf_link_peer *peer, struct ibv_sge sge)
{
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	ibv_wr_set_ud_addr(qp, peer->ah->verbs, peer->name.qpn, peer->name.qkey);
	return ibv_wr_complete(qp);
}

static int srd_post_send(struct sf_ud *ud, struct sf_tx_entry *entry)
{
	struct ibv_qp_ex *qp = ((struct srd *)ud)->qp;

	begin_request(qp, entry);
	ibv_wr_send(qp);
	return end_request(qp, entry->peer,
			   sf_pool_sge(&ud->link.sends, entry->wr.buffer, entry->len));
}

/* Hold @entry until the peer's backoff ends. The first such entry starts or doubles the backoff. */
static void queue_for_backoff(struct srd *srd, struct srd_peer *peer, struct sf_tx_entry *entry)
{
	if (sf_list_empty(&peer->rnr_queue)) {
		peer->backoff_ns = MIN(MAX(2 * peer->backoff_ns, MIN_BACKOFF_NS), MAX_BACKOFF_NS);
		peer->resume_ns = sf_now_ns() + peer->backoff_ns;
		sf_list_append(&srd->backoff_peers, &peer->backoff_node);
		sf_domain_wake_thread(srd->handshake.ud.link.domain);
	}
	sf_list_append(&peer->rnr_queue, &entry->node);
}

static void send_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	struct sf_tx_entry *entry = sf_tx_entry_of(wr);
	struct srd_peer *peer = (struct srd_peer *)entry->peer;

	if (wc->status == IBV_WC_RNR_RETRY_EXC_ERR) {
		queue_for_backoff((struct srd *)link, peer, entry);
		return;
	}
	peer->backoff_ns = 0;
	sf_link_tx_completed(link, wr, wc);
}

static int srd_send(struct sf_link *link, struct sf_link_peer *base, struct sf_tx_entry *entry,
		    size_t len)
{
	struct srd_peer *peer = (struct srd_peer *)base;
	int error = sf_ud_prepare_send((struct sf_ud *)link, base, entry, len, false);

	if (error)
		return error;
	entry->wr.completed = send_completed;
	if (sf_list_empty(&peer->rnr_queue))
		return srd_post_send((struct sf_ud *)link, entry);
	queue_for_backoff((struct srd *)link, peer, entry);
	return 0;
}

static int srd_read(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		    struct ibv_sge *local, uint64_t addr, uint32_t rkey)
{
	struct ibv_qp_ex *qp = ((struct srd *)link)->qp;

	begin_request(qp, entry);
	ibv_wr_rdma_read(qp, rkey, addr);
	return end_request(qp, peer, *local);
}

static void resend_rnr_queue(struct sf_link *link, struct srd_peer *peer)
{
	sf_list_remove(&peer->backoff_node);
	sf_list_for_each(struct sf_tx_entry, entry, &peer->rnr_queue, node) {
		sf_list_remove(&entry->node);
		if (peer->connection.local.state == SF_CLOSED)
			link->callbacks->tx_completed(entry, SF_PEER_LOST);
		else if (srd_post_send((struct sf_ud *)link, entry))
			link->callbacks->tx_completed(entry, SF_DEVICE_ERROR);
	}
}

static bool srd_run_timers(struct sf_link *link, uint64_t now_ns)
{
	struct srd *srd = (struct srd *)link;

	sf_list_for_each(struct srd_peer, peer, &srd->backoff_peers, backoff_node)
		if (now_ns >= peer->resume_ns)
			resend_rnr_queue(link, peer);
	return sf_handshake_run_timers(link, now_ns) || !sf_list_empty(&srd->backoff_peers);
}

/*
 * The device acknowledges packets even from a peer whose connection has been closed or freed here.
 * Such a peer would never notice, so each of its packets is answered with a hello.
 */
static void srd_deliver(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	if (header->is_hello) {
		sf_handshake_receive(ud, header, len);
		return;
	}

	struct sf_link *link = &ud->link;
	struct sf_connection *connection =
		(struct sf_connection *)sf_link_accept_peer(link, &header->sender);

	if (!connection)
		return;
	if (connection->local.state < SF_ACCEPTED)
		link->callbacks->failed(&connection->peer, SF_PEER_LOST);
	if (connection->local.state == SF_CLOSED)
		sf_handshake_send_hello(link, connection);
	else
		link->callbacks->received(&connection->peer, header + 1, len);
}

/* EFA serves a peer's RDMA reads only while this side has an address handle for the peer's host. */
static int srd_prepare(struct sf_link *link, struct sf_connection *connection)
{
	sf_list_init(&((struct srd_peer *)connection)->rnr_queue);
	return sf_link_get_ah(link, &connection->peer);
}

static struct ibv_qp *create_qp(struct sf_link *link)
{
	struct efadv_qp_init_attr efa = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.cap = { SF_LINK_TX_ENTRIES, SF_UD_MAX_RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_DRIVER,
		.sq_sig_all = true,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = link->domain->pd,
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | (link->max_read_bytes ? IBV_QP_EX_WITH_RDMA_READ : 0),
	};

	return efadv_create_qp_ex(link->domain->verbs, &attr, &efa, sizeof(efa));
}

static int srd_open(struct sf_link *link)
{
	static const struct sf_handshake_ops handshake_ops = { .prepare = srd_prepare,
							       .acks_hellos = true };
	const struct sf_device *device = link->domain->device;
	uint32_t caps = device->efa.device_caps;
	struct srd *srd = (struct srd *)link;
	struct sf_ud *ud = &srd->handshake.ud;

	sf_handshake_init(&srd->handshake, &handshake_ops);
	sf_list_init(&srd->backoff_peers);
	if (sf_settings.rdma && caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		link->max_read_bytes = device->efa.max_rdma_size;
	ud->magic = MAGIC;
	ud->deliver = srd_deliver;
	ud->post = srd_post_send;
	ud->qp = create_qp(link);
	if (!ud->qp)
		return sf_warn_errno("create an SRD QP");
	srd->qp = ibv_qp_to_qp_ex(ud->qp);
	return sf_ud_start(ud, SF_UD_MAX_RECEIVES, device->port_attr.max_msg_sz,
			   caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY ? RNR_RETRIES : 0);
}

const struct sf_link_ops sf_srd_link = {
	.link_bytes = sizeof(struct srd),
	.peer_bytes = sizeof(struct srd_peer),
	.headroom_bytes = sizeof(struct sf_ud_header),
	.packet_bytes = packet_bytes,
	.open = srd_open,
	.close = sf_ud_close,
	.run_timers = srd_run_timers,
	.send = srd_send,
	.read = srd_read,
	SF_HANDSHAKE_LINK_OPS,
};
