#include "softnic/core/rc/retry.h"

#include <inttypes.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/hints.h"

enum {
	/* rdma_cm sets the longest timer, and a correct program may lose one race to it. */
	STALLS_TO_EXPLAIN = 3
};

/* A QP whose own peer is silent must not keep the shared window from the others for longer. */
#define STALL_NS (20 * SN_MS_NS)

/* The inquiry about a silent local peer takes three such steps, within the shortest timeout. */
#define LOOK_NS (20 * SN_MS_NS)

/* A receiver may be slow and still correct. One this slow looks to its user like a hang. */
#define RNR_WARNING_NS (10 * SN_SECOND_NS)

/* A program that gives up sooner is told at its end, if it had waited this long. */
#define RNR_SUSPICION_NS (100 * SN_MS_NS)

/* 4.096 us times 2^timeout, or SN_NEVER for 0. */
static uint64_t timeout_ns(const struct sn_qp *qp)
{
	if (!qp->attr.timeout)
		return SN_NEVER;
	return sn_timeout_ns(sn_max(qp->attr.timeout, qp->nic->profile->min_ack_timeout));
}

static uint64_t after(const struct sn_qp *qp, uint64_t delay_ns)
{
	return delay_ns == SN_NEVER ? SN_NEVER : qp->nic->now_ns + delay_ns;
}

static bool is_due(const struct sn_qp *qp, uint64_t at_ns)
{
	return at_ns && at_ns <= qp->nic->now_ns;
}

static void arm(struct sn_qp *qp)
{
	const struct sn_requester *req = &qp->requester;
	const uint64_t waits[] = { req->timeout_at_ns, req->probe_at_ns, req->stall_at_ns,
				   req->look_at_ns, req->rnr_until_ns };

	for (size_t i = 0; i < SN_ARRAY_SIZE(waits); i++)
		if (waits[i])
			sn_timer_fire_by(&qp->nic->timers, &qp->timer, waits[i]);
}

static void stop_waits(struct sn_requester *req)
{
	req->timeout_at_ns = req->probe_at_ns = req->stall_at_ns = req->look_at_ns = 0;
}

/* The waits begin with the sending, so a QP that is queued for its turn does not time out. */
void sn_retry_on_send(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	if (req->stall_at_ns)
		return;
	if (!req->probe_delay_ns)
		req->probe_delay_ns = sn_peer_probe_delay_ns(qp->peer);
	if (!req->timeout_at_ns)
		req->timeout_at_ns = after(qp, timeout_ns(qp));
	if (!req->silence.since_ns)
		req->silence.since_ns = qp->nic->now_ns;
	if (!req->look_at_ns && qp->route.is_on_host)
		req->look_at_ns = after(qp, LOOK_NS);
	req->probe_at_ns = after(qp, req->probe_delay_ns);
	req->stall_at_ns = after(qp, STALL_NS);
	arm(qp);
}

