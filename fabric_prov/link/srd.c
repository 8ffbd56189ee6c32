/*
 * The link for EFA. One SRD QP serves all peers, and also carries the handshake. SRD is reliable
 * but unordered, and an error fails only one work request and leaves the QP usable.
 */
#include "fabric_prov/common/presence.h"
#include "fabric_prov/link/handshake.h"

#define MAGIC (0x53465300 | SF_PROTOCOL_VERSION)
#define RECEIVES 224
/* Registering and deregistering are firmware commands. AWS's own provider copies as much. */
#define MIN_PIN_BYTES (1 << 20)
/* The first generation cannot read from later ones by RDMA, nor they from it. */
#define FIRST_PART_ID 0xefa0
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
	ibv_wr_set_ud_addr(qp, peer->host->ah, peer->name.qpn, peer->name.qkey);
	return ibv_wr_complete(qp);
}

static int srd_post_send(struct sf_ud *ud, struct sf_tx_entry *entry)
{
	struct ibv_qp_ex *qp = ((struct srd *)ud)->qp;

	begin_request(qp, entry);
	ibv_wr_send(qp);
	return end_request(qp, entry->peer, sf_tx_entry_sge(&ud->link, entry, entry->len));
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

static void request_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	struct sf_tx_entry *entry = sf_tx_entry_of(wr);
	struct srd_peer *peer = (struct srd_peer *)entry->peer;

	sf_ud_tx_completed((struct sf_ud *)link, wc);
	if (wc->status == IBV_WC_RNR_RETRY_EXC_ERR && entry->len) {
		queue_for_backoff((struct srd *)link, peer, entry);
		return;
	}
	peer->backoff_ns = 0;
	sf_handshake_tx_completed(link, wr, wc);
}

static int srd_send(struct sf_link *link, struct sf_link_peer *base, struct sf_tx_entry *entry,
		    size_t len)
{
	struct srd_peer *peer = (struct srd_peer *)base;

	entry->wr.completed = request_completed;
	sf_ud_prepare_send((struct sf_ud *)link, entry, len, false);
	if (sf_list_empty(&peer->rnr_queue))
		return sf_ud_post((struct sf_ud *)link, entry);
	queue_for_backoff((struct srd *)link, peer, entry);
	return 0;
}

static int srd_read(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		    struct ibv_sge *local, uint64_t addr, uint32_t rkey)
{
	struct srd *srd = (struct srd *)link;
	struct sf_ud *ud = &srd->handshake.ud;

	if (ud->failed_ns)
		return ENETDOWN;
	entry->wr.completed = request_completed;
	entry->len = 0;
	begin_request(srd->qp, entry);
	ibv_wr_rdma_read(srd->qp, rkey, addr);

	int error = end_request(srd->qp, peer, *local);

	ud->posted_count += !error;
	return error;
}

static void resend_rnr_queue(struct sf_link *link, struct srd_peer *peer)
{
	sf_list_remove(&peer->backoff_node);
	while (!sf_list_empty(&peer->rnr_queue)) {
		struct sf_tx_entry *entry =
			SF_CONTAINER_OF(peer->rnr_queue.next, struct sf_tx_entry, node);

		sf_list_remove(&entry->node);
		if (peer->connection.local.state == SF_ESTABLISHED &&
		    !sf_ud_post((struct sf_ud *)link, entry))
			continue;
		sf_handshake_interrupt(link, &peer->connection.peer, false);
		link->callbacks->tx_completed(entry, SF_INTERRUPTED);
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
	if (!connection->local.peer_nonce)
		link->callbacks->failed(&connection->peer, SF_PEER_LOST);
	if (connection->local.state == SF_CLOSED)
		sf_handshake_send_hello(link, connection);
	else
		link->callbacks->received(&connection->peer, header + 1, len);
}

/*
 * EFA serves a peer's RDMA reads only while this side has an address handle for the peer's host.
 * The hello that accepts the peer has needed that handle too.
 */
static int srd_prepare(struct sf_link *link, struct sf_connection *connection)
{
	sf_list_init(&((struct srd_peer *)connection)->rnr_queue);
	return 0;
}

static struct ibv_qp *create_qp(struct sf_link *link)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.cap = { SF_LINK_TX_ENTRIES, RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_DRIVER,
		.sq_sig_all = true,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = link->domain->pd,
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | (link->max_read_bytes ? IBV_QP_EX_WITH_RDMA_READ : 0),
	};

	return sf_efa_create_srd_qp(link->domain->verbs, &attr);
}

static int srd_open(struct sf_link *link)
{
	static const struct sf_handshake_ops handshake_ops = { .prepare = srd_prepare,
							       .acks_hellos = true };
	const struct sf_device *device = link->domain->device;
	uint32_t caps = device->efa.caps;
	struct srd *srd = (struct srd *)link;
	struct sf_ud *ud = &srd->handshake.ud;

	sf_handshake_init(&srd->handshake, &handshake_ops);
	sf_list_init(&srd->backoff_peers);
	if (sf_settings.rdma && caps & SF_EFA_CAN_READ) {
		link->max_read_bytes = device->efa.max_rdma_bytes;
		srd->handshake.read_group = device->attr.vendor_part_id == FIRST_PART_ID ? 1 : 2;
	}
	ud->rnr_retry = caps & SF_EFA_CAN_LIMIT_RNR_RETRIES ? RNR_RETRIES : 0;
	ud->magic = MAGIC;
	ud->deliver = srd_deliver;
	ud->post = srd_post_send;
	ud->qp = create_qp(link);
	if (!ud->qp)
		return sf_warn_errno("create an SRD QP");
	srd->qp = ibv_qp_to_qp_ex(ud->qp);

	int error = sf_ud_start(ud, RECEIVES, device->port_attr.max_msg_sz);

	if (!error)
		link->presence_fd = sf_presence_announce(&link->name);
	return error;
}

const struct sf_link_ops sf_srd_link = {
	.link_bytes = sizeof(struct srd),
	.peer_bytes = sizeof(struct srd_peer),
	.headroom_bytes = sizeof(struct sf_ud_header),
	.min_pin_bytes = MIN_PIN_BYTES,
	.packet_bytes = packet_bytes,
	.qp_event = sf_ud_handle_event,
	.open = srd_open,
	.close = sf_ud_close,
	.run_timers = srd_run_timers,
	.send = srd_send,
	.read = srd_read,
	SF_HANDSHAKE_LINK_OPS,
};
