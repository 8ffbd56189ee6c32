#include "softnic/core/efa/diagnosis.h"

#include <inttypes.h>

#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"

#define PEER "QP %#08x at %s"
#define PEER_OF(path) (path)->qpn, sn_addr_text(&(path)->route.dst).text

/* Return text such as "wr_id 1 (SEND of 8 bytes) fails with IBV_WC_LOC_PROT_ERR". */
static struct sn_why failure_text(const struct sn_srd_request *request, enum sn_srd_outcome outcome)
{
	struct sn_why text;

	sn_why_set(&text, "wr_id %" PRIu64 " (%s of %u byte%s) fails with %s", request->wqe->wr_id,
		   sn_operations[request->wqe->opcode].name, request->wqe->len_bytes,
		   sn_plural_s(request->wqe->len_bytes), sn_status_name(sn_srd_wc_status(outcome)));
	return text;
}

void sn_srd_explain_local_error(struct sn_qp *qp, const struct sn_srd_request *request,
				enum sn_srd_outcome outcome, const char *cause)
{
	sn_log_warn(qp, "%s, which flushes all other requests: %s",
		    failure_text(request, outcome).text, cause);
}

void sn_srd_explain_injected_error(struct sn_qp *qp, const struct sn_srd_request *request,
				   enum sn_srd_outcome outcome, const char *source)
{
	sn_log_warn(qp, "%s: " SN_INJECTED_BY, failure_text(request, outcome).text, source);
}

static const char *likely_nak_cause(enum sn_srd_outcome outcome)
{
	switch (outcome) {
	case SN_SRD_BAD_RKEY:
		return "the rkey is wrong or stale, or its MR lacks that range or access flag";
	case SN_SRD_BAD_QPN:
		return "there is no such SRD QP, it is not in RTR or RTS, or it has another Q_Key";
	case SN_SRD_RECEIVE_TOO_SHORT:
		return "its receive is too small";
	case SN_SRD_UNKNOWN_PEER:
		return "RDMA needs the target's PD to have an AH for the requester's GID";
	default:
		return "most often its receive has a bad SGE";
	}
}

void sn_srd_explain_nak(struct sn_qp *qp, const struct sn_srd_request *request,
			enum sn_srd_outcome outcome, const struct sn_packet *nak)
{
	const struct sn_srd_path *path = request->path;
	const char *cause = likely_nak_cause(outcome);
	struct sn_why why;

	if (sn_nak_reason_find(qp->nic, &path->route, path->qpn, nak->psn, 1, &why))
		cause = why.text;
	sn_log_warn(qp, "%s: " PEER " refused it: %s", failure_text(request, outcome).text,
		    PEER_OF(path), cause);
}

void sn_srd_explain_ended_peer(struct sn_qp *qp, const struct sn_srd_request *request)
{
	const struct sn_srd_path *path = request->path;

	sn_log_warn(qp, "%s, as do all requests to " PEER ": %s%s",
		    failure_text(request, SN_SRD_BAD_QPN).text, PEER_OF(path),
		    path->ever_answered ? "its process has ended"
					: "no process on this host and port has that QP",
		    path->ever_answered ? "" : sn_nic_other_user_hint(qp->nic).text);
}

void sn_srd_explain_timeout(struct sn_qp *qp, const struct sn_srd_request *request,
			    enum sn_srd_outcome outcome, uint64_t timeout_ns)
{
	const struct sn_srd_path *path = request->path;

	sn_log_warn(
		qp, "%s, as do all requests to " PEER ": it did not answer in %" PRIu64 " s. %s%s",
		failure_text(request, outcome).text, PEER_OF(path), timeout_ns / SN_SECOND_NS,
		path->ever_answered ? "It answered before, so it has ended or become unreachable"
				    : "It never answered: check its GID, its QP number and that it "
				      "has this profile",
		sn_nic_fault_hint(qp->nic, &path->route).text);
}

/* Return the key of the held line about a missing receive. EFA's QP numbers have 16 bits. */
static uint32_t rnr_key(const struct sn_qp *qp, const struct sn_srd_path *path)
{
	return sn_addr_hash(&path->route.dst, qp->qpn << 16 | path->qpn);
}

void sn_srd_hold_rnr_wait(struct sn_qp *qp, const struct sn_srd_request *request)
{
	sn_log_hold(qp->subject.log, SN_TOPIC_RNR, rnr_key(qp, request->path),
		    "QP %#08x: wr_id %" PRIu64 " was still waiting for a receive on " PEER, qp->qpn,
		    request->wqe->wr_id, PEER_OF(request->path));
}

void sn_srd_hold_rnr_failure(struct sn_qp *qp, const struct sn_srd_request *request)
{
	sn_log_hold(qp->subject.log, SN_TOPIC_RNR, rnr_key(qp, request->path),
		    "QP %#08x: %s: no receive was posted on " PEER " in %u %s", qp->qpn,
		    failure_text(request, SN_SRD_RNR).text, PEER_OF(request->path),
		    request->rnr_count, sn_plural(request->rnr_count, "try", "tries"));
}

void sn_srd_drop_held_rnr(struct sn_qp *qp, const struct sn_srd_path *path)
{
	sn_log_drop_held(qp->subject.log, SN_TOPIC_RNR, rnr_key(qp, path));
}
