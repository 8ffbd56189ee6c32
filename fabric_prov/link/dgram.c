/* The link of FI_EP_DGRAM endpoints. It sends plain UD datagrams, and has no connections. */
#include "fabric_prov/link/ud.h"

#define MAGIC (0x53464400 | SF_PROTOCOL_VERSION)

static int dgram_send(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		      size_t len)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	return sf_ud_prepare_send(ud, peer, entry, len, false) ?: ud->post(ud, entry);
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
	return sf_ud_open(ud);
}

static bool dgram_run_timers(struct sf_link *link, uint64_t now_ns)
{
	return false;
}

static void dgram_connect(struct sf_link *link, struct sf_link_peer *peer)
{
	link->callbacks->connected(peer, 1);
}

/* There is nothing to abort, because a datagram completes without any answer from the peer. */
static void dgram_abort(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer)
{
}

static void dgram_disconnect(struct sf_link *link, struct sf_link_peer *peer,
			     uint32_t received_count)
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
	.run_timers = dgram_run_timers,
	.connect = dgram_connect,
	.abort = dgram_abort,
	.disconnect = dgram_disconnect,
	.release_peer = sf_link_put_ah,
	.send = dgram_send,
};
