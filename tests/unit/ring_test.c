/* The ring of the shared-memory link, with both of its ends in one thread. */
#include "softnic/link/shm/ring.h"
#include "tests/harness/test.h"

enum {
	RING_BYTES = 256 << 10,
	STEPS = 20000,
	MAX_WORDS = SN_MAX_PACKET_BYTES / 4,
	MAX_BURST_BYTES = SN_MAX_BURST_PAYLOAD_BYTES + SN_MAX_OVERHEAD_BYTES
};

struct ring_pair {
	struct sn_ring_sink sink;
	struct sn_ring_writer writer;
	struct sn_ring_reader reader;
	/* A packet's contents are computed from its number. */
	uint64_t written, read;
};

struct expected_packet {
	struct sn_route route;
	struct sn_ring_entry entry;
	uint8_t bytes[MAX_BURST_BYTES];
};

static void packet_of_number(struct expected_packet *packet, uint64_t number)
{
	uint64_t seed = number, route_seed = number / 3;

	packet->route = (struct sn_route){ .tos = random_below(&route_seed, 2) };
	packet->route.src.s6_addr[15] = random_below(&route_seed, 2);
	packet->route.dst.s6_addr[0] = random_below(&route_seed, 2);
	packet->entry = (struct sn_ring_entry){
		.len_bytes =
			4 * (1 + random_below(&seed, random_percent(&seed, 70) ? 40 : MAX_WORDS)),
		.lacks_icrc = random_percent(&seed, 50)
	};
	if (random_percent(&seed, 2)) {
		packet->entry.len_bytes = MAX_BURST_BYTES - 4 * random_below(&seed, 3);
		packet->entry.burst_mtu_bytes = 256 << random_below(&seed, 5);
	}
	random_fill(&seed, packet->bytes, packet->entry.len_bytes);
}

static void compare_packet(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp,
			   const uint8_t *bytes, size_t len_bytes, uint32_t burst_mtu_bytes)
{
	struct ring_pair *ring_pair = sn_container_of(sink, struct ring_pair, sink);
	struct expected_packet packet;

	packet_of_number(&packet, ring_pair->read++);
	assert_int_equal(len_bytes, packet.entry.len_bytes);
	assert_int_equal(burst_mtu_bytes, packet.entry.burst_mtu_bytes);
	assert_int_equal(ip_udp->lacks_icrc, packet.entry.lacks_icrc);
	assert_true(!memcmp(bytes, packet.bytes, len_bytes));
	assert_int_equal(ip_udp->tos, packet.route.tos);
	assert_true(sn_addr_equal(&ip_udp->src, &packet.route.src));
	assert_true(sn_addr_equal(&ip_udp->dst, &packet.route.dst));
}

static bool write_next(struct ring_pair *ring_pair, bool commits)
{
	struct expected_packet packet;

	packet_of_number(&packet, ring_pair->written + !commits * 1000);

	uint8_t *at = sn_ring_reserve(&ring_pair->writer, &packet.route, packet.entry);

	if (at)
		memcpy(at, packet.bytes, packet.entry.len_bytes);
	if (at && commits) {
		sn_ring_commit(&ring_pair->writer);
		ring_pair->written++;
	}
	return at;
}

static int set_up(void **state)
{
	static struct ring_pair ring_pair;
	static struct sn_ring_long_stage long_stage;
	struct sn_ring *ring =
		aligned_alloc(_Alignof(struct sn_ring), sn_ring_footprint(RING_BYTES));

	require(ring, "no memory");
	memset(ring, 0, sn_ring_footprint(RING_BYTES));
	ring_pair = (struct ring_pair){ .sink = { compare_packet },
					.writer = { .map = { ring, 77, RING_BYTES },
						    .long_stage = &long_stage },
					.reader.map = { ring, 77, RING_BYTES } };
	*state = &ring_pair;
	return 0;
}

static int tear_down(void **state)
{
	free(((struct ring_pair *)*state)->writer.map.ring);
	return 0;
}