void sn_retry_on_progress(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	if (req->timed_out)
		sn_peer_mark_lossy(qp->peer);
	if (req->timed_since_ns && req->acked_seq >= req->timed_seq) {
		sn_peer_sample_rtt(qp->peer, qp->nic->now_ns - req->timed_since_ns);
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

static struct sn_why cause_of_absence(const struct sn_qp *qp)
{
	struct sn_why why = { "Its process has ended" };

	if (!qp->requester.ever_answered)
		sn_why_set(
			&why,
			"No process on this host and port has that QP: it has ended, dest_qp_num "
			"is wrong, or it is on another host and both sides need --netdev%s",
			sn_nic_other_user_hint(qp->nic).text);
	return why;
}

static bool quote_peer(struct sn_qp *qp, struct sn_why *why)
{
	const struct sn_requester *req = &qp->requester;
	struct sn_why reason;

	if (!sn_nak_reason_find(qp->nic, &qp->route, qp->attr.dest_qp_num,
				req->acked_seq & SN_24_BITS, req->sent_seq - req->acked_seq,
				&reason))
		return false;
	sn_why_set(why, "Its process says: %s", reason.text);
	return true;
}

static const char *likely_cause_of_silence(struct sn_qp *qp, struct sn_why *why)
{
	struct sn_nic *nic = qp->nic;
	uint32_t active_bytes = nic->gids->active_mtu_bytes;

	if (qp->route.is_on_host && !sn_nic_is_block_held(nic, sn_qpn_block(qp->attr.dest_qp_num))) {
		*why = cause_of_absence(qp);
		return why->text;
	}
	if (!qp->route.is_on_host &&
	    sn_min(qp->mtu_bytes, sn_oldest_send(qp)->len_bytes) > active_bytes) {
		sn_why_set(why, "The path MTU, %u, is above the port's active MTU, %u",
			   qp->mtu_bytes, active_bytes);
		return why->text;
	}
	if (quote_peer(qp, why))
		return why->text;
	if (qp->requester.ever_answered)
		return "It answered before, so it was destroyed, failed or became unreachable";
	if (qp->requester.other_psn_seen) {
		sn_why_set(why, "It expects PSN %#x: its rq_psn must be this QP's sq_psn",
			   qp->requester.other_psn);
		return why->text;
	}
	sn_why_set(why,
		   "It never answered: check that it is in RTR, %sand that each side has the "
		   "other's QP number and GID. With --verbose the peer says why it drops packets",
		   qp->route.is_on_host ? "" : "that its UDP port is ours and open, ");
	return why->text;
}

/* To follow a sentence. The peer usually has the same rules, and its losses are not counted here.
 */
static struct sn_why fault_hint(const struct sn_nic *nic)
{
	const struct sn_counters *counters = &nic->counters;
	uint64_t lost = counters->injected_drops + counters->injected_corruptions +
			counters->port_down_drops;
	struct sn_why hint = { "" };

	if (lost)
		sn_why_set(&hint, ". --fault has cost this process %" PRIu64 " packets", lost);
	else if (nic->has_faults)
		sn_why_set(&hint, ". --fault is on, and may be the cause");
	return hint;
}

static void try_again(struct sn_qp *qp)
{
	qp->requester.silence.inquiry = (struct sn_liveness){ 0 };
	qp->requester.silence.is_overdue = false;
	stop_waits(&qp->requester);
	sn_peer_cut_window(qp->peer);
	sn_requester_go_back(qp);
}

/* A delay or a loss in this host's own queues is not the network's, and so costs no retry. */
static bool was_host_overloaded(struct sn_qp *qp)
{
	return qp->route.is_on_host && sn_liveness_take_overload(qp->nic, qp->qpn, qp->attr.dest_qp_num,
							    &qp->requester.overloads);
}

/* Spend a retry and go back. Returns false if none is left. */
static bool retry(struct sn_qp *qp)
{
	if (!was_host_overloaded(qp)) {
		if (!qp->requester.retries_left)
			return false;
		qp->requester.retries_left--;
	}
	try_again(qp);
	return true;
}

static void give_up(struct sn_qp *qp)
{
	struct sn_why why;

	sn_fail_send(qp, IBV_WC_RETRY_EXC_ERR,
		     "QP %#08x at %s did not acknowledge PSN %#" PRIx64 " in %u tries of %" PRIu64
		     " ms. %s%s",
		     qp->attr.dest_qp_num, sn_addr_text(&qp->route.dst).text,
		     qp->requester.acked_seq & SN_24_BITS,
		     (unsigned int)sn_max(qp->requester.silence.timeouts, qp->attr.retry_cnt + 1),
		     timeout_ns(qp) / SN_MS_NS, likely_cause_of_silence(qp, &why),
		     fault_hint(qp->nic).text);
}

static void on_timeout(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	/* look_for_peer() makes the timeout due again once the peer has caught up. */
	if (qp->route.is_on_host && !sn_liveness_is_silent(&req->silence.inquiry)) {
		if (!req->silence.is_overdue)
			sn_log_verbose(
				qp,
				"the process of QP %#08x is stopped or behind, so it gets more "
				"time",
				qp->attr.dest_qp_num);
		req->silence.is_overdue = true;
		req->timeout_at_ns = SN_NEVER;
		return;
	}
	qp->nic->counters.timeouts++;
	req->silence.timeouts++;
	req->timed_out = true;
	req->gap_reported = false;
	if (retry(qp))
		return;
	/* A peer on another host shows no heartbeat, so it gets a fixed time. */
	if (!qp->route.is_on_host && qp->nic->now_ns - req->silence.since_ns < qp->nic->min_timeout_ns)
		try_again(qp);
	else
		give_up(qp);
}

static void look_for_peer(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;
	struct sn_liveness *inquiry = &req->silence.inquiry;

	req->look_at_ns = after(qp, LOOK_NS);
	/* A full link has cut the oldest message short, before a packet that asks for an ACK. */
	if (req->unasked && req->next_index == qp->sq.completed)
		return;
	sn_liveness_step(qp->nic, inquiry, qp->attr.dest_qp_num);
	if (req->silence.is_overdue && sn_liveness_is_silent(inquiry))
		req->timeout_at_ns = qp->nic->now_ns;
	/* With no timeout a request never fails, so only an ACK that is held back was of interest.
	 */
	if (!qp->attr.timeout && sn_liveness_is_silent(inquiry))
		req->look_at_ns = SN_NEVER;
	/* The program of an rdma_cm QP must hear of the disconnect first, as on hardware. */
	if (qp->attr.timeout && sn_liveness_has_ended(inquiry) &&
	    !sn_cm_has_id_for(qp->nic, qp->qpn))
		sn_fail_send(qp, IBV_WC_RETRY_EXC_ERR,
			     "QP %#08x at %s will never acknowledge PSN %#" PRIx64 ". %s",
			     qp->attr.dest_qp_num, sn_addr_text(&qp->route.dst).text,
			     req->acked_seq & SN_24_BITS, cause_of_absence(qp).text);
}

static void on_probe(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	qp->nic->counters.loss_probes++;
	req->probe_delay_ns *= 2;
	req->probe_at_ns = req->stall_at_ns = 0;
	sn_peer_cut_window(qp->peer);
	sn_requester_go_back(qp);
}

void sn_retry_on_gap(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	if (req->gap_reported || req->rnr_until_ns)
		return;
	req->gap_reported = true;
	req->probe_delay_ns = 0;
	sn_peer_mark_lossy(qp->peer);
	if (!retry(qp))
		sn_fail_send(qp, IBV_WC_RETRY_EXC_ERR,
			     "PSN %#" PRIx64 " was lost on the way to or from QP %#08x at %s, and "
			     "retry_cnt, %u, is used up%s",
			     req->acked_seq & SN_24_BITS, qp->attr.dest_qp_num,
			     sn_addr_text(&qp->route.dst).text, qp->attr.retry_cnt,
			     fault_hint(qp->nic).text);
}

static void explain_long_rnr(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	if (!req->rnr_since_ns)
		req->rnr_since_ns = qp->nic->now_ns;
	if (req->rnr_since_ns > qp->nic->now_ns ||
	    qp->nic->now_ns - req->rnr_since_ns < RNR_SUSPICION_NS)
		return;
	if (qp->nic->now_ns - req->rnr_since_ns < RNR_WARNING_NS) {
		sn_log_hold(qp->subject.log, SN_TOPIC_RNR, qp->qpn,
			    "QP %#08x: wr_id %" PRIu64
			    " was still waiting for a receive on QP %#08x%s",
			    qp->qpn, sn_oldest_send(qp)->wr_id, qp->attr.dest_qp_num,
			    sn_own_number_hint(qp));
		return;
	}
	sn_log_drop_held(qp->subject.log, SN_TOPIC_RNR, qp->qpn);
	req->rnr_since_ns = SN_NEVER;
	sn_log_warn(qp,
		    "wr_id %" PRIu64 " has waited %" PRIu64 " s: no receive is posted on QP %#08x, "
		    "and with rnr_retry 7 it waits for ever%s",
		    sn_oldest_send(qp)->wr_id, RNR_WARNING_NS / SN_SECOND_NS, qp->attr.dest_qp_num,
		    sn_own_number_hint(qp));
}

static void explain_stalls(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	if (req->rnr_since_ns || req->rnr_retries_left != qp->attr.rnr_retry ||
	    req->long_stalls == STALLS_TO_EXPLAIN || ++req->long_stalls < STALLS_TO_EXPLAIN)
		return;
	sn_log_warn(
		qp,
		"%d messages have each stalled for 655 ms, as no receive was posted on QP %#08x "
		"and its min_rnr_timer is 0, the longest; post receives sooner, or set it to 12",
		STALLS_TO_EXPLAIN, qp->attr.dest_qp_num);
}

void sn_retry_on_rnr(struct sn_qp *qp, unsigned int timer_code)
{
	struct sn_requester *req = &qp->requester;

	if (req->rnr_until_ns)
		return;
	if (!timer_code && qp->attr.rnr_retry)
		explain_stalls(qp);
	if (qp->attr.rnr_retry == SN_RNR_RETRY_FOREVER) {
		explain_long_rnr(qp);
	} else if (!req->rnr_retries_left--) {
		sn_fail_send(qp, IBV_WC_RNR_RETRY_EXC_ERR,
			     "no receive was posted on QP %#08x in %u tries; post receives before "
			     "the peer can send, or raise rnr_retry",
			     qp->attr.dest_qp_num, qp->attr.rnr_retry + 1);
		return;
	}
	req->retries_left = qp->attr.retry_cnt;
	req->silence = (struct sn_silence){ 0 };
	req->gap_reported = false;
	req->probe_delay_ns = 0;
	req->rnr_until_ns = after(qp, sn_rnr_timer_ns(timer_code));
	stop_waits(req);
	sn_requester_go_back(qp);
	arm(qp);
}

void sn_retry_on_timer(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	if (is_due(qp, req->look_at_ns))
		look_for_peer(qp);
	if (!sn_qp_is_sending(qp))
		return;
	/* After a probe that still waits for its turn, the timeout starts anew with the sending. */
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
	arm(qp);
	sn_requester_wake(qp);
	sn_requester_end_cut_turn(qp);
}
