/* softnic status --json. docs/status.md has the fields. */
#include <jansson.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "cli/status/network.h"
#include "cli/status/print.h"
#include "softnic/core/objects/names.h"

/* Raise the version when a member is removed, or changes its meaning. */
enum {
	JSON_VERSION = 1
};

static json_t *reasons_to_json(const struct sn_reasons *reasons)
{
	json_t *list = json_array();

	for (const struct sn_reason *r = reasons->items; r < reasons->items + reasons->count; r++)
		json_array_append_new(list, json_pack("{ss ss ss}", "code", r->code, "gravity",
						      sn_reason_severity_name(r->severity), "text",
						      r->text));
	return list;
}

static json_t *queue_to_json(const struct sn_wq_status *wq, const struct sn_cq_status *cq)
{
	return json_pack("{si si si si sI s{si si sb sb sb}}", "depth", wq->depth, "pending",
			 wq->pending, "unpolled", wq->unpolled, "unsignaled", wq->unsignaled,
			 "posted", (json_int_t)wq->posted, "cq", "size", cq->capacity, "held",
			 cq->count, "has_channel", cq->has_channel, "armed",
			 cq->arming != SN_CQ_UNARMED, "overrun", cq->overrun);
}

static json_t *pid_to_json(const struct sn_sample *sample)
{
	return sample && sample->pid ? json_integer(sample->pid) : json_null();
}

static json_t *host_to_json(unsigned int host)
{
	return host ? json_string(sn_lab_host_name(host).text) : json_null();
}

static json_t *peer_to_json(const struct sn_reason_ctx *ctx, const struct sn_qp_status *qp)
{
	if (!qp->has_peer)
		return json_null();
	return json_pack("{ss si so so}", "address", sn_addr_text(&qp->peer_addr).text, "qpn",
			 qp->peer_qpn, "pid",
			 pid_to_json(sn_samples_find_peer(ctx->samples, ctx->sample, qp)), "host",
			 host_to_json(sn_samples_find_peer_host(ctx->samples, ctx->sample, qp)));
}

static json_t *transport_to_json(const struct sn_qp_status *qp)
{
	if (!qp->has_psns)
		return json_null();
	return json_pack("{si si si sI si si}", "mtu", qp->mtu_bytes, "next_psn", qp->next_psn,
			 "expected_psn", qp->expected_psn, "sent_packets",
			 (json_int_t)qp->sent_packets, "unacknowledged_packets",
			 qp->unacked_packets, "retries_left", qp->retries_left);
}

static json_t *qp_to_json(struct sn_reason_ctx *ctx, const struct sn_qp_status *qp)
{
	struct sn_reasons reasons;
	uint64_t rate_bps = sn_status_qp_rate_bps(ctx->sample, qp);

	sn_reasons_of_qp(&reasons, ctx, qp);
	return json_pack("{si ss ss ss so so so so sb so so}", "qpn", qp->qpn, "type",
			 qp->type_name, "state", sn_state_name(qp->state), "activity",
			 sn_activity_name(&reasons, ctx->sample, qp), "peer", peer_to_json(ctx, qp),
			 "transport", transport_to_json(qp), "sends",
			 queue_to_json(&qp->sq, &qp->send_cq), "receives",
			 queue_to_json(&qp->rq, &qp->recv_cq), "has_srq", qp->has_srq, "rate_bps",
			 rate_bps ? json_integer((json_int_t)rate_bps) : json_null(), "reasons",
			 reasons_to_json(&reasons));
}

static json_t *address_to_json(const struct sn_cm_address *address, bool is_set)
{
	if (!is_set)
		return json_null();
	return json_pack("{ss si}", "address", sn_addr_text(&address->ip).text, "port",
			 address->port);
}

static json_t *cm_id_to_json(const struct sn_sample *sample, const struct sn_cm_id_status *id)
{
	struct sn_reasons reasons;

	sn_reasons_of_cm_id(&reasons, sample, id);
	return json_pack("{ss so so so so}", "state", sn_cm_state_name(id->state), "local",
			 address_to_json(&id->src, id->state != SN_CM_IDLE), "peer",
			 address_to_json(&id->dst, id->state >= SN_CM_ADDR_RESOLVED), "qpn",
			 id->qpn ? json_integer(id->qpn) : json_null(), "reasons",
			 reasons_to_json(&reasons));
}

static json_t *counters_to_json(const struct sn_counters *counters)
{
	json_t *object = json_object();

#define ADD(name) json_object_set_new(object, #name, json_integer((json_int_t)counters->name));
	SN_COUNTERS(ADD)
#undef ADD
	return object;
}

static json_t *snapshot_to_json(const struct sn_samples *samples, const struct sn_sample *sample)
{
	struct sn_reason_ctx ctx = { .samples = samples, .sample = sample };
	struct sn_process_status *now = sample->now;
	json_t *qps = json_array(), *ids = json_array();
	json_int_t idle_ms =
		(json_int_t)((now->now_ns - sn_min(now->last_call_ns, now->now_ns)) / SN_MS_NS);

	for (uint32_t i = 0; i < now->qp_count; i++)
		json_array_append_new(qps, qp_to_json(&ctx, &now->qps[i]));
	for (uint32_t i = 0; i < now->cm_id_count; i++)
		json_array_append_new(ids, cm_id_to_json(sample, &sn_snapshot_cm_ids(now)[i]));
	sn_map_free(&ctx.explained_cqs);
	return json_pack("{ss si ss sb sb sI s{si si si si} so so so so}", "profile", now->profile,
			 "port", now->named_port, "io", now->io, "shared_memory",
			 now->shares_memory, "polling", sn_sample_is_polling(sample),
			 "since_last_call_ms", idle_ms, "objects", "cqs", now->cq_count, "srqs",
			 now->srq_count, "mrs", now->mr_count, "pds", now->pd_count, "network",
			 now->network.rate_bps ? json_string(now->network.spec) : json_null(),
			 "counters", counters_to_json(&now->counters), "cm_ids", ids, "qps", qps);
}

static json_t *sample_to_json(const struct sn_samples *samples, const struct sn_sample *sample)
{
	struct sn_reasons reasons;

	sn_reasons_of_device(&reasons, sample);

	json_t *object = json_pack("{so so ss ss sb so}", "pid", pid_to_json(sample), "host",
				   host_to_json(sample->host), "name", sample->name, "device",
				   sample->device_name, "answers", !!sample->now, "reasons",
				   reasons_to_json(&reasons));

	if (sample->now && json_object_update_new(object, snapshot_to_json(samples, sample)))
		sn_cli_die("out of memory");
	return object;
}

void sn_status_print_json(const struct sn_samples *samples, const bool *is_wanted)
{
	json_t *processes = json_array();

	for (size_t i = 0; i < samples->count; i++)
		if (is_wanted[i])
			json_array_append_new(processes,
					      sample_to_json(samples, &samples->items[i]));

	json_t *all = json_pack("{si si so so}", "version", JSON_VERSION, "interval_ms",
				SN_SAMPLE_INTERVAL_MS, "processes", processes, "switches",
				sn_status_switches_to_json(samples, is_wanted));

	if (json_dumpf(all, stdout, JSON_INDENT(2)))
		sn_cli_die("cannot write the status: %m");
	putchar('\n');
	json_decref(all);
}
