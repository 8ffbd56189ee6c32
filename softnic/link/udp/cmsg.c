#include "softnic/link/udp/cmsg.h"

#include <netinet/udp.h>
#include <string.h>

#include "softnic/util/util.h"

static void add_cmsg(struct msghdr *header, int level, int type, const void *value, size_t size)
{
	struct cmsghdr *control = (void *)((uint8_t *)header->msg_control + header->msg_controllen);

	control->cmsg_len = CMSG_LEN(size);
	control->cmsg_level = level;
	control->cmsg_type = type;
	memcpy(CMSG_DATA(control), value, size);
	header->msg_controllen += CMSG_SPACE(size);
}

/*
 * Set the destination, the source address, the interface, the TOS and the TTL. The ICRC covers the
 * source address, so the kernel's routing must not choose it.
 */
static void set_addresses(struct msghdr *header, struct sn_tx_msghdr *tx_msghdr,
			  const struct sn_route *route, uint16_t port)
{
	bool ipv4 = sn_addr_is_ipv4(&route->dst);
	int tos = route->tos, ttl = route->ttl;

	header->msg_namelen = sn_sockaddr_set(&tx_msghdr->to, &route->dst, port, route->ifindex);
	if (ipv4) {
		struct in_pktinfo from = { .ipi_ifindex = route->ifindex,
					   .ipi_spec_dst.s_addr = route->src.s6_addr32[3] };

		/*
		 * Naming the source costs a single message a route lookup, so leave it out from
		 * 127.0.0.1 to itself, where the kernel has no other choice.
		 */
		if (!sn_addr_equal(&route->src, &route->dst) ||
		    from.ipi_spec_dst.s_addr != htonl(INADDR_LOOPBACK))
			add_cmsg(header, SOL_IP, IP_PKTINFO, &from, sizeof(from));
	} else {
		struct in6_pktinfo from = { .ipi6_addr = route->src,
					    .ipi6_ifindex = route->ifindex };

		add_cmsg(header, SOL_IPV6, IPV6_PKTINFO, &from, sizeof(from));
	}
	if (tos)
		add_cmsg(header, ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS, &tos,
			 sizeof(tos));
	if (ttl)
		add_cmsg(header, ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TTL : IPV6_HOPLIMIT, &ttl,
			 sizeof(ttl));
}

void sn_tx_msghdr_fill(struct sn_tx_msghdr *tx_msghdr, struct msghdr *header,
		       const struct sn_route *route, uint16_t port, uint16_t segment_bytes)
{
	*header = (struct msghdr){ .msg_name = &tx_msghdr->to,
				   .msg_iov = &tx_msghdr->data,
				   .msg_iovlen = 1,
				   .msg_control = tx_msghdr->control };
	set_addresses(header, tx_msghdr, route, port);
	if (segment_bytes)
		add_cmsg(header, SOL_UDP, UDP_SEGMENT, &segment_bytes, sizeof(segment_bytes));
}

static int int_at(const uint8_t *data)
{
	int value;

	memcpy(&value, data, sizeof(value));
	return value;
}

static void read_cmsg(const struct cmsghdr *control, struct sn_rx_info *rx_info)
{
	struct sn_ip_udp_info *ip_udp = &rx_info->ip_udp;
	const uint8_t *data = CMSG_DATA(control);
	int level = control->cmsg_level, type = control->cmsg_type;

	if (level == SOL_UDP && type == UDP_GRO) {
		rx_info->segment_bytes = int_at(data);
	} else if (level == SOL_IP && type == IP_PKTINFO) {
		ip_udp->dst = sn_addr_from_ipv4(data + offsetof(struct in_pktinfo, ipi_addr));
		rx_info->ifindex = int_at(data + offsetof(struct in_pktinfo, ipi_ifindex));
	} else if (level == SOL_IPV6 && type == IPV6_PKTINFO) {
		memcpy(&ip_udp->dst, data, sizeof(ip_udp->dst));
		rx_info->ifindex = int_at(data + offsetof(struct in6_pktinfo, ipi6_ifindex));
	} else if ((level == SOL_IP && type == IP_TTL) ||
		   (level == SOL_IPV6 && type == IPV6_HOPLIMIT)) {
		ip_udp->ttl = int_at(data);
	} else if (level == SOL_IP && type == IP_TOS) {
		ip_udp->tos = *data;
	} else if (level == SOL_IPV6 && type == IPV6_TCLASS) {
		ip_udp->tos = int_at(data);
	}
}

static void read_sender(const struct msghdr *header, struct sn_ip_udp_info *ip_udp)
{
	const struct sockaddr_in6 *ipv6 = header->msg_name;
	const struct sockaddr_in *ipv4 = header->msg_name;

	ip_udp->src_port = ntohs(ipv4->sin_port);
	ip_udp->src =
		ipv4->sin_family == AF_INET ? sn_addr_from_ipv4(&ipv4->sin_addr) : ipv6->sin6_addr;
}

struct sn_rx_info sn_rx_info_read(struct msghdr *header, size_t len_bytes, uint16_t port)
{
	struct sn_rx_info rx_info = { .ip_udp.dst_port = port, .segment_bytes = len_bytes };

	read_sender(header, &rx_info.ip_udp);
	for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c; c = CMSG_NXTHDR(header, c))
		read_cmsg(c, &rx_info);
	rx_info.segment_bytes = sn_max(rx_info.segment_bytes, 1);
	return rx_info;
}
