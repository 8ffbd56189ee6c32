/* The reasons of a QP that has not moved, which come from comparing it with its peer. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/status/reasons.h"
#include "softnic/core/objects/names.h"

/* What is known of a QP's peer. @sample and @qp are NULL if they were not found. */
struct peer_view {
	bool is_host_sampled;
	const struct sn_sample *sample;
	const struct sn_qp_status *qp;
	char name[128];
};

static struct peer_view find_peer_view(const struct sn_reason_ctx *ctx,
				       const struct sn_qp_status *qp)
{
	struct peer_view peer = { .sample = sn_samples_find_peer(ctx->samples, ctx->sample, qp) };

	peer.is_host_sampled =
		qp->peer_is_local || sn_samples_find_peer_host(ctx->samples, ctx->sample, qp);
	if (peer.sample) {
		peer.qp = sn_status_find_qp(peer.sample->now, qp->peer_qpn);
		snprintf(peer.name, sizeof(peer.name), "QP %#08x of %s", qp->peer_qpn,
			 sn_sample_label(peer.sample).text);
	} else {
		snprintf(peer.name, sizeof(peer.name), "QP %#08x at %s", qp->peer_qpn,
			 sn_addr_text(&qp->peer_addr).text);
	}
	return peer;
}

/* Return false, with the cause in @why, if the snapshots show a fault in the peer of @qp. */
static bool is_peer_healthy(const struct sn_qp_status *qp, const struct peer_view *peer,
			    struct sn_why *why)
{
	if (!peer->is_host_sampled)
		return true;
	if (!peer->sample)
		return sn_because(why, "no process of yours has that QP: it has ended, or "
				       "dest_qp_num is wrong");
	if (!peer->sample->now)
		return sn_because(why, "its process %s",
				  peer->sample->state == SN_SAMPLE_STOPPED ? "is stopped"
									   : "does not answer");
	if (peer->sample->now->loss || (peer->qp && peer->qp->is_abandoned))
		return sn_because(why, "it was lost with its device, which was injected by %s",
				  peer->sample->now->loss_source);
	if (peer->sample->now->is_port_down)
		return sn_because(why, "%s", sn_explain_port_down(peer->sample->now, "its").text);
	if (!peer->qp)
		return sn_because(why, "it was destroyed, or dest_qp_num is wrong");
	if (peer->qp->state < IBV_QPS_RTR || peer->qp->state == IBV_QPS_ERR)
		return sn_because(why, "it is in %s", sn_state_name(peer->qp->state));
	if (strcmp(peer->qp->type_name, qp->type_name) != 0)
		return sn_because(why, "it is of type %s", peer->qp->type_name);
	if (!qp->has_peer)
		return true;
	if (peer->qp->peer_qpn != qp->qpn)
		return sn_because(why, "its dest_qp_num is %#08x, and not this QP",
				  peer->qp->peer_qpn);
	if (!sn_addr_equal(&peer->qp->peer_addr, &qp->addr) ||
	    !sn_addr_equal(&peer->qp->addr, &qp->peer_addr))
		return sn_because(why,
				  "its path is from %s to %s, and this QP's must be the reverse",
				  sn_addr_text(&peer->qp->addr).text,
				  sn_addr_text(&peer->qp->peer_addr).text);
	return true;
}

/* Return false if @peer expects neither an unacknowledged packet of @qp nor its next one. */
static bool is_expected_psn_plausible(const struct sn_qp_status *qp, const struct peer_view *peer)
{
	int32_t ahead =
		peer->qp && qp->has_psns ? sn_psn_diff(peer->qp->expected_psn, qp->unacked_psn) : 0;

	return ahead >= 0 && (uint32_t)ahead <= qp->unacked_packets;
}

static void find_cause_of_silence(const struct sn_reason_ctx *ctx, const struct sn_qp_status *qp,
				  const struct peer_view *peer, struct sn_why *why)
{
	const char *fault_source = ctx->sample->now->fault_source;

	if (!fault_source[0] && peer->qp && peer->sample->now)
		fault_source = peer->sample->now->fault_source;
	if (ctx->sample->now->is_port_down)
		*why = sn_explain_port_down(ctx->sample->now, "this device's");
	else if (!is_peer_healthy(qp, peer, why))
		return;
	else if (!is_expected_psn_plausible(qp, peer))
		sn_why_set(why, "it expects PSN %#x, so its rq_psn is not this QP's sq_psn",
			   peer->qp->expected_psn);
	else if (fault_source[0])
		sn_why_set(why, "the rules of %s may lose or delay packets", fault_source);
	else if (peer->qp)
		sn_why_set(why, "packets are lost, or its process is starved of CPU");
	else if (ctx->samples->lab.host_count)
		sn_why_set(why, "its address is not that of one host of this lab");
	else
		sn_why_set(why, "%s; run softnic status on its host",
			   qp->ever_answered ? "it answered before" : "it never answered");
}

