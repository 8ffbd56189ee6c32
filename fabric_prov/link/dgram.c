/* The link of FI_EP_DGRAM: bare datagrams, with no connection to make or to end. */
#include "fabric_prov/link/ud.h"
#include "fabric_prov/protocol/packet.h"

#define MAGIC (0x53464400 | SF_PROTOCOL_VERSION)

static int send_packet(struct sf_link *link, struct sf_route *route, struct sf_work *work,
		       size_t len)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	return sf_ud_address(ud, route, work, len, false) ?: ud->post(ud, work);
}

static size_t packet_bytes(const struct sf_device *device)
{
	return sf_device_mtu_bytes(device) - sizeof(struct sf_ud_header);
}

static void deliver(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	struct sf_route *route = sf_peer_route(ud->link.ep, &header->sender, true);

	if (route)
		sf_peer_receive(route->peer, header + 1, len);
}

static int open_link(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	ud->magic = MAGIC;
	ud->deliver = deliver;
	return sf_ud_open(ud);
}

static bool tick(struct sf_link *link, uint64_t now_ns)
{
	return false;
}

static void connect_route(struct sf_link *link, struct sf_route *route)
{
	sf_peer_up(route->peer, 1);
}

/* A datagram's completion waits for no peer. */
static void abort_route(struct sf_link *link, struct sf_route *route, bool tells_peer)
{
}

static void leave(struct sf_link *link, struct sf_route *route, uint32_t received_count)
{
	sf_peer_fail(route->peer, SF_CANCELED);
}

const struct sf_link_ops sf_dgram_link = {
	.link_bytes = sizeof(struct sf_ud),
	.route_bytes = sizeof(struct sf_route),
	.headroom_bytes = sizeof(struct sf_ud_header),
	.packet_bytes = packet_bytes,
	.open = open_link,
	.stop = sf_ud_stop,
	.close = sf_ud_close,
	.tick = tick,
	.connect = connect_route,
	.abort = abort_route,
	.leave = leave,
	.forget = sf_route_drop_ah,
	.send = send_packet,
};
