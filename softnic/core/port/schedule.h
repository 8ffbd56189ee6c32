/* Who sends next, and when. Idle QPs are on no list and cost nothing here. */
#ifndef SOFTNIC_CORE_PORT_SCHEDULE_H
#define SOFTNIC_CORE_PORT_SCHEDULE_H

#include "softnic/core/nic.h"

struct sn_qp;

/* How soon a QP first tries again when the link had no room. */
#define SN_LINK_RETRY_NS (50 * SN_US_NS)

/*
 * Hand the link all that may be sent now. With @hold_acks, a plain ACK waits for a later call
 * unless requests go out too: a program that is about to reply then pays for one send, not two.
 */
void sn_nic_transmit(struct sn_nic *nic, bool hold_acks);

/*
 * The process is ending: send SRD's last ACKs, and the requests that only wait to be overtaken. The
 * next transmit also tries again what found the link full.
 */
void sn_nic_flush_delayed(struct sn_nic *nic);

/*
 * The link had no room for a packet of @qp: start the QP's timer for another try. The wait grows
 * while the link stays full, so that many senders leave the cores to a receiver that is behind.
 */
void sn_schedule_link_retry(struct sn_qp *qp);

void sn_nic_run_timers(struct sn_nic *nic);

/* When the next timer is due, or SN_NEVER. */
static inline uint64_t sn_nic_deadline_ns(const struct sn_nic *nic)
{
	return sn_min(sn_timers_next_ns(&nic->timers), sn_timers_next_ns(&nic->cm.timers));
}

/* Whether a post has left the next transmit something to do. */
static inline bool sn_nic_has_requests(const struct sn_nic *nic)
{
	return !sn_list_is_empty(&nic->ready_peers) || !sn_list_is_empty(&nic->overrun);
}

static inline bool sn_nic_holds_acks(const struct sn_nic *nic)
{
	return !sn_list_is_empty(&nic->replying);
}

#endif
