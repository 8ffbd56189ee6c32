#include "softnic/core/rc/diagnosis.h"

#include <inttypes.h>
#include <stdio.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/hints.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/port/filter.h"
#include "softnic/core/rc/requester.h"

enum {
	/* rdma_cm sets the longest RNR timer, and a correct program may run into it once. */
	LONG_RNRS_TO_EXPLAIN = 3
};

/* A slow receiver may be correct, but a wait of this length looks like a hang. */
#define RNR_WARNING_NS (10 * SN_SECOND_NS)

/* A program that ends during a shorter wait gets a line then, if it has waited this long. */
#define RNR_EXIT_WARNING_NS (100 * SN_MS_NS)

#define OWN_NUMBER_HINT                                                                          \
	"This QP's dest_qp_num is its own number; unless it should talk to itself, set that to " \
	"the peer's"

#define UCX_FENCE_HINT                                                                           \
	"UCX sends such a read for its strong fence, which works only on Mellanox devices; set " \
	"UCX_FENCE_MODE=weak, as softnic run --middleware does"

/* UCX reads address 0 with 0xff, its mark for a peer that has no key for flushes. */
static bool is_ucx_fence(const struct sn_send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_RDMA_READ && !wqe->remote.va && wqe->remote.rkey == 0xff;
}

static bool has_own_number(const struct sn_qp *qp)
{
	return qp->attr.dest_qp_num == qp->qpn;
}

/* Return ". " and a hint if @qp is connected to its own number, or else "". */
static const char *own_number_hint(const struct sn_qp *qp)
{
	return has_own_number(qp) ? ". " OWN_NUMBER_HINT : "";
}

const char *sn_unset_opcode_hint(const struct sn_packet *packet)
{
	bool is_write = packet->opcode == (SN_UC | SN_OP_WRITE_FIRST) ||
			packet->opcode == (SN_UC | SN_OP_WRITE_ONLY);

	return is_write && !packet->va && !packet->rkey ? ". " SN_UNSET_OPCODE_HINT : "";
}

/*
 * A QP number with swapped bytes fits in 24 bits if its lowest byte was 0. ibv_modify_qp() then
 * accepts it, and the only sign is that the peer never responds.
 */
static const char *hint_for_silence(struct sn_qp *qp, struct sn_why *room)
{
	uint32_t qpn = qp->attr.dest_qp_num, swapped = bswap_32(qpn);

	if (!qp->route.is_on_host || sn_requester_of(qp)->ever_answered || !qpn ||
	    swapped > SN_24_BITS || swapped == qpn ||
	    !sn_nic_is_block_held(qp->nic, sn_qpn_block(swapped)) ||
	    (sn_qpn_block(swapped) != sn_qpn_block(qpn) &&
	     sn_nic_is_block_held(qp->nic, sn_qpn_block(qpn))))
		return NULL;
	sn_why_set(room,
		   "A process on this host may have QP %#08x, which is dest_qp_num in the other "
		   "byte order, so check htonl and ntohl",
		   swapped);
	return room->text;
}

static bool quote_peer(struct sn_qp *qp, struct sn_why *why)
{
	const struct sn_requester *req = sn_requester_of(qp);
	struct sn_why reason;

	if (!sn_nak_reason_find(qp->nic, &qp->route, qp->attr.dest_qp_num,
				req->acked_seq & SN_24_BITS, req->sent_seq - req->acked_seq,
				&reason))
		return false;
	sn_why_set(why, "Its process says: %s", reason.text);
	return true;
}

/* Return a sentence on the likely mistake behind @wqe->status, or NULL. It may use @room. */
static const char *hint_for_send(struct sn_qp *qp, const struct sn_send_wqe *wqe,
				 struct sn_why *room)
{
	bool is_rejected =
		wqe->status == IBV_WC_REM_ACCESS_ERR || wqe->status == IBV_WC_REM_INV_REQ_ERR;
	bool is_unanswered = wqe->status == IBV_WC_RETRY_EXC_ERR;

