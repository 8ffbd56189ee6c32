/* The completer takes an RC requester's responses, and completes the WQEs that they answer. */
#ifndef SOFTNIC_CORE_RC_COMPLETER_H
#define SOFTNIC_CORE_RC_COMPLETER_H

#include "softnic/core/objects/qp.h"

void sn_completer_receive(struct sn_qp *qp, const struct sn_packet *packet);

#endif
