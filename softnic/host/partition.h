/*
 * The peers from which faults have cut a device off. The device keeps this in the host's shared
 * memory, so that the daemon sends those peers nothing for it if its process is killed.
 */
#ifndef SOFTNIC_HOST_PARTITION_H
#define SOFTNIC_HOST_PARTITION_H

#include "softnic/util/util.h"
#include "wire/ip.h"

enum {
	SN_PARTITION_CUTS = 32
};

/* Only the device writes it, and the daemon reads it once the device has gone. */
struct sn_partition {
	bool is_port_down;
	uint32_t count;
	struct sn_cut {
		struct in6_addr peer; /* It is zero for all peers. */
		uint64_t from_ns, until_ns;
	} cuts[SN_PARTITION_CUTS];
};

/* Add @cut to @partition, unless that is full. */
static inline void sn_partition_add(struct sn_partition *partition, struct sn_cut cut)
{
	if (partition->count < SN_PARTITION_CUTS)
		partition->cuts[partition->count++] = cut;
}

/* Return whether @partition keeps a CM message from reaching @peer at @now_ns. */
static inline bool sn_partition_blocks(const struct sn_partition *partition,
				       const struct in6_addr *peer, uint64_t now_ns)
{
	for (uint32_t i = 0; i < sn_min(partition->count, SN_PARTITION_CUTS); i++) {
		const struct sn_cut *cut = &partition->cuts[i];

		if (now_ns >= cut->from_ns && now_ns < cut->until_ns &&
		    (IN6_IS_ADDR_UNSPECIFIED(&cut->peer) || sn_addr_equal(&cut->peer, peer)))
			return true;
	}
	return partition->is_port_down;
}

#endif