	if (is_rejected && wqe->opcode == IBV_WR_RDMA_WRITE && !wqe->remote.va && !wqe->remote.rkey)
		return SN_UNSET_OPCODE_HINT;
	if (is_rejected && is_ucx_fence(wqe))
		return UCX_FENCE_HINT;
	if (has_own_number(qp) &&
	    (is_rejected || is_unanswered || wqe->status == IBV_WC_RNR_RETRY_EXC_ERR))
		return OWN_NUMBER_HINT;
	if (!is_unanswered || qp->route.is_dead_end)
		return NULL;
	if (quote_peer(qp, room) && sn_nak_reason_is_mismatch(qp->nic, qp->attr.dest_qp_num))
		return NULL;
	if (!sn_requester_of(qp)->ever_answered && sn_filter_guess_cause(qp, room))
		return room->text;
	return hint_for_silence(qp, room);
}

/* A flush moves no data, so its length is in its operand. */
static struct sn_why extent_text(const struct sn_send_wqe *wqe)
{
	union sn_flush_operand flush = { .word = wqe->remote.swap_add };
	bool is_flush = wqe->opcode == SN_IBV_WR_FLUSH;
	uint32_t len_bytes = is_flush ? flush.len_bytes : wqe->len_bytes;
	struct sn_why extent = { "a whole MR" };

	if (!is_flush || flush.level != SN_FLUSH_MR)
		sn_why_set(&extent, "%u byte%s", len_bytes, sn_plural_s(len_bytes));
	return extent;
}

#define WQE_FAILS "wr_id %" PRIu64 " (%s of %.16s) fails with %s, which flushes all later requests"
#define WQE_FAILURE(wqe)                                                        \
	(wqe)->wr_id, sn_operations[(wqe)->opcode].name, extent_text(wqe).text, \
		sn_status_name((wqe)->status)

void sn_explain_injected_error(struct sn_qp *qp, const struct sn_send_wqe *wqe, const char *source)
{
	sn_log_warn(qp, WQE_FAILS ": " SN_INJECTED_BY, WQE_FAILURE(wqe), source);
}

void sn_explain_wqe_error(struct sn_qp *qp, const struct sn_send_wqe *wqe, const char *format, ...)
{
	struct sn_subject subject = qp->subject;
	char outcome[SN_OUTCOME_BYTES];
	struct sn_why hint;
	va_list args;

	subject.remark = hint_for_send(qp, wqe, &hint);
	snprintf(outcome, sizeof(outcome), WQE_FAILS, WQE_FAILURE(wqe));
	va_start(args, format);
	sn_vlog_at(&subject, SN_NORMAL, outcome, format, args);
	va_end(args);
}

static struct sn_why cause_of_absence(const struct sn_qp *qp)
{
	struct sn_why why = { "Its process has ended" };

	if (!sn_requester_of(qp)->ever_answered)
		sn_why_set(
			&why,
			"No process on this host and port has that QP: it has ended, dest_qp_num "
			"is wrong, or it is on another host and both sides need --netdev%s",
			sn_nic_other_user_hint(qp->nic).text);
	return why;
}

