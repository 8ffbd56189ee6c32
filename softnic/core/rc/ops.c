/* The tables of RC, UC and UD, and the entries that connect them to the files of this folder. */
#include <errno.h>
#include <stdlib.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/rc/completer.h"
#include "softnic/core/rc/datagram.h"
#include "softnic/core/rc/requester.h"
#include "softnic/core/rc/responder.h"
#include "softnic/core/rc/responses.h"
#include "softnic/core/rc/retry.h"
#include "softnic/core/snapshot.h"

static int rc_init(struct sn_qp *qp)
{
	qp->transport_state = calloc(1, sizeof(struct sn_rc_state));
	return qp->transport_state ? 0 : ENOMEM;
}

static void rc_free(struct sn_qp *qp)
{
	free(qp->transport_state);
	qp->transport_state = NULL;
}

static void rc_reset(struct sn_qp *qp)
{
	sn_pending_acks_detach(qp);
	*sn_requester_of(qp) = (struct sn_requester){ 0 };
	*sn_responder_of(qp) = (struct sn_responder){ 0 };
}

static void rc_enter_rtr(struct sn_qp *qp)
{
	sn_responder_of(qp)->expected_psn = qp->attr.rq_psn & SN_24_BITS;
}

static void rc_enter_rts(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (sn_qp_state(qp) == IBV_QPS_RTR) {
		sn_requester_start(qp, qp->attr.sq_psn & SN_24_BITS);
	} else if (sn_qp_state(qp) == IBV_QPS_SQE) {
		sn_requester_start(qp, req->sent_seq);
	} else {
		/* A QP that has drained in SQD may have been given other retry counts. */
		if (!qp->attr.sq_draining) {
			req->retries_left = qp->attr.retry_cnt;
			req->rnr_retries_left = qp->attr.rnr_retry;
		}
		sn_requester_wake(qp);
	}
}

/* The peer must still get the ACK for what was executed, or its send would fail. */
static void rc_stop(struct sn_qp *qp)
{
	sn_requester_release(qp);
	sn_responses_finish(qp);
}

static void rc_receive(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
		       const struct sn_packet *packet)
{
	(void)ip_udp;
	if (sn_packet_flags(packet) & SN_IS_RESPONSE)
		sn_completer_receive(qp, packet);
	else
		sn_responder_receive_rc(qp, packet);
}

static void uc_receive(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
		       const struct sn_packet *packet)
{
	(void)ip_udp;
	sn_responder_receive_uc(qp, packet);
}

static void rc_send_responses(struct sn_qp *qp, bool may_hold_ack)
{
	if (!may_hold_ack || !sn_responses_can_wait(qp))
		sn_responses_send(qp);
}

static void rc_on_timer(struct sn_qp *qp)
{
	sn_responses_schedule(qp);
	if (sn_qp_is_sending(qp))
		sn_retry_on_timer(qp);
}

static void rc_retry_full_link(struct sn_qp *qp)
{
	sn_responses_schedule(qp);
	if (sn_qp_is_sending(qp))
		sn_requester_wake(qp);
}

static bool rc_has_begun_send(const struct sn_qp *qp)
{
	return sn_wq_pending(&qp->sq) && !sn_requester_holds_back(qp, sn_oldest_send(qp));
}

static bool rc_has_sent_wqe(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return wqe->first_seq + wqe->packets <= sn_requester_of(qp)->sent_seq;
}

static struct sn_psns rc_get_psns(const struct sn_qp *qp)
{
	return (struct sn_psns){ .next = sn_requester_of(qp)->sent_seq & SN_24_BITS,
				 .unacked = sn_requester_of(qp)->acked_seq & SN_24_BITS,
				 .expected = sn_responder_of(qp)->expected_psn };
}

static void rc_describe(const struct sn_qp *qp, struct sn_qp_status *status)
{
	const struct sn_requester *req = sn_requester_of(qp);
	uint32_t first_psn = qp->attr.sq_psn & SN_24_BITS;
	struct sn_psns psns = rc_get_psns(qp);

	status->is_reliable = qp->transport->is_reliable;
	status->has_psns = true;
	status->next_psn = psns.next;
	status->unacked_psn = psns.unacked;
	status->expected_psn = psns.expected;
	status->sent_packets = req->sent_seq - sn_min(first_psn, req->sent_seq);
	status->unacked_packets = req->sent_seq - req->acked_seq;
	status->retries_left = req->retries_left;
	status->never_times_out = !qp->attr.timeout;
	status->ever_answered = req->ever_answered;
	status->waits_for_receive = req->rnr_since_ns || req->rnr_until_ns;
	status->has_sent_nak = sn_responder_of(qp)->nak_sent;
	status->oldest_wr_id = sn_wq_pending(&qp->sq) ? sn_oldest_send(qp)->wr_id : 0;
}

/* clang-format off */
#define SHARED_OPS                                  \
	.keeps_order = true,                        \
	.too_large_errno = ENOMEM,                  \
	.post_send = sn_requester_post,             \
	.send_requests = sn_requester_send_quantum, \
	.on_timer = rc_on_timer,                    \
	.init = rc_init,                            \
	.free = rc_free,                            \
	.enter_rtr = rc_enter_rtr,                  \
	.enter_rts = rc_enter_rts,                  \
	.flush_sends = sn_flush_sends,              \
	.reset = rc_reset,                          \
	.has_begun_send = rc_has_begun_send,        \
	.retry_full_link = rc_retry_full_link,      \
	.has_sent_wqe = rc_has_sent_wqe,            \
	.get_psns = rc_get_psns,                    \
	.describe = rc_describe
/* clang-format on */

const struct sn_transport_ops sn_rc_ops = {
	SHARED_OPS,
	.qp_type = IBV_QPT_RC,
	.service = SN_RC,
	.is_reliable = true,
	.receive = rc_receive,
	.send_responses = rc_send_responses,
	.has_pending_responses = sn_responses_are_pending,
	.leave_peer = sn_requester_stop,
	.stop = rc_stop,
	.has_sent_fatal_nak = sn_responses_sent_fatal_nak,
};

const struct sn_transport_ops sn_uc_ops = {
	SHARED_OPS,
	.qp_type = IBV_QPT_UC,
	.service = SN_UC,
	.receive = uc_receive,
	.flush_delayed = sn_requester_send_last_packets,
	.leave_peer = sn_requester_stop,
};

const struct sn_transport_ops sn_ud_ops = {
	SHARED_OPS,
	.qp_type = IBV_QPT_UD,
	.service = SN_UD,
	.is_datagram = true,
	.receive = sn_datagram_receive,
	.flush_delayed = sn_requester_send_last_packets,
};
