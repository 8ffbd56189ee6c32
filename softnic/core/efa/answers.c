/* What the requester does when a chunk is answered, refused, or met with silence. */
#include <inttypes.h>

#include "softnic/core/efa/path.h"
#include "softnic/core/objects/memory.h"

#define MIN_RNR_DELAY_NS (100 * SN_US_NS)
#define MAX_RNR_DELAY_NS (50 * SN_MS_NS)

/* An inquiry about a running peer takes three resends, which is less than this. */
#define ABSENCE_NS (2 * SN_SECOND_NS)

#define PEER "QP %#08x at %s"
#define PEER_OF(path) (path)->qpn, sn_addr_text(&(path)->route.dst).text

/* The object of a held line about a missing receive. EFA's QP numbers have 16 bits. */
static uint32_t rnr_key(const struct sn_qp *qp, const struct sn_srd_path *path)
{
	return sn_addr_hash(&path->route.dst, qp->qpn << 16 | path->qpn);
}

static void succeed(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	struct sn_srd_path *path = chunk->request->path;
	uint64_t rtt_ns = qp->nic->now_ns - chunk->begun_ns;
	uint64_t growth = (uint64_t)sn_srd_chunk_cost(chunk) * qp->mtu_bytes / path->window;

	if (chunk->tries == 1)
		path->rtt_ns = path->rtt_ns ? (7 * path->rtt_ns + rtt_ns) / 8 : rtt_ns;
	path->window = sn_min(path->window + growth, SN_SRD_MAX_WINDOW);
	if (path->rnr_delay_ns)
		sn_log_drop_held(qp->subject.log, SN_TOPIC_RNR, rnr_key(qp, path));
	path->rnr_delay_ns = 0;
	sn_srd_close_chunk(qp, chunk, SN_SRD_OK);
}

/* The chunk was its request's last, and only open one. It leaves its lane to others meanwhile. */
static void try_later(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	struct sn_srd_request *request = chunk->request;
	struct sn_srd_path *path = request->path;

	if (sn_list_is_empty(&path->refused)) {
		path->rnr_delay_ns =
			sn_min(sn_max(2 * path->rnr_delay_ns, MIN_RNR_DELAY_NS), MAX_RNR_DELAY_NS);
		path->refused_until_ns = qp->nic->now_ns + path->rnr_delay_ns;
		sn_timer_fire_by(&qp->nic->timers, &qp->timer, path->refused_until_ns);
	}
	request->begun_bytes = chunk->offset_bytes;
	request->is_all_begun = false;
	sn_list_append(&path->refused, &request->node);
	sn_srd_close_chunk(qp, chunk, SN_SRD_OK);
}

/* Correct programs post such a request again, so the sentence waits to see if one succeeds. */
static void take_rnr(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	struct sn_srd_request *request = chunk->request;
	struct sn_srd_path *path = request->path;

	qp->nic->counters.rnr_naks_seen++;
	if (qp->attr.rnr_retry == SN_RNR_RETRY_FOREVER) {
		if (path->rnr_delay_ns == MAX_RNR_DELAY_NS)
			sn_log_hold(qp->subject.log, SN_TOPIC_RNR, rnr_key(qp, path),
				    "QP %#08x: wr_id %" PRIu64
				    " was still waiting for a receive on " PEER,
				    qp->qpn, request->wqe->wr_id, PEER_OF(path));
		try_later(qp, chunk);
	} else if (request->rnr_count++ < qp->attr.rnr_retry) {
		try_later(qp, chunk);
	} else {
		path->rnr_delay_ns = sn_max(path->rnr_delay_ns, 1);
		sn_log_hold(qp->subject.log, SN_TOPIC_RNR, rnr_key(qp, path),
			    "QP %#08x: %s: no receive was posted on " PEER " in %u tries", qp->qpn,
			    sn_srd_failure_text(request, SN_SRD_RNR).text, PEER_OF(path),
			    request->rnr_count);
		sn_srd_close_chunk(qp, chunk, SN_SRD_RNR);
	}
}

/* NULL for a code that no responder sends. */
static const char *refusal_cause(unsigned int code)
{
	switch (code) {
	case SN_SRD_BAD_RKEY:
		return "the rkey is wrong or stale, or its MR lacks that range or access flag";
	case SN_SRD_BAD_QPN:
		return "there is no such SRD QP, it is not in RTR or RTS, or it has another Q_Key";
	case SN_SRD_RECEIVE_TOO_SHORT:
		return "its receive is too small";
	case SN_SRD_UNKNOWN_PEER:
		return "RDMA needs the target's PD to have an AH for the requester's GID";
	default:
		return NULL;
	}
}

