/*
 * Sending teardown MADs to other hosts. These are the CM messages, such as a DREQ, that each
 * rdma_cm id leaves in the registry for the daemon to send if the id's device goes away.
 *
 * Thousands of connections may end at once, and a peer's socket holds only hundreds of packets. So
 * the MADs are paced, and a DREQ is resent until its DREP arrives, with the CM's own retry count
 * and timeout. The daemon delays its exit only for connections that had to be paced. Linux itself
 * sends the DREQ of a process that has ended just once.
 */
#ifndef SOFTNIC_DAEMON_TEARDOWN_H
#define SOFTNIC_DAEMON_TEARDOWN_H

#include "softnic/daemon/reuseport.h"
#include "softnic/util/list.h"
#include "softnic/util/map.h"

enum {
	/*
	 * The PSN of a packet to QP1 names the sender's QPN block. This one names block 0, which no
	 * device holds.
	 */
	SN_DAEMON_PSN = 1
};

struct sn_teardown {
	const struct sn_reuseport *reuseport;
	struct sn_list ready;	/* The connections that wait for a credit. */
	struct sn_list waiting; /* The connections that wait for a DREP, the oldest first. */
	struct sn_map by_id;	/* The connections of both lists, by local communication ID. */
	uint32_t paced_count;	/* How many of the connections could not be sent at once. */
	uint32_t credits;	/* How many more connections may be sent before @refill_at_ns. */
	uint64_t refill_at_ns;
};

/* Set up the zeroed @teardown to send through the daemon's own socket in @reuseport. */
void sn_teardown_init(struct sn_teardown *teardown, const struct sn_reuseport *reuseport);

/*
 * Send @packet, which sn_relay_build() has made for @route, through the daemon's own socket. It is
 * neither paced nor resent, and a failure is ignored.
 */
void sn_teardown_send(const struct sn_reuseport *reuseport, const struct sn_route *route,
		      const struct sn_relay *packet);

/*
 * Send the teardown MADs of @record to its peer on another host, now or when the pacing allows.
 * They are copied, so the caller may release @record. Without memory they are sent once, unpaced.
 */
void sn_teardown_add(struct sn_teardown *teardown, const struct sn_record *record);

/*
 * If @message from @sender is the DREP for one of the daemon's DREQs, stop resending that DREQ and
 * return true.
 */
bool sn_teardown_handle_drep(struct sn_teardown *teardown, const struct sn_cm_message *message,
			     const struct in6_addr *sender);

/* Send the MADs that are due. Returns the time at which to call this again, or SN_NEVER. */
uint64_t sn_teardown_send_due(struct sn_teardown *teardown);

/* Forget every connection without sending more. Call this before the sockets close. */
void sn_teardown_clear(struct sn_teardown *teardown);

/* The number of messages in @teardown_mads. It is bounded, because another process wrote it. */
static inline size_t sn_teardown_mad_count(const struct sn_teardown_mads *teardown_mads)
{
	return sn_min(teardown_mads->count, SN_ARRAY_SIZE(teardown_mads->messages));
}

#endif
