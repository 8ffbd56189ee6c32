/* An address handle, and the check of an address vector that connected QPs share with it. */
#ifndef SOFTNIC_CORE_OBJECTS_AH_H
#define SOFTNIC_CORE_OBJECTS_AH_H

#include "softnic/core/objects/pd.h"

/* The AH number that a receive reports if the PD has no AH for the sender. */
enum {
	SN_UNKNOWN_AHN = 0xffff
};

/* On EFA, a PD's AHs for one GID are one, with a number that receives report as their slid. */
struct sn_shared_ah {
	struct sn_addr_entry entry;
	uint16_t ahn;
	uint32_t user_count;
};

struct sn_ah {
	struct sn_pd *pd;
	struct sn_route route;
	struct sn_shared_ah *shared; /* only on EFA */
};

/*
 * Set *@route to the route that @attr describes, from the device whose GIDs are @table. Returns 0,
 * EINVAL if a field of @attr is wrong, or ENETUNREACH if the device cannot reach the destination. A
 * failure has its cause in @why.
 */
int sn_route_resolve(struct sn_route *route, const struct sn_gid_table *table,
		     const struct ibv_ah_attr *attr, struct sn_why *why);

/* Returns 0 or an errno. */
int sn_ah_init(struct sn_ah *ah, struct sn_pd *pd, const struct ibv_ah_attr *attr);
void sn_ah_free(struct sn_ah *ah);

/* SN_UNKNOWN_AHN if @pd has no AH for @addr. */
uint16_t sn_ah_number(const struct sn_pd *pd, const struct in6_addr *addr);

#endif
