/* A hash table of entries that are keyed by an address and a number. Zeroed, it is empty. */
#ifndef SOFTNIC_UTIL_ADDR_MAP_H
#define SOFTNIC_UTIL_ADDR_MAP_H

#include "softnic/util/map.h"
#include "wire/ip.h"

/* Part of what the table holds. */
struct sn_addr_entry {
	struct in6_addr addr;
	uint64_t number;
	struct sn_addr_entry *next; /* of the same hash */
};

struct sn_addr_map {
	struct sn_map chains;
	uint32_t count;
};

/* The 32-bit hash of a key. Keys that differ only in the low half of @number never share one. */
uint32_t sn_addr_hash(const struct in6_addr *addr, uint64_t number);

struct sn_addr_entry *sn_addr_map_get(const struct sn_addr_map *map, const struct in6_addr *addr,
				      uint64_t number);

/* The key of @entry must be absent. Returns 0 or ENOMEM. */
int sn_addr_map_put(struct sn_addr_map *map, struct sn_addr_entry *entry);

void sn_addr_map_remove(struct sn_addr_map *map, struct sn_addr_entry *entry);

static inline void sn_addr_map_free(struct sn_addr_map *map)
{
	sn_map_free(&map->chains);
}

#endif
