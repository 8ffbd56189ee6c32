#include "softnic/netem/switch_table.h"

#include "softnic/core/qpn.h"
#include "softnic/util/addr_key.h"

struct sn_switch_table sn_switch_table_at(void *memory, size_t len_bytes)
{
	size_t entries_bytes = len_bytes - sizeof(struct sn_switch_memory);

	return (struct sn_switch_table){ memory, entries_bytes / sizeof(struct sn_switch_entry) };
}

static struct sn_switch_entry *find_or_add_entry(const struct sn_switch_table *table,
						 const struct in6_addr *addr, bool is_return_path)
{
	uint64_t key = sn_addr_key(addr, is_return_path);
	uint32_t first = key % table->capacity;

	for (uint32_t i = 0; i < table->capacity; i++) {
		struct sn_switch_entry *entry =
			&table->memory->entries[(first + i) % table->capacity];
		uint64_t found = entry->key;

		if (!found && atomic_compare_exchange_strong(&entry->key, &found, key)) {
			entry->addr = *addr;
			entry->is_return_path = is_return_path;
			return entry;
		}
		if (found == key)
			return entry;
	}
	return &table->memory->entries[first];
}

struct sn_switch_entry *sn_switch_table_join(const struct sn_switch_table *table,
					     const struct sn_gid_table *gids)
{
	struct sn_switch_entry *device = find_or_add_entry(table, &gids->gids[0].addr, false);

	device->alias = 0;
	for (unsigned int i = 1; i < gids->count; i++) {
		const struct in6_addr *addr = &gids->gids[i].addr;

		if (sn_gids_is_used(gids, i) && !(gids->netdev_index && sn_addr_is_loopback(addr)))
			find_or_add_entry(table, addr, false)->alias =
				device - table->memory->entries + 1;
	}
	return device;
}

struct sn_switch_port *sn_switch_table_port(const struct sn_switch_table *table,
					    const struct in6_addr *addr)
{
	struct sn_switch_entry *entry = find_or_add_entry(table, addr, false);
	uint32_t alias = entry->alias;

	return alias ? &table->memory->entries[(alias - 1) % table->capacity].port : &entry->port;
}

struct sn_switch_port *sn_switch_table_return_path(const struct sn_switch_table *table,
						   const struct sn_switch_entry *device)
{
	return &find_or_add_entry(table, &device->addr, true)->port;
}

bool sn_switch_table_sends_first(const struct sn_switch_table *table,
				 const struct sn_switch_entry *device, uint32_t from_block,
				 uint32_t to_block)
{
	uint32_t pair = sn_min(from_block, to_block) * SN_QPN_BLOCKS + sn_max(from_block, to_block);
	_Atomic uint32_t *record =
		&table->memory->first_senders[sn_addr_key(&device->addr, pair) % SN_SWITCH_PAIRS];
	uint32_t claim = pair << 1 | (from_block < to_block), found = *record;

	while (found >> 1 != pair)
		if (atomic_compare_exchange_weak(record, &found, claim))
			return true;
	return found == claim;
}
