/* The receiving side of UD. requester.c sends a datagram, as a message of one packet. */
#ifndef SOFTNIC_CORE_RC_DATAGRAM_H
#define SOFTNIC_CORE_RC_DATAGRAM_H

#include "softnic/core/objects/qp.h"

/*
 * Store the datagram @packet in the oldest receive of @qp, after a 40-byte GRH, and complete that
 * receive. The datagram is dropped if its Q_Key is wrong or no receive is posted. If the receive is
 * too small or has a bad SGE, it fails and the QP enters ERR.
 */
void sn_datagram_receive(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			 const struct sn_packet *packet);

#endif
