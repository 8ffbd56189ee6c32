/* A hash table from 32-bit keys to pointers that are not NULL. Zeroed, it is empty. */
#ifndef SOFTNIC_UTIL_MAP_H
#define SOFTNIC_UTIL_MAP_H

#include "softnic/util/util.h"

struct sn_map_slot {
	uint32_t key;
	void *value;
};

struct sn_map {
	struct sn_map_slot *slots; /* a walk over all @capacity of them skips NULL values */
	uint32_t capacity;
	uint32_t count;
};

void *sn_map_get(const struct sn_map *map, uint32_t key);

/* @key must be absent. Returns 0 or ENOMEM. */
int sn_map_put(struct sn_map *map, uint32_t key, void *value);

/* The same, but if @key is present it gets the new @value, which cannot fail. */
int sn_map_set(struct sn_map *map, uint32_t key, void *value);

void sn_map_remove(struct sn_map *map, uint32_t key);
void sn_map_free(struct sn_map *map);

#endif
