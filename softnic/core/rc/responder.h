/* The responder of a connected QP executes the requests that arrive from its peer. */
#ifndef SOFTNIC_CORE_RC_RESPONDER_H
#define SOFTNIC_CORE_RC_RESPONDER_H

#include "softnic/core/rc/state.h"

/*
 * Process the request @packet on the RC QP @qp. Requests are executed in PSN order and once each,
 * and responses.h sends the responses. An invalid request gets a fatal NAK, and the QP enters ERR.
 */
void sn_responder_receive_rc(struct sn_qp *qp, const struct sn_packet *packet);

/*
 * Process the request @packet on the UC QP @qp. UC sends no response, and drops a message that is
 * invalid or has lost a packet.
 */
void sn_responder_receive_uc(struct sn_qp *qp, const struct sn_packet *packet);

#endif
