/* One UDP socket of the group, and the two classic BPF programs that decide what reaches it. */
#ifndef SOFTNIC_HOST_UDP_SOCKET_H
#define SOFTNIC_HOST_UDP_SOCKET_H

#include "softnic/core/qpn.h"
#include "softnic/util/util.h"

enum {
	SN_SOCKET_BUFFER_BYTES = 4 << 20 /* what it asks for, each way */
};

/*
 * A socket on every address, IPv4 and IPv6 where the kernel has it, set up for RoCEv2. The @first
 * of a group fails if anything else has the port. Returns -1 with errno set on failure.
 */
int sn_socket_open(uint16_t port, bool first);

/*
 * A socket on a port of its own that only sends, and only through the interface @netdev_index.
 * Returns -1 with errno set on failure.
 */
int sn_socket_open_on_interface(unsigned int netdev_index);

uint16_t sn_socket_port(int fd);

/* Send each packet to the group's socket number @socket_of[its range]. Returns 0 or an errno. */
int sn_socket_steer(int fd, const uint32_t socket_of[SN_QPN_BLOCKS]);

/*
 * Empty every datagram that came by another interface than loopback or @netdev_index. Its
 * receiver still learns who sent it, and can say so. Returns 0 or an errno.
 */
int sn_socket_admit(int fd, unsigned int netdev_index);

#endif
