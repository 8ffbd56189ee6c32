/*
 * Multicast for a socket of the shared port. That socket outlives its process, so it joins nothing
 * itself: it is only told to take the packets of every group that the host is in.
 */
#ifndef SOFTNIC_HOST_MEMBERSHIP_H
#define SOFTNIC_HOST_MEMBERSHIP_H

#include "softnic/core/gids.h"

/*
 * Put the host in @group, on loopback and on @netdev_index unless that is 0, for as long as the
 * returned descriptor is open. Returns -errno on failure.
 */
int sn_membership_open(const struct in6_addr *group, uint16_t port, unsigned int netdev_index);

void sn_membership_hear_all(int udp_fd, bool hear);

#endif
