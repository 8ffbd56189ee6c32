/* Both sides of the UDP service that maps a service address to a name. They need no lock. */
#ifndef FABRIC_PROV_COMMON_LOOKUP_H
#define FABRIC_PROV_COMMON_LOOKUP_H

#include "fabric_prov/common/name.h"

/* A query that has no response is repeated after this time. */
#define SF_LOOKUP_INTERVAL_MS 50

/*
 * If @name is a service address, replace it with the name of the endpoint that listens there.
 *
 * The call can block for the connect timeout. The caller must not hold a domain's lock, because the
 * endpoint that has to answer may belong to that domain. Returns 0, -FI_EADDRNOTAVAIL if nothing
 * answers, or the negative errno of a socket call.
 */
int sf_lookup_and_wait(struct sf_name *name);

/* Send one query to @service_addr from the UDP socket @fd. It may be lost like any datagram. */
void sf_lookup_send(int fd, const struct sf_name *service_addr);

/*
 * Read datagrams from the UDP socket @fd, and answer each query with @own_name. Returns true at a
 * response, which says that @service_addr is the endpoint @name. Returns false once the socket is
 * empty, or after 64 datagrams.
 */
bool sf_lookup_receive(int fd, const struct sf_name *own_name, struct sf_name *service_addr,
		       struct sf_name *name);

#endif
