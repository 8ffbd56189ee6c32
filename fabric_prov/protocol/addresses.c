/*
 * From an address to a peer, and back.
 *
 * A socket address does not contain a name. Its peer gets the name from a lookup, or from the
 * first hello or datagram that it sends, since each name contains its endpoint's socket address.
 */
#include "fabric_prov/common/lookup.h"
#include "fabric_prov/common/sockets.h"
#include "fabric_prov/protocol/progress.h"
#include "fabric_prov/protocol/protocol.h"

#define MAX_RESPONSES 64

static bool uses_socket_addresses(const struct sf_ep *ep)
{
	return !ep->cm && sf_is_sockaddr_format(ep->domain->addr_format);
}

static struct sf_peer *find_by_service(struct sf_ep *ep, const struct sf_name *service_addr)
{
	uint64_t key = sf_name_key(service_addr);

	sf_hash_for_each(
		struct sf_peer, peer, &ep->peers_by_service, key,
		service_node) if (sf_name_equal(&peer->service_addr, service_addr)) return peer;
	return NULL;
}

void sf_peer_forget_service(struct sf_peer *peer)
{
	if (peer->service_addr.port)
		sf_hash_remove(&peer->ep->peers_by_service, &peer->service_node);
	peer->service_addr.port = 0;
}

static bool awaits_name(const struct sf_peer *peer)
{
	return peer && !peer->err && !peer->link_peer->name.qpn;
}

static void connect_link(struct sf_peer *peer)
{
	const struct sf_name *name = &peer->link_peer->name;

	if (name->version == SF_PROTOCOL_VERSION)
		peer->ep->link->ops->connect(peer->ep->link, peer->link_peer);
	else
		sf_peer_fail(peer, SF_BAD_VERSION);
}

static void give_name(struct sf_peer *peer, const struct sf_name *name)
{
	sf_list_remove(&peer->lookup_node);
	sf_link_rename_peer(peer->ep->link, peer->link_peer, name);
	if (peer->connect_started)
		connect_link(peer);
}

static struct sf_peer *get_by_service(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_name service_addr = sf_name_service(name);
	struct sf_peer *known = find_by_service(ep, &service_addr);

	if (known && !name->qpn)
		return known;
	if (awaits_name(known)) {
		give_name(known, name);
		return known;
	}
	/* Another endpoint has the address now, so the old one has closed. */
	if (known) {
		sf_peer_forget_service(known);
		if (ep->link->ops->reliable)
			ep->link->ops->interrupt(ep->link, known->link_peer, true);
	}

	struct sf_peer *peer = sf_peer_new(ep, name);

	if (peer) {
		peer->service_addr = service_addr;
		sf_hash_add(&ep->peers_by_service, &peer->service_node, sf_name_key(&service_addr));
	}
	return peer;
}

struct sf_peer *sf_peer_get(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_link_peer *found = name->qpn ? sf_link_find_peer(ep->link, name) : NULL;

	if (found)
		return found->context;
	return name->port && uses_socket_addresses(ep) ? get_by_service(ep, name)
						       : sf_peer_new(ep, name);
}

fi_addr_t sf_peer_address(struct sf_peer *peer)
{
	const struct sf_av *av = peer->ep->av;
	const struct sf_name *own =
		uses_socket_addresses(peer->ep) ? &peer->service_addr : &peer->link_peer->name;

	if (!av || (!own->qpn && !own->port))
		return FI_ADDR_NOTAVAIL;
	if (peer->av_generation == av->generation)
		return peer->addr;

	const struct sf_name *name = sf_av_lookup(av, peer->addr);

	if (!name || !sf_name_equal(name, own))
		peer->addr = sf_av_find(av, own);
	peer->av_generation = av->generation;
	return peer->addr;
}

/* Nothing shows whether a datagram peer is alive, so its name is looked up again. */
static void forget_name(struct sf_peer *peer)
{
	if (peer->inflight_count || sf_peer_has_requests(peer))
		return;
	peer->ep->link->ops->release_peer(peer->ep->link, peer->link_peer);
	sf_link_rename_peer(peer->ep->link, peer->link_peer, &peer->service_addr);
	peer->connect_started = peer->is_connected = false;
}

