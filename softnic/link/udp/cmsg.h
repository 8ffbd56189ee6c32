/* Between a packet's IP headers and what sendmsg() and recvmsg() say of a datagram. */
#ifndef SOFTNIC_LINK_UDP_CMSG_H
#define SOFTNIC_LINK_UDP_CMSG_H

#include <sys/socket.h>

#include "softnic/core/gids.h"

/* What a struct msghdr points to. */
struct sn_tx_msghdr {
	struct iovec data;
	union {
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} to;
	_Alignas(struct cmsghdr) uint8_t control[96];
};

/* Make @header send @tx_msghdr->data along @route: in segments, unless @segment_bytes is 0. */
void sn_tx_msghdr_fill(struct sn_tx_msghdr *tx_msghdr, struct msghdr *header,
		       const struct sn_route *route, uint16_t port, uint16_t segment_bytes);

/* How a datagram came. */
struct sn_rx_info {
	struct sn_ip_udp_info ip_udp; /* of its first packet */
	uint32_t segment_bytes;	      /* never 0 */
	uint32_t ifindex;
};

struct sn_rx_info sn_rx_info_read(struct msghdr *header, size_t len_bytes, uint16_t port);

#endif
