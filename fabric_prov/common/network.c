#include "fabric_prov/common/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <stdio.h>

#include "fabric_prov/common/name.h"

#define V4_OFFSET 12

static struct in6_addr prefix_of(const void *ip, unsigned bits)
{
	struct in6_addr prefix = { 0 };

	memcpy(&prefix, ip, bits / 8);
	if (bits % 8)
		prefix.s6_addr[bits / 8] = ((const uint8_t *)ip)[bits / 8] & 0xff00 >> bits % 8;
	return prefix;
}

bool sf_network_contains(const struct sf_network *network, const void *ip)
{
	struct in6_addr ours = prefix_of(&network->ip, network->prefix_bits),
			theirs = prefix_of(ip, network->prefix_bits);

	return IN6_ARE_ADDR_EQUAL(&ours, &theirs);
}

bool sf_network_is_loopback(const struct sf_network *network)
{
	const struct in6_addr *ip = &network->ip;

	return IN6_IS_ADDR_LOOPBACK(ip) ||
	       (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[V4_OFFSET] == IN_LOOPBACKNET);
}

/* Store the address and subnet of @interface in @network. Returns false if it has no IP address. */
static bool read_interface(const struct ifaddrs *interface, struct sf_network *network)
{
	struct sf_name address, mask;

	if (!interface->ifa_addr || !interface->ifa_netmask ||
	    !sf_name_from_sockaddr(&address, interface->ifa_addr) ||
	    !sf_name_from_sockaddr(&mask, interface->ifa_netmask))
		return false;
	memcpy(&network->ip, address.gid, sizeof(network->ip));

	size_t first = IN6_IS_ADDR_V4MAPPED(&network->ip) ? V4_OFFSET : 0;

	network->prefix_bits = 8 * first;
	for (size_t i = first; i < sizeof(mask.gid); i++)
		network->prefix_bits += __builtin_popcount(mask.gid[i]);
	return true;
}

/* Find the interface that has @gid. All addresses in a loopback interface's subnet are its own. */
static bool find_own_interface(const struct ifaddrs *list, const union ibv_gid *gid,
			       struct sf_network *network)
{
	for (; list && !IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)gid); list = list->ifa_next)
		if (read_interface(list, network) &&
		    (!memcmp(&network->ip, gid, sizeof(*gid)) ||
		     (sf_network_is_loopback(network) && sf_network_contains(network, gid)))) {
			memcpy(&network->ip, gid, sizeof(*gid));
			network->ifindex = if_nametoindex(list->ifa_name);
			return true;
		}
	return false;
}

/* For a port whose GID is no IP address, take the host's first IPv4 address, or else 127.0.0.1. */
static void find_host_address(const struct ifaddrs *list, struct sf_network *network)
{
	for (; list; list = list->ifa_next)
		if ((list->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
		    read_interface(list, network) && IN6_IS_ADDR_V4MAPPED(&network->ip))
			return;
	inet_pton(AF_INET6, "::ffff:127.0.0.1", &network->ip);
	network->prefix_bits = 8 * sizeof(network->ip);
}

static void name_network(struct sf_device *device)
{
	struct sf_network *network = &device->network;
	struct in6_addr prefix = prefix_of(&network->ip, network->prefix_bits);
	size_t offset = IN6_IS_ADDR_V4MAPPED(&network->ip) ? V4_OFFSET : 0;
	char text[INET6_ADDRSTRLEN];

	inet_ntop(offset ? AF_INET : AF_INET6, prefix.s6_addr + offset, text, sizeof(text));
	if (sf_settings.fabric)
		snprintf(network->name, sizeof(network->name), "%s", sf_settings.fabric);
	else if (device->has_srd)
		snprintf(network->name, sizeof(network->name), "EFA");
	else if (sf_device_is_infiniband(device))
		snprintf(network->name, sizeof(network->name), "IB-0x%016" PRIx64,
			 (uint64_t)be64toh(device->gid.global.subnet_prefix));
	else if (network->ifindex)
		snprintf(network->name, sizeof(network->name), "%s/%zu", text,
			 network->prefix_bits - 8 * offset);
	else /* Nothing shows which link-local GIDs share a link. */
		snprintf(network->name, sizeof(network->name), "link-local");
}

/* Ask for the route that a packet takes from @from's interface to a neighbour of @to. */
static bool build_route_query(struct nl_msg *query, const struct sf_network *from,
			      const struct sf_network *to)
{
	size_t offset = IN6_IS_ADDR_V4MAPPED(&from->ip) ? V4_OFFSET : 0;
	int len = sizeof(from->ip) - offset;
	struct rtmsg route = { .rtm_family = offset ? AF_INET : AF_INET6,
			       .rtm_dst_len = 8 * len,
			       .rtm_src_len = 8 * len };
	struct in6_addr neighbour = to->ip;

	neighbour.s6_addr[sizeof(neighbour) - 1] ^= 1;
	return !nlmsg_append(query, &route, sizeof(route), NLMSG_ALIGNTO) &&
	       !nla_put(query, RTA_SRC, len, from->ip.s6_addr + offset) &&
	       !nla_put(query, RTA_DST, len, neighbour.s6_addr + offset) &&
	       !nla_put_u32(query, RTA_OIF, from->ifindex);
}

/* Return whether packets from the port @from reach the subnet of the port @to through a router. */
static bool has_route(const struct sf_network *from, const struct sf_network *to)
{
	struct nl_sock *socket = nl_socket_alloc();
	struct nl_msg *query = nlmsg_alloc_simple(RTM_GETROUTE, 0);
	struct nlmsghdr *reply = NULL;
	bool found =
		socket && query && build_route_query(query, from, to) &&
		!nl_connect(socket, NETLINK_ROUTE) && nl_send_auto(socket, query) > 0 &&
		nl_recv(socket, &(struct sockaddr_nl){ 0 }, (unsigned char **)&reply, NULL) > 0 &&
		reply->nlmsg_type == RTM_NEWROUTE;
	struct nlattr *oif = found ? nlmsg_find_attr(reply, sizeof(struct rtmsg), RTA_OIF) : NULL;

	found = oif && nla_get_u32(oif) == from->ifindex &&
		(nlmsg_find_attr(reply, sizeof(struct rtmsg), RTA_GATEWAY) ||
		 nlmsg_find_attr(reply, sizeof(struct rtmsg), RTA_VIA));
	free(reply);
	nlmsg_free(query);
	nl_socket_free(socket);
	return found;
}

static bool are_routed(const struct sf_device *a, const struct sf_device *b)
{
	return a->network.ifindex && b->network.ifindex && !a->has_srd && !b->has_srd &&
	       IN6_IS_ADDR_V4MAPPED(&a->network.ip) == IN6_IS_ADDR_V4MAPPED(&b->network.ip) &&
	       has_route(&a->network, &b->network) && has_route(&b->network, &a->network);
}

void sf_networks_find(struct sf_device *devices, size_t count)
{
	struct ifaddrs *interfaces = NULL;

	if (count && getifaddrs(&interfaces))
		sf_warn_errno("list the host's addresses");
	for (size_t i = 0; i < count; i++) {
		struct sf_network *network = &devices[i].network;
		size_t earlier = 0;

		if (!find_own_interface(interfaces, &devices[i].gid, network))
			find_host_address(interfaces, network);
		name_network(&devices[i]);
		while (earlier < i && !are_routed(&devices[earlier], &devices[i]))
			earlier++;
		memmove(network->name, devices[earlier].network.name, sizeof(network->name));
	}
	if (interfaces)
		freeifaddrs(interfaces);
}
