/* From a program's address vector to the route that its packets take, and back. */
#ifndef SOFTNIC_CORE_OBJECTS_ROUTE_H
#define SOFTNIC_CORE_OBJECTS_ROUTE_H

#include <infiniband/verbs.h>

#include "softnic/core/gids.h"
#include "softnic/util/log.h"

/*
 * Set *@route to the route that @attr describes, from the device whose GIDs are @table.
 *
 * Returns 0, EINVAL if a field of @attr is wrong, ENODATA if a ConnectX profile finds the source
 * GID empty, or ENETUNREACH if the device cannot reach the destination. A failure has its cause in
 * @why. InfiniBand accepts a destination that no port has. The result is then 0, the route is a
 * dead end, and @why has the cause.
 */
int sn_route_resolve(struct sn_route *route, const struct sn_gid_table *table,
		     const struct ibv_ah_attr *attr, struct sn_why *why);

/*
 * Set *@route to lead from @source, an address in @table, to the IP address @dst. Returns 0, EINVAL
 * if the two addresses do not fit together, or ENETUNREACH. A failure has its cause in @why.
 */
int sn_route_to_ip(struct sn_route *route, const struct sn_gid_table *table,
		   const struct sn_gid *source, const struct in6_addr *dst, struct sn_why *why);

/*
 * Return the address vector that leads from the InfiniBand port of @table to the port at the IPv4
 * address @dst. It has a GRH only if the port requires one, or if the LID alone would not do.
 */
struct ibv_ah_attr sn_ib_path_to(const struct sn_gid_table *table, const struct in6_addr *dst);

/*
 * Return the src_path_bits with which an InfiniBand path leaves from @source, an entry of @table.
 * They are 0 for the port's first address.
 */
uint8_t sn_ib_path_bits_of(const struct sn_gid_table *table, const struct sn_gid *source);

/* Warn about @subject if the InfiniBand port at the end of @route has the LID of our port. */
void sn_route_check_lids(const struct sn_subject *subject, const struct sn_route *route);

#endif
