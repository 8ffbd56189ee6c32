/* The receiving side of UD. The requester sends for it, as a message of one packet. */
#ifndef SOFTNIC_TRANSPORT_DATAGRAM_H
#define SOFTNIC_TRANSPORT_DATAGRAM_H

#include "softnic/objects/qp.h"

void sn_datagram_receive(struct sn_qp *qp, const struct sn_envelope *envelope,
			 const struct sn_packet *packet);

#endif