static const char *likely_cause_of_silence(struct sn_qp *qp, struct sn_why *why)
{
	struct sn_nic *nic = qp->nic;
	uint32_t active_bytes = nic->gids->active_mtu_bytes;

	if (sn_nic_is_path_down(nic, &qp->route))
		return "No packet can reach it";
	if (qp->route.is_on_host &&
	    !sn_nic_is_block_held(nic, sn_qpn_block(qp->attr.dest_qp_num))) {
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
	if (sn_requester_of(qp)->ever_answered)
		return nic->network.rate_bps ? "It answered before, so it was destroyed, failed or "
					       "became unreachable, or the network is congested"
					     : "It answered before, so it was destroyed, failed or "
					       "became unreachable";
	if (sn_requester_of(qp)->other_psn_seen) {
		sn_why_set(why, "It expects PSN %#x: its rq_psn must be this QP's sq_psn",
			   sn_requester_of(qp)->other_psn);
		return why->text;
	}
	sn_why_set(why,
		   "It never answered: check that it is in RTR, %sand that each side has the "
		   "other's QP number and %s. With --verbose the peer says why it drops packets",
		   qp->route.is_on_host
			   ? ""
			   : "that it uses the same UDP port, that no firewall blocks that port, ",
		   sn_gids_are_ib(nic->gids) ? "LID" : "GID");
	return why->text;
}

/* Returns false, and says nothing, unless the QP's path leads to no port. */
static bool explain_dead_end(struct sn_qp *qp)
{
	struct sn_route route;
	struct sn_why why = { "the path led to no port when it was set" };

	if (!qp->route.is_dead_end)
		return false;
	sn_route_resolve(&route, qp->nic->gids, &qp->attr.ah_attr, &why);
	sn_explain_wqe_error(qp, sn_oldest_send(qp), "%s", why.text);
	return true;
}

void sn_explain_timeouts(struct sn_qp *qp)
{
	const struct sn_requester *req = sn_requester_of(qp);
	struct sn_why why;

	if (explain_dead_end(qp))
		return;
	sn_explain_wqe_error(
		qp, sn_oldest_send(qp),
		"QP %#08x at %s did not acknowledge PSN %#" PRIx64 " in %u %s of %" PRIu64
		" ms. %s%s",
		qp->attr.dest_qp_num, sn_addr_text(&qp->route.dst).text,
		req->acked_seq & SN_24_BITS,
		(unsigned int)sn_max(req->silence.timeouts, qp->attr.retry_cnt + 1),
		sn_plural((unsigned int)sn_max(req->silence.timeouts, qp->attr.retry_cnt + 1),
			  "try", "tries"),
		sn_requester_timeout_ns(qp) / SN_MS_NS, likely_cause_of_silence(qp, &why),
		sn_nic_fault_hint(qp->nic, &qp->route).text);
}

void sn_explain_ended_peer(struct sn_qp *qp)
{
	if (explain_dead_end(qp))
		return;
	sn_explain_wqe_error(qp, sn_oldest_send(qp),
			     "QP %#08x at %s will never acknowledge PSN %#" PRIx64 ". %s",
			     qp->attr.dest_qp_num, sn_addr_text(&qp->route.dst).text,
			     sn_requester_of(qp)->acked_seq & SN_24_BITS,
			     cause_of_absence(qp).text);
}

void sn_explain_lost_packet(struct sn_qp *qp)
{
	sn_explain_wqe_error(qp, sn_oldest_send(qp),
			     "PSN %#" PRIx64 " was lost on the way to or from QP %#08x at %s, and "
			     "retry_cnt, %u, is used up%s",
			     sn_requester_of(qp)->acked_seq & SN_24_BITS, qp->attr.dest_qp_num,
			     sn_addr_text(&qp->route.dst).text, qp->attr.retry_cnt,
			     sn_nic_fault_hint(qp->nic, &qp->route).text);
}

void sn_explain_late_peer(struct sn_qp *qp)
{
	sn_log_verbose(qp,
		       "the process of QP %#08x is stopped or slow, so softnic waits longer for it",
		       qp->attr.dest_qp_num);
}

void sn_explain_rnr_retries(struct sn_qp *qp)
{
	sn_explain_wqe_error(qp, sn_oldest_send(qp),
			     "no receive was posted on QP %#08x in %u %s; post receives before the "
			     "peer can send, or raise rnr_retry",
			     qp->attr.dest_qp_num, qp->attr.rnr_retry + 1,
			     sn_plural(qp->attr.rnr_retry + 1, "try", "tries"));
}

static void explain_endless_rnr(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (!req->rnr_since_ns)
		req->rnr_since_ns = qp->nic->now_ns;
	if (req->rnr_since_ns > qp->nic->now_ns ||
	    qp->nic->now_ns - req->rnr_since_ns < RNR_EXIT_WARNING_NS)
		return;
	if (qp->nic->now_ns - req->rnr_since_ns < RNR_WARNING_NS) {
		sn_log_hold(qp->subject.log, SN_TOPIC_RNR, qp->qpn,
			    "QP %#08x: wr_id %" PRIu64
			    " was still waiting for a receive on QP %#08x%s",
			    qp->qpn, sn_oldest_send(qp)->wr_id, qp->attr.dest_qp_num,
			    own_number_hint(qp));
		return;
	}
	sn_log_drop_held(qp->subject.log, SN_TOPIC_RNR, qp->qpn);
	req->rnr_since_ns = SN_NEVER;
	sn_log_warn(qp,
		    "wr_id %" PRIu64 " has waited %" PRIu64 " s: no receive is posted on QP %#08x, "
		    "and with rnr_retry 7 it waits for ever%s",
		    sn_oldest_send(qp)->wr_id, RNR_WARNING_NS / SN_SECOND_NS, qp->attr.dest_qp_num,
		    own_number_hint(qp));
}

static void explain_longest_rnr_timer(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (req->rnr_since_ns || req->rnr_retries_left != qp->attr.rnr_retry ||
	    req->long_rnr_count == LONG_RNRS_TO_EXPLAIN ||
	    ++req->long_rnr_count < LONG_RNRS_TO_EXPLAIN)
		return;
	sn_log_warn(qp,
		    "%d messages have each stalled for 655 ms, as no receive was posted on QP "
		    "%#08x and its min_rnr_timer is 0, the longest delay; post receives sooner, or "
		    "set min_rnr_timer to 12",
		    LONG_RNRS_TO_EXPLAIN, qp->attr.dest_qp_num);
}

void sn_explain_rnr_wait(struct sn_qp *qp, unsigned int timer_code)
{
	if (!timer_code && qp->attr.rnr_retry)
		explain_longest_rnr_timer(qp);
	if (qp->attr.rnr_retry == SN_RNR_RETRY_FOREVER)
		explain_endless_rnr(qp);
}

static const char *likely_invalid_part(const struct sn_send_wqe *wqe)
{
	unsigned int flags = sn_opcodes[sn_operations[wqe->opcode].only].flags;

	if (flags & SN_HAS_IETH)
		return "it cannot invalidate that rkey, its receive is too small, or its path MTU "
		       "differs";
	if (flags & SN_IS_SEND)
		return "its receive is too small, or its path MTU differs";
	if (flags & SN_IS_WRITE)
		return "its qp_access_flags lack IBV_ACCESS_REMOTE_WRITE, or its path MTU differs";
	if (flags & SN_IS_READ)
		return "its qp_access_flags lack IBV_ACCESS_REMOTE_READ, or its max_dest_rd_atomic "
		       "is too low";
	if (flags & SN_IS_FLUSH)
		return "its device has no flush, its qp_access_flags lack IBV_ACCESS_FLUSH_GLOBAL "
		       "or IBV_ACCESS_FLUSH_PERSISTENT, or its max_dest_rd_atomic is too low";
	if (flags & SN_IS_ATOMIC_WRITE)
		return "its device has no atomic write, the address is unaligned, its "
		       "qp_access_flags lack IBV_ACCESS_REMOTE_WRITE, or its max_dest_rd_atomic "
		       "is too low";
	return "the address is unaligned, its qp_access_flags lack IBV_ACCESS_REMOTE_ATOMIC, or "
	       "its max_dest_rd_atomic is too low";
}

/* Return the reason that a peer on this host has published, or else the likely reasons. */
static struct sn_why cause_of_nak(struct sn_qp *qp, const struct sn_packet *nak)
{
	const struct sn_send_wqe *wqe = sn_oldest_send(qp);
	struct sn_why why;

	if (sn_nak_reason_find(qp->nic, &qp->route, qp->attr.dest_qp_num, nak->psn, 1, &why))
		return why;
	if (nak->syndrome == SN_NAK_ACCESS)
		sn_why_set(&why, "the key is wrong or stale, or its MR or MW lacks that range or "
				 "access flag");
	else if (nak->syndrome == SN_NAK_INVALID_REQUEST)
		sn_why_set(&why, "%s", likely_invalid_part(wqe));
	else
		sn_why_set(&why, "most often its receive has a bad SGE");
	return why;
}

void sn_explain_fatal_nak(struct sn_qp *qp, const struct sn_packet *nak)
{
	const struct sn_send_wqe *wqe = sn_oldest_send(qp);
	uint32_t peer_qpn = qp->attr.dest_qp_num;
	struct sn_why cause = cause_of_nak(qp, nak);

	if (nak->syndrome == SN_NAK_ACCESS)
		sn_explain_wqe_error(qp, wqe,
				     "QP %#08x refused address %#" PRIx64 " with rkey %#x: %s",
				     peer_qpn, wqe->remote.va, wqe->remote.rkey, cause.text);
	else if (nak->syndrome == SN_NAK_INVALID_REQUEST)
		sn_explain_wqe_error(
			qp, wqe,
			"QP %#08x refused it as invalid: %s. This QP's path MTU is %u and "
			"its max_rd_atomic %u",
			peer_qpn, cause.text, qp->mtu_bytes, qp->attr.max_rd_atomic);
	else if (nak->syndrome == SN_NAK_OPERATIONAL)
		sn_explain_wqe_error(qp, wqe, "QP %#08x could not carry it out: %s", peer_qpn,
				     cause.text);
	else
		sn_explain_wqe_error(qp, wqe, "QP %#08x sent the reserved syndrome %#x", peer_qpn,
				     nak->syndrome);
}
