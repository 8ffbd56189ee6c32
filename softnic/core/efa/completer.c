/* What EFA's requester does when a chunk gets an ACK, a NAK or a READ response. */
#include "softnic/core/efa/diagnosis.h"
#include "softnic/core/objects/memory.h"

#define MIN_RNR_DELAY_NS (100 * SN_US_NS)
#define MAX_RNR_DELAY_NS (50 * SN_MS_NS)

static void chunk_succeeded(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	struct sn_srd_path *path = chunk->request->path;
	uint64_t rtt_ns = qp->nic->now_ns - chunk->begun_ns;

	/*
	 * On a path that is longer than the first wait, every chunk is resent until an RTT is
	 * known.
	 */
	if (chunk->tries == 1 || !path->congestion.rtt_ns) {
		sn_congestion_sample_rtt(&path->congestion, rtt_ns);
		sn_congestion_fit_path(&path->congestion, rtt_ns, chunk->began_when_idle);
	}
	sn_congestion_grow(&path->congestion, sn_srd_chunk_cost(chunk), qp->mtu_bytes);
	if (path->rnr_delay_ns)
		sn_srd_drop_held_rnr(qp, path);
	path->rnr_delay_ns = 0;
	sn_srd_close_chunk(qp, chunk, SN_SRD_OK);
}

/*
 * Free the slot of @chunk, and send the chunk again after a delay that doubles with each RNR NAK.
 * It is the last chunk of its request, and the only open one.
 */
static void wait_for_receive(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	struct sn_srd_request *request = chunk->request;
	struct sn_srd_path *path = request->path;

	if (sn_list_is_empty(&path->rnr_waiting)) {
		path->rnr_delay_ns =
			sn_min(sn_max(2 * path->rnr_delay_ns, MIN_RNR_DELAY_NS), MAX_RNR_DELAY_NS);
		path->rnr_until_ns = qp->nic->now_ns + path->rnr_delay_ns;
		sn_timer_fire_by(&qp->nic->timers, &qp->timer, path->rnr_until_ns);
	}
	request->begun_bytes = chunk->offset_bytes;
	request->is_all_begun = false;
	sn_list_append(&path->rnr_waiting, &request->node);
	sn_srd_close_chunk(qp, chunk, SN_SRD_OK);
}

static void receive_rnr_nak(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	struct sn_srd_request *request = chunk->request;
	struct sn_srd_path *path = request->path;

	qp->nic->counters.rnr_naks_seen++;
	if (qp->attr.rnr_retry == SN_RNR_RETRY_FOREVER) {
		if (path->rnr_delay_ns == MAX_RNR_DELAY_NS)
			sn_srd_hold_rnr_wait(qp, request);
		wait_for_receive(qp, chunk);
	} else if (request->rnr_count++ < qp->attr.rnr_retry) {
		wait_for_receive(qp, chunk);
	} else {
		path->rnr_delay_ns = sn_max(path->rnr_delay_ns, 1);
		sn_srd_hold_rnr_failure(qp, request);
		sn_srd_close_chunk(qp, chunk, SN_SRD_RNR);
	}
}

/* Return the outcome of a NAK with @syndrome. One that names no remote error is a bad status. */
static enum sn_srd_outcome outcome_of_nak(unsigned int syndrome)
{
	switch (syndrome) {
	case SN_SRD_BAD_RKEY:
	case SN_SRD_BAD_QPN:
	case SN_SRD_RECEIVE_TOO_SHORT:
	case SN_SRD_UNKNOWN_PEER:
		return syndrome;
	default:
		return SN_SRD_BAD_STATUS;
	}
}

static void receive_fatal_nak(struct sn_qp *qp, struct sn_srd_chunk *chunk,
			      const struct sn_packet *nak)
{
	enum sn_srd_outcome outcome = outcome_of_nak(nak->syndrome);

	if (!chunk->request->outcome)
		sn_srd_explain_nak(qp, chunk->request, outcome, nak);
	sn_srd_close_chunk(qp, chunk, outcome);
}

static bool may_lack_receive(const struct sn_srd_chunk *chunk)
{
	return chunk->request->is_all_begun && chunk->request->open_chunks == 1 &&
	       !chunk->request->outcome;
}

static void receive_ack(struct sn_qp *qp, struct sn_srd_chunk *chunk, const struct sn_packet *ack)
{
	if (ack->syndrome == SN_SRD_OK && chunk->request->wqe->opcode != IBV_WR_RDMA_READ)
		chunk_succeeded(qp, chunk);
	else if (ack->syndrome == SN_SRD_RNR && may_lack_receive(chunk))
		receive_rnr_nak(qp, chunk);
	else
		receive_fatal_nak(qp, chunk, ack);
}

static void receive_read_response(struct sn_qp *qp, struct sn_srd_chunk *chunk,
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
	chunk->read_fragments |= UINT64_C(1) << packet->chunk.fragment;
	if (chunk->read_fragments == sn_srd_all_fragments(chunk->fragments))
		chunk_succeeded(qp, chunk);
}

void sn_srd_receive_response(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			     const struct sn_packet *packet)
{
	struct sn_addr_entry *entry =
		sn_addr_map_get(&sn_srd_of(qp)->paths, &ip_udp->src, packet->src_qpn);
	struct sn_srd_path *path = entry ? sn_container_of(entry, struct sn_srd_path, entry) : NULL;
	struct sn_srd_chunk *chunk = path ? &path->slots[packet->chunk.seq % SN_SRD_SLOTS] : NULL;

	if (!chunk || !chunk->request || chunk->seq != packet->chunk.seq) {
		qp->nic->counters.stale_responses++;
		return;
	}
	path->ever_answered = true;
	sn_liveness_monitor_restart(&path->liveness, qp->nic->now_ns);
	if (sn_packet_flags(packet) & SN_IS_READ)
		receive_read_response(qp, chunk, packet);
	else
		receive_ack(qp, chunk, packet);
	if (path->request_count)
		sn_srd_wake_path(qp, path);
}
