/*
 * A ring carries packets from one device to another, through memory that both map. It has one
 * writer and one reader. Neither trusts what it reads there: each keeps its own position and checks
 * every length.
 *
 * Packets travel in batches that start on a cache line. A batch's header has a tag that is computed
 * from the batch's position, and is written last. The reader polls for that tag, so the cache line
 * that it waits on is the one that brings the data. A small message and an ACK fit in one line
 * together.
 */
#ifndef SOFTNIC_LINK_SHM_RING_H
#define SOFTNIC_LINK_SHM_RING_H

#include <stdatomic.h>

#include "softnic/core/gids.h"
#include "softnic/util/util.h"
#include "wire/burst.h"

enum {
	SN_RING_LINE_BYTES = 64,
	SN_RING_STAGE_BYTES = 8 * SN_RING_LINE_BYTES,
};

/*
 * The shared memory of a ring, which starts zeroed. A batch never wraps around. It continues into
 * spare room after the end of the ring.
 */
struct sn_ring {
	_Alignas(2 * SN_RING_LINE_BYTES) _Atomic uint64_t read_bytes;
	_Alignas(2 * SN_RING_LINE_BYTES) uint8_t bytes[];
};

/* What both ends know of a ring. */
struct sn_ring_map {
	struct sn_ring *ring;
	uint64_t salt; /* A random part of each tag, so that no old payload passes for a header. */
	uint32_t size_bytes; /* It is a power of two. */
};

/* Return the longest payload of a burst in a ring of @size_bytes, which must be 16 KiB or more. */
static inline uint32_t sn_ring_burst_bytes(uint32_t size_bytes)
{
	return sn_min(size_bytes / 4, SN_MAX_BURST_PAYLOAD_BYTES);
}

/* Return the length of the longest batch in a ring of @size_bytes. */
static inline uint32_t sn_ring_max_batch_bytes(uint32_t size_bytes)
{
	return sn_ring_burst_bytes(size_bytes) + 2 * SN_RING_LINE_BYTES;
}

/* Return how much memory a ring of @size_bytes takes, with its header and its spare room. */
static inline size_t sn_ring_footprint(uint32_t size_bytes)
{
	return sizeof(struct sn_ring) + size_bytes + sn_ring_max_batch_bytes(size_bytes);
}

/*
 * Where a batch that is too long for a writer's own stage is built. Writers may share it if only
 * one of them has a reservation at a time.
 */
struct sn_ring_long_stage {
	_Alignas(SN_RING_LINE_BYTES)
		uint8_t bytes[SN_MAX_BURST_PAYLOAD_BYTES + 2 * SN_RING_LINE_BYTES];
};

/* The writer's private state. It starts zeroed, except for @map and @long_stage. */
struct sn_ring_writer {
	struct sn_ring_map map;
	struct sn_ring_long_stage *long_stage;
	uint64_t written_bytes;
	uint64_t known_read_bytes;	       /* The reader's position when it was last loaded. */
	struct sn_route route;		       /* The route of the last committed packet. */
	const struct sn_route *reserved_route; /* The reserved packet's route, if it differs. */
	uint32_t staged_bytes;
	uint32_t reserved_bytes;
	bool hides_until_flush; /* If the caller sets this, only sn_ring_flush() shows packets. */
	uint32_t hidden_batch_bytes; /* The length of the batch that lacks its header, or 0. */
	uint64_t hidden_position;
	/*
	 * Small batches are built here, because each store to the cache line that the reader polls
	 * costs a cache miss.
	 */
	_Alignas(SN_RING_LINE_BYTES) uint8_t stage[SN_RING_STAGE_BYTES];
};

/* The reader's private state. It starts zeroed, except for @map and @ip_udp. */
struct sn_ring_reader {
	struct sn_ring_map map;
	uint64_t read_bytes;
	uint64_t published_bytes;     /* The position that the writer can see. */
	struct sn_ip_udp_info ip_udp; /* The batches set its addresses and its TOS. */
};

/* What a ring is told about a packet or a burst. */
struct sn_ring_entry {
	uint16_t len_bytes;	  /* It is a multiple of 4. */
	uint16_t burst_mtu_bytes; /* It is 0 for a single packet. */
	bool lacks_icrc;
};

/*
 * Return room for the packet that @entry describes, which travels on @route. Returns NULL if
 * the ring is full. @route must stay valid until sn_ring_commit(). A packet that is not committed
 * before the next reservation is forgotten.
 */
uint8_t *sn_ring_reserve(struct sn_ring_writer *writer, const struct sn_route *route,
			 struct sn_ring_entry entry);

/* Add the reserved packet to the ring. The reader may not see it until sn_ring_flush(). */
void sn_ring_commit(struct sn_ring_writer *writer);

/* Make every committed packet visible to the reader. */
void sn_ring_flush(struct sn_ring_writer *writer);

/* Where sn_ring_read() delivers packets. */
struct sn_ring_sink {
	/*
	 * Handle one packet, or a burst if @burst_mtu_bytes is not 0. @bytes points into the ring,
	 * so a faulty writer may change it meanwhile.
	 */
	void (*receive)(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp,
			const uint8_t *bytes, size_t len_bytes, uint32_t burst_mtu_bytes);
};

/* Return whether a batch is waiting for @reader. */
bool sn_ring_has_batch(const struct sn_ring_reader *reader);

/*
 * Give the waiting packets to @sink, batch by batch, until none is left or at least @limit_bytes
 * have been read. The rest of a malformed batch is skipped. Returns the number of batches.
 */
unsigned int sn_ring_read(struct sn_ring_reader *reader, uint32_t limit_bytes,
			  struct sn_ring_sink *sink);

#endif
