/*
 * The explanations for a post that finds its queue full. Correct programs post until they get
 * ENOMEM and then continue. The line is therefore held, and is printed only if the program ends
 * without having continued.
 */
#ifndef SOFTNIC_CORE_OBJECTS_FULL_QUEUE_H
#define SOFTNIC_CORE_OBJECTS_FULL_QUEUE_H

#include "softnic/core/objects/qp.h"

/* Count and explain that @verb finds no room for the send @wr_id. Returns ENOMEM. */
int sn_refuse_full_sq(struct sn_qp *qp, const char *verb, uint64_t wr_id);

/* Count and explain that the receive queue of @qp has no room for @wr_id. Returns ENOMEM. */
int sn_refuse_full_rq(struct sn_qp *qp, uint64_t wr_id);

/* Count and explain that @srq has no room for the receive @wr_id. Returns ENOMEM. */
int sn_refuse_full_srq(struct sn_srq *srq, uint64_t wr_id);

/*
 * Drop the held line about the full receive queue or SRQ of @qp. The program is connecting the QP,
 * so it filled that queue on purpose.
 */
void sn_full_receives_drop_held(const struct sn_qp *qp);

/* Stop watching @srq, which is about to be freed. A line that is held for it stays held. */
void sn_full_srq_unwatch(const struct sn_srq *srq);

#endif
