/*
 * The ports of a switch, by the addresses of their devices. The table lies in memory that starts
 * zeroed and that all devices of the switch share. No lock guards it, and no entry is ever freed.
 */
#ifndef SOFTNIC_NETEM_SWITCH_TABLE_H
#define SOFTNIC_NETEM_SWITCH_TABLE_H

#include "softnic/core/gids.h"
#include "softnic/netem/switch.h"

enum {
	SN_SWITCH_PAIRS = 2048
};

struct sn_switch_entry {
	_Atomic uint64_t key; /* It is 0 until the entry is taken, and then stays. */
	/* If it is not 0, it is 1 more than the index of the entry that has this address's port. */
	_Atomic uint32_t alias;
	bool is_return_path;
	struct in6_addr addr;
	struct sn_switch_port port;
};

struct sn_switch_memory {
	/* For two processes on one device, which of them has sent to the other first. */
	_Atomic uint32_t first_senders[SN_SWITCH_PAIRS];
	struct sn_switch_entry entries[];
};

/* One process's view of the table. */
struct sn_switch_table {
	struct sn_switch_memory *memory;
	uint32_t capacity;
};

/* Return the table in the @len_bytes at @memory, which is aligned to a cache line. */
struct sn_switch_table sn_switch_table_at(void *memory, size_t len_bytes);

/*
 * Make all addresses of @gids lead to one port, and return its entry. With --netdev the addresses
 * of loopback are left out, because every host has them.
 */
struct sn_switch_entry *sn_switch_table_join(const struct sn_switch_table *table,
					     const struct sn_gid_table *gids);

/*
 * Return the port that leads to @addr. An address that no device has joined with gets a port of its
 * own, or shares another's if the table is full.
 */
struct sn_switch_port *sn_switch_table_port(const struct sn_switch_table *table,
					    const struct in6_addr *addr);

/*
 * Return the second port of @device. It carries one direction of the traffic that stays within the
 * device, so that two of its processes have a full-duplex link, as two hosts do.
 */
struct sn_switch_port *sn_switch_table_return_path(const struct sn_switch_table *table,
						   const struct sn_switch_entry *device);

/*
 * Return whether the holder of @from_block is the first to send between itself and the holder of
 * @to_block, both of which are on @device. A caller must keep the answer, because another pair may
 * replace the record.
 */
bool sn_switch_table_sends_first(const struct sn_switch_table *table,
				 const struct sn_switch_entry *device, uint32_t from_block,
				 uint32_t to_block);

#endif
