/*
 * Whether a local peer's silence means anything. Hardware answers for a process that is stopped or
 * starved, but our NIC waits with its process. So time alone is no evidence of a loss.
 *
 * The evidence is a heartbeat. A process gives one when it is asked, once it has emptied its
 * receive queues and sent its answers. A requester first asks the peer for a heartbeat, and then
 * its own process, because the answer may lie unread there. Only then is the peer silent.
 */
#ifndef SOFTNIC_CORE_PORT_LIVENESS_H
#define SOFTNIC_CORE_PORT_LIVENESS_H

#include <stdbool.h>
#include <stdint.h>

struct sn_nic;

enum sn_liveness_phase {
	SN_LIVENESS_UNASKED,
	SN_LIVENESS_ASKED_PEER,
	SN_LIVENESS_ASKED_SELF,
	SN_LIVENESS_SILENT
};

/* One inquiry, about the packets that had left when it began. Zero it to begin another. */
struct sn_liveness {
	enum sn_liveness_phase phase;
	bool has_ended;	   /* the peer's process is gone */
	bool was_unlocked; /* at @checked_ns */
	uint64_t checked_ns;
	uint64_t ticket; /* of the heartbeat that is awaited */
};

/*
 * Take the next step of @inquiry about the local process that has the QP @peer_qpn. Nothing
 * announces a heartbeat, so the caller repeats this from a timer.
 */
void sn_liveness_step(struct sn_nic *nic, struct sn_liveness *inquiry, uint32_t peer_qpn);

/* Whether the peer has had every packet, and all that it answered has been read. */
static inline bool sn_liveness_is_silent(const struct sn_liveness *inquiry)
{
	return inquiry->phase == SN_LIVENESS_SILENT;
}

/* Whether the peer's process is gone, and all that it and the daemon answered has been read. */
static inline bool sn_liveness_has_ended(const struct sn_liveness *inquiry)
{
	return inquiry->has_ended && sn_liveness_is_silent(inquiry);
}

/*
 * Whether this host's own queues have delayed or dropped packets between the QP @qpn and the local
 * QP @peer_qpn since the last call. The caller keeps *@seen between calls, starting from 0.
 */
bool sn_liveness_take_overload(struct sn_nic *nic, uint32_t qpn, uint32_t peer_qpn, uint32_t *seen);

#endif
