#include "softnic/link/shm/ring.h"

#include <string.h>

/*
 * A batch begins with a 64-bit header, which has the tag in its upper 48 bits and the batch's
 * length in the lower 16. Entries follow, each of which begins with a 32-bit word. Either the word
 * describes a packet, which follows: it has the length in its lower half, and above that the MTU if
 * the packet is a burst, and perhaps LACKS_ICRC. Or it is NEW_ROUTE with a TOS and a TTL, and the
 * source and destination addresses of the later packets follow.
 */
#define NEW_ROUTE 0x80000000U
#define LACKS_ICRC 0x40000000U

enum {
	HEADER_BYTES = sizeof(uint64_t),
	LENGTH_BITS = 16,
	MIN_STRING_BYTES = 2048, /* A shorter copy does not repay a string instruction's start. */
	PREFETCH_BYTES = 4 * SN_RING_LINE_BYTES,
	MTU_MASK = 2 * SN_MAX_MTU_BYTES - 1,
	WORD_BYTES = sizeof(uint32_t),
	ADDRESS_BYTES = sizeof(struct in6_addr),
	ROUTE_BYTES = WORD_BYTES + 2 * ADDRESS_BYTES,
};

static uint64_t tag_at(const struct sn_ring_map *map, uint64_t position)
{
	return (map->salt + position / SN_RING_LINE_BYTES) << LENGTH_BITS;
}

static uint8_t *batch_at(const struct sn_ring_map *map, uint64_t position)
{
	return map->ring->bytes + (position & (map->size_bytes - 1));
}

/* Round @len_bytes up to whole cache lines. */
static uint32_t round_up_to_lines(uint32_t len_bytes)
{
	return (len_bytes + SN_RING_LINE_BYTES - 1) & -SN_RING_LINE_BYTES;
}

static bool has_room(struct sn_ring_writer *writer, uint32_t batch_bytes)
{
	uint64_t end = writer->written_bytes + round_up_to_lines(batch_bytes);

	if (end - writer->known_read_bytes <= writer->map.size_bytes)
		return true;
	writer->known_read_bytes =
		atomic_load_explicit(&writer->map.ring->read_bytes, memory_order_acquire);
	return end - writer->known_read_bytes <= writer->map.size_bytes;
}

/* The release order makes the batch at @position visible to whoever sees its header. */
static void write_header(const struct sn_ring_map *map, uint64_t position, uint32_t batch_bytes)
{
	atomic_store_explicit((_Atomic uint64_t *)batch_at(map, position),
			      tag_at(map, position) | batch_bytes, memory_order_release);
}

/* The reader takes the batches in order, so one missing header also hides all later batches. */
static void publish_batch(struct sn_ring_writer *writer, uint32_t batch_bytes)
{
	if (writer->hides_until_flush && !writer->hidden_batch_bytes) {
		writer->hidden_position = writer->written_bytes;
		writer->hidden_batch_bytes = batch_bytes;
	} else {
		write_header(&writer->map, writer->written_bytes, batch_bytes);
	}
	writer->written_bytes += round_up_to_lines(batch_bytes);
}

/*
 * Fetch a cache line that the writer will soon store to, so that the fence after that store need
 * not wait for it. x86 compilers emit PREFETCHW only on request, although older processors just
 * ignore it.
 */
static void prefetch_for_writing(const uint8_t *line)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/*
 * Copy whole cache lines. An x86 string instruction takes each line without first fetching it from
 * the reader's cache, which is three times as fast if the two cores share no cache. memcpy() avoids
 * that instruction on many processors.
 */
static void copy_lines(uint8_t *to, const uint8_t *from, size_t len_bytes)
{
#ifdef __x86_64__
	if (len_bytes >= MIN_STRING_BYTES) {
		size_t words = len_bytes / sizeof(uint64_t);

		__asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
		return;
	}
#endif
	memcpy(to, from, len_bytes);
}

/*
 * Copy the batch that was built at @stage to the ring. The line that the reader polls comes last.
 */
static void write_batch(struct sn_ring_writer *writer, const uint8_t *stage, uint32_t batch_bytes)
{
	uint8_t *batch = batch_at(&writer->map, writer->written_bytes);

	if (batch_bytes > SN_RING_LINE_BYTES)
		copy_lines(batch + SN_RING_LINE_BYTES, stage + SN_RING_LINE_BYTES,
			   round_up_to_lines(batch_bytes) - SN_RING_LINE_BYTES);
	memcpy(batch + HEADER_BYTES, stage + HEADER_BYTES, SN_RING_LINE_BYTES - HEADER_BYTES);
	publish_batch(writer, batch_bytes);
}

static void publish_stage(struct sn_ring_writer *writer)
{
	if (!writer->staged_bytes)
		return;
	write_batch(writer, writer->stage, writer->staged_bytes);
	writer->staged_bytes = 0;
	prefetch_for_writing(batch_at(&writer->map, writer->written_bytes + PREFETCH_BYTES));
}

void sn_ring_flush(struct sn_ring_writer *writer)
{
	publish_stage(writer);
	if (writer->hidden_batch_bytes) {
		write_header(&writer->map, writer->hidden_position, writer->hidden_batch_bytes);
		writer->hidden_batch_bytes = 0;
	}
}

