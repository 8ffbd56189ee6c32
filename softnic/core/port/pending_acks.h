/*
 * A program may see a message, and be killed before the ACK has left. So each ACK that is owed is
 * also written to the host's shared memory, and the daemon sends those that a process leaves there.
 * A local requester also reads them itself, when the process or the daemon is stopped.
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

/* A kill may come at any instruction, so the other fields change only while @numbers is 0. */
struct sn_pending_ack {
	_Alignas(64) _Atomic uint64_t
		numbers; /* the PSN, the MSN and a generation; 0 if nothing is owed */
	uint32_t dest_qpn;
	uint16_t generation; /* how often it was given to a QP */
	struct sn_route route;
};

/* The NIC's side, under its lock. Zeroed, it records nothing. */
struct sn_pending_acks {
	struct sn_pending_ack *records;	    /* SN_PENDING_ACKS of them, shared with the daemon */
	struct sn_qp *qps[SN_PENDING_ACKS]; /* NULL for a record that has outlived its QP */
	uint32_t in_use;		    /* a bit for each record */
};

/* Record the ACK that @qp now owes. If no record is free, that ACK may not be held back. */
void sn_pending_acks_record(struct sn_qp *qp, uint32_t psn, uint32_t msn);

/* Whether the ACK that @qp owes would reach its peer if this process were killed or stopped. */
bool sn_pending_acks_allow_delay(const struct sn_qp *qp);

/* Detach @qp, which is being reset, from its record. The record stays until the ACK has left. */
void sn_pending_acks_detach(struct sn_qp *qp);

/* Free the records of the ACKs that were sent. The link must hold no packet back any more. */
void sn_pending_acks_release(struct sn_nic *nic);

/* Fill @ack and @route from another process's @record. Returns false if it is free or changing. */
bool sn_pending_ack_read(const struct sn_pending_ack *record, struct sn_packet *ack,
			 struct sn_route *route);

#endif
