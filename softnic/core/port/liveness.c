#include "softnic/core/port/liveness.h"

#include "softnic/core/nic.h"

#define LOCK_CHECK_NS SN_SECOND_NS

/* A check on a running peer takes three steps, which fit in this time. */
#define PAUSE_NS (2 * SN_SECOND_NS)

/*
 * The daemon frees a QPN block after it has sent the pending ACKs of a process that has ended. But
 * the daemon may be missing, or a bare clone() may keep the connection to it open. A block
 * therefore also counts as free if its lock is free at two checks in a row. Testing the lock costs
 * a system call, so the checks are a second apart.
 */
static bool has_process_ended(struct sn_nic *nic, struct sn_liveness *liveness, uint32_t qpn_block)
{
	struct sn_heartbeat heartbeat = nic->ops->read_heartbeat(nic, qpn_block);

	if (!heartbeat.is_leased)
		return true;
	if (heartbeat.is_relaying)
		return false;
	if (!liveness->checked_ns)
		liveness->checked_ns = nic->now_ns;
	if (nic->now_ns - liveness->checked_ns < LOCK_CHECK_NS)
		return false;

	bool was_unlocked = liveness->was_unlocked;

	liveness->checked_ns = nic->now_ns;
	liveness->was_unlocked = !sn_nic_is_block_held(nic, qpn_block);
	return was_unlocked && liveness->was_unlocked;
}

static void ask_for_heartbeat(struct sn_nic *nic, struct sn_liveness *liveness, uint32_t qpn_block,
			      enum sn_liveness_phase phase)
{
	liveness->ticket = nic->ops->request_heartbeat(nic, qpn_block);
	liveness->phase = phase;
}

static bool has_heartbeat(struct sn_nic *nic, const struct sn_liveness *liveness,
			  uint32_t qpn_block)
{
	struct sn_heartbeat heartbeat = nic->ops->read_heartbeat(nic, qpn_block);

	return heartbeat.ticket >= liveness->ticket && !heartbeat.is_relaying;
}

void sn_liveness_step(struct sn_nic *nic, struct sn_liveness *liveness, uint32_t peer_qpn)
{
	uint32_t qpn_block = sn_qpn_block(peer_qpn);

	if (!liveness->has_ended && has_process_ended(nic, liveness, qpn_block)) {
		liveness->has_ended = true;
		ask_for_heartbeat(nic, liveness, nic->qpn_block, SN_LIVENESS_ASKED_SELF);
	} else if (liveness->phase == SN_LIVENESS_UNASKED) {
		ask_for_heartbeat(nic, liveness, qpn_block, SN_LIVENESS_ASKED_PEER);
	} else if (liveness->phase == SN_LIVENESS_ASKED_PEER) {
		if (has_heartbeat(nic, liveness, qpn_block))
			ask_for_heartbeat(nic, liveness, nic->qpn_block, SN_LIVENESS_ASKED_SELF);
	} else if (has_heartbeat(nic, liveness, nic->qpn_block)) {
		liveness->phase = SN_LIVENESS_SILENT;
	}
}

uint64_t sn_liveness_min_timeout_ns(struct sn_nic *nic, const struct sn_route *route)
{
	return route->is_on_host || sn_nic_is_path_down(nic, route) ? 0 : nic->min_timeout_ns;
}

bool sn_liveness_take_overload(struct sn_nic *nic, const struct sn_route *route, uint32_t qpn,
			       uint32_t peer_qpn, uint32_t *seen)
{
	uint32_t before = *seen;

	if (route->is_on_host)
		*seen = nic->ops->count_overloads(nic, qpn, sn_qpn_block(peer_qpn));
	return *seen != before;
}

bool sn_liveness_monitor_step(struct sn_nic *nic, struct sn_liveness_monitor *monitor,
			      const struct sn_route *route, uint32_t peer_qpn)
{
	if (!route->is_on_host)
		return true;
	sn_liveness_step(nic, &monitor->check, peer_qpn);
	if (sn_liveness_has_ended(&monitor->check)) {
		monitor->check = (struct sn_liveness){ 0 };
		return false;
	}
	if (sn_liveness_is_silent(&monitor->check))
		sn_liveness_monitor_restart(monitor, nic->now_ns);
	return true;
}

bool sn_liveness_monitor_was_paused(const struct sn_nic *nic, struct sn_liveness_monitor *monitor,
				    const struct sn_route *route)
{
	bool was_self_paused = nic->now_ns - monitor->polled_ns > PAUSE_NS;

	monitor->polled_ns = nic->now_ns;
	return was_self_paused ||
	       (route->is_on_host && nic->now_ns - monitor->caught_up_ns > PAUSE_NS);
}
