/*
 * The rules that say when a peer's silence counts as a loss. RC and SRD both use them.
 *
 * Hardware answers for a process that is stopped or starved, but our NIC waits together with its
 * process. Time alone is therefore no evidence that a packet to a peer on this host was lost.
 *
 * The evidence is a heartbeat. A device gives one on request, once it has emptied its receive
 * queues and sent its responses. A requester first asks the peer's device for a heartbeat, and then
 * its own device, because the response may lie unread there. Only then does the peer count as
 * silent. Neither a heartbeat nor the end of the peer's process counts while the daemon has yet to
 * pass on a packet of that peer, because that packet may be the response.
 *
 * A peer on another host can give no heartbeat, so it gets a minimum timeout.
 */
#ifndef SOFTNIC_CORE_PORT_LIVENESS_H
#define SOFTNIC_CORE_PORT_LIVENESS_H

#include "softnic/core/gids.h"

struct sn_nic;

enum sn_liveness_phase {
	SN_LIVENESS_UNASKED,
	SN_LIVENESS_ASKED_PEER,
	SN_LIVENESS_ASKED_SELF,
	SN_LIVENESS_SILENT
};

/* One liveness check, which covers the packets that had left when it began. Zero it to restart. */
struct sn_liveness {
	enum sn_liveness_phase phase;
	bool has_ended;	   /* the peer's process is gone */
	bool was_unlocked; /* the lock of the peer's QPN block was free at @checked_ns */
	uint64_t checked_ns;
	uint64_t ticket; /* identifies the heartbeat that is awaited */
};

/*
 * Liveness checks that follow each other for as long as a peer does not respond. It suits a
 * transport that gives up after a fixed time, and not after a number of retries. It starts zeroed.
 */
struct sn_liveness_monitor {
	struct sn_liveness check;
	uint64_t caught_up_ns; /* when the peer last responded, or was found to have read all */
	uint64_t polled_ns;    /* when sn_liveness_monitor_was_paused() was last called */
};

/*
 * Take the next step of the check @liveness on the device of this host that has the QP @peer_qpn.
 * Nothing announces a heartbeat, so the caller repeats this call from a timer.
 */
void sn_liveness_step(struct sn_nic *nic, struct sn_liveness *liveness, uint32_t peer_qpn);

/* Return whether the peer has had every packet, and all of its responses have been read. */
static inline bool sn_liveness_is_silent(const struct sn_liveness *liveness)
{
	return liveness->phase == SN_LIVENESS_SILENT;
}

/* Return whether the peer's process is gone, and all that it and the daemon sent has been read. */
static inline bool sn_liveness_has_ended(const struct sn_liveness *liveness)
{
	return liveness->has_ended && sn_liveness_is_silent(liveness);
}

/*
 * Return whether a timeout may count against the peer at the end of @route. For a peer on this host
 * it may only once the check @liveness has found the peer silent.
 */
static inline bool sn_liveness_timeout_counts(const struct sn_liveness *liveness,
					      const struct sn_route *route)
{
	return !route->is_on_host || sn_liveness_is_silent(liveness);
}

/*
 * Return how long the peer at the end of @route must be silent before a transport may give up,
 * whatever its own timeout is. Returns 0 for a peer on this host, and while a port is known to be
 * down, because the silence is then certain to be a loss.
 */
uint64_t sn_liveness_min_timeout_ns(struct sn_nic *nic, const struct sn_route *route);

/*
 * Return whether this host's own queues have delayed or dropped packets between the QP @qpn and the
 * QP @peer_qpn at the end of @route since the last call. Such a loss is not the network's, and must
 * cost no retry.
 *
 * The caller keeps *@seen between calls, starting from 0. Returns false for a peer on another host.
 */
bool sn_liveness_take_overload(struct sn_nic *nic, const struct sn_route *route, uint32_t qpn,
			       uint32_t peer_qpn, uint32_t *seen);

/* Record that the peer of @monitor has caught up at @now_ns, and restart the check. */
static inline void sn_liveness_monitor_restart(struct sn_liveness_monitor *monitor, uint64_t now_ns)
{
	monitor->caught_up_ns = now_ns;
	monitor->check = (struct sn_liveness){ 0 };
}

/*
 * Take the next step of @monitor on the QP @peer_qpn at the end of @route. Call it before each
 * resend.
 *
 * Returns false if the peer's process has ended. It does nothing and returns true for a peer on
 * another host.
 */
bool sn_liveness_monitor_step(struct sn_nic *nic, struct sn_liveness_monitor *monitor,
			      const struct sn_route *route, uint32_t peer_qpn);

/*
 * Return whether this process, or a peer on this host, has been stopped or behind for more than
 * two seconds. The caller then restarts its timeouts. While it waits for the peer, it must call
 * this function and sn_liveness_monitor_step() at least twice a second.
 */
bool sn_liveness_monitor_was_paused(const struct sn_nic *nic, struct sn_liveness_monitor *monitor,
				    const struct sn_route *route);

#endif
