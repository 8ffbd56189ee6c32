/* The table of callbacks through which an endpoint's link reports to the protocol. */
#include "fabric_prov/protocol/protocol.h"

static struct sf_link_peer *on_unknown_sender(void *context, const struct sf_name *name)
{
	struct sf_ep *ep = context;
	struct sf_peer *peer = ep->closing ? NULL : sf_peer_get(ep, name);

	return peer ? peer->link_peer : NULL;
}

static void on_connected(struct sf_link_peer *link_peer, size_t rx_count)
{
	struct sf_peer *peer = link_peer->context;

	peer->rx_count = rx_count;
	peer->is_connected = true;
	sf_peer_transmit(peer);
}

static void on_disconnected(struct sf_link_peer *link_peer, uint32_t received)
{
	struct sf_peer *peer = link_peer->context;

	peer->has_closed = true;
	peer->confirmed_seq = received;
	sf_peer_fail(peer, SF_PEER_CLOSED);
}

static void on_failed(struct sf_link_peer *link_peer, enum sf_err err)
{
	sf_peer_fail(link_peer->context, err);
}

static bool has_tx_entries(const struct sf_link_peer *link_peer)
{
	const struct sf_peer *peer = link_peer->context;

	return peer->inflight_count;
}

static const struct sf_link_callbacks callbacks = {
	.create_peer = on_unknown_sender,
	.connected = on_connected,
	.disconnected = on_disconnected,
	.failed = on_failed,
	.received = sf_peer_receive,
	.tx_completed = sf_peer_tx_completed,
	.has_tx_entries = has_tx_entries,
};

int sf_ep_open_link(struct sf_ep *ep, const struct sf_link_ops *ops)
{
	struct sf_link_attr attr = {
		.callbacks = &callbacks,
		.context = ep,
		.rx_count = ep->rx_count,
		.max_header_bytes = SF_MAX_HEADER_BYTES,
		.tx_entry_bytes = sizeof(struct sf_inflight),
	};

	return sf_link_open(ops, ep->domain, &attr, &ep->link);
}
