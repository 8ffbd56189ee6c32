#include "softnic/host/membership.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "softnic/host/sockaddr.h"
#include "softnic/host/udp_socket.h"

static int add_membership(int fd, const struct in6_addr *group, unsigned int ifindex)
{
	struct ip_mreqn ipv4 = { .imr_multiaddr.s_addr = group->s6_addr32[3],
				 .imr_ifindex = (int)ifindex };
	struct ipv6_mreq ipv6 = { .ipv6mr_multiaddr = *group, .ipv6mr_interface = ifindex };

	if (sn_addr_is_ipv4(group))
		return setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &ipv4, sizeof(ipv4));
	return setsockopt(fd, SOL_IPV6, IPV6_ADD_MEMBERSHIP, &ipv6, sizeof(ipv6));
}

/*
 * If only one socket wants a packet to an IPv4 multicast group, recent kernels treat the packet as
 * unicast, and the reuseport program steers it to the daemon. So bind @fd as a second such socket,
 * with a filter that discards its copy.
 */
static int bind_discarding(int fd, const struct in6_addr *group, uint16_t port)
{
	union sn_sockaddr name;
	socklen_t len = sn_sockaddr_set(&name, group, port, 0);
	int on = 1;

	return sn_socket_discard_all(fd) ||
	       setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) ||
	       bind(fd, &name.any, len);
}

int sn_membership_open(const struct in6_addr *group, uint16_t port, unsigned int netdev_index)
{
	int fd = socket(sn_addr_is_ipv4(group) ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if ((!sn_addr_is_ipv4(group) || !bind_discarding(fd, group, port)) &&
	    !add_membership(fd, group, SN_LOOPBACK_IFINDEX) &&
	    (netdev_index <= SN_LOOPBACK_IFINDEX || !add_membership(fd, group, netdev_index)))
		return fd;

	int err = errno;

	close(fd);
	return -err;
}

void sn_membership_receive_all(int udp_fd, bool is_on)
{
	int value = is_on;

	setsockopt(udp_fd, SOL_IP, IP_MULTICAST_ALL, &value, sizeof(value));
	setsockopt(udp_fd, SOL_IPV6, IPV6_MULTICAST_ALL, &value, sizeof(value));
}
