/* The completer takes an RC requester's responses, and completes the WQEs that they answer. */
#ifndef SOFTNIC_TRANSPORT_COMPLETER_H
#define SOFTNIC_TRANSPORT_COMPLETER_H

#include "softnic/objects/qp.h"

void sn_completer_receive(struct sn_qp *qp, const struct sn_packet *packet);

#endif
