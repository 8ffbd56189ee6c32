/* The reasons that lie within one device: the program's calls, its queues and its CQs. */
#include "cli/status/reasons.h"

#include <inttypes.h>
#include <stdio.h>

#include "softnic/core/cm/address.h"

void sn_reasons_add(struct sn_reasons *reasons, enum sn_reason_severity severity, const char *code,
		    const char *format, ...)
{
	va_list args;

	if (reasons->count == SN_ARRAY_SIZE(reasons->items))
		return;

	struct sn_reason *reason = &reasons->items[reasons->count++];

	reason->code = code;
	reason->severity = severity;
	va_start(args, format);
	vsnprintf(reason->text, sizeof(reason->text), format, args);
	va_end(args);
}

struct sn_why sn_explain_port_down(const struct sn_process_status *status, const char *whose)
{
	struct sn_why why;

	if (status->port_down_source[0])
		sn_why_set(&why, "%s has taken %s port down", status->port_down_source, whose);
	else
		sn_why_set(&why, "%s port is down, because its interface is down or has no carrier",
			   whose);
	return why;
}

void sn_reasons_of_device(struct sn_reasons *reasons, const struct sn_sample *sample)
{
	reasons->count = 0;
	if (sample->state == SN_SAMPLE_STOPPED)
		sn_reasons_add(reasons, SN_STUCK, "stopped",
			       "it is stopped, by a signal or a debugger. Its NIC stops with it, "
			       "unlike hardware, so its peers may time out");
	if (sample->state == SN_SAMPLE_NO_ANSWER)
		sn_reasons_add(reasons, SN_STUCK, "no_answer",
			       "it does not answer: it is frozen, starved of CPU, or out of "
			       "descriptors or memory");
	if (sample->state == SN_SAMPLE_OTHER_VERSION)
		sn_reasons_add(reasons, SN_WAITS, "other_version",
			       "it runs another version of softnic, so use that version's softnic "
			       "status to see more");
	if (sample->now && sample->now->loss)
		sn_reasons_add(reasons, SN_STUCK, "device_lost",
			       "its device %s, which was injected by %s",
			       sn_loss_phrase(sample->now->loss), sample->now->loss_source);
	if (sample->now && sample->now->is_port_down)
		sn_reasons_add(reasons, SN_STUCK, "port_down", "%s",
			       sn_explain_port_down(sample->now, "its").text);
	if (sample->now && sample->now->blocked_destroys)
		sn_reasons_add(reasons, SN_STUCK, "events_unacknowledged",
			       "a call that destroys a CQ, a QP or an SRQ waits until the events "
			       "that were read are acknowledged: call ibv_ack_cq_events or "
			       "ibv_ack_async_event for each");
}

static bool is_cm_state_unchanged(const struct sn_sample *sample, const struct sn_cm_id_status *id)
{
	const struct sn_cm_id_status *ids =
		sample->before ? sn_snapshot_cm_ids(sample->before) : NULL;

	for (uint32_t i = 0; ids && i < sample->before->cm_id_count; i++)
		if (ids[i].local_id == id->local_id)
			return ids[i].state == id->state;
	return false;
}

void sn_reasons_of_cm_id(struct sn_reasons *reasons, const struct sn_sample *sample,
			 const struct sn_cm_id_status *id)
{
	static const char *const sentences[SN_CM_CLOSED + 1] = {
		[SN_CM_REQ_SENT] =
			"has not answered rdma_connect: its program has not accepted, or "
			"a message was lost",
		[SN_CM_REQ_RECEIVED] = "asks for a connection, and the program has called neither "
				       "rdma_accept nor rdma_reject",
		[SN_CM_REP_SENT] = "was accepted, and has not confirmed: its program has not read "
				   "the event, or a message was lost",
		[SN_CM_REP_RECEIVED] = "has accepted, and the program has not read that event, or "
				       "not called rdma_establish",
		[SN_CM_DREQ_SENT] = "has not answered rdma_disconnect: its program has neither "
				    "disconnected nor destroyed its id",
	};

	reasons->count = 0;
	if (!sample->now->loss && id->state < SN_ARRAY_SIZE(sentences) && sentences[id->state] &&
	    is_cm_state_unchanged(sample, id))
		sn_reasons_add(reasons, SN_STUCK, "handshake", "%s %s",
			       sn_cm_address_text(&id->dst).text, sentences[id->state]);
}

static void explain_unsignaled(struct sn_reasons *reasons, const struct sn_qp_status *qp)
{
	const struct sn_wq_status *sq = &qp->sq;

	if (!sq->unsignaled || sq->pending || sq->unpolled)
		return;
	if (sq->unsignaled == sq->depth)
		sn_reasons_add(
			reasons, SN_STUCK, "only_unsignaled",
			"the send queue is full of %u unsignaled request%s, and only polling a "
			"completion frees a slot: set IBV_SEND_SIGNALED on one in every %u",
			sq->depth, sn_plural_s(sq->depth), sq->depth);
	else if (sq->unsignaled == sq->posted || !qp->rq.pending)
		sn_reasons_add(reasons, SN_WAITS, "only_unsignaled",
			       "it ends with %u %s unsignaled, so no completion will come: set "
			       "IBV_SEND_SIGNALED on the last send",
			       sq->unsignaled,
			       sn_plural(sq->unsignaled, "send that is done but was",
					 "sends that are done but were"));
}

