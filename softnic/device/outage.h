/*
 * When the process's rules of device-fatal and device-removal are in force. An outage is the time
 * for which they take one device away. It belongs to the process, because it goes on while the
 * device is closed. loss.h applies it to a running device.
 */
#ifndef SOFTNIC_DEVICE_OUTAGE_H
#define SOFTNIC_DEVICE_OUTAGE_H

#include "softnic/core/loss.h"
#include "softnic/host/controls.h"

/* What the rules say about one device at one moment. */
struct sn_outage {
	enum sn_loss loss;
	const char *source; /* what has injected the present loss, or else the last one */
	/* How many outages have ended. After each, the device is a new one to libibverbs. */
	uint32_t ended_count;
	enum sn_loss ended_loss; /* the loss with which the last of them ended */
	uint64_t next_change_ns; /* when a rule next starts or ends, or SN_NEVER */
	uint64_t packet_limit; /* a rule starts once more packets than this are sent; or SN_NEVER */
};

/*
 * Return the outage of the device @index now, and count a hit of each rule that has just started.
 * The device has sent @sent_packets since it got the rules; 0 is always safe. @controls is as in
 * rules.h, and the caller may hold any lock.
 */
struct sn_outage sn_outage_update(struct sn_controls *controls, unsigned int index,
				  uint64_t sent_packets);

/*
 * Return the outage of the device @index, which need not be running. If no device is, this asks the
 * host daemon for the rules of `softnic fault`. It needs no lock, and keeps errno.
 */
struct sn_outage sn_outage_query(unsigned int index);

#endif
