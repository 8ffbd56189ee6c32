/*
 * The connection manager (CM) does for one device what the kernel's rdma_cm and ib_cm do. Like the
 * transport, it does no I/O and reads no clock. It never modifies a QP: librdmacm asks it for the
 * attributes, and calls ibv_modify_qp() itself.
 *
 * id.h has the calls on an id, and docs/architecture.md follows one connection through them.
 */
#ifndef SOFTNIC_CORE_CM_CM_H
#define SOFTNIC_CORE_CM_CM_H

#include "softnic/core/cm/registry.h"
#include "softnic/core/qpn.h"
#include "softnic/util/map.h"
#include "softnic/util/timers.h"

struct sn_nic;

/* The CM's state in one NIC. The NIC's lock guards it. */
struct sn_cm {
	/* The NIC's owner sets these two. If @registry is NULL, QP1 accepts no packets. */
	struct sn_registry *registry;
	uint64_t guid;

	struct sn_map ids; /* by local ID */
	struct sn_timers timers;
	uint32_t next_psn;
	/* Every request since this time has found no listener. It is 0 if none has failed so. */
	uint64_t refused_since_ns;
	struct {
		uint32_t key; /* of the held log line that explains the refusal */
		uint16_t port;
		sa_family_t family;
	} last_refused; /* the last destination that had no listener */
	/* For each QP, the number of ids that have given its number to their peer. */
	uint32_t ids_of_qp[SN_QPNS_PER_BLOCK];
};

/*
 * Handle @packet, which has arrived for QP1 with the addresses in @ip_udp. This may raise events
 * and send an answer. A malformed or stray message is counted and dropped. The caller holds the
 * NIC's lock, and the NIC must have a registry.
 */
void sn_cm_receive(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
		   const struct sn_packet *packet);

/* Resend unanswered messages, and end the waits that are over. The caller holds the NIC's lock. */
void sn_cm_run_timers(struct sn_nic *nic);

/*
 * End every id that is bound to the device, because that is being removed. Each sends its peer the
 * message that ends their connection, releases its port and raises DEVICE_REMOVAL. An id that has
 * only a wildcard address stays. The NIC must not be handling a packet.
 */
void sn_cm_remove_ids(struct sn_nic *nic);

/* Keep the daemon from sending any teardown MAD for the ids of @nic, whose device is lost. */
void sn_cm_forget_teardowns(struct sn_nic *nic);

/* Whether an id that still exists has given @qpn, a QP of @nic, to its peer in a REQ or a REP. */
bool sn_cm_has_id_for(const struct sn_nic *nic, uint32_t qpn);

#endif