static void explain_unpolled(struct sn_reasons *reasons, const struct sn_sample *sample,
			     const struct sn_cq_status *cq, const char *which)
{
	uint64_t age_ms = (sample->now->now_ns - cq->oldest_at_ns) / SN_MS_NS;
	char held[96];

	snprintf(held, sizeof(held), "its %s holds %u completion%s, the oldest for %" PRIu64 " ms",
		 which, cq->count, sn_plural_s(cq->count), age_ms);
	if (sn_sample_is_polling(sample))
		sn_reasons_add(reasons, SN_STUCK, "completions_unpolled",
			       "%s, while the program polls another CQ", held);
	else if (!cq->has_channel || cq->has_unread_event)
		sn_reasons_add(reasons, SN_STUCK, "completions_unpolled",
			       "%s, and the program does not poll it%s", held,
			       cq->has_channel ? " or read the event in its channel" : "");
	else if (cq->arming == SN_CQ_UNARMED)
		sn_reasons_add(reasons, SN_STUCK, "cq_not_armed",
			       "%s, and is not armed, so ibv_get_cq_event keeps sleeping: call "
			       "ibv_req_notify_cq at first and after each event, and then poll",
			       held);
	else
		sn_reasons_add(reasons, SN_STUCK, "cq_armed_late",
			       "%s. Completions that came before it was armed%s raise no event: "
			       "poll until it is empty after each ibv_req_notify_cq",
			       held,
			       cq->arming == SN_CQ_ARMED ? "" : ", or that are not solicited,");
}

static bool is_first_mention(struct sn_reason_ctx *ctx, const struct sn_cq_status *cq)
{
	uint32_t key = cq->identity >> 3 ^ cq->identity >> 35;

	if (sn_map_get(&ctx->explained_cqs, key))
		return false;
	sn_map_put(&ctx->explained_cqs, key, ctx);
	return true;
}

static void explain_cq(struct sn_reasons *reasons, struct sn_reason_ctx *ctx,
		       const struct sn_cq_status *cq, const char *which, bool awaits_completion)
{
	const struct sn_sample *sample = ctx->sample;
	uint64_t first_snapshot_ns = sample->before ? sample->before->now_ns : 0;
	bool has_old_completion = cq->oldest_at_ns < first_snapshot_ns;
	bool would_miss_event = !cq->count && awaits_completion && cq->has_channel &&
				cq->arming == SN_CQ_UNARMED &&
				sample->now->last_call_ns < first_snapshot_ns;

	if (!(cq->overrun || has_old_completion || would_miss_event) || !is_first_mention(ctx, cq))
		return;
	if (cq->overrun)
		sn_reasons_add(reasons, SN_STUCK, "cq_overrun",
			       "its %s, of %u %s, has overrun and is unusable: poll sooner, or "
			       "make it as large as its queues",
			       which, cq->capacity, sn_plural(cq->capacity, "entry", "entries"));
	else if (has_old_completion)
		explain_unpolled(reasons, sample, cq, which);
	else
		sn_reasons_add(reasons, SN_WAITS, "cq_not_armed",
			       "its %s has a channel and is not armed, so the next completion will "
			       "not wake ibv_get_cq_event: call ibv_req_notify_cq",
			       which);
}

void sn_reasons_of_qp(struct sn_reasons *reasons, struct sn_reason_ctx *ctx,
		      const struct sn_qp_status *qp)
{
	reasons->count = 0;
	if (qp->is_abandoned) {
		sn_reasons_add(reasons, SN_STUCK, "device_lost",
			       "it was lost with its device, which was injected by %s, and gives "
			       "no more completions: destroy it, and open the device again",
			       ctx->sample->now->loss_source);
		return;
	}
	if (!sn_sample_has_qp_moved(ctx->sample, qp)) {
		sn_reasons_add_of_transport(reasons, ctx, qp);
		explain_unsignaled(reasons, qp);
	}
	if (qp->send_cq.identity == qp->recv_cq.identity) {
		explain_cq(reasons, ctx, &qp->send_cq, "CQ", qp->sq.pending || qp->rq.pending);
		return;
	}
	explain_cq(reasons, ctx, &qp->send_cq, "send CQ", qp->sq.pending);
	explain_cq(reasons, ctx, &qp->recv_cq, "receive CQ", qp->rq.pending);
}

const char *sn_activity_name(const struct sn_reasons *reasons, const struct sn_sample *sample,
			     const struct sn_qp_status *qp)
{
	if (sn_sample_has_qp_moved(sample, qp))
		return "moving";
	for (unsigned int i = 0; i < reasons->count; i++)
		if (reasons->items[i].severity == SN_STUCK)
			return "stuck";
	return "idle";
}
