/*
 * Membership of multicast groups. A device's UDP socket outlives the device, so that socket joins
 * no group itself. A separate socket holds each membership, and the device's socket is only told to
 * receive the packets of every group that the host has joined.
 */
#ifndef SOFTNIC_HOST_MEMBERSHIP_H
#define SOFTNIC_HOST_MEMBERSHIP_H

#include "softnic/core/gids.h"

/*
 * Join the multicast @group on loopback, and on the interface @netdev_index unless that is 0. @port
 * is the UDP port of the devices. Returns a socket that holds the membership until it is closed, or
 * -errno. EADDRINUSE means that another user has bound the port.
 */
int sn_membership_open(const struct in6_addr *group, uint16_t port, unsigned int netdev_index);

/* Set whether @udp_fd receives the packets of every multicast group that the host has joined. */
void sn_membership_receive_all(int udp_fd, bool is_on);

#endif
