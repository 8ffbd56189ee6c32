/* The table of callbacks through which an endpoint's link reports to the protocol. */
#include "fabric_prov/protocol/cm.h"

/* A shared link has no context, because its peers are created only by connecting and accepting. */
static struct sf_link_peer *on_unknown_sender(void *context, const struct sf_name *name)
{
	struct sf_ep *ep = context;
	struct sf_peer *peer = !ep || ep->closing ? NULL : sf_peer_get(ep, name);

	return peer ? peer->link_peer : NULL;
}

static void on_connected(struct sf_link_peer *link_peer, size_t rx_count)
{
	struct sf_peer *peer = link_peer->context;

	peer->rx_count = rx_count;
	peer->is_connected = true;
	if (peer->ep->cm)
		sf_cm_report_connected(peer->ep->cm);
	sf_peer_transmit(peer);
	/* The link counts an outage as over only once a packet has got through. */
	if (peer->was_interrupted && peer->is_connected && !peer->inflight_count)
		sf_peer_send_credit(peer);
}

static void on_interrupted(struct sf_link_peer *link_peer)
{
	struct sf_peer *peer = link_peer->context;

	peer->was_interrupted |= peer->is_connected;
	peer->is_connected = false;
}

static void on_can_transmit(struct sf_link_peer *link_peer)
{
	sf_peer_transmit(link_peer->context);
}

static void on_disconnected(struct sf_link_peer *link_peer, struct sf_final_counts counts)
{
	struct sf_peer *peer = link_peer->context;

	peer->has_closed = true;
	peer->final_counts = counts;
	sf_peer_finish_closing(peer);
}

static void on_failed(struct sf_link_peer *link_peer, enum sf_err err)
{
	sf_peer_unreachable(link_peer->context, err);
}

static bool has_tx_entries(const struct sf_link_peer *link_peer)
{
	const struct sf_peer *peer = link_peer->context;

	return peer->inflight_count;
}

static const struct sf_link_callbacks callbacks = {
	.create_peer = on_unknown_sender,
	.connected = on_connected,
	.interrupted = on_interrupted,
	.can_transmit = on_can_transmit,
	.disconnected = on_disconnected,
	.failed = on_failed,
	.received = sf_peer_receive,
	.tx_completed = sf_peer_tx_completed,
	.has_tx_entries = has_tx_entries,
};

int sf_ep_open_link(struct sf_ep *ep, const struct sf_link_ops *ops, uint32_t tclass)
{
	struct sf_link_attr attr = {
		.callbacks = &callbacks,
		.context = ep->cm ? NULL : ep,
		.tclass = tclass,
		.rx_count = ep->rx_count,
		.max_header_bytes = SF_MAX_HEADER_BYTES,
		.tx_entry_bytes = sizeof(struct sf_inflight),
	};

	sf_list_for_each(struct sf_link, link, &ep->domain->links, node)
		if (ep->cm && !link->context && link->tclass == tclass && !link->has_stopped) {
			ep->link = link;
			return 0;
		}
	return sf_link_open(ops, ep->domain, &attr, &ep->link);
}
