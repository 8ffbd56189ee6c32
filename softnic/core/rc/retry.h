/*
 * When an RC requester resends, and when it gives up. retry_cnt, rnr_retry and timeout mean what
 * they do on hardware. On a path that has recently lost packets, the requester also sends loss
 * probes: early resends that spend no retry. diagnosis.h words the explanations.
 */
#ifndef SOFTNIC_CORE_RC_RETRY_H
#define SOFTNIC_CORE_RC_RETRY_H

#include "softnic/core/objects/qp.h"

/*
 * Start the timeout and the other waits of @qp, which has sent a packet, unless they are running.
 */
void sn_retry_on_send(struct sn_qp *qp);

/* Call this before sn_retry_on_send() for a READ or an atomic, if no other is outstanding. */
void sn_retry_on_first_rd_atomic(struct sn_qp *qp);

/* Restore the retry counts of @qp and restart its waits, because acked_seq has advanced. */
void sn_retry_on_progress(struct sn_qp *qp);

/*
 * Resend from acked_seq, because a sequence NAK or a skipped response shows that the packet there
 * was lost. This spends a retry, and fails the QP if none is left.
 */
void sn_retry_on_gap(struct sn_qp *qp);

/*
 * Wait for the time that @timer_code stands for and then resend, because the packet at acked_seq
 * found no receive. This spends an RNR retry, and fails the QP if none is left.
 */
void sn_retry_on_rnr(struct sn_qp *qp, unsigned int timer_code);

/*
 * Handle each wait of @qp that is over, and set its timer for the rest. The QP must be in RTS or
 * SQD. On UC and UD, this only resumes sending after the link was full.
 */
void sn_retry_on_timer(struct sn_qp *qp);

#endif
