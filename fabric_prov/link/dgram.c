/* The link of FI_EP_DGRAM endpoints. It sends plain UD datagrams, and has no connections. */
#include "fabric_prov/link/ud.h"

#define MAGIC (0x53464400 | SF_PROTOCOL_VERSION)
#define RECEIVES 128
/* A receive has room for the largest MTU, because a longer datagram would put the QP in error. */
#define MAX_MTU_BYTES 4096

static void send_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	sf_ud_tx_completed((struct sf_ud *)link, wc);
	if (wc->status)
		sf_warn("the send of a datagram failed: %s", ibv_wc_status_str(wc->status));
	link->callbacks->tx_completed(sf_tx_entry_of(wr), wc->status ? SF_DEVICE_ERROR : SF_OK);
}

static int dgram_send(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		      size_t len)
{
	entry->wr.completed = send_completed;
	sf_ud_prepare_send((struct sf_ud *)link, entry, len, false);
	return sf_ud_post((struct sf_ud *)link, entry);
}

static size_t packet_bytes(const struct sf_device *device, size_t max_header_bytes)
{
	return sf_device_mtu_bytes(device) - sizeof(struct sf_ud_header);
}

static void dgram_deliver(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	struct sf_link_peer *peer = sf_link_accept_peer(&ud->link, &header->sender);

	if (peer)
		ud->link.callbacks->received(peer, header + 1, len);
}

static int dgram_open(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	ud->magic = MAGIC;
	ud->deliver = dgram_deliver;
	return sf_ud_open(ud, RECEIVES, MAX_MTU_BYTES - sizeof(struct sf_ud_header));
}

static void dgram_host_resolved(struct sf_link *link, struct sf_link_peer *peer, int error)
{
	if (error)
		link->callbacks->failed(peer, error == ETIMEDOUT ? SF_NO_ANSWER : SF_DEVICE_ERROR);
	else
		link->callbacks->connected(peer, 1);
}

static void dgram_connect(struct sf_link *link, struct sf_link_peer *peer)
{
	int error = sf_link_resolve_host(link, peer);

	if (error != -FI_EINPROGRESS)
		dgram_host_resolved(link, peer, -error);
}

/* There is nothing to abort, because a datagram completes without any answer from the peer. */
static void dgram_abort(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer)
{
}

static void dgram_disconnect(struct sf_link *link, struct sf_link_peer *peer,
			     struct sf_final_counts counts)
{
	link->callbacks->failed(peer, SF_CANCELED);
}

const struct sf_link_ops sf_dgram_link = {
	.link_bytes = sizeof(struct sf_ud),
	.peer_bytes = sizeof(struct sf_link_peer),
	.headroom_bytes = sizeof(struct sf_ud_header),
	.packet_bytes = packet_bytes,
	.open = dgram_open,
	.stop = sf_ud_stop,
	.close = sf_ud_close,
	.run_timers = sf_ud_run_timers,
	.host_resolved = dgram_host_resolved,
	.qp_event = sf_ud_handle_event,
	.connect = dgram_connect,
	.abort = dgram_abort,
	.disconnect = dgram_disconnect,
	.release_peer = sf_link_put_host,
	.send = dgram_send,
};
