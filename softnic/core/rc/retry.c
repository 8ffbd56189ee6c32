#include "softnic/core/rc/retry.h"

#include "softnic/core/objects/completion.h"
#include "softnic/core/port/pacing.h"
#include "softnic/core/rc/diagnosis.h"
#include "softnic/core/rc/requester.h"

/* A QP that has had no response for this long gives up its share of cwnd to the other QPs. */
#define STALL_NS (20 * SN_MS_NS)

/* A liveness check takes three steps of this length, which fit within the shortest timeout. */
#define LIVENESS_STEP_NS (20 * SN_MS_NS)

/* A program's timeout is assumed to be chosen for this rate. */
#define HARDWARE_RATE_BPS UINT64_C(40000000000)
/* A timeout that is scaled to a lower rate is never longer than this. */
#define MAX_RETRY_INTERVAL_NS (10 * SN_SECOND_NS)

static uint64_t deadline_after(const struct sn_qp *qp, uint64_t delay_ns)
{
	return delay_ns == SN_NEVER ? SN_NEVER : qp->nic->now_ns + delay_ns;
}

static bool is_due(const struct sn_qp *qp, uint64_t at_ns)
{
	return at_ns && at_ns <= qp->nic->now_ns;
}

static void arm_timer(struct sn_qp *qp)
{
	const struct sn_requester *req = sn_requester_of(qp);
	const uint64_t waits[] = { req->timeout_at_ns, req->probe_at_ns, req->stall_at_ns,
				   req->liveness_at_ns, req->rnr_until_ns };

	for (size_t i = 0; i < SN_ARRAY_SIZE(waits); i++)
		if (waits[i])
			sn_timer_fire_by(&qp->nic->timers, &qp->timer, waits[i]);
}

static void stop_waits(struct sn_requester *req)
{
	req->timeout_at_ns = req->probe_at_ns = req->stall_at_ns = req->liveness_at_ns = 0;
}

static uint64_t stall_delay_ns(const struct sn_qp *qp)
{
	if (!qp->peer->has_window)
		return SN_NEVER;
	return STALL_NS + 2 * sn_congestion_long_rtt_ns(&qp->peer->congestion);
}

static uint64_t add_slack(uint64_t delay_ns, uint64_t slack_ns)
{
	return delay_ns == SN_NEVER ? SN_NEVER : delay_ns + slack_ns;
}

/*
 * The waits begin when a packet leaves, so a QP cannot time out while it waits to be scheduled.
 * Without a window a turn need not end with a request for an ACK, so they begin with such a
 * request.
 */
void sn_retry_on_send(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (req->stall_at_ns || (!qp->peer->has_window && req->requested_seq <= req->acked_seq))
		return;

	uint64_t slack_ns = sn_pacing_response_slack_ns(qp, req->rd_atomics);

	if (!req->probe_delay_ns)
		req->probe_delay_ns = sn_peer_probe_delay_ns(qp->peer);
	if (!req->timeout_at_ns)
		req->timeout_at_ns =
			deadline_after(qp, add_slack(sn_requester_timeout_ns(qp), slack_ns));
	if (!req->silence.since_ns)
		req->silence.since_ns = qp->nic->now_ns;
	if (!req->liveness_at_ns && qp->route.is_on_host)
		req->liveness_at_ns = deadline_after(qp, LIVENESS_STEP_NS + slack_ns);
	req->probe_at_ns = deadline_after(qp, req->probe_delay_ns);
	req->stall_at_ns = deadline_after(qp, add_slack(stall_delay_ns(qp), slack_ns));
	arm_timer(qp);
}

/*
 * The response to a READ or an atomic may take the place of the ACK for earlier requests. The
 * peer's DCQCN may hold that response back for longer than their waits allow, so the waits restart.
 */
void sn_retry_on_first_rd_atomic(struct sn_qp *qp)
{
	if (qp->nic->network.cc == SN_CC_DCQCN)
		stop_waits(sn_requester_of(qp));
}

