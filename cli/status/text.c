/* The text output of softnic status. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/cli.h"
#include "cli/status/network.h"
#include "cli/status/print.h"
#include "decode/wrap.h"
#include "softnic/core/cm/address.h"
#include "softnic/core/objects/names.h"

/* Print @label and then @text, whose further lines are indented to where it began. */
static void print_wrapped(int indent, const char *label, const char *text)
{
	dec_put_wrapped(stdout, printf("%*s%-10s", indent, "", label), text);
}

static void print_reasons(int indent, const struct sn_reasons *reasons)
{
	for (unsigned int i = 0; i < reasons->count; i++)
		print_wrapped(indent, reasons->items[i].severity == SN_STUCK ? "STUCK" : "waits",
			      reasons->items[i].text);
}

static void print_queue(const char *label, const struct sn_wq_status *wq,
			const struct sn_cq_status *cq)
{
	const char *arming = cq->arming == SN_CQ_UNARMED ? ", not armed" : ", armed";

	printf("    %-10s%u pending of %u, %u unpolled", label, wq->pending, wq->depth,
	       wq->unpolled);
	if (wq->unsignaled)
		printf(", %u unsignaled", wq->unsignaled);
	printf(", %u posted in all; CQ %u of %u%s\n", wq->posted, cq->count, cq->capacity,
	       cq->has_channel ? arming : "");
}

static void print_psns(const struct sn_qp_status *qp)
{
	printf("    %-10snext 0x%06x", "PSNs", qp->next_psn);
	if (qp->has_peer)
		printf(", expects 0x%06x", qp->expected_psn);
	printf("; %" PRIu64 " sent", qp->sent_packets);
	if (qp->is_reliable)
		printf(", %u unacknowledged, %u %s left", qp->unacked_packets, qp->retries_left,
		       sn_plural(qp->retries_left, "retry", "retries"));
	putchar('\n');
}

static void print_rate(const struct sn_sample *sample, const struct sn_qp_status *qp)
{
	uint64_t rate_bps = sn_status_qp_rate_bps(sample, qp);

	if (rate_bps)
		printf("    %-10s%.1f Mb/s, %s\n", "rate", (double)rate_bps / 1e6,
		       qp->rate_bps ? "limited by DCQCN" : "the line rate");
}

static void print_qp(struct sn_reason_ctx *ctx, const struct sn_qp_status *qp)
{
	const struct sn_sample *peer = sn_samples_find_peer(ctx->samples, ctx->sample, qp);
	struct sn_reasons reasons;

	sn_reasons_of_qp(&reasons, ctx, qp);
	printf("  QP %#08x  %s  %s  %s", qp->qpn, qp->type_name, sn_state_name(qp->state),
	       sn_activity_name(&reasons, ctx->sample, qp));
	if (qp->has_peer)
		printf("  to QP %#08x at %s", qp->peer_qpn, sn_addr_text(&qp->peer_addr).text);
	if (qp->has_peer && peer)
		printf(", %s", sn_sample_label(peer).text);
	putchar('\n');
	print_queue("sends", &qp->sq, &qp->send_cq);
	print_queue(qp->has_srq ? "SRQ" : "receives", &qp->rq, &qp->recv_cq);
	if (qp->has_psns && qp->state >= IBV_QPS_RTR)
		print_psns(qp);
	if (qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS)
		print_rate(ctx->sample, qp);
	print_reasons(4, &reasons);
}

static void print_cm_id(const struct sn_sample *sample, const struct sn_cm_id_status *id)
{
	struct sn_reasons reasons;

	printf("  rdma_cm id  %s", sn_cm_state_name(id->state));
	if (id->state != SN_CM_IDLE)
		printf("  %s", sn_cm_address_text(&id->src).text);
	if (id->state >= SN_CM_ADDR_RESOLVED)
		printf("  to %s", sn_cm_address_text(&id->dst).text);
	putchar('\n');
	sn_reasons_of_cm_id(&reasons, sample, id);
	print_reasons(4, &reasons);
}

static void print_counters(const struct sn_counters *counters)
{
	char text[SN_COUNTER_COUNT * 64] = "", *at = text;

#define PRINT(name)         \
	if (counters->name) \
		at += sprintf(at, " " #name "=%" PRIu64, counters->name);
	SN_COUNTERS(PRINT)
#undef PRINT
	if (at != text)
		print_wrapped(2, "counters", text + 1);
}

static void print_device(const struct sn_sample *sample)
{
	const struct sn_process_status *now = sample->now;

	if (sn_sample_is_polling(sample))
		printf(": is polling\n");
	else if (now->last_call_ns + SN_SAMPLE_INTERVAL_MS * SN_MS_NS > now->now_ns)
		printf(": is making calls\n");
	else
		printf(": last call %.1f s ago\n", (double)(now->now_ns - now->last_call_ns) / 1e9);
	printf("  %-10s%s, profile %s, port %u, %sUDP through %s\n", "device", sample->device_name,
	       now->profile, now->named_port, now->shares_memory ? "shared memory and " : "",
	       now->io);
	if (now->network.rate_bps)
		printf("  %-10s%s\n", "network", now->network.spec);
	printf("  %-10sQPs %u, CQs %u, SRQs %u, MRs %u, PDs %u\n", "objects", now->qp_count,
	       now->cq_count, now->srq_count, now->mr_count, now->pd_count);
	print_counters(&now->counters);
}

static void print_sample(const struct sn_samples *samples, const struct sn_sample *sample)
{
	struct sn_reason_ctx ctx = { .samples = samples, .sample = sample };
	struct sn_process_status *now = sample->now;
	struct sn_reasons reasons;

	fputs(sn_sample_label(sample).text, stdout);
	if (now)
		print_device(sample);
	else
		printf("\n  %-10s%s\n", "device", sample->device_name);
	sn_reasons_of_device(&reasons, sample);
	print_reasons(2, &reasons);
	for (uint32_t i = 0; now && i < now->cm_id_count; i++)
		print_cm_id(sample, &sn_snapshot_cm_ids(now)[i]);
	for (uint32_t i = 0; now && i < now->qp_count; i++)
		print_qp(&ctx, &now->qps[i]);
	sn_map_free(&ctx.explained_cqs);
}

void sn_status_print_text(const struct sn_samples *samples, const bool *is_wanted)
{
	size_t printed = 0;

	for (size_t i = 0; i < samples->count; i++) {
		if (!is_wanted[i])
			continue;
		if (printed++)
			putchar('\n');
		print_sample(samples, &samples->items[i]);
	}
	sn_status_print_switches(samples, is_wanted);
	if (!printed)
		printf("None of your processes in this %s has a softnic device open.\n",
		       samples->lab.host_count ? "lab" : "network namespace");
}