void sf_peers_address_removed(struct sf_av *av, const struct sf_name *name)
{
	sf_list_for_each(struct sf_ep, ep, &av->domain->endpoints, node) {
		struct sf_peer *peer = ep->av == av ? find_by_service(ep, name) : NULL;

		if (peer && peer->err)
			sf_peer_forget_service(peer);
		else if (peer && !ep->link->ops->reliable)
			forget_name(peer);
	}
}

static void send_lookup(struct sf_peer *peer, uint64_t now_ns)
{
	peer->next_lookup_ns = now_ns + SF_LOOKUP_INTERVAL_MS * SF_NS_PER_MS;
	sf_lookup_send(peer->ep->lookup_socket.fd, &peer->link_peer->name);
}

void sf_peer_connect(struct sf_peer *peer)
{
	if (peer->connect_started)
		return;
	peer->connect_started = true;
	if (peer->link_peer->name.qpn) {
		connect_link(peer);
		return;
	}

	uint64_t now_ns = sf_now_ns();

	peer->lookup_deadline_ns = now_ns + sf_connect_timeout_ns();
	sf_list_append(&peer->ep->lookups, &peer->lookup_node);
	send_lookup(peer, now_ns);
	sf_domain_wake_thread(peer->ep->domain);
}

bool sf_ep_run_lookups(struct sf_ep *ep, uint64_t now_ns)
{
	sf_list_for_each(struct sf_peer, peer, &ep->lookups, lookup_node)
		if (now_ns >= peer->lookup_deadline_ns)
			sf_peer_unreachable(peer, SF_NO_ANSWER);
		else if (now_ns >= peer->next_lookup_ns)
			send_lookup(peer, now_ns);
	return !sf_list_empty(&ep->lookups);
}

static void handle_response(struct sf_ep *ep, const struct sf_name *service_addr,
			    const struct sf_name *name)
{
	struct sf_peer *peer = find_by_service(ep, service_addr);
	struct sf_link_peer *known = sf_link_find_peer(ep->link, name);

	if (!awaits_name(peer) || ep->closing)
		return;
	if (known)
		sf_peer_fail(peer, ((struct sf_peer *)known->context)->err ?: SF_SECOND_ADDRESS);
	else
		give_name(peer, name);
}

static void read_lookup_socket(struct sf_watch *watch)
{
	struct sf_ep *ep = SF_CONTAINER_OF(watch, struct sf_ep, lookup_socket);
	struct sf_name service_addr, name;

	for (int i = 0; i < MAX_RESPONSES &&
			sf_lookup_receive(watch->fd, &ep->link->name, &service_addr, &name);
	     i++)
		handle_response(ep, &service_addr, &name);
}

/* Put the address of the endpoint's socket into its name. */
static int publish_socket_address(struct sf_ep *ep)
{
	struct sf_name bound = sf_socket_name(ep->lookup_socket.fd, ep->domain->device);
	struct sf_name *name = &ep->link->name;
	union sf_address address;

	name->port = bound.port;
	sf_name_export(&bound, FI_SOCKADDR, &address);
	if (sf_name_is_v4(&bound))
		name->id = ntohl(address.v4.sin_addr.s_addr);
	else if (memcmp(bound.gid, name->gid, sizeof(name->gid)) != 0)
		return sf_warn_error(
			FI_EADDRNOTAVAIL,
			"the IPv6 address of a connectionless endpoint must be its GID");
	return 0;
}

int sf_ep_listen_for_lookups(struct sf_ep *ep, const struct sf_name *service_addr)
{
	int fd = sf_socket_bind(SOCK_DGRAM, service_addr, ep->domain->device);

	if (fd < 0)
		return fd;
	ep->lookup_socket.fd = fd;

	int error = uses_socket_addresses(ep) ? publish_socket_address(ep) : 0;

	return error
		       ?: sf_progress_watch(ep->domain, &ep->lookup_socket, EPOLLIN,
					    read_lookup_socket);
}
