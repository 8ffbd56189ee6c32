/* SQD: the requester finishes the messages that it has begun, and holds back the rest. */
#ifndef SOFTNIC_CORE_OBJECTS_DRAIN_H
#define SOFTNIC_CORE_OBJECTS_DRAIN_H

#include "softnic/core/objects/qp.h"

/* The QP has just entered SQD, or left it for RTS. */
void sn_drain_begin(struct sn_qp *qp, bool notify);

/* In SQD, requests may have completed. */
void sn_drain_update(struct sn_qp *qp);

#endif
