/* What a responder checks in a request before it touches memory or a receive. */
#ifndef SOFTNIC_CORE_RC_REQUEST_CHECKS_H
#define SOFTNIC_CORE_RC_REQUEST_CHECKS_H

#include "softnic/core/rc/state.h"

/*
 * Return whether @packet, which has the expected PSN, may follow the previous packet, has a valid
 * length, and asks for an operation that @qp allows. Otherwise the cause is in @why.
 */
bool sn_request_is_valid(const struct sn_qp *qp, const struct sn_packet *packet,
			 struct sn_why *why);

#endif
