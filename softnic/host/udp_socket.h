/*
 * The UDP sockets of the devices, and the classic BPF programs that decide which packets reach
 * each socket.
 */
#ifndef SOFTNIC_HOST_UDP_SOCKET_H
#define SOFTNIC_HOST_UDP_SOCKET_H

#include "softnic/core/qpn.h"
#include "softnic/util/util.h"

enum {
	/* The size that each socket asks for, in each direction. */
	SN_SOCKET_BUFFER_BYTES = 4 << 20
};

/*
 * Open a UDP socket for RoCEv2, bound to @port on every address, IPv6 included if the kernel has
 * it. With @first the socket begins a reuseport group, and the call fails if anything else has the
 * port. Otherwise the socket joins the group. Returns the descriptor, or -1 with errno set.
 */
int sn_socket_open(uint16_t port, bool first);

/*
 * Open a UDP socket on a port of its own that receives nothing, and sends only through the
 * interface @netdev_index. Returns the descriptor, or -1 with errno set.
 */
int sn_socket_open_on_interface(unsigned int netdev_index);

/* Return the port that the socket @fd is bound to, or 0 on failure. */
uint16_t sn_socket_port(int fd);

/*
 * Make the reuseport group of @fd deliver each packet by its destination's QPN block. @socket_of
 * gives the index of each block's socket in the group. Index 0 is the daemon's socket, which also
 * gets CM requests. Returns 0 or an errno.
 */
int sn_socket_steer(int fd, const uint32_t socket_of[SN_QPN_BLOCKS]);

/*
 * Make the socket @fd truncate to 0 bytes every datagram that arrives by an interface other than
 * loopback or @netdev_index. The reader still learns the sender's address, and can explain the
 * drop. Returns 0 or an errno.
 */
int sn_socket_filter_interface(int fd, unsigned int netdev_index);

/* Make the socket @fd discard every datagram. Returns 0, or an errno that is also in errno. */
int sn_socket_discard_all(int fd);

#endif
