/*
 * The packets of a captured datagram. A capture above the driver shows a GSO or GRO batch as one
 * datagram: packets of one length, of which the last may be shorter. It does not say that length.
 */
#ifndef WIRE_BATCH_H
#define WIRE_BATCH_H

#include "wire/frame.h"
#include "wire/icrc.h"

enum sn_icrc_verdict {
	SN_ICRC_UNSEEN,
	SN_ICRC_RIGHT,
	SN_ICRC_WRONG
};

struct sn_batch {
	const struct sn_udp *udp;
	struct sn_icrc_cache cache;
	size_t segment_bytes;
	size_t next_at;
	bool verified;	   /* it is one packet, with a right ICRC */
	bool size_unknown; /* a batch that was cut before the length of its packets showed */
};

struct sn_segment {
	struct sn_ip_udp_info ip_udp;
	const uint8_t *bytes;
	size_t len_bytes;
	size_t captured_bytes;
	enum sn_icrc_verdict icrc;
};

/* @batch starts zeroed, and may be opened again for the next datagram. */
void sn_batch_open(struct sn_batch *batch, const struct sn_udp *udp);

/* Returns false after the last packet, or at one whose BTH was not captured. */
bool sn_batch_next(struct sn_batch *batch, struct sn_segment *segment);

static inline bool sn_is_mtu(size_t bytes)
{
	return bytes >= 256 && bytes <= 4096 && !(bytes & (bytes - 1));
}

static inline bool sn_batch_has_many(const struct sn_batch *batch)
{
	return batch->size_unknown || batch->segment_bytes < batch->udp->len_bytes;
}

#endif
