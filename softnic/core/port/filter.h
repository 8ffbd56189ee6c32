/*
 * The checks that a port makes before a packet reaches its transport: the link layer, the GID type,
 * the LIDs and the P_Key.
 */
#ifndef SOFTNIC_CORE_PORT_FILTER_H
#define SOFTNIC_CORE_PORT_FILTER_H

#include "softnic/core/objects/qp.h"

/* Do the work of sn_filter_admits() for any packet and any port. */
bool sn_filter_check(struct sn_nic *nic, const struct sn_qp *qp,
		     const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet);

/*
 * Return whether @packet may go on to @qp, which is NULL if the packet names no QP of @nic. If it
 * may not, it has been counted and explained.
 */
static inline bool sn_filter_admits(struct sn_nic *nic, const struct sn_qp *qp,
				    const struct sn_ip_udp_info *ip_udp,
				    const struct sn_packet *packet)
{
	return (packet->pkey == SN_DEFAULT_PKEY && !packet->encap &&
		nic->gids->port.gid_layout == SN_GIDS_PLAIN) ||
	       sn_filter_check(nic, qp, ip_udp, packet);
}

/*
 * Return true, with a sentence in @why, if the address vector or the P_Key of the connected @qp is
 * a likely reason why its peer has never answered.
 */
bool sn_filter_guess_cause(const struct sn_qp *qp, struct sn_why *why);

#endif
