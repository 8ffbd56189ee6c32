/*
 * RoCEv2's congestion notification. A packet that a switch has marked with CE is answered by a
 * congestion notification packet (CNP), and a CNP slows down the QP that it names.
 */
#ifndef SOFTNIC_CORE_PORT_ECN_H
#define SOFTNIC_CORE_PORT_ECN_H

#include "softnic/core/objects/qp.h"

/* Handle the mark on @packet, which has passed sn_port_is_for() for @qp. */
SN_COLD void sn_ecn_receive_mark(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
				 const struct sn_packet *packet);

/* Send the CNP that @qp owes if its interval has passed, and otherwise set the QP's timer. */
SN_COLD void sn_ecn_send_owed_cnp(struct sn_qp *qp);

/* Handle a CNP. @qp is the QP that it names, in any state, or NULL if there is none. */
SN_COLD void sn_ecn_receive_cnp(struct sn_nic *nic, struct sn_qp *qp,
				const struct sn_ip_udp_info *ip_udp);

/* Let the UD QP @qp accept CNPs from @dst, to which it has just sent a datagram with ECT. */
void sn_ecn_add_destination(struct sn_qp *qp, const struct in6_addr *dst);

#endif
