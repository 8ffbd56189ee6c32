/* The timer of EFA's requester: when a chunk is resent, and when a path fails. */
#include "softnic/core/efa/diagnosis.h"

/* With this, the chunks that time out in one instant cut cwnd once, even before an RTT is known. */
#define CUT_SLACK_NS 1

/* Time in which this process or its peer was stopped or behind counts against no chunk. */
static void restart_timeouts(struct sn_qp *qp, struct sn_srd_path *path)
{
	for (int slot = 0; slot < SN_SRD_SLOTS; slot++)
		path->slots[slot].begun_ns = qp->nic->now_ns;
}

/* Fail every request of @path if @chunk has timed out. Returns whether it has. */
static bool fail_if_timed_out(struct sn_qp *qp, struct sn_srd_path *path,
			      const struct sn_srd_chunk *chunk)
{
	enum sn_srd_outcome outcome =
		path->ever_answered ? SN_SRD_UNRESPONSIVE : SN_SRD_UNREACHABLE;

	/* Asking for the minimum timeout may cost a system call. */
	if (qp->nic->now_ns - chunk->begun_ns < SN_SRD_TIMEOUT_NS)
		return false;

	uint64_t timeout_ns =
		sn_max(SN_SRD_TIMEOUT_NS, sn_liveness_min_timeout_ns(qp->nic, &path->route));

	if (qp->nic->now_ns - chunk->begun_ns < timeout_ns)
		return false;
	sn_srd_explain_timeout(qp, chunk->request, outcome, timeout_ns);
	sn_srd_fail_path(qp, path, outcome);
	return true;
}

/*
 * Fail every request of @path if the peer's process has ended, and return whether it has. A real
 * device would outlive the process, and answer that the QP does not exist.
 */
static bool fail_if_peer_ended(struct sn_qp *qp, struct sn_srd_path *path,
			       const struct sn_srd_chunk *chunk)
{
	if (sn_liveness_monitor_step(qp->nic, &path->liveness, &path->route, path->qpn))
		return false;
	sn_srd_explain_ended_peer(qp, chunk->request);
	sn_srd_fail_path(qp, path, SN_SRD_BAD_QPN);
	return true;
}

static void queue_resend(struct sn_qp *qp, struct sn_srd_path *path, unsigned int slot)
{
	qp->nic->counters.timeouts++;
	path->slots[slot].unsent = path->slots[slot].fragments;
	path->sending_slots |= 1U << slot;
	sn_congestion_cut(&path->congestion, qp->nic->now_ns, CUT_SLACK_NS);
}

/* Return whether @at_ns has come. If it has not, set the QP's timer to fire by then. */
static bool is_due_or_arm(struct sn_qp *qp, uint64_t at_ns)
{
	if (at_ns > qp->nic->now_ns)
		sn_timer_fire_by(&qp->nic->timers, &qp->timer, at_ns);
	return at_ns <= qp->nic->now_ns;
}

static void run_path_timers(struct sn_qp *qp, struct sn_srd_path *path)
{
	bool has_checked_peer = false;

	if (sn_liveness_monitor_was_paused(qp->nic, &path->liveness, &path->route))
		restart_timeouts(qp, path);
	for (uint32_t left = path->open_slots; left; left &= left - 1) {
		unsigned int slot = __builtin_ctz(left);
		const struct sn_srd_chunk *chunk = &path->slots[slot];

		if (fail_if_timed_out(qp, path, chunk))
			return;
		if (chunk->unsent || !is_due_or_arm(qp, chunk->resend_at_ns))
			continue;
		if (!has_checked_peer && fail_if_peer_ended(qp, path, chunk))
			return;
		has_checked_peer = true;
		queue_resend(qp, path, slot);
	}
	if (!sn_list_is_empty(&path->delayed) && is_due_or_arm(qp, path->delayed_until_ns))
		sn_srd_requeue(path, &path->delayed);
	if (!sn_list_is_empty(&path->rnr_waiting) && is_due_or_arm(qp, path->rnr_until_ns))
		sn_srd_requeue(path, &path->rnr_waiting);
}

void sn_srd_on_timer(struct sn_qp *qp)
{
	if (!sn_qp_is_sending(qp))
		return;
	sn_list_for_each(node, &sn_srd_of(qp)->busy_paths)
		run_path_timers(qp, sn_container_of(node, struct sn_srd_path, node));
	sn_srd_wake(qp);
}
