#include "softnic/util/addr_map.h"

#include <errno.h>

uint32_t sn_addr_hash(const struct in6_addr *addr, uint64_t number)
{
	const uint32_t prime = 0x01000193;
	uint32_t bits = (uint32_t)number * prime ^ number >> 32;

	for (int i = 0; i < 4; i++)
		bits = bits * prime ^ addr->s6_addr32[i];
	return bits;
}

struct sn_addr_entry *sn_addr_map_get(const struct sn_addr_map *map, const struct in6_addr *addr,
				      uint64_t number)
{
	struct sn_addr_entry *entry = sn_map_get(&map->chains, sn_addr_hash(addr, number));

	while (entry && !(entry->number == number && sn_addr_equal(&entry->addr, addr)))
		entry = entry->next;
	return entry;
}

int sn_addr_map_put(struct sn_addr_map *map, struct sn_addr_entry *entry)
{
	uint32_t key = sn_addr_hash(&entry->addr, entry->number);
	struct sn_addr_entry *first = sn_map_get(&map->chains, key);

	entry->next = first ? first->next : NULL;
	if (first)
		first->next = entry;
	else if (sn_map_put(&map->chains, key, entry))
		return ENOMEM;
	map->count++;
	return 0;
}

void sn_addr_map_remove(struct sn_addr_map *map, struct sn_addr_entry *entry)
{
	uint32_t key = sn_addr_hash(&entry->addr, entry->number);
	struct sn_addr_entry *before = sn_map_get(&map->chains, key);

	map->count--;
	if (before == entry) {
		sn_map_remove(&map->chains, key);
		/* This reuses the slot that was just freed, so it cannot fail. */
		if (entry->next)
			sn_map_put(&map->chains, key, entry->next);
		return;
	}
	while (before->next != entry)
		before = before->next;
	before->next = entry->next;
}
