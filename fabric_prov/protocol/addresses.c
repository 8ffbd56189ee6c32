/*
 * From an address to a peer, and back.
 *
 * A socket address does not contain a name. Its peer gets the name from a lookup, or from the
 * first hello or datagram that it sends, since each name contains its endpoint's socket address.
 * If a lookup gives the name of another peer, the two are merged. Several addresses of a host can
 * therefore lead to one peer.
 */
#include <unistd.h>

#include "fabric_prov/common/lookup.h"
#include "fabric_prov/common/sockets.h"
#include "fabric_prov/protocol/progress.h"
#include "fabric_prov/protocol/protocol.h"

#define MAX_RESPONSES 64

/* A socket address that leads to a peer. */
struct sf_service {
	struct sf_name addr;
	struct sf_peer *peer;
	struct sf_list node; /* It is in the peer's services. */
	struct sf_hash_node hash_node;
};

static bool uses_socket_addresses(const struct sf_ep *ep)
{
	return !ep->cm && sf_is_sockaddr_format(ep->domain->addr_format);
}

static struct sf_service *find_service(struct sf_ep *ep, const struct sf_name *addr)
{
	uint64_t key = sf_name_key(addr);

	sf_hash_for_each(struct sf_service, service, &ep->peers_by_service, key, hash_node)
		if (sf_name_equal(&service->addr, addr))
			return service;
	return NULL;
}

static struct sf_peer *find_by_service(struct sf_ep *ep, const struct sf_name *addr)
{
	struct sf_service *service = find_service(ep, addr);

	return service ? service->peer : NULL;
}

static void free_service(struct sf_service *service)
{
	sf_hash_remove(&service->peer->ep->peers_by_service, &service->hash_node);
	sf_list_remove(&service->node);
	free(service);
}

void sf_peer_forget_services(struct sf_peer *peer)
{
	sf_list_for_each(struct sf_service, service, &peer->services, node)
		free_service(service);
}

static void move_services(struct sf_peer *from, struct sf_peer *to)
{
	sf_list_for_each(struct sf_service, service, &from->services, node) {
		sf_list_remove(&service->node);
		sf_list_append(&to->services, &service->node);
		service->peer = to;
	}
	from->av_generation = to->av_generation = 0;
}

static void move_receives(struct sf_peer *from, struct sf_peer *to)
{
	for (size_t i = 0; from->directed_count && i < from->ep->rx_count; i++)
		sf_match_redirect(&from->ep->rx[i], from, to);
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
	peer->av_generation = 0;
	if (peer->connect_started)
		connect_link(peer);
}

static void send_lookup(struct sf_peer *peer, uint64_t now_ns)
{
	peer->next_lookup_ns = now_ns + SF_LOOKUP_INTERVAL_MS * SF_NS_PER_MS;
	sf_lookup_send(peer->ep->lookup_socket.fd, &peer->link_peer->name);
}

/* Look up the name of @peer, or give the lookup that is running the whole timeout again. */
static void start_lookup(struct sf_peer *peer)
{
	uint64_t now_ns = sf_now_ns();

	peer->lookup_deadline_ns = now_ns + sf_connect_timeout_ns();
	if (!sf_list_empty(&peer->lookup_node))
		return;
	sf_list_append(&peer->ep->lookups, &peer->lookup_node);
	send_lookup(peer, now_ns);
	sf_domain_wake_thread(peer->ep->domain);
}

/* Create a peer that has @name, and to which @addr leads. Returns NULL if memory runs out. */
static struct sf_peer *create_with_service(struct sf_ep *ep, const struct sf_name *name,
					   const struct sf_name *addr)
{
	struct sf_service *service = malloc(sizeof(*service));
	struct sf_peer *peer = service ? sf_peer_new(ep, name) : NULL;

	if (!peer) {
		free(service);
		return NULL;
	}
	*service = (struct sf_service){ .addr = *addr, .peer = peer };
	sf_list_append(&peer->services, &service->node);
	sf_hash_add(&ep->peers_by_service, &service->hash_node, sf_name_key(addr));
	return peer;
}

/*
 * The endpoint @name has the address of @old now, so @old has ended. Directed receives then wait
 * for the new endpoint, unless a connection has broken and they may have lost their messages.
 */
static struct sf_peer *replace_peer(struct sf_peer *old, const struct sf_name *name)
{
	struct sf_link *link = old->ep->link;
	struct sf_peer *peer = sf_peer_new(old->ep, name);

	if (!peer)
		return NULL;
	move_services(old, peer);
	if (!link->ops->reliable || old->has_closed || !(old->is_connected || old->was_interrupted))
		move_receives(old, peer);
	if (link->ops->reliable)
		link->ops->interrupt(link, old->link_peer, true);
	return peer;
}

/* A directed receive needs the lookup too, because the sender may name another of its addresses. */
static struct sf_peer *get_by_service(struct sf_ep *ep, const struct sf_name *addr)
{
	struct sf_peer *peer = find_by_service(ep, addr) ?: create_with_service(ep, addr, addr);

	if (awaits_name(peer) && !peer->connect_started)
		start_lookup(peer);
	return peer;
}

static struct sf_peer *get_for_new_sender(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_name addr = sf_name_service(name);
	struct sf_peer *known = find_by_service(ep, &addr);

	if (!known)
		return create_with_service(ep, name, &addr);
	if (!awaits_name(known))
		return replace_peer(known, name);
	give_name(known, name);
	return known;
}

struct sf_peer *sf_peer_get(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_link_peer *found = name->qpn ? sf_link_find_peer(ep->link, name) : NULL;

	if (found)
		return found->context;
	if (!name->port || !uses_socket_addresses(ep))
		return sf_peer_new(ep, name);
	return name->qpn ? get_for_new_sender(ep, name) : get_by_service(ep, name);
}

