/* A hash table from 32-bit keys to pointers, which must not be NULL. A zeroed table is empty. */
#ifndef SOFTNIC_UTIL_MAP_H
#define SOFTNIC_UTIL_MAP_H

#include "softnic/util/util.h"

struct sn_map_slot {
	uint32_t key;
	void *value;
};

struct sn_map {
	struct sn_map_slot *slots; /* there are @capacity slots; an empty one has a NULL value */
	uint32_t capacity;
	uint32_t count;
};

/* Return the value of @key, or NULL if @key is absent. */
void *sn_map_get(const struct sn_map *map, uint32_t key);

/* Add @key, which must be absent, with @value. Returns 0 or ENOMEM. */
int sn_map_put(struct sn_map *map, uint32_t key, void *value);

/* Give @key the value @value. Returns 0 or ENOMEM, and cannot fail if @key is present. */
int sn_map_set(struct sn_map *map, uint32_t key, void *value);

/* Remove @key if it is present. Other entries may move to different slots. */
void sn_map_remove(struct sn_map *map, uint32_t key);

/* Free the slots of @map, and leave it empty. The values are not freed. */
void sn_map_free(struct sn_map *map);

#endif