static void take_refusal(struct sn_qp *qp, struct sn_srd_chunk *chunk, const struct sn_packet *ack)
{
	const struct sn_srd_path *path = chunk->request->path;
	const char *cause = refusal_cause(ack->syndrome);
	enum sn_srd_outcome outcome = cause ? ack->syndrome : SN_SRD_BAD_STATUS;
	struct sn_why why;

	if (sn_nak_reason_find(qp->nic, &path->route, path->qpn, ack->psn, 1, &why))
		cause = why.text;
	if (!chunk->request->outcome)
		sn_log_warn(qp, "%s: " PEER " refused it: %s",
			    sn_srd_failure_text(chunk->request, outcome).text, PEER_OF(path),
			    cause ? cause : "most often its receive has a bad SGE");
	sn_srd_close_chunk(qp, chunk, outcome);
}

static bool may_lack_receive(const struct sn_srd_chunk *chunk)
{
	return chunk->request->is_all_begun && chunk->request->open_chunks == 1 &&
	       !chunk->request->outcome;
}

static void take_ack(struct sn_qp *qp, struct sn_srd_chunk *chunk, const struct sn_packet *ack)
{
	if (ack->syndrome == SN_SRD_OK && chunk->request->wqe->opcode != IBV_WR_RDMA_READ)
		succeed(qp, chunk);
	else if (ack->syndrome == SN_SRD_RNR && may_lack_receive(chunk))
		take_rnr(qp, chunk);
	else
		take_refusal(qp, chunk, ack);
}

static void take_fetched(struct sn_qp *qp, struct sn_srd_chunk *chunk,
			 const struct sn_packet *packet)
{
	const struct sn_send_wqe *wqe = chunk->request->wqe;
	uint32_t fragment_bytes = sn_srd_fragment_bytes(qp);
	uint32_t at = packet->chunk.fragment * fragment_bytes;
	struct sn_span span = { wqe->sges, chunk->offset_bytes + at, packet->payload_bytes };
	struct sn_why why;

	if (wqe->opcode != IBV_WR_RDMA_READ || packet->chunk.fragment >= chunk->fragments ||
	    packet->payload_bytes != sn_min(fragment_bytes, chunk->len_bytes - at)) {
		qp->nic->counters.malformed++;
		return;
	}
	if (!sn_memory_scatter(qp->pd, span, packet->payload, &why)) {
		sn_srd_fail_locally(qp, chunk->request, SN_SRD_BAD_LKEY, why.text);
		return;
	}
	chunk->fetched |= UINT64_C(1) << packet->chunk.fragment;
	if (chunk->fetched == sn_srd_all_fragments(chunk->fragments))
		succeed(qp, chunk);
}

void sn_srd_take_response(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			  const struct sn_packet *packet)
{
	struct sn_addr_entry *entry =
		sn_addr_map_get(&qp->srd->paths, &ip_udp->src, packet->src_qpn);
	struct sn_srd_path *path = entry ? sn_container_of(entry, struct sn_srd_path, entry) : NULL;
	struct sn_srd_chunk *chunk = path ? &path->lanes[packet->chunk.seq % SN_SRD_SLOTS] : NULL;

	if (!chunk || !chunk->request || chunk->seq != packet->chunk.seq) {
		qp->nic->counters.stale_responses++;
		return;
	}
	path->ever_answered = true;
	path->caught_up_ns = qp->nic->now_ns;
	path->inquiry = (struct sn_liveness){ 0 };
	if (sn_packet_flags(packet) & SN_IS_READ)
		take_fetched(qp, chunk, packet);
	else
		take_ack(qp, chunk, packet);
	if (path->request_count)
		sn_srd_wake_path(qp, path);
}

/* A real device would answer for a process that has ended. */
static void give_up_on_ended(struct sn_qp *qp, struct sn_srd_path *path,
			     const struct sn_srd_chunk *chunk)
{
	sn_log_warn(qp, "%s, as do all to " PEER ": %s%s",
		    sn_srd_failure_text(chunk->request, SN_SRD_BAD_QPN).text, PEER_OF(path),
		    path->ever_answered ? "its process has ended"
					: "no process on this host and port has that QP",
		    path->ever_answered ? "" : sn_nic_other_user_hint(qp->nic).text);
	path->inquiry = (struct sn_liveness){ 0 };
	sn_srd_fail_path(qp, path, SN_SRD_BAD_QPN);
}

