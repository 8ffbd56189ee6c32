#include "softnic/core/objects/ah.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The last value of enum ibv_rate that Linux 6.12 knows, and which older headers lack. */
enum {
	RATE_800_GBPS = 23
};

static struct sn_shared_ah *find_shared(const struct sn_pd *pd, const struct in6_addr *addr)
{
	struct sn_addr_entry *entry = sn_addr_map_get(&pd->nic->shared_ahs, addr, (uintptr_t)pd);

	return entry ? sn_container_of(entry, struct sn_shared_ah, entry) : NULL;
}

uint16_t sn_ah_number(const struct sn_pd *pd, const struct in6_addr *addr)
{
	const struct sn_shared_ah *shared = find_shared(pd, addr);

	return shared ? shared->ahn : SN_UNKNOWN_AHN;
}

/* Create a shared AH. A number is free, as the AH has been counted. Returns NULL without memory. */
static struct sn_shared_ah *add_shared(struct sn_pd *pd, const struct in6_addr *addr)
{
	struct sn_nic *nic = pd->nic;
	struct sn_shared_ah *shared = malloc(sizeof(*shared));

	if (!shared)
		return NULL;
	*shared = (struct sn_shared_ah){ .entry = { .addr = *addr, .number = (uintptr_t)pd } };
	do
		shared->ahn = nic->next_ahn++ % nic->profile->max_ah;
	while (sn_map_get(&nic->ah_numbers, shared->ahn));
	if (!sn_map_put(&nic->ah_numbers, shared->ahn, shared) &&
	    !sn_addr_map_put(&nic->shared_ahs, &shared->entry))
		return shared;
	sn_map_remove(&nic->ah_numbers, shared->ahn);
	free(shared);
	return NULL;
}

static int count_ah(struct sn_ah *ah, struct sn_pd *pd)
{
	struct sn_nic *nic = pd->nic;

	ah->shared = find_shared(pd, &ah->route.dst);
	if (ah->shared)
		return 0;

	int err = sn_nic_count_object(nic, &nic->ah_count, nic->profile->max_ah, "AH");

	if (err || !nic->profile->shares_ahs)
		return err;
	ah->shared = add_shared(pd, &ah->route.dst);
	if (ah->shared)
		return 0;
	nic->ah_count--;
	return sn_refuse(nic, ENOMEM, "ibv_create_ah: out of memory");
}

bool sn_mlx5_validate_rate(const struct ibv_ah_attr *attr, struct sn_why *why)
{
	if (attr->static_rate == IBV_RATE_MAX ||
	    (attr->static_rate >= IBV_RATE_2_5_GBPS && attr->static_rate <= RATE_800_GBPS))
		return true;
	return sn_because(why,
			  "ah_attr.static_rate is %u, which is not a rate that the driver knows; 0 "
			  "means the port's rate",
			  attr->static_rate);
}

int sn_ah_init(struct sn_ah *ah, struct sn_pd *pd, const struct ibv_ah_attr *attr)
{
	struct sn_nic *nic = pd->nic;
	struct sn_why why;

	if (nic->profile->port.gid_table_len == 1 && attr->grh.sgid_index)
		return sn_refuse(nic, EINVAL, "ibv_create_ah: sgid_index is %u; the only GID is 0",
				 attr->grh.sgid_index);

	int err = sn_route_resolve(&ah->route, nic->gids, attr, &why);

	if (err)
		return sn_refuse(nic, err, "ibv_create_ah: %s", why.text);
	/* On InfiniBand, mlx5's library makes an AH without the kernel, and takes any rate. */
	if (nic->gids->port.gid_layout == SN_GIDS_CONNECTX && !sn_mlx5_validate_rate(attr, &why))
		return sn_refuse(nic, EINVAL, "ibv_create_ah: %s", why.text);
	if (!nic->profile->max_mcast_groups && sn_addr_is_multicast(&ah->route.dst))
		return sn_refuse(nic, EINVAL, "ibv_create_ah: the device has no multicast");
	err = count_ah(ah, pd);
	if (err)
		return err;
	if (ah->route.is_dead_end)
		sn_log_warn(nic, "ibv_create_ah: every datagram of this AH will be lost: %s",
			    why.text);
	sn_nic_set_ecn_field(nic, &ah->route);
	sn_route_check_lids(&nic->subject, &ah->route);
	/* Linux cannot send a TTL of 0, and 1 gets just as far. */
	if (nic->gids->port.gid_layout == SN_GIDS_CONNECTX && !ah->route.ttl)
		ah->route.ttl = sn_max(attr->grh.hop_limit, 1);
	if (ah->shared)
		ah->shared->user_count++;
	memcpy(&ah->group.mgid, attr->grh.dgid.raw, sizeof(ah->group.mgid));
	ah->group.mlid = attr->dlid;
	ah->pd = pd;
	pd->ah_count++;
	return 0;
}

void sn_ah_free(struct sn_ah *ah)
{
	struct sn_nic *nic = ah->pd->nic;

	ah->pd->ah_count--;
	if (ah->shared && --ah->shared->user_count)
		return;
	nic->ah_count--;
	if (!ah->shared)
		return;
	sn_map_remove(&nic->ah_numbers, ah->shared->ahn);
	sn_addr_map_remove(&nic->shared_ahs, &ah->shared->entry);
	free(ah->shared);
}
