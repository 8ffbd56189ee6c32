/*
 * Why a responder refused or dropped a packet. A NAK carries only a code, so each process also
 * leaves its latest reasons in the host's shared memory, where a local requester finds them.
 */
#ifndef SOFTNIC_CORE_PORT_NAK_REASONS_H
#define SOFTNIC_CORE_PORT_NAK_REASONS_H

#include <stdatomic.h>

#include "softnic/core/gids.h"
#include "softnic/core/qpn.h"
#include "softnic/util/log.h"

struct sn_nic;

enum {
	SN_NAK_REASONS_PER_BLOCK = 4,
	SN_NAK_REASON_WORDS = sizeof(struct sn_why) / sizeof(uint64_t)
};

/* Only its range's holder writes it. A reader takes the text if @about is the same after it. */
struct sn_nak_reason {
	_Atomic uint64_t about; /* the packet's dest_qpn and PSN; 0 while it is written */
	_Atomic uint64_t words[SN_NAK_REASON_WORDS];
};

struct sn_nak_reasons {
	struct sn_nak_reason of[SN_QPN_BLOCKS][SN_NAK_REASONS_PER_BLOCK];
};

/* Do this before the answer leaves. */
void sn_nak_reason_publish(struct sn_nic *nic, uint32_t qpn, uint32_t psn,
			   const struct sn_why *why);

/* Whether @qpn, at the end of @route, left a reason for one of the @count PSNs from @psn. */
bool sn_nak_reason_find(const struct sn_nic *nic, const struct sn_route *route, uint32_t qpn,
			uint32_t psn, uint32_t count, struct sn_why *why);

#endif
