/* An address handle (AH), which holds the route of a datagram. */
#ifndef SOFTNIC_CORE_OBJECTS_AH_H
#define SOFTNIC_CORE_OBJECTS_AH_H

#include "softnic/core/objects/pd.h"
#include "softnic/core/objects/route.h"

/* The AH number that a receive reports if the PD has no AH for the sender. */
enum {
	SN_UNKNOWN_AHN = 0xffff
};

/*
 * If the profile shares AHs, a PD's AHs for one GID use one of these. A receive reports its number,
 * @ahn, as the slid.
 */
struct sn_shared_ah {
	struct sn_addr_entry entry;
	uint16_t ahn;
	uint32_t user_count;
};

struct sn_ah {
	struct sn_pd *pd;
	struct sn_route route;
	struct sn_group_name group;  /* if the route leads to a multicast group */
	struct sn_shared_ah *shared; /* NULL unless the profile shares AHs */
};

/*
 * Create @ah in @pd for the destination in @attr. Returns 0, ENOMEM at the device's limit or
 * without memory, or an errno of sn_route_resolve().
 */
int sn_ah_init(struct sn_ah *ah, struct sn_pd *pd, const struct ibv_ah_attr *attr);

/* Destroy @ah. Sends that were posted with it are not affected. */
void sn_ah_free(struct sn_ah *ah);

/* Return the number of the shared AH that @pd has for @addr, or SN_UNKNOWN_AHN. */
uint16_t sn_ah_number(const struct sn_pd *pd, const struct in6_addr *addr);

/* Return whether mlx5's driver takes the static_rate of @attr, or else set @why. */
bool sn_mlx5_validate_rate(const struct ibv_ah_attr *attr, struct sn_why *why);

#endif
