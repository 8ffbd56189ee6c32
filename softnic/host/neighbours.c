#include "softnic/host/neighbours.h"

#include <errno.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <string.h>

#include "softnic/host/netlink.h"
#include "softnic/host/sockaddr.h"
#include "softnic/os/clock.h"
#include "softnic/os/descriptors.h"
#include "softnic/util/util.h"

enum {
	DISCARD_PORT = 9,
	IPV4_AT = 12,
	MESSAGE_BYTES = 1024,
	RESOLVED_STATES =
		NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_PROBE | NUD_STALE | NUD_DELAY
};

/* A request, which its answer then replaces. */
union message {
	struct nlmsghdr header;
	uint8_t bytes[MESSAGE_BYTES];
};

static int family_of(const struct in6_addr *addr)
{
	return sn_addr_is_ipv4(addr) ? AF_INET : AF_INET6;
}

static void begin_request(union message *message, int type, const void *body, size_t len_bytes)
{
	message->header = (struct nlmsghdr){ .nlmsg_len = NLMSG_SPACE(len_bytes),
					     .nlmsg_type = type,
					     .nlmsg_flags = NLM_F_REQUEST };
	memcpy(message->bytes + NLMSG_HDRLEN, body, len_bytes);
}

static void add_attribute(union message *message, int type, const void *value, size_t len_bytes)
{
	struct rtattr header = { .rta_len = RTA_LENGTH(len_bytes), .rta_type = type };

	memcpy(mempcpy(message->bytes + message->header.nlmsg_len, &header, sizeof(header)), value,
	       len_bytes);
	message->header.nlmsg_len += RTA_SPACE(len_bytes);
}

static void add_address(union message *message, int type, const struct in6_addr *addr)
{
	size_t at = sn_addr_is_ipv4(addr) ? IPV4_AT : 0;

	add_attribute(message, type, addr->s6_addr + at, sizeof(*addr) - at);
}

/* The kernel has answered when send() returns. Returns 0, or the errno of either call or answer. */
static int ask_kernel(int fd, union message *message)
{
	const struct nlmsgerr *error = (const void *)(message->bytes + NLMSG_HDRLEN);

	if (send(fd, message, message->header.nlmsg_len, 0) < 0 ||
	    recv(fd, message, sizeof(*message), MSG_DONTWAIT) < 0)
		return errno;
	if (message->header.nlmsg_len > sizeof(*message))
		return EMSGSIZE;
	return message->header.nlmsg_type == NLMSG_ERROR ? -error->error : 0;
}

static int find_next_hop(int fd, const struct sn_route *route, struct sn_next_hop *hop)
{
	uint8_t bits = sn_addr_is_ipv4(&route->dst) ? 32 : 128;
	struct rtmsg body = { .rtm_family = family_of(&route->dst),
			      .rtm_dst_len = bits,
			      .rtm_src_len = bits };
	union message message;

	begin_request(&message, RTM_GETROUTE, &body, sizeof(body));
	add_address(&message, RTA_DST, &route->dst);
	add_address(&message, RTA_SRC, &route->src);
	add_attribute(&message, RTA_OIF, &route->ifindex, sizeof(route->ifindex));

	int err = ask_kernel(fd, &message);
	int left_bytes = err ? 0 : (int)RTM_PAYLOAD(&message.header);

	for (struct rtattr *at = RTM_RTA(message.bytes + NLMSG_HDRLEN); RTA_OK(at, left_bytes);
	     at = RTA_NEXT(at, left_bytes)) {
		if (at->rta_type ==
		    RTA_VIA) /* The router has an address of the other IP version. */
			return EAFNOSUPPORT;
		if (at->rta_type != RTA_GATEWAY)
			continue;
		hop->is_router = true;
		memcpy(hop->addr.s6_addr + sizeof(hop->addr) - bits / 8, RTA_DATA(at), bits / 8);
	}
	return err;
}

/* Returns false only if the kernel says that it lacks the neighbour's link-layer address. */
static bool is_resolved(int fd, unsigned int ifindex, const struct in6_addr *addr)
{
	struct ndmsg body = { .ndm_family = family_of(addr), .ndm_ifindex = (int)ifindex };
	union message message;

	begin_request(&message, RTM_GETNEIGH, &body, sizeof(body));
	add_address(&message, NDA_DST, addr);

	int err = ask_kernel(fd, &message);

	memcpy(&body, message.bytes + NLMSG_HDRLEN, sizeof(body));
	return err ? err != ENOENT : body.ndm_state & RESOLVED_STATES;
}

/* Call bind() or connect() with @addr and @port. Returns whether it has succeeded. */
static bool use_address(typeof(bind) *call, int fd, const struct in6_addr *addr, uint16_t port,
			unsigned int ifindex)
{
	union sn_sockaddr name;
	socklen_t len = sn_sockaddr_set(&name, addr, port, ifindex);

	return !call(fd, &name.any, len);
}

/*
 * Returns whether the datagram was accepted, so that the kernel is now asking. It has the source
 * address of @route, because a routing rule may choose the next hop by that.
 */
static bool send_empty_datagram(const struct sn_route *route)
{
	int fd = sn_fd_keep(socket(family_of(&route->dst), SOCK_DGRAM | SOCK_CLOEXEC, 0));
	bool is_sent = fd >= 0 &&
		       !setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &route->ifindex,
				   sizeof(route->ifindex)) &&
		       use_address(bind, fd, &route->src, 0, route->ifindex) &&
		       use_address(connect, fd, &route->dst, DISCARD_PORT, route->ifindex) &&
		       !send(fd, "", 0, MSG_DONTWAIT);

	sn_close(&fd);
	return is_sent;
}

/* On a point-to-point interface there is no ARP, and the kernel has no entry for the peer. */
static bool has_no_arp(int fd, unsigned int ifindex)
{
	struct ifinfomsg body = { .ifi_index = (int)ifindex };
	union message message;

	begin_request(&message, RTM_GETLINK, &body, sizeof(body));

	int err = ask_kernel(fd, &message);

	memcpy(&body, message.bytes + NLMSG_HDRLEN, sizeof(body));
	return (err && err != EMSGSIZE) || body.ifi_flags & (IFF_NOARP | IFF_POINTOPOINT);
}

static int await_neighbour(int fd, const struct sn_route *route, const struct in6_addr *addr,
			   unsigned int timeout_ms)
{
	uint64_t deadline_ns = sn_clock_ns() + timeout_ms * SN_MS_NS;

	if (is_resolved(fd, route->ifindex, addr) || has_no_arp(fd, route->ifindex) ||
	    !send_empty_datagram(route))
		return 0;
	for (bool is_late = false; !is_resolved(fd, route->ifindex, addr); poll(NULL, 0, 1)) {
		if (is_late)
			return ETIMEDOUT;
		is_late = sn_clock_ns() >= deadline_ns;
	}
	return 0;
}

int sn_neighbour_resolve(const struct sn_route *route, unsigned int timeout_ms,
			 struct sn_next_hop *hop)
{
	int fd = sn_netlink_open(0);

	*hop = (struct sn_next_hop){ .addr = route->dst };
	if (fd < 0)
		return 0;

	int err = find_next_hop(fd, route, hop);

	if (err)
		err = err == ENETUNREACH || err == EHOSTUNREACH ? ENETUNREACH : 0;
	else
		err = await_neighbour(fd, route, &hop->addr, timeout_ms);
	sn_close(&fd);
	return err;
}
