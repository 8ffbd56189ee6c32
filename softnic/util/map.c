#include "softnic/util/map.h"

#include <errno.h>
#include <stdlib.h>

static uint32_t home_slot(const struct sn_map *map, uint32_t key)
{
	uint32_t hash = key * 0x9e3779b1U;

	return (uint64_t)hash * map->capacity >> 32;
}

/*
 * Return the slot that holds @key, or the empty slot where it belongs. The search ends because at
 * least half of the slots are empty.
 */
static struct sn_map_slot *find_slot(const struct sn_map *map, uint32_t key)
{
	uint32_t at = home_slot(map, key);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->slots[at];
}

void *sn_map_get(const struct sn_map *map, uint32_t key)
{
	return map->count ? find_slot(map, key)->value : NULL;
}

static int grow_map(struct sn_map *map)
{
	struct sn_map grown = { .capacity = sn_max(16, 2 * map->capacity), .count = map->count };

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return ENOMEM;
	for (uint32_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*find_slot(&grown, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = grown;
	return 0;
}

int sn_map_put(struct sn_map *map, uint32_t key, void *value)
{
	if (map->count >= map->capacity / 2 && grow_map(map))
		return ENOMEM;
	*find_slot(map, key) = (struct sn_map_slot){ key, value };
	map->count++;
	return 0;
}

int sn_map_set(struct sn_map *map, uint32_t key, void *value)
{
	if (!sn_map_get(map, key))
		return sn_map_put(map, key, value);
	find_slot(map, key)->value = value;
	return 0;
}

void sn_map_remove(struct sn_map *map, uint32_t key)
{
	if (!sn_map_get(map, key))
		return;

	uint32_t mask = map->capacity - 1;
	uint32_t hole = find_slot(map, key) - map->slots;

	/* Move back each later entry whose search would now stop at the hole. */
	for (uint32_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		if (((at - home_slot(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
}

void sn_map_free(struct sn_map *map)
{
	free(map->slots);
	*map = (struct sn_map){ 0 };
}