static void packets_arrive_whole_and_in_order_as_the_ring_wraps(void **state)
{
	struct ring_pair *ring_pair = *state;
	uint64_t seed = 1;

	for (int i = 0; i < STEPS; i++) {
		bool reader_lags = i / 2000 % 2;

		write_next(ring_pair, random_percent(&seed, 90));
		if (random_percent(&seed, 20))
			sn_ring_flush(&ring_pair->writer);
		if (!reader_lags && random_percent(&seed, 30))
			sn_ring_read(&ring_pair->reader, random_below(&seed, 20000),
				     &ring_pair->sink);
	}
	sn_ring_flush(&ring_pair->writer);
	sn_ring_read(&ring_pair->reader, RING_BYTES, &ring_pair->sink);
	assert_true(ring_pair->writer.written_bytes > 10 * RING_BYTES);
	assert_int_equal(ring_pair->read, ring_pair->written);
	assert_false(sn_ring_has_batch(&ring_pair->reader));
}

static void a_full_ring_refuses_until_it_is_read(void **state)
{
	struct ring_pair *ring_pair = *state;

	for (int i = 0; i < STEPS && write_next(ring_pair, true); i++)
		;
	sn_ring_flush(&ring_pair->writer);
	assert_in_range(ring_pair->writer.written_bytes,
			RING_BYTES - sn_ring_max_batch_bytes(RING_BYTES), RING_BYTES);
	assert_false(write_next(ring_pair, true));
	sn_ring_read(&ring_pair->reader, RING_BYTES, &ring_pair->sink);
	assert_int_equal(ring_pair->read, ring_pair->written);
	assert_true(write_next(ring_pair, true));
}

static void a_hiding_writer_shows_packets_only_when_it_flushes(void **state)
{
	struct ring_pair *ring_pair = *state;

	ring_pair->writer.hides_until_flush = true;
	for (int round = 0; round < 200; round++) {
		for (int i = 0; i < round % 20; i++) {
			assert_true(write_next(ring_pair, true));
			assert_false(sn_ring_has_batch(&ring_pair->reader));
		}
		sn_ring_flush(&ring_pair->writer);
		sn_ring_read(&ring_pair->reader, RING_BYTES, &ring_pair->sink);
		assert_int_equal(ring_pair->read, ring_pair->written);
	}
}

static void read_every_byte(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp,
			    const uint8_t *bytes, size_t len_bytes, uint32_t burst_mtu_bytes)
{
	(void)burst_mtu_bytes;
	struct ring_pair *ring_pair = sn_container_of(sink, struct ring_pair, sink);
	const struct sn_ring *ring = ring_pair->reader.map.ring;

	(void)ip_udp;
	assert_true(bytes >= ring->bytes &&
		    len_bytes <= (size_t)((const uint8_t *)ring + sn_ring_footprint(RING_BYTES) -
					  bytes));
	ring_pair->read++;
}

static void scribbles_take_neither_end_out_of_the_ring(void **state)
{
	struct ring_pair *ring_pair = *state;
	struct sn_ring *ring = ring_pair->writer.map.ring;
	uint64_t seed = 2;

	ring_pair->sink.receive = read_every_byte;
	for (int i = 0; i < STEPS; i++) {
		uint8_t *batch = ring->bytes + ring_pair->writer.written_bytes % RING_BYTES;

		/*
		 * Damage that spares a batch's tag gets furthest, so each round starts
		 * with the reader caught up.
		 */
		ring_pair->reader.read_bytes = ring_pair->writer.written_bytes;
		ring->read_bytes = random_percent(&seed, 10) ? random_next(&seed)
							     : ring_pair->reader.read_bytes;
		write_next(ring_pair, true);
		write_next(ring_pair, true);
		sn_ring_flush(&ring_pair->writer);
		random_fill(&seed, batch + random_below(&seed, 48), 1 + random_below(&seed, 2));
		assert_in_range(sn_ring_read(&ring_pair->reader, RING_BYTES, &ring_pair->sink), 0,
				2);
	}
	assert_true(ring_pair->read > STEPS / 2);
}

#define RING_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RING_TEST(packets_arrive_whole_and_in_order_as_the_ring_wraps),
		RING_TEST(a_full_ring_refuses_until_it_is_read),
		RING_TEST(a_hiding_writer_shows_packets_only_when_it_flushes),
		RING_TEST(scribbles_take_neither_end_out_of_the_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
