/*
 * A program may see a message and be killed before the ACK has left. Each pending ACK is therefore
 * also recorded in the host's shared memory, and the daemon sends those that a process leaves
 * there. A requester on the same host also reads them itself when the peer or the daemon is
 * stopped.
 */
#ifndef SOFTNIC_CORE_PORT_PENDING_ACKS_H
#define SOFTNIC_CORE_PORT_PENDING_ACKS_H

#include <stdatomic.h>

#include "softnic/core/gids.h"
#include "wire/packet.h"

struct sn_nic;
struct sn_qp;

enum {
	SN_PENDING_ACKS = 32
};

/*
 * One record. A process can be killed at any instruction, so the other fields change only while
 * @numbers is 0. Otherwise @numbers holds the ACK's PSN and MSN, and the @generation.
 */
struct sn_pending_ack {
	_Alignas(64) _Atomic uint64_t numbers;
	uint32_t dest_qpn;
	uint16_t generation; /* how often the record has been given to a QP */
	struct sn_route route;
};

/* The NIC's own view of its records. While it is zeroed, nothing is recorded. */
struct sn_pending_acks {
	struct sn_pending_ack *records;	    /* SN_PENDING_ACKS records in shared memory */
	struct sn_qp *qps[SN_PENDING_ACKS]; /* NULL for a record that has outlived its QP */
	uint32_t in_use;		    /* a bit for each record */
};

/*
 * Record that @qp has a pending ACK with @psn and @msn. If no record is free, nothing is recorded,
 * and sn_pending_acks_allow_delay() returns false.
 */
void sn_pending_acks_record(struct sn_qp *qp, uint32_t psn, uint32_t msn);

/*
 * Return whether the pending ACK of @qp may be held back, because it would reach the peer even if
 * this process were killed or stopped. Returns true if the NIC has no records at all.
 */
bool sn_pending_acks_allow_delay(const struct sn_qp *qp);

/* Detach @qp, which is being reset, from its record. The record stays until the ACK has left. */
void sn_pending_acks_detach(struct sn_qp *qp);

/* Free the records of the ACKs that have been sent. The link must not be holding a packet back. */
void sn_pending_acks_release(struct sn_nic *nic);

/*
 * Fill @ack and @route from the @record of another device. Needs no lock. Returns false if the
 * record is free or changed during the call.
 */
bool sn_pending_ack_read(const struct sn_pending_ack *record, struct sn_packet *ack,
			 struct sn_route *route);

#endif
