/*
 * --pcap. A process records all that it sends, and of what it receives only that which the sender
 * has not put in the same file.
 */
#ifndef SOFTNIC_LINK_CAPTURE_H
#define SOFTNIC_LINK_CAPTURE_H

#include "softnic/core/nic.h"
#include "softnic/host/lease.h"
#include "wire/pcap_file.h"

/* Under the NIC's lock. Zeroed, it records nothing. */
struct sn_capture {
	struct sn_pcap_file *file;
	const struct sn_lease *lease;
	bool sent_to_self;
	bool is_from_daemon; /* so is the packet that is being taken in, and nobody recorded it */
};

/* Returns true, or false with the cause. */
bool sn_capture_open(struct sn_capture *capture, const char *path, const struct sn_lease *lease,
		     struct sn_why *why);
void sn_capture_close(struct sn_capture *capture);

void sn_capture_record(struct sn_capture *capture, struct sn_nic *nic,
		       const struct sn_tap_record *tap_record);

#endif
