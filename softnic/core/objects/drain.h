/* The SQD state, in which a QP finishes the sends that it has begun and holds back the rest. */
#ifndef SOFTNIC_CORE_OBJECTS_DRAIN_H
#define SOFTNIC_CORE_OBJECTS_DRAIN_H

#include "softnic/core/objects/qp.h"

/*
 * Start draining @qp, which has just entered SQD. With @notify, IBV_EVENT_SQ_DRAINED is raised once
 * it has drained, which may be at once.
 */
void sn_drain_begin(struct sn_qp *qp, bool notify);

/* End the drain of @qp, which is in SQD, if every send that had begun has now completed. */
void sn_drain_update(struct sn_qp *qp);

#endif
