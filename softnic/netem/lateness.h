/*
 * A NIC that waits for its link goes on only when one of its threads gets a core, which may be
 * milliseconds after the link became free. These rules let it make up for that time, and tell when
 * it cannot. A NIC that was not waiting has nothing to make up for, so an idle link saves no
 * credit.
 */
#ifndef SOFTNIC_NETEM_LATENESS_H
#define SOFTNIC_NETEM_LATENESS_H

#include "wire/base.h"

/* The most that a sender may make up for, and so the longest burst that it may send. */
#define SN_MAX_LATE_NS (20 * SN_MS_NS)

/* The state of one sender. It starts zeroed. */
struct sn_lateness {
	bool is_waiting;     /* The NIC has had a packet since the link last refused one. */
	bool is_catching_up; /* The present transmit has ended such a wait. */
	uint64_t period_start_ns;
	uint64_t lost_ns; /* for how long the lateness has left the link idle in this period */
};

/* Record that the NIC has a packet, and was told to wait. */
static inline void sn_lateness_on_refusal(struct sn_lateness *lateness)
{
	lateness->is_waiting = true;
}

/*
 * Return how late a packet is that is sent at @now_ns. The link takes the sender's packets from
 * @ready_ns, and the packet's path has been idle since @idle_ns, which is not before that.
 */
uint64_t sn_lateness_of_packet(struct sn_lateness *lateness, uint64_t ready_ns, uint64_t idle_ns,
			       uint64_t now_ns);

/*
 * Record the end of a transmit, with @ready_ns and @idle_ns as above. @has_due_timer says whether
 * the NIC has yet to run a timer that is due.
 *
 * Returns the percentage of the last half second that was lost, if that shows that the machine does
 * not keep up with the rate, and otherwise 0.
 */
unsigned int sn_lateness_end_transmit(struct sn_lateness *lateness, uint64_t ready_ns,
				      uint64_t idle_ns, bool has_due_timer, uint64_t now_ns);

#endif
