/*
 * Splits a captured UDP datagram into RoCE packets.
 *
 * A capture that is taken above the driver shows a GSO or GRO batch as one datagram. Its packets
 * all have the same length, except that the last may be shorter. The capture does not record that
 * length, so it is found from the headers and the ICRCs.
 */
#ifndef WIRE_BATCH_H
#define WIRE_BATCH_H

#include "wire/frame.h"
#include "wire/icrc.h"

enum sn_icrc_verdict {
	SN_ICRC_UNSEEN, /* The ICRC was not captured, or the packet is too short for one. */
	SN_ICRC_RIGHT,
	SN_ICRC_WRONG
};

/* An iterator over the packets of one datagram. */
struct sn_batch {
	const struct sn_frame *frame;
	struct sn_icrc_cache cache;
	size_t segment_bytes;
	size_t next_at;
	bool verified; /* The datagram is one packet with a right ICRC. */
	/* It is a batch that was cut before the length of its packets showed. */
	bool size_unknown;
};

/* One packet of a datagram. @bytes points at its BTH, inside the captured frame. */
struct sn_segment {
	struct sn_ip_udp_info ip_udp;
	const uint8_t *bytes;
	size_t len_bytes;
	size_t captured_bytes;
	enum sn_icrc_verdict icrc;
	const struct sn_frame *frame; /* the frame that holds the packet */
};

/*
 * Find the length of the packets in @frame, and prepare to iterate over them.
 *
 * @batch must be zeroed before its first use, and may then be reopened for each datagram. @frame
 * and its bytes must stay valid during the iteration.
 */
void sn_batch_open(struct sn_batch *batch, const struct sn_frame *frame);

/*
 * Describe the next packet of @batch in @segment, with the verdict on its ICRC. Returns false after
 * the last packet, and at a packet whose BTH was not captured.
 */
bool sn_batch_next(struct sn_batch *batch, struct sn_segment *segment);

/* Return whether the datagram that @batch was opened on holds more than one packet. */
static inline bool sn_batch_has_many(const struct sn_batch *batch)
{
	return batch->size_unknown || batch->segment_bytes < batch->frame->len_bytes;
}

#endif
