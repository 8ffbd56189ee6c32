/*
 * The wording of what RC, UC and UD say about a failure. These functions decide nothing: the
 * requester and retry.c choose when a send fails, and call them to explain it.
 */
#ifndef SOFTNIC_CORE_RC_DIAGNOSIS_H
#define SOFTNIC_CORE_RC_DIAGNOSIS_H

#include "softnic/core/rc/state.h"

/*
 * Print that @wqe fails with its @status, which the caller has set, for the cause in @format. A
 * hint is added if the values of the request or the QP show a common mistake.
 */
void sn_explain_wqe_error(struct sn_qp *qp, const struct sn_send_wqe *wqe, const char *format, ...)
	SN_PRINTF(3);

/*
 * Mark @wqe as failed with @error, and print the cause, which is a format and its arguments.
 * sn_complete_wqe_error() completes the WQE once it is the oldest.
 */
#define sn_set_wqe_error(qp, wqe, error, ...) \
	((wqe)->status = (error), sn_explain_wqe_error(qp, wqe, __VA_ARGS__))

/* Explain that @wqe fails with its @status because @source has injected that. */
void sn_explain_injected_error(struct sn_qp *qp, const struct sn_send_wqe *wqe, const char *source);

/* Explain that the oldest send, which is marked as failed, has timed out on its last retry. */
void sn_explain_timeouts(struct sn_qp *qp);

/* Explain that the oldest send, which is marked as failed, went to a process that is gone. */
void sn_explain_ended_peer(struct sn_qp *qp);

/* Explain that the oldest send, which is marked as failed, lost a packet on its last retry. */
void sn_explain_lost_packet(struct sn_qp *qp);

/* Explain that the oldest send, which is marked as failed, has used up its RNR retries. */
void sn_explain_rnr_retries(struct sn_qp *qp);

/* Explain that the oldest send, which is marked as failed, was refused by @nak. */
void sn_explain_fatal_nak(struct sn_qp *qp, const struct sn_packet *nak);

/* Say under --verbose that the timeout waits for a peer on this host that is behind. */
void sn_explain_late_peer(struct sn_qp *qp);

/*
 * Record an RNR NAK with @timer_code, and warn if the waits are long enough to look like a hang.
 * Call it before the NAK spends a retry.
 */
void sn_explain_rnr_wait(struct sn_qp *qp, unsigned int timer_code);

/* Return ". " and a hint if @packet begins a UC WRITE with no address and no rkey, or else "". */
const char *sn_unset_opcode_hint(const struct sn_packet *packet);

#endif
