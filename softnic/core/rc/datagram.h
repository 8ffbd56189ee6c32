/* The receiving side of UD. The requester sends for it, as a message of one packet. */
#ifndef SOFTNIC_CORE_RC_DATAGRAM_H
#define SOFTNIC_CORE_RC_DATAGRAM_H

#include "softnic/core/objects/qp.h"

void sn_datagram_receive(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			 const struct sn_packet *packet);

#endif
