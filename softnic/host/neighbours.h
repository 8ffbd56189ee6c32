/* Asking the kernel whether a peer answers ARP, or IPv6's neighbour discovery. */
#ifndef SOFTNIC_HOST_NEIGHBOURS_H
#define SOFTNIC_HOST_NEIGHBOURS_H

#include "softnic/core/gids.h"

/* The first host on the way to a destination. */
struct sn_next_hop {
	struct in6_addr addr;
	bool is_router;
};

/*
 * Find the next hop of @route, which leads to another host, and wait up to @timeout_ms until the
 * kernel knows its link-layer address. If the kernel does not know it yet, an empty datagram to the
 * destination's discard port makes it ask.
 *
 * Returns 0, ENETUNREACH if the host has no route, or ETIMEDOUT. It also returns 0 if the kernel
 * cannot be asked, because that is no evidence against the peer.
 */
int sn_neighbour_resolve(const struct sn_route *route, unsigned int timeout_ms,
			 struct sn_next_hop *hop);

#endif
