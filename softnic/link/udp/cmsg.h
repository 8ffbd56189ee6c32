/*
 * Conversion between a packet's IP and UDP headers and the addresses and control messages of
 * sendmsg() and recvmsg().
 */
#ifndef SOFTNIC_LINK_UDP_CMSG_H
#define SOFTNIC_LINK_UDP_CMSG_H

#include <sys/socket.h>

#include "softnic/core/gids.h"
#include "softnic/host/sockaddr.h"

/* The storage that the struct msghdr of one outgoing datagram points to. */
struct sn_tx_msghdr {
	struct iovec data;
	union sn_sockaddr to;
	_Alignas(struct cmsghdr) uint8_t control[120];
};

/*
 * Fill @header so that it sends @tx_msghdr->data along @route to the UDP port @port. Unless
 * @segment_bytes is 0, the kernel splits the data into packets of that size (GSO). @header points
 * into @tx_msghdr afterwards.
 */
void sn_tx_msghdr_fill(struct sn_tx_msghdr *tx_msghdr, struct msghdr *header,
		       const struct sn_route *route, uint16_t port, uint16_t segment_bytes);

/* What the kernel reports about a received datagram, which with GRO may hold several packets. */
struct sn_rx_info {
	struct sn_ip_udp_info ip_udp; /* The headers of the first packet. */
	uint32_t segment_bytes;	      /* The size of each packet but the last. It is never 0. */
	uint32_t ifindex;	      /* The interface by which the datagram arrived. */
};

/*
 * Return what @header, as recvmsg() has filled it, says about a datagram of @len_bytes that arrived
 * on the UDP port @port. The kernel does not report the IP ID, which is left 0.
 */
struct sn_rx_info sn_rx_info_read(struct msghdr *header, size_t len_bytes, uint16_t port);

#endif