/* Returns false if the peer's process has ended. */
static bool inquire_about_peer(struct sn_qp *qp, struct sn_srd_path *path)
{
	sn_liveness_step(qp->nic, &path->inquiry, path->qpn);
	if (sn_liveness_has_ended(&path->inquiry))
		return false;
	if (sn_liveness_is_silent(&path->inquiry)) {
		path->caught_up_ns = qp->nic->now_ns;
		path->inquiry = (struct sn_liveness){ 0 };
	}
	return true;
}

/* Time in which this process or its local peer was stopped or behind counts against no chunk. */
static void excuse_absence(struct sn_qp *qp, struct sn_srd_path *path)
{
	for (int lane = 0; lane < SN_SRD_SLOTS; lane++)
		path->lanes[lane].begun_ns = qp->nic->now_ns;
}

static bool give_up_if_late(struct sn_qp *qp, struct sn_srd_path *path,
			    const struct sn_srd_chunk *chunk)
{
	enum sn_srd_outcome outcome =
		path->ever_answered ? SN_SRD_UNRESPONSIVE : SN_SRD_UNREACHABLE;
	uint64_t timeout_ns =
		sn_max(SN_SRD_TIMEOUT_NS, path->route.is_on_host ? 0 : qp->nic->min_timeout_ns);

	if (qp->nic->now_ns - chunk->begun_ns < timeout_ns)
		return false;
	sn_log_warn(qp, "%s, as do all to " PEER ": it did not answer in %" PRIu64 " s. %s",
		    sn_srd_failure_text(chunk->request, outcome).text, PEER_OF(path),
		    timeout_ns / SN_SECOND_NS,
		    path->ever_answered
			    ? "It did before, so it has ended or become unreachable"
			    : "It never has: check its GID, its QP number and that it has "
			      "this profile");
	sn_srd_fail_path(qp, path, outcome);
	return true;
}

static void resend(struct sn_qp *qp, struct sn_srd_path *path, unsigned int lane)
{
	qp->nic->counters.timeouts++;
	path->lanes[lane].unsent = path->lanes[lane].fragments;
	path->sending_lanes |= 1U << lane;
	if (qp->nic->now_ns < path->next_cut_ns)
		return;
	path->next_cut_ns = qp->nic->now_ns + path->rtt_ns + 1;
	path->window = sn_max(path->window / 2, SN_SRD_MIN_WINDOW);
}

/* Whether @at_ns has come. If not, the timer will fire then. */
static bool has_come(struct sn_qp *qp, uint64_t at_ns)
{
	if (at_ns > qp->nic->now_ns)
		sn_timer_fire_by(&qp->nic->timers, &qp->timer, at_ns);
	return at_ns <= qp->nic->now_ns;
}

static void check_path(struct sn_qp *qp, struct sn_srd_path *path)
{
	bool has_looked = false;

	if (qp->nic->now_ns - path->checked_ns > ABSENCE_NS ||
	    (path->route.is_on_host && qp->nic->now_ns - path->caught_up_ns > ABSENCE_NS))
		excuse_absence(qp, path);
	path->checked_ns = qp->nic->now_ns;
	for (uint32_t left = path->open_lanes; left; left &= left - 1) {
		unsigned int lane = __builtin_ctz(left);
		const struct sn_srd_chunk *chunk = &path->lanes[lane];

		if (give_up_if_late(qp, path, chunk))
			return;
		if (chunk->unsent || !has_come(qp, chunk->resend_at_ns))
			continue;
		if (!has_looked && path->route.is_on_host && !inquire_about_peer(qp, path)) {
			give_up_on_ended(qp, path, chunk);
			return;
		}
		has_looked = true;
		resend(qp, path, lane);
	}
	if (!sn_list_is_empty(&path->lagging) && has_come(qp, path->delayed_until_ns))
		sn_srd_release(path, &path->lagging);
	if (!sn_list_is_empty(&path->refused) && has_come(qp, path->refused_until_ns))
		sn_srd_release(path, &path->refused);
}

void sn_srd_on_timer(struct sn_qp *qp)
{
	sn_list_for_each(node, &qp->srd->busy_paths)
		check_path(qp, sn_container_of(node, struct sn_srd_path, node));
	sn_srd_wake(qp);
}
