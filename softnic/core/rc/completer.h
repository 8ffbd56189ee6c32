/* The completer processes the responses to an RC requester, and completes the WQEs. */
#ifndef SOFTNIC_CORE_RC_COMPLETER_H
#define SOFTNIC_CORE_RC_COMPLETER_H

#include "softnic/core/objects/qp.h"

/*
 * Process the response @packet on the RC QP @qp. It completes the sends that the response
 * acknowledges, and stores the data of a READ or an atomic. A NAK causes a resend, or fails the QP.
 * A response for a PSN that is not outstanding is counted and dropped.
 */
void sn_completer_receive(struct sn_qp *qp, const struct sn_packet *packet);

#endif
