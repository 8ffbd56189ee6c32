/*
 * The scheduler decides which QP sends next, and runs the timers. A QP with requests waits in its
 * peer's round robin, and one with responses in the NIC's @responding list. An idle QP is in no
 * list and costs nothing here.
 *
 * A port that has a rate, as under --network, serves its QPs packet by packet while it is free.
 */
#ifndef SOFTNIC_CORE_PORT_SCHEDULE_H
#define SOFTNIC_CORE_PORT_SCHEDULE_H

#include "softnic/core/nic.h"

struct sn_qp;

/* The first wait before a QP tries again after it has found the link full. */
#define SN_LINK_RETRY_NS (50 * SN_US_NS)

/*
 * Hand the link every request and response that may be sent now.
 *
 * With @hold_acks, a lone ACK waits for a later call unless other packets leave too. A program that
 * is about to reply then pays for one send and not for two.
 */
void sn_nic_transmit(struct sn_nic *nic, bool hold_acks);

/*
 * Send SRD's last ACKs and the requests that wait only to be reordered or for the port's rate,
 * because the process is ending. The next transmit also tries again what found the link full.
 */
void sn_nic_flush_delayed(struct sn_nic *nic);

/*
 * Start the timer of @qp for another try, because the link had no room for its packet. The wait
 * grows while the link stays full, so that many senders leave the cores to a receiver that is
 * behind.
 */
void sn_schedule_link_retry(struct sn_qp *qp);

/* Run the timers of QPs and rdma_cm ids that are due. Call sn_nic_transmit() afterwards. */
void sn_nic_run_timers(struct sn_nic *nic);

/*
 * Return the time at which the next timer is due or the port takes a waiting packet, or SN_NEVER.
 */
static inline uint64_t sn_nic_deadline_ns(const struct sn_nic *nic)
{
	uint64_t timer_ns =
		sn_min(sn_timers_next_ns(&nic->timers), sn_timers_next_ns(&nic->cm.timers));

	return nic->port_wait_ns ? sn_min(timer_ns, nic->port_wait_ns) : timer_ns;
}

/* Return whether the next transmit has requests to send, or a QP to fail after a CQ overrun. */
static inline bool sn_nic_has_requests(const struct sn_nic *nic)
{
	return !sn_list_is_empty(&nic->ready_peers) || !sn_list_is_empty(&nic->overrun);
}

/* Return whether a QP has a response that waits for the next transmit, and not for the port. */
static inline bool sn_nic_holds_acks(const struct sn_nic *nic)
{
	return !sn_list_is_empty(&nic->responding) && !nic->port_wait_ns;
}

#endif
