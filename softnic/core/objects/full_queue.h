/*
 * What is said when a post finds its queue full. Correct programs post until they get ENOMEM and
 * then go on, so the line is held, and is printed only for a program that ends without going on.
 */
#ifndef SOFTNIC_CORE_OBJECTS_FULL_QUEUE_H
#define SOFTNIC_CORE_OBJECTS_FULL_QUEUE_H

#include "softnic/core/objects/qp.h"

/* Count and explain that @verb finds no room for the send @wr_id. Returns ENOMEM. */
int sn_refuse_full_sq(struct sn_qp *qp, const char *verb, uint64_t wr_id);

/* The same for the receive @wr_id, on a QP's own queue and on an SRQ. */
int sn_refuse_full_rq(struct sn_qp *qp, uint64_t wr_id);
int sn_refuse_full_srq(struct sn_srq *srq, uint64_t wr_id);

/* The program connects @qp, so it filled the receive queue or the SRQ on purpose. */
void sn_full_receives_drop_held(const struct sn_qp *qp);

/* Call this before @srq is freed. A line that is still held for it stays held. */
void sn_full_srq_unwatch(const struct sn_srq *srq);

#endif
