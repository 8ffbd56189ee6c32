/*
 * When an RC requester sends again, and when it gives up. retry_cnt, rnr_retry and timeout mean
 * what they do on hardware. On a path that has lately lost packets, earlier probes are added,
 * which spend no retry.
 */
#ifndef SOFTNIC_CORE_RC_RETRY_H
#define SOFTNIC_CORE_RC_RETRY_H

#include "softnic/core/objects/qp.h"

void sn_retry_on_send(struct sn_qp *qp);

/* acked_seq has moved. */
void sn_retry_on_progress(struct sn_qp *qp);

/* A sequence NAK, or a response that skips one, shows that the packet at acked_seq is lost. */
void sn_retry_on_gap(struct sn_qp *qp);

/* The packet at acked_seq found no receive. */
void sn_retry_on_rnr(struct sn_qp *qp, unsigned int timer_code);

void sn_retry_on_timer(struct sn_qp *qp);

#endif