/* Return whether the AV has @name, and if so store its address in peer->addr. */
static bool find_in_av(struct sf_peer *peer, const struct sf_name *name)
{
	const struct sf_name *last = sf_av_lookup(peer->ep->av, peer->addr);
	fi_addr_t addr =
		last && sf_name_equal(last, name) ? peer->addr : sf_av_find(peer->ep->av, name);

	if (addr != FI_ADDR_NOTAVAIL)
		peer->addr = addr;
	return addr != FI_ADDR_NOTAVAIL;
}

/* The address that the peer gives itself comes before the others that lead to it. */
static bool find_service_in_av(struct sf_peer *peer)
{
	struct sf_name own = sf_name_service(&peer->link_peer->name);

	if (own.port && find_in_av(peer, &own))
		return true;
	sf_list_for_each(struct sf_service, service, &peer->services, node)
		if (!sf_name_equal(&service->addr, &own) && find_in_av(peer, &service->addr))
			return true;
	return false;
}

fi_addr_t sf_peer_address(struct sf_peer *peer)
{
	const struct sf_av *av = peer->ep->av;

	if (!av)
		return FI_ADDR_NOTAVAIL;
	if (peer->av_generation != av->generation &&
	    !(uses_socket_addresses(peer->ep) ? find_service_in_av(peer)
					      : find_in_av(peer, &peer->link_peer->name)))
		peer->addr = FI_ADDR_NOTAVAIL;
	peer->av_generation = av->generation;
	return peer->addr;
}

bool sf_peer_is_in_av(struct sf_peer *peer)
{
	return !(uses_socket_addresses(peer->ep) && sf_list_empty(&peer->services)) &&
	       sf_peer_address(peer) != FI_ADDR_NOTAVAIL;
}

void sf_peers_address_removed(struct sf_av *av, const struct sf_name *name)
{
	sf_list_for_each(struct sf_ep, ep, &av->domain->endpoints, node) {
		struct sf_service *service = ep->av == av ? find_service(ep, name) : NULL;

		if (service && !awaits_name(service->peer))
			free_service(service);
	}
}

void sf_peer_connect(struct sf_peer *peer)
{
	if (peer->connect_started)
		return;
	peer->connect_started = true;
	if (peer->link_peer->name.qpn)
		connect_link(peer);
	else
		start_lookup(peer);
}

/* A directed receive may wait for any length of time, so only a send fails at the deadline. */
static void end_lookup(struct sf_peer *peer)
{
	sf_list_remove(&peer->lookup_node);
	if (peer->connect_started)
		sf_peer_unreachable(peer, SF_NO_ANSWER);
}

bool sf_ep_run_lookups(struct sf_ep *ep, uint64_t now_ns)
{
	sf_list_for_each(struct sf_peer, peer, &ep->lookups, lookup_node)
		if (now_ns >= peer->lookup_deadline_ns)
			end_lookup(peer);
		else if (now_ns >= peer->next_lookup_ns)
			send_lookup(peer, now_ns);
	return !sf_list_empty(&ep->lookups);
}

/* @from has no name, so none of its operations has started. It is freed. */
static void merge_peers(struct sf_peer *from, struct sf_peer *to)
{
	move_services(from, to);
	move_receives(from, to);
	for (size_t i = 0; i < from->ep->tx_count; i++)
		sf_list_for_each(struct sf_op, op, &from->tx_queues[i].requests, node) {
			sf_list_remove(&op->node);
			op->peer = to;
			sf_op_submit(op, op->step);
		}
	sf_peer_free(from);
}

static void handle_response(struct sf_ep *ep, const struct sf_name *service_addr,
			    const struct sf_name *name)
{
	struct sf_peer *peer = find_by_service(ep, service_addr);
	struct sf_link_peer *known = sf_link_find_peer(ep->link, name);

	if (!awaits_name(peer) || ep->closing)
		return;
	if (known)
		merge_peers(peer, known->context);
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

/* Put the address of the socket @fd into the endpoint's name. */
static int publish_socket_address(struct sf_ep *ep, int fd)
{
	struct sf_name bound = sf_socket_name(fd, ep->domain->device);
	struct sf_name *name = &ep->link->name;
	bool is_v4 = sf_name_is_v4(&bound);
	union sf_address address;

	if (!is_v4 && memcmp(bound.gid, name->gid, sizeof(name->gid)) != 0)
		return sf_warn_error(
			FI_EADDRNOTAVAIL,
			"the IPv6 address of a connectionless endpoint must be its GID");
	sf_name_export(&bound, FI_SOCKADDR, &address);
	name->port = bound.port;
	name->id = is_v4 ? ntohl(address.v4.sin_addr.s_addr) : 0;
	return 0;
}

int sf_ep_listen_for_lookups(struct sf_ep *ep, const struct sf_name *service_addr)
{
	struct sf_name own = sf_name_service(&ep->link->name);

	if (own.port && sf_name_equal(&own, service_addr))
		return 0;

	int fd = sf_socket_bind(SOCK_DGRAM, sf_family_of_format(ep->domain->addr_format),
				service_addr, ep->domain->device);

	if (fd < 0)
		return fd;

	int error = uses_socket_addresses(ep) ? publish_socket_address(ep, fd) : 0;

	if (error) {
		close(fd);
		return error;
	}
	sf_watch_close(&ep->lookup_socket);
	ep->lookup_socket.fd = fd;
	return sf_progress_watch(ep->domain, &ep->lookup_socket, EPOLLIN, read_lookup_socket);
}
