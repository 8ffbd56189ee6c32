/*
 * How an RC responder executes the requests that get a response of their own. Each takes a
 * responder resource, from which a duplicate is answered.
 */
#ifndef SOFTNIC_CORE_RC_RD_ATOMIC_H
#define SOFTNIC_CORE_RC_RD_ATOMIC_H

#include "softnic/core/rc/state.h"

/* Execute @packet, which has passed sn_request_is_valid(), and queue its response; or reject it. */
void sn_rd_atomic_execute(struct sn_qp *qp, const struct sn_packet *packet);

/*
 * Respond again to the duplicate @packet, without repeating its effect, if its resource is still
 * there. A duplicate READ may ask for any part of the original.
 */
void sn_rd_atomic_repeat(struct sn_qp *qp, const struct sn_packet *packet);

#endif