void sn_retry_on_progress(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (req->timed_out)
		sn_peer_mark_lossy(qp->peer);
	if (req->timed_since_ns && req->acked_seq >= req->timed_seq) {
		uint64_t rtt_ns = qp->nic->now_ns - req->timed_since_ns;

		sn_congestion_sample_rtt(&qp->peer->congestion, rtt_ns);
		sn_congestion_fit_path(&qp->peer->congestion, rtt_ns, req->timed_when_idle);
		req->timed_since_ns = 0;
	}
	if (req->rnr_since_ns)
		sn_log_drop_held(qp->subject.log, SN_TOPIC_RNR, qp->qpn);
	req->retries_left = qp->attr.retry_cnt;
	req->rnr_retries_left = qp->attr.rnr_retry;
	req->gap_reported = req->timed_out = req->stalled = false;
	req->silence = (struct sn_silence){ 0 };
	req->probe_delay_ns = req->rnr_since_ns = req->rnr_until_ns = 0;
	stop_waits(req);
	if (req->acked_seq < req->next_seq)
		sn_retry_on_send(qp);
}

static void resend_from_oldest(struct sn_qp *qp)
{
	sn_requester_of(qp)->silence.liveness = (struct sn_liveness){ 0 };
	sn_requester_of(qp)->silence.is_overdue = false;
	stop_waits(sn_requester_of(qp));
	sn_peer_cut_cwnd(qp->peer);
	sn_requester_go_back(qp);
}

/*
 * Return whether the switch of --network is dropping packets, and a retry was spent only recently.
 *
 * Congestion at a low rate lasts longer than at hardware's, but the timeout is the same. Retries
 * are therefore spent only as often as timeouts would pass if they were scaled with the rate.
 */
static bool is_same_congestion(struct sn_qp *qp)
{
	struct sn_silence *silence = &sn_requester_of(qp)->silence;
	uint64_t rate_bps = qp->nic->network.rate_bps, seen = silence->switch_drops;

	silence->switch_drops = sn_link_switch_drops(qp->nic->link, &qp->route);
	if (silence->switch_drops == seen || !silence->retry_spent_ns)
		return false;

	uint64_t timeout_ns = sn_min(sn_requester_timeout_ns(qp), MAX_RETRY_INTERVAL_NS);

	return qp->nic->now_ns - silence->retry_spent_ns <
	       sn_min(timeout_ns * (HARDWARE_RATE_BPS / rate_bps), MAX_RETRY_INTERVAL_NS);
}

/*
 * Resend, and spend a retry unless this host's own queues or its slow switch were at fault. Returns
 * false, without a resend, if no retry is left.
 */
static bool spend_retry(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (!sn_liveness_take_overload(qp->nic, &qp->route, qp->qpn, qp->attr.dest_qp_num,
				       &req->overloads) &&
	    !is_same_congestion(qp)) {
		if (!req->retries_left)
			return false;
		req->retries_left--;
		req->silence.retry_spent_ns = qp->nic->now_ns;
	}
	resend_from_oldest(qp);
	return true;
}

/* Fail the oldest send with @status, and with it the QP. @explain prints why. */
static void fail_oldest_send(struct sn_qp *qp, enum ibv_wc_status status,
			     void (*explain)(struct sn_qp *qp))
{
	sn_oldest_send(qp)->status = status;
	explain(qp);
	sn_complete_wqe_error(qp);
}

static void on_timeout(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	/* check_peer_liveness() makes the timeout due again once the peer has caught up. */
	if (!sn_liveness_timeout_counts(&req->silence.liveness, &qp->route)) {
		if (!req->silence.is_overdue)
			sn_explain_late_peer(qp);
		req->silence.is_overdue = true;
		req->timeout_at_ns = SN_NEVER;
		return;
	}
	qp->nic->counters.timeouts++;
	req->silence.timeouts++;
	req->timed_out = true;
	req->gap_reported = false;
	if (spend_retry(qp))
		return;
	if (qp->nic->now_ns - req->silence.since_ns <
	    sn_liveness_min_timeout_ns(qp->nic, &qp->route))
		resend_from_oldest(qp);
	else
		fail_oldest_send(qp, IBV_WC_RETRY_EXC_ERR, sn_explain_timeouts);
}

