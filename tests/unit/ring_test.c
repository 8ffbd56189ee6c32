/* The ring of the shared-memory link, with both of its ends in one thread. */
#include "softnic/link/shm/ring.h"
#include "tests/harness/test.h"

enum {
	RING_BYTES = 256 << 10,
	STEPS = 20000,
	MAX_WORDS = SN_MAX_PACKET_BYTES / 4
};

struct bench {
	struct sn_ring_sink sink;
	struct sn_ring_writer writer;
	struct sn_ring_reader reader;
	/* Each packet follows from its number. */
	uint64_t written, read;
};

struct planned {
	struct sn_route route;
	uint32_t len_bytes;
	uint8_t bytes[SN_MAX_PACKET_BYTES];
};

static void plan(struct planned *packet, uint64_t number)
{
	uint64_t seed = number, route_seed = number / 3;

	packet->route = (struct sn_route){ .tos = random_below(&route_seed, 2) };
	packet->route.src.s6_addr[15] = random_below(&route_seed, 2);
	packet->route.dst.s6_addr[0] = random_below(&route_seed, 2);
	packet->len_bytes =
		4 * (1 + random_below(&seed, random_percent(&seed, 70) ? 40 : MAX_WORDS));
	random_fill(&seed, packet->bytes, packet->len_bytes);
}

static void compare(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		    size_t len_bytes)
{
	struct bench *bench = sn_container_of(sink, struct bench, sink);
	struct planned packet;

	plan(&packet, bench->read++);
	assert_int_equal(len_bytes, packet.len_bytes);
	assert_true(!memcmp(bytes, packet.bytes, len_bytes));
	assert_int_equal(ip_udp->tos, packet.route.tos);
	assert_true(sn_addr_equal(&ip_udp->src, &packet.route.src));
	assert_true(sn_addr_equal(&ip_udp->dst, &packet.route.dst));
}

static bool write_next(struct bench *bench, bool commits)
{
	struct planned packet;

	plan(&packet, bench->written + !commits * 1000);

	uint8_t *at = sn_ring_reserve(&bench->writer, &packet.route, packet.len_bytes);

	if (at)
		memcpy(at, packet.bytes, packet.len_bytes);
	if (at && commits) {
		sn_ring_commit(&bench->writer);
		bench->written++;
	}
	return at;
}

static int set_up(void **state)
{
	static struct bench bench;
	struct sn_ring *ring =
		aligned_alloc(_Alignof(struct sn_ring), sn_ring_footprint(RING_BYTES));

	require(ring, "no memory");
	memset(ring, 0, sn_ring_footprint(RING_BYTES));
	bench = (struct bench){ .sink = { compare },
				.writer.map = { ring, 77, RING_BYTES },
				.reader.map = { ring, 77, RING_BYTES } };
	*state = &bench;
	return 0;
}

static int tear_down(void **state)
{
	free(((struct bench *)*state)->writer.map.ring);
	return 0;
}

static void packets_arrive_whole_and_in_order_lap_after_lap(void **state)
{
	struct bench *bench = *state;
	uint64_t seed = 1;

	for (int i = 0; i < STEPS; i++) {
		bool reader_lags = i / 2000 % 2;

		write_next(bench, random_percent(&seed, 90));
		if (random_percent(&seed, 20))
			sn_ring_flush(&bench->writer);
		if (!reader_lags && random_percent(&seed, 30))
			sn_ring_read(&bench->reader, random_below(&seed, 20000), &bench->sink);
	}
	sn_ring_flush(&bench->writer);
	sn_ring_read(&bench->reader, RING_BYTES, &bench->sink);
	assert_true(bench->writer.written_bytes > 10 * RING_BYTES);
	assert_int_equal(bench->read, bench->written);
	assert_false(sn_ring_has_batch(&bench->reader));
}

static void a_full_ring_refuses_until_it_is_read(void **state)
{
	struct bench *bench = *state;

	for (int i = 0; i < STEPS && write_next(bench, true); i++)
		;
	sn_ring_flush(&bench->writer);
	assert_in_range(bench->writer.written_bytes, RING_BYTES - SN_RING_MAX_BATCH_BYTES,
			RING_BYTES);
	assert_false(write_next(bench, true));
	sn_ring_read(&bench->reader, RING_BYTES, &bench->sink);
	assert_int_equal(bench->read, bench->written);
	assert_true(write_next(bench, true));
}

static void touch(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		  size_t len_bytes)
{
	struct bench *bench = sn_container_of(sink, struct bench, sink);
	const struct sn_ring *ring = bench->reader.map.ring;

	(void)ip_udp;
	assert_true(bytes >= ring->bytes &&
		    len_bytes <= (size_t)((const uint8_t *)ring + sn_ring_footprint(RING_BYTES) -
					  bytes));
	bench->read++;
}

static void scribbles_take_neither_end_out_of_the_ring(void **state)
{
	struct bench *bench = *state;
	struct sn_ring *ring = bench->writer.map.ring;
	uint64_t seed = 2;

	bench->sink.take = touch;
	for (int i = 0; i < STEPS; i++) {
		uint8_t *batch = ring->bytes + bench->writer.written_bytes % RING_BYTES;

		/* A scribble that spares the stamp gets furthest, so each round starts in step. */
		bench->reader.read_bytes = bench->writer.written_bytes;
		ring->read_bytes =
			random_percent(&seed, 10) ? random_next(&seed) : bench->reader.read_bytes;
		write_next(bench, true);
		write_next(bench, true);
		sn_ring_flush(&bench->writer);
		random_fill(&seed, batch + random_below(&seed, 48), 1 + random_below(&seed, 2));
		assert_in_range(sn_ring_read(&bench->reader, RING_BYTES, &bench->sink), 0, 2);
	}
	assert_true(bench->read > STEPS / 2);
}

#define RING_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RING_TEST(packets_arrive_whole_and_in_order_lap_after_lap),
		RING_TEST(a_full_ring_refuses_until_it_is_read),
		RING_TEST(scribbles_take_neither_end_out_of_the_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
