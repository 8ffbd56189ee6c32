/*
 * The host's rdma_cm ids, in memory that its processes share. That gives them one port space, and
 * tells the daemon who listens where, and what a killed process would have said to its peers. It
 * outlives any daemon.
 *
 * Three indexes spare each call a scan of all records. A process may be killed at any instruction,
 * so an index only names candidates, and the records themselves decide.
 */
#ifndef SOFTNIC_CORE_CM_REGISTRY_H
#define SOFTNIC_CORE_CM_REGISTRY_H

#include <stdatomic.h>

#include "softnic/core/gids.h"
#include "softnic/util/util.h"
#include "wire/cm.h"

enum {
	SN_REGISTRY_RECORDS = 1 << 16,
	SN_REGISTRY_PEER_SLOTS = 2 * SN_REGISTRY_RECORDS,
	/* The rest of an RTU, a DREQ, a DREP or a refusal without private data is zeros. */
	SN_TEARDOWN_MAD_BYTES = SN_MAD_HEADER_BYTES + 24,
	/* Like a QP number, a communication ID begins with its process's range. */
	SN_CM_ID_BLOCK_SHIFT = 22,
};

enum sn_record_flag {
	SN_RECORD_BOUND = 1 << 0,
	SN_RECORD_LISTENS = 1 << 1,
	SN_RECORD_SHARES_PORT = 1 << 2,
	SN_RECORD_ONE_FAMILY = 1 << 3,
	/* It listens on one address for a wildcard listener of another device, which has the port.
	 */
	SN_RECORD_SERVES_WILDCARD = 1 << 4,
	/* The address that it listens on is a GID, and not one that 127.0.0.1 stands for. */
	SN_RECORD_ON_GID = 1 << 5,
};

struct sn_binding {
	struct in6_addr ip;
	uint16_t space;
	uint16_t port;
};

/* The messages that the daemon sends, in this order, if the id's process ends. */
struct sn_teardown_mads {
	uint8_t count;
	uint8_t messages[2][SN_TEARDOWN_MAD_BYTES];
};

/* Only its owner writes it, and sets a flag after the fields that the flag vouches for. */
struct sn_record {
	_Atomic uint32_t local_id; /* 0 while the record is free */
	_Atomic uint32_t remote_id;
	_Atomic uint32_t flags;
	struct sn_binding binding;
	struct sn_route route;
	/* A kill may come at any instruction, so a new will is written beside the one in force. */
	_Atomic uint8_t in_force;
	struct sn_teardown_mads teardowns[2];
	uint32_t peer_slot; /* its place in the index by peer, if it has a remote ID */
	/* It stays on its port's list until it is bound again. Written under the registry's lock.
	 */
	_Atomic uint16_t listed_port; /* 0 if it is on none */
	_Atomic uint32_t next_on_port;
};

/* Zeroed, it is empty. The indexes name a record by its position plus 1, and none by 0. */
struct sn_registry {
	_Atomic uint32_t used; /* records from here on were never touched */
	struct sn_record records[SN_REGISTRY_RECORDS];
	_Atomic uint64_t claimed[SN_REGISTRY_RECORDS / 64]; /* a set bit means a record in use */
	_Atomic uint32_t first_on_port[UINT16_MAX + 1];
	_Atomic uint32_t by_peer[SN_REGISTRY_PEER_SLOTS]; /* with part of the peer's hash on top */
};

#define sn_registry_for_each(record, registry)                                               \
	for (struct sn_record * (record) = (registry)->records;                              \
	     (record) < (registry)->records + sn_min((registry)->used, SN_REGISTRY_RECORDS); \
	     (record)++)

static inline uint32_t sn_cm_id_block(uint32_t id)
{
	return id >> SN_CM_ID_BLOCK_SHIFT;
}

/* The range that the kernel steers the CM message @mad to. A request goes to 0, the daemon. */
uint32_t sn_cm_steering_block(const uint8_t mad[SN_MAD_BYTES]);

/* NULL if the registry is full. */
struct sn_record *sn_registry_claim(struct sn_registry *registry, uint32_t local_id);

/* Free @record. The daemon may repeat a release that its owner was killed in. */
void sn_registry_release(struct sn_registry *registry, struct sn_record *record);

/* Note the peer's @remote_id, which may be 0, and the @route to it. Neither changes once set. */
void sn_registry_set_peer(struct sn_registry *registry, struct sn_record *record,
			  uint32_t remote_id, const struct sn_route *route);

/* Give @record the @binding, whose port is not 0, and @flags. Needs the registry's lock. */
void sn_registry_bind(struct sn_registry *registry, struct sn_record *record,
		      const struct sn_binding *binding, unsigned int flags);

/* A walk over the records that may be bound to one port. Set @registry and @port to begin. */
struct sn_port_walk {
	struct sn_registry *registry;
	uint16_t port;
	struct sn_record *record;
	uint32_t steps;
};

/*
 * The next record of @walk, or NULL at its end. The caller checks the record's flags and binding.
 * Without the registry's lock, a record may come twice.
 */
struct sn_record *sn_port_walk_next(struct sn_port_walk *walk);

void sn_record_set_teardown(struct sn_record *record, const struct sn_teardown_mads *teardown_mads);

static inline const struct sn_teardown_mads *sn_record_teardown(const struct sn_record *record)
{
	return &record->teardowns[!!record->in_force];
}

/* Whether @other keeps an id that has these @flags from @binding. */
bool sn_record_conflicts(const struct sn_record *other, const struct sn_binding *binding,
			 unsigned int flags);

/* The local ID that @message, which came from @sender, is meant for; or 0. */
uint32_t sn_registry_find_addressee(struct sn_registry *registry,
				    const struct sn_cm_message *message,
				    const struct in6_addr *sender);

#endif
