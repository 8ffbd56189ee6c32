/*
 * What the daemon sends to other hosts for a process that has ended. Thousands of connections may
 * end at once, and a peer's socket holds only hundreds of packets. So the messages are paced, and a
 * DREQ is sent again until its DREP comes, as often and as far apart as the CM's own.
 * Only a burst that had to be paced keeps the daemon from leaving meanwhile. Linux itself sends the
 * DREQ of an ended process just once.
 */
#ifndef SOFTNIC_DAEMON_TEARDOWN_H
#define SOFTNIC_DAEMON_TEARDOWN_H

#include "softnic/daemon/reuseport.h"
#include "softnic/util/list.h"
#include "softnic/util/map.h"

enum {
	SN_DAEMON_PSN = 1 /* a PSN to QP1 names the sender's range, and no process has range 0 */
};

struct sn_teardown {
	const struct sn_reuseport *reuseport;
	struct sn_list ready;	/* connections that wait for the pace to allow their messages */
	struct sn_list waiting; /* those that wait for a DREP, the oldest first */
	struct sn_map by_id;
	uint32_t paced_count; /* of the connections that have had to wait in @ready */
	uint32_t credits;
	uint64_t refill_at_ns;
};

/* @teardown must be zeroed. It sends through the first socket of @reuseport. */
void sn_teardown_init(struct sn_teardown *teardown, const struct sn_reuseport *reuseport);

/* Send @packet, which sn_relay_build() made for @route, at once. */
void sn_teardown_send(const struct sn_reuseport *reuseport, const struct sn_route *route,
		      const struct sn_relay *packet);

/* Send the messages of @record, which may be released afterwards, to its peer on another host. */
void sn_teardown_add(struct sn_teardown *teardown, const struct sn_record *record);

/* Returns true, and stops resending, if @message from @sender answers one of our DREQs. */
bool sn_teardown_take_answer(struct sn_teardown *teardown, const struct sn_cm_message *message,
			     const struct in6_addr *sender);

/* Send what is due. Returns when to call it again, or SN_NEVER. */
uint64_t sn_teardown_run(struct sn_teardown *teardown);

/* Give up every connection, because the sockets are about to close. */
void sn_teardown_clear(struct sn_teardown *teardown);

#endif
