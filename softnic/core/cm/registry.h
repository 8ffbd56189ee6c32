/*
 * The registry has a record for each rdma_cm id on the host, in the host's shared memory. It gives
 * all devices one port space. It also tells the daemon which device listens on a port, and which
 * teardown MADs (management datagrams) to send to the peers of a process that was killed. It
 * outlives any daemon.
 *
 * Three indexes save each call from scanning all records. A process may be killed at any
 * instruction, so an index only gives candidates, and the reader checks the record itself.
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
	/* An RTU, DREQ, DREP or rejection without private data has only zeros after these bytes. */
	SN_TEARDOWN_MAD_BYTES = SN_MAD_HEADER_BYTES + 24,
	/* Like a QP number, a communication ID has its device's QPN block in its top bits. */
	SN_CM_ID_BLOCK_SHIFT = 22,
};

enum sn_record_flag {
	SN_RECORD_BOUND = 1 << 0,
	SN_RECORD_LISTENS = 1 << 1,
	SN_RECORD_REUSEADDR = 1 << 2,
	SN_RECORD_AFONLY = 1 << 3,
	/* The id listens on one address for a wildcard listener of another device. */
	SN_RECORD_SERVES_WILDCARD = 1 << 4,
	/* The id listens on a GID, and not on an address that 127.0.0.1 stands for. */
	SN_RECORD_ON_GID = 1 << 5,
};

struct sn_binding {
	struct in6_addr ip;
	uint16_t space;
	uint16_t port;
	uint32_t ifindex; /* the interface of a link-local address, which several may have; or 0 */
};

/* The messages that the daemon sends, in this order, if the id's process ends. */
struct sn_teardown_mads {
	uint8_t count;
	uint8_t messages[2][SN_TEARDOWN_MAD_BYTES];
};

/*
 * The record of one id. Only the id's process writes it, or the daemon once that has ended. Readers
 * take no lock, so a flag is set after the fields that it makes valid.
 */
struct sn_record {
	_Atomic uint32_t local_id; /* 0 while the record is free */
	_Atomic uint32_t remote_id;
	_Atomic uint32_t flags;
	struct sn_binding binding;
	struct sn_route route;
	/* New MADs go in the unused element of @teardowns, and one store then makes it current. */
	_Atomic uint8_t current_teardown;
	struct sn_teardown_mads teardowns[2];
	uint32_t peer_slot; /* its slot in @by_peer, if it has a remote ID */
	/* It stays on a port's list until it is next bound. The registry's lock guards this. */
	_Atomic uint16_t listed_port; /* 0 if it is on no list */
	_Atomic uint32_t next_on_port;
};

/* A zeroed registry is empty. An index holds a record's position plus 1, or 0 for no record. */
struct sn_registry {
	_Atomic uint32_t used; /* records from here on were never touched */
	struct sn_record records[SN_REGISTRY_RECORDS];
	_Atomic uint64_t claimed[SN_REGISTRY_RECORDS / 64]; /* a set bit means a record in use */
	_Atomic uint32_t first_on_port[UINT16_MAX + 1];
	_Atomic uint32_t by_peer[SN_REGISTRY_PEER_SLOTS]; /* with part of the peer's hash on top */
};

/* Loop over every record that has ever been used, including those that are free now. */
#define sn_registry_for_each(record, registry)                                               \
	for (struct sn_record * (record) = (registry)->records;                              \
	     (record) < (registry)->records + sn_min((registry)->used, SN_REGISTRY_RECORDS); \
	     (record)++)

/* Return the QPN block of the device that made the communication ID @id. */
static inline uint32_t sn_cm_id_block(uint32_t id)
{
	return id >> SN_CM_ID_BLOCK_SHIFT;
}

/*
 * Return the QPN block to which the kernel steers the CM message @mad. For a request that is 0,
 * which stands for the daemon.
 */
uint32_t sn_cm_steering_block(const uint8_t mad[SN_MAD_BYTES]);

/* Claim a record for @local_id, which is not 0. Needs no lock. Returns NULL if none is free. */
struct sn_record *sn_registry_claim(struct sn_registry *registry, uint32_t local_id);

/*
 * Free @record and its teardown MADs. Needs no lock. The daemon may call this again for a record
 * whose process was killed in the middle of the call.
 */
void sn_registry_release(struct sn_registry *registry, struct sn_record *record);

/*
 * Store in @record the @route to its peer and the peer's @remote_id, which is 0 while it is
 * unknown, and index the record by them. Later calls must give the same values. Needs no lock.
 */
void sn_registry_set_peer(struct sn_registry *registry, struct sn_record *record,
			  uint32_t remote_id, const struct sn_route *route);

/*
 * Give @record the @binding, whose port is not 0, and replace its flags by @flags and
 * SN_RECORD_BOUND. This checks for no conflict. The caller holds the registry's lock.
 */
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
 * Advance @walk and return its record, or NULL at the end. The record may be free or bound
 * elsewhere, so the caller checks its flags and its binding. Without the registry's lock, a record
 * may be returned twice.
 */
struct sn_record *sn_port_walk_next(struct sn_port_walk *walk);

/* Replace the teardown MADs of @record. A process that is killed here leaves the old or the new. */
void sn_record_set_teardown(struct sn_record *record, const struct sn_teardown_mads *teardown_mads);

/* Return the teardown MADs that are current in @record. */
static inline const struct sn_teardown_mads *sn_record_teardown(const struct sn_record *record)
{
	return &record->teardowns[!!record->current_teardown];
}

/* Whether the record @other prevents an id with the record flags @flags from having @binding. */
bool sn_record_conflicts(const struct sn_record *other, const struct sn_binding *binding,
			 unsigned int flags);

/*
 * Return the communication ID of the id that @message, which came from @sender, is for. For a new
 * request that is the listener. Returns 0 if there is none. An ID that the message itself gives is
 * returned unchecked. @ifindex is the interface by which the message came from another host, or 0.
 * Needs no lock.
 */
uint32_t sn_registry_find_addressee(struct sn_registry *registry,
				    const struct sn_cm_message *message,
				    const struct in6_addr *sender, unsigned int ifindex);

#endif