/* Return whether the queues, the pauses and the delay of --network are enough to hold @qp up. */
static bool may_wait_for_switch(const struct sn_reason_ctx *ctx, const struct sn_qp_status *qp,
				const struct peer_view *peer)
{
	const struct sn_process_status *now = ctx->sample->now;
	struct sn_why why;

	return now->network.rate_bps && !now->is_port_down && !now->fault_source[0] &&
	       qp->state == IBV_QPS_RTS && peer->qp && is_peer_healthy(qp, peer, &why) &&
	       is_expected_psn_plausible(qp, peer);
}

static void explain_pending_send(struct sn_reasons *reasons, const struct sn_reason_ctx *ctx,
				 const struct sn_qp_status *qp, const struct peer_view *peer)
{
	struct sn_why why;

	if (qp->waits_for_receive && is_peer_healthy(qp, peer, &why)) {
		sn_reasons_add(reasons, SN_STUCK, "peer_has_no_receive",
			       "wr_id %" PRIu64 " waits, as no receive is posted on %s%s",
			       qp->oldest_wr_id, peer->name,
			       peer->qp && peer->qp->rq.unpolled
				       ? ", whose program has not polled the last ones either"
				       : "");
	} else if (may_wait_for_switch(ctx, qp, peer)) {
		sn_reasons_add(reasons, SN_WAITS, "in_network",
			       "wr_id %" PRIu64
			       " waits for the switch of --network, which may queue, "
			       "delay, pause or drop its packets",
			       qp->oldest_wr_id);
	} else if (qp->unacked_packets) {
		find_cause_of_silence(ctx, qp, peer, &why);
		sn_reasons_add(reasons, SN_STUCK, "peer_silent",
			       "wr_id %" PRIu64 " waits for %s to acknowledge it%s: %s",
			       qp->oldest_wr_id, peer->name,
			       qp->never_times_out ? " (for ever, since timeout is 0)" : "",
			       why.text);
	} else {
		sn_reasons_add(reasons, SN_STUCK, "send_held",
			       "wr_id %" PRIu64 " has not been sent, as %s", qp->oldest_wr_id,
			       qp->state == IBV_QPS_SQD ? "the QP is in SQD"
							: "its receiver takes no packets");
	}
}

static void explain_pending_receive(struct sn_reasons *reasons, const struct sn_qp_status *qp,
				    const struct peer_view *peer)
{
	struct sn_why why;

	if (!is_peer_healthy(qp, peer, &why))
		sn_reasons_add(reasons, SN_STUCK, "peer_absent",
			       "it waits for a message from %s, but %s. A QP that only receives "
			       "gets no error for that",
			       peer->name, why.text);
	else if (peer->qp && !peer->qp->sq.pending)
		sn_reasons_add(reasons, SN_WAITS, "no_message",
			       "it waits for a message, and %s has nothing to send%s", peer->name,
			       peer->qp->rq.pending ? ": both ends have only receives posted" : "");
}

static bool has_refused_messages(const struct sn_sample *sample, const struct sn_qp_status *qp)
{
	const struct sn_counters *counters = &sample->now->counters;

	return qp->is_reliable ? qp->has_sent_nak && counters->rnr_naks_sent
			       : counters->no_receive > sample->before->counters.no_receive;
}

static void explain_connected_qp(struct sn_reasons *reasons, const struct sn_reason_ctx *ctx,
				 const struct sn_qp_status *qp)
{
	struct peer_view peer = find_peer_view(ctx, qp);

	if (qp->sq.pending)
		explain_pending_send(reasons, ctx, qp, &peer);
	else if (qp->rq.pending && qp->has_peer)
		explain_pending_receive(reasons, qp, &peer);
	if (!qp->rq.pending && (qp->is_reliable || qp->rq.depth) &&
	    has_refused_messages(ctx->sample, qp))
		sn_reasons_add(reasons, SN_STUCK, "no_receive",
			       "no receive is posted%s, and messages that come %s",
			       qp->has_srq ? " on its SRQ" : "",
			       qp->is_reliable ? "get an RNR NAK" : "are dropped");
}

void sn_reasons_add_of_transport(struct sn_reasons *reasons, const struct sn_reason_ctx *ctx,
				 const struct sn_qp_status *qp)
{
	if (qp->state < IBV_QPS_RTR)
		sn_reasons_add(
			reasons, SN_WAITS, "not_connected",
			"it is in %s, and takes no packet until ibv_modify_qp brings it to RTR",
			sn_state_name(qp->state));
	else if (qp->state == IBV_QPS_ERR)
		sn_reasons_add(
			reasons, SN_STUCK, "qp_error",
			"it is in ERR, after a failure or a disconnect, and flushes all that is "
			"posted until it goes through RESET");
	else if (qp->state == IBV_QPS_SQE)
		sn_reasons_add(
			reasons, SN_STUCK, "qp_error",
			"it is in SQE after a failed send, and flushes all sends until it is "
			"moved to RTS");
	else
		explain_connected_qp(reasons, ctx, qp);
}
