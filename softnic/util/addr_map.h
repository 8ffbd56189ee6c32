/* A hash table whose key is an IP address and a number. A zeroed table is empty. */
#ifndef SOFTNIC_UTIL_ADDR_MAP_H
#define SOFTNIC_UTIL_ADDR_MAP_H

#include "softnic/util/map.h"
#include "wire/ip.h"

/* The user embeds an entry in each object that the table holds. */
struct sn_addr_entry {
	struct in6_addr addr;
	uint64_t number;
	struct sn_addr_entry *next; /* the next entry with the same hash */
};

struct sn_addr_map {
	struct sn_map chains;
	uint32_t count;
};

/*
 * Return the 32-bit hash of a key. Two keys that differ only in the low 32 bits of @number never
 * have the same hash.
 */
uint32_t sn_addr_hash(const struct in6_addr *addr, uint64_t number);

/* Return the entry whose key is @addr and @number, or NULL if there is none. */
struct sn_addr_entry *sn_addr_map_get(const struct sn_addr_map *map, const struct in6_addr *addr,
				      uint64_t number);

/* Add @entry, whose key is set and is not in @map yet. Returns 0 or ENOMEM. */
int sn_addr_map_put(struct sn_addr_map *map, struct sn_addr_entry *entry);

/* Remove @entry, which must be in @map. */
void sn_addr_map_remove(struct sn_addr_map *map, struct sn_addr_entry *entry);

/* Free the memory of @map. The entries belong to the caller, and are not freed. */
static inline void sn_addr_map_free(struct sn_addr_map *map)
{
	sn_map_free(&map->chains);
}

#endif
