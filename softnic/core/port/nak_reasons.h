/*
 * Why a responder rejected or dropped a packet. A NAK carries only a code, and a dropped packet
 * gets no NAK at all. Each device therefore leaves its latest reasons in the host's shared memory,
 * where a requester on the same host finds them.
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

/*
 * Only the device that holds the QPN block writes a reason. A reader may trust the text if @about
 * is the same before and after it has copied the text.
 */
struct sn_nak_reason {
	_Atomic uint64_t about; /* the packet's dest_qpn and PSN; 0 while it is written */
	_Atomic uint64_t words[SN_NAK_REASON_WORDS];
};

struct sn_nak_reasons {
	struct sn_nak_reason of[SN_QPN_BLOCKS][SN_NAK_REASONS_PER_BLOCK];
};

/*
 * Publish @why as the reason why the packet @psn to our QP @qpn was rejected or dropped. Call it
 * before the NAK leaves. It does nothing if the NIC has no shared memory.
 */
void sn_nak_reason_publish(struct sn_nic *nic, uint32_t qpn, uint32_t psn,
			   const struct sn_why *why);

/*
 * Do as sn_nak_reason_publish() does, for a packet whose addresses or P_Key do not fit those of the
 * QP. Such a reason is the whole cause, so the requester need not guess at others.
 */
void sn_nak_reason_publish_mismatch(struct sn_nic *nic, uint32_t qpn, uint32_t psn,
				    const struct sn_why *why);

/*
 * Look for a reason that the QP @qpn, at the end of @route, has published for one of the @count
 * PSNs from @psn on. Returns true with the reason in @why, or false if there is none or the peer is
 * on another host.
 */
bool sn_nak_reason_find(const struct sn_nic *nic, const struct sn_route *route, uint32_t qpn,
			uint32_t psn, uint32_t count, struct sn_why *why);

/* Return whether the reason that sn_nak_reason_find() has just found for @qpn is a mismatch. */
bool sn_nak_reason_is_mismatch(const struct sn_nic *nic, uint32_t qpn);

#endif
