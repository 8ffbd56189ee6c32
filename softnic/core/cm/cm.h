/*
 * The connection manager: what the kernel's rdma_cm and ib_cm do, for one process. Like the
 * transport it does no I/O and reads no clock. It touches no QP; librdmacm asks for the attributes,
 * and sets them itself.
 */
#ifndef SOFTNIC_CORE_CM_CM_H
#define SOFTNIC_CORE_CM_CM_H

#include "softnic/core/cm/registry.h"
#include "softnic/core/qpn.h"
#include "softnic/util/map.h"
#include "softnic/util/timers.h"

struct sn_nic;

/* Part of the NIC, and under its lock. */
struct sn_cm {
	/* Set by the NIC's owner. Without a registry, QP1 takes no packets. */
	struct sn_registry *registry;
	uint64_t guid;

	struct sn_map ids; /* by local ID */
	struct sn_timers timers;
	uint32_t next_psn;
	uint64_t refused_since_ns; /* no listener has been found since then; or 0 */
	struct {
		uint32_t key; /* of its held line */
		uint16_t port;
		sa_family_t family;
	} last_refused;			       /* the latest address at which nobody listened */
	uint32_t ids_of_qp[SN_QPNS_PER_BLOCK]; /* how many have named each QP to their peer */
};

void sn_cm_receive(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
		   const struct sn_packet *packet);
void sn_cm_run_timers(struct sn_nic *nic);

/* Whether an id that still exists has named @qpn, a QP of this NIC, to its peer. */
bool sn_cm_has_id_for(const struct sn_nic *nic, uint32_t qpn);

#endif