static uint8_t *put_word(uint8_t *at, uint32_t word)
{
	return mempcpy(at, &word, sizeof(word));
}

uint8_t *sn_ring_reserve(struct sn_ring_writer *writer, const struct sn_route *route,
			 struct sn_ring_entry entry)
{
	bool same_route = sn_addr_equal(&route->src, &writer->route.src) &&
			  sn_addr_equal(&route->dst, &writer->route.dst) &&
			  route->tos == writer->route.tos && route->ttl == writer->route.ttl;
	uint32_t entry_bytes = (same_route ? 0 : ROUTE_BYTES) + WORD_BYTES + entry.len_bytes;

	if (writer->staged_bytes + entry_bytes > SN_RING_STAGE_BYTES)
		publish_stage(writer);

	uint32_t start = sn_max(writer->staged_bytes, HEADER_BYTES);

	writer->reserved_bytes = start + entry_bytes;
	writer->reserved_route = same_route ? NULL : route;
	if (!has_room(writer, writer->reserved_bytes))
		return NULL;

	uint8_t *at =
		start + (writer->reserved_bytes <= SN_RING_STAGE_BYTES ? writer->stage
								       : writer->long_stage->bytes);

	if (!same_route) {
		at = put_word(at, NEW_ROUTE | sn_route_ttl(route) << 8 | route->tos);
		at = mempcpy(at, &route->src, ADDRESS_BYTES);
		at = mempcpy(at, &route->dst, ADDRESS_BYTES);
	}
	return put_word(at, entry.len_bytes | (uint32_t)entry.burst_mtu_bytes << LENGTH_BITS |
				    (entry.lacks_icrc ? LACKS_ICRC : 0));
}

void sn_ring_commit(struct sn_ring_writer *writer)
{
	if (writer->reserved_route)
		writer->route = *writer->reserved_route;
	if (writer->reserved_bytes <= SN_RING_STAGE_BYTES)
		writer->staged_bytes = writer->reserved_bytes;
	else
		write_batch(writer, writer->long_stage->bytes, writer->reserved_bytes);
}

/* Return the length of the next batch, or 0 if the writer has not published it yet. */
static uint32_t next_batch_bytes(const struct sn_ring_reader *reader)
{
	uint64_t header =
		atomic_load_explicit((_Atomic uint64_t *)batch_at(&reader->map, reader->read_bytes),
				     memory_order_acquire);
	uint64_t len_bytes = header - tag_at(&reader->map, reader->read_bytes);

	return len_bytes <= sn_ring_max_batch_bytes(reader->map.size_bytes) ? len_bytes : 0;
}

bool sn_ring_has_batch(const struct sn_ring_reader *reader)
{
	return next_batch_bytes(reader);
}

static void read_batch(struct sn_ring_reader *reader, uint32_t batch_bytes,
		       struct sn_ring_sink *sink)
{
	const uint8_t *batch = batch_at(&reader->map, reader->read_bytes);

	for (uint32_t at = HEADER_BYTES; at + WORD_BYTES <= batch_bytes;) {
		uint32_t word = atomic_load_explicit((const _Atomic uint32_t *)(batch + at),
						     memory_order_relaxed);
		uint32_t len_bytes =
			word & NEW_ROUTE ? ROUTE_BYTES - WORD_BYTES : word & UINT16_MAX;

		at += WORD_BYTES;
		if (len_bytes > batch_bytes - at || len_bytes % WORD_BYTES)
			return;
		if (word & NEW_ROUTE) {
			reader->ip_udp.tos = word;
			reader->ip_udp.ttl = word >> 8;
			memcpy(&reader->ip_udp.src, batch + at, ADDRESS_BYTES);
			memcpy(&reader->ip_udp.dst, batch + at + ADDRESS_BYTES, ADDRESS_BYTES);
		} else {
			struct sn_ip_udp_info ip_udp = reader->ip_udp;

			ip_udp.lacks_icrc = word & LACKS_ICRC;
			sink->receive(sink, &ip_udp, batch + at, len_bytes,
				      word >> LENGTH_BITS & MTU_MASK);
		}
		at += len_bytes;
	}
}

unsigned int sn_ring_read(struct sn_ring_reader *reader, uint32_t limit_bytes,
			  struct sn_ring_sink *sink)
{
	uint64_t end = reader->read_bytes + limit_bytes;
	unsigned int batches = 0;

	for (uint32_t len_bytes; reader->read_bytes < end && (len_bytes = next_batch_bytes(reader));
	     batches++) {
		read_batch(reader, len_bytes, sink);
		reader->read_bytes += round_up_to_lines(len_bytes);
	}
	/*
	 * Publish the position only after each eighth of the ring, because every store to it costs
	 * both sides a cache miss.
	 */
	if (reader->read_bytes - reader->published_bytes >= reader->map.size_bytes / 8) {
		reader->published_bytes = reader->read_bytes;
		atomic_store_explicit(&reader->map.ring->read_bytes, reader->read_bytes,
				      memory_order_release);
	}
	return batches;
}