static void check_peer_liveness(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);
	struct sn_liveness *liveness = &req->silence.liveness;

	req->liveness_at_ns = deadline_after(qp, LIVENESS_STEP_NS);
	/* A full link has cut the oldest message short, so the peer has nothing to acknowledge. */
	if (req->ack_unrequested && req->next_index == qp->sq.completed)
		return;
	sn_liveness_step(qp->nic, liveness, qp->attr.dest_qp_num);
	if (req->silence.is_overdue && sn_liveness_is_silent(liveness))
		req->timeout_at_ns = qp->nic->now_ns;
	/*
	 * Without a timeout the request never fails. The check ran only to pick up an ACK that the
	 * peer was holding back.
	 */
	if (!qp->attr.timeout && sn_liveness_is_silent(liveness))
		req->liveness_at_ns = SN_NEVER;
	/* As on hardware, a program that uses rdma_cm must get the disconnect event first. */
	if (qp->attr.timeout && sn_liveness_has_ended(liveness) &&
	    !sn_cm_has_id_for(qp->nic, qp->qpn))
		fail_oldest_send(qp, IBV_WC_RETRY_EXC_ERR, sn_explain_ended_peer);
}

static void on_probe(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	qp->nic->counters.loss_probes++;
	req->probe_delay_ns *= 2;
	req->probe_at_ns = req->stall_at_ns = 0;
	sn_peer_cut_cwnd(qp->peer);
	sn_requester_go_back(qp);
}

void sn_retry_on_gap(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (req->gap_reported || req->rnr_until_ns)
		return;
	req->gap_reported = true;
	req->probe_delay_ns = 0;
	sn_peer_mark_lossy(qp->peer);
	if (!spend_retry(qp))
		fail_oldest_send(qp, IBV_WC_RETRY_EXC_ERR, sn_explain_lost_packet);
}

void sn_retry_on_rnr(struct sn_qp *qp, unsigned int timer_code)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (req->rnr_until_ns)
		return;
	sn_explain_rnr_wait(qp, timer_code);
	if (qp->attr.rnr_retry != SN_RNR_RETRY_FOREVER && !req->rnr_retries_left--) {
		fail_oldest_send(qp, IBV_WC_RNR_RETRY_EXC_ERR, sn_explain_rnr_retries);
		return;
	}
	req->retries_left = qp->attr.retry_cnt;
	req->silence = (struct sn_silence){ 0 };
	req->gap_reported = false;
	req->probe_delay_ns = 0;
	req->rnr_until_ns = deadline_after(qp, sn_rnr_timer_ns(timer_code));
	stop_waits(req);
	sn_requester_go_back(qp);
	arm_timer(qp);
}

void sn_retry_on_timer(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (is_due(qp, req->liveness_at_ns))
		check_peer_liveness(qp);
	if (!sn_qp_is_sending(qp))
		return;
	/* If a loss probe has not left yet, the timeout restarts when it does. */
	if (is_due(qp, req->timeout_at_ns) && req->acked_seq == req->next_seq) {
		req->timeout_at_ns = 0;
	} else if (is_due(qp, req->timeout_at_ns)) {
		on_timeout(qp);
	} else if (is_due(qp, req->probe_at_ns)) {
		on_probe(qp);
	} else if (is_due(qp, req->stall_at_ns)) {
		req->stall_at_ns = SN_NEVER;
		req->stalled = true;
		sn_requester_release(qp);
	}
	if (is_due(qp, req->rnr_until_ns))
		req->rnr_until_ns = 0;
	if (!sn_qp_is_sending(qp))
		return;
	arm_timer(qp);
	sn_requester_wake(qp);
	sn_requester_request_missing_ack(qp);
}
