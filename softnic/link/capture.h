/*
 * The capture for --pcap. A device records every packet that it sends. It records a packet that it
 * receives only if the sender has not written that packet to the same file.
 *
 * A packet is in the file before it has any effect. Sent packets are written in batches, which the
 * links flush before a receiver can see them. A received packet is written at once.
 */
#ifndef SOFTNIC_LINK_CAPTURE_H
#define SOFTNIC_LINK_CAPTURE_H

#include "softnic/core/nic.h"
#include "softnic/host/lab_captures.h"
#include "softnic/host/lease.h"
#include "softnic/host/settings.h"
#include "wire/pause.h"
#include "wire/pcap_file.h"

/* One device's capture. The device's lock guards it. A zeroed capture records nothing. */
struct sn_capture {
	struct sn_pcap_file *file;
	const struct sn_lease *lease;
	uint64_t limit_bytes;
	bool is_limited_by_ulimit;   /* RLIMIT_FSIZE has set @limit_bytes, and not --pcap-limit. */
	struct sn_lab_captures *lab; /* NULL outside a lab */
	struct in6_addr announced_src; /* the last source address of which @lab has been told */
	bool sent_to_self;	       /* The device has sent a packet to one of its own QPs. */
	/* The daemon built the packet that is being received, so no sender has recorded it. */
	bool is_from_daemon;
};

/*
 * Tell the other hosts of a lab that the new holder of @lease, on the host with the addresses of
 * @gids, has no capture so far. Every device calls this before it sends.
 */
void sn_capture_forget_earlier_holder(const struct sn_lease *lease,
				      const struct sn_gid_table *gids);

/*
 * Open the file that @settings names for appending, and tell the host's other devices which file it
 * is. @lease must stay held while @capture is open. Returns false with the cause in @why.
 */
bool sn_capture_open(struct sn_capture *capture, const struct sn_settings *settings,
		     const struct sn_lease *lease, struct sn_why *why);

/* Close the file of @capture, if it has one. It records nothing afterwards. */
void sn_capture_close(struct sn_capture *capture);

/*
 * Record the packet @tap_record, which @nic has sent or received, unless its sender has recorded
 * it. A sent packet may reach the file only with sn_capture_flush().
 */
void sn_capture_record(struct sn_capture *capture, struct sn_nic *nic,
		       const struct sn_tap_record *tap_record);

/* Record @frame, which the switch sends to @nic. It may reach the file only with a flush. */
void sn_capture_record_pause(struct sn_capture *capture, struct sn_nic *nic,
			     const struct sn_pfc_frame *frame);

/*
 * Write the recorded packets to the file. If the write fails or the file reaches its limit, this
 * closes @capture, and warns unless another device has reached the limit first.
 */
void sn_capture_flush(struct sn_capture *capture, struct sn_nic *nic);

#endif
