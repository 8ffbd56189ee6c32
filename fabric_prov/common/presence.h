/*
 * Tells whether a link on this host still exists. RC cannot tell a dead process from a pulled
 * cable, but each link holds an abstract Unix socket, which ends with its process. These functions
 * need no lock.
 */
#ifndef FABRIC_PROV_COMMON_PRESENCE_H
#define FABRIC_PROV_COMMON_PRESENCE_H

#include "fabric_prov/common/name.h"

enum sf_presence {
	SF_PRESENCE_UNKNOWN,
	SF_PRESENT,
	SF_ABSENT, /* The link has closed, or is in another network namespace or on another host. */
};

/* Return a socket that shows the link @name as present until it is closed, or -1. */
int sf_presence_announce(const struct sf_name *name);

/* Look for the link that carries the endpoint @name. */
enum sf_presence sf_presence_of(const struct sf_name *name);

#endif
