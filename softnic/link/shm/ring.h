/*
 * Packets from one process to another, through memory that both map. Neither side trusts anything
 * that it reads there: each keeps its own position, and checks every length.
 *
 * Packets travel in batches that start on a cache line. A batch's first word has a stamp that
 * follows from its position, and is written last, so the reader waits on the very line that will
 * bring the data. A small message and an ACK share one line.
 */
#ifndef SOFTNIC_LINK_SHM_RING_H
#define SOFTNIC_LINK_SHM_RING_H

#include <stdatomic.h>

#include "softnic/core/gids.h"
#include "softnic/util/util.h"
#include "wire/packet.h"

enum {
	SN_RING_LINE_BYTES = 64,
	SN_RING_MAX_BATCH_BYTES = SN_MAX_MTU_BYTES + 2 * SN_RING_LINE_BYTES,
	SN_RING_STAGE_BYTES = 8 * SN_RING_LINE_BYTES,
};

/* It starts zeroed. A batch does not wrap, but runs on past the end. */
struct sn_ring {
	_Alignas(2 * SN_RING_LINE_BYTES) _Atomic uint64_t read_bytes;
	_Alignas(2 * SN_RING_LINE_BYTES) uint8_t bytes[];
};

/* What both ends know of a ring. */
struct sn_ring_map {
	struct sn_ring *ring;
	uint64_t salt;	     /* keeps payloads from passing for stamps */
	uint32_t size_bytes; /* a power of two */
};

static inline size_t sn_ring_footprint(uint32_t size_bytes)
{
	return sizeof(struct sn_ring) + size_bytes + SN_RING_MAX_BATCH_BYTES;
}

/* Both ends start zeroed, but for @map. */
struct sn_ring_writer {
	struct sn_ring_map map;
	uint64_t written_bytes;
	uint64_t known_read_bytes;
	struct sn_route route;		       /* of the last packet */
	const struct sn_route *reserved_route; /* if it is another */
	uint32_t staged_bytes;
	uint32_t reserved_bytes;
	/* Small batches are built here, as each store to a line that the reader polls costs a miss.
	 */
	_Alignas(SN_RING_LINE_BYTES) uint8_t stage[SN_RING_STAGE_BYTES];
};

struct sn_ring_reader {
	struct sn_ring_map map;
	uint64_t read_bytes;
	uint64_t told_bytes;
	struct sn_ip_udp_info ip_udp; /* the ring sets its addresses and TOS */
};

/* As in struct sn_link, for a length that is a multiple of 4. Returns NULL if the ring is full. */
uint8_t *sn_ring_reserve(struct sn_ring_writer *writer, const struct sn_route *route,
			 uint32_t len_bytes);
void sn_ring_commit(struct sn_ring_writer *writer);

/* Let the reader see all that was committed. */
void sn_ring_flush(struct sn_ring_writer *writer);

struct sn_ring_sink {
	/* @bytes are in the ring, so they may change meanwhile. */
	void (*take)(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		     size_t len_bytes);
};

bool sn_ring_has_batch(const struct sn_ring_reader *reader);

/* Read batches until about @limit_bytes are read. Returns how many there were. */
unsigned int sn_ring_read(struct sn_ring_reader *reader, uint32_t limit_bytes,
			  struct sn_ring_sink *sink);

#endif
