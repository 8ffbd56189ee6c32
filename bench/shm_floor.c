/*
 * usage: shm-floor MEASURE
 * What two processes can do with no RDMA semantics: the floor for the shared-memory link. They run
 * on the first two cores that the caller may use. The program prints one figure.
 *
 *   line-latency  microseconds for a cache line to pass from one core to the other. It takes about
 *                 10 ms, and tells whether the cores share a cache.
 *
 * The others stream messages of 64 KiB, and give Gb/s:
 *
 *   ring-words    a ring of 4 KiB pieces, which the receiver stores as ordered 8-byte words
 *   ring-crc      the same with a CRC-32 on each side
 *   ring-4k       a ring with memcpy() of 4 KiB on each side
 *   ring-32k      the same with 32 KiB
 *   one-copy      process_vm_readv(), which needs ptrace rights
 */
#include <err.h>
#include <isa-l/crc.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/clock.h"
#include "softnic/util/util.h"

enum {
	MESSAGE_BYTES = 64 << 10,
	RING_BYTES = 1 << 20,
	STREAM_BYTES = 20000 * MESSAGE_BYTES,
	BATCHES = 31,
	ROUND_TRIPS_PER_BATCH = 500,
	LIMIT_S = 30
};

static const struct stream {
	const char *name;
	size_t piece_bytes;
	bool has_crc, stores_words, is_one_copy;
} streams[] = {
	{ "ring-words", .piece_bytes = 4096, .stores_words = true },
	{ "ring-crc", .piece_bytes = 4096, .stores_words = true, .has_crc = true },
	{ "ring-4k", .piece_bytes = 4096 },
	{ "ring-32k", .piece_bytes = 32768 },
	{ "one-copy", .piece_bytes = MESSAGE_BYTES, .is_one_copy = true },
};

/* The child advances @written, and the parent advances @read. */
static struct {
	_Alignas(128) _Atomic uint64_t written;
	_Alignas(128) _Atomic uint64_t read;
	_Alignas(4096) uint8_t ring[RING_BYTES];
} * shared;
static _Alignas(4096) uint8_t message[MESSAGE_BYTES];
static volatile uint32_t crc_sink;

/* Pin the caller to the core at position @index among those in @allowed. */
static void pin_to_core(const cpu_set_t *allowed, int index)
{
	cpu_set_t chosen;

	CPU_ZERO(&chosen);
	for (int core = 0; core < CPU_SETSIZE; core++)
		if (CPU_ISSET(core, allowed) && !index--)
			CPU_SET(core, &chosen);
	if (sched_setaffinity(0, sizeof(chosen), &chosen))
		err(1, "sched_setaffinity");
}

/* Map the shared memory and fork, with each process on its own core. Returns as fork() does. */
static pid_t start_child(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		errx(1, "two cores are needed");
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		err(1, "mmap");

	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(LIMIT_S);
	pin_to_core(&allowed, !child);
	memset(message, 1, sizeof(message));
	return child;
}

static void publish(_Atomic uint64_t *position, uint64_t value)
{
	atomic_store_explicit(position, value, memory_order_release);
}

/* Spin until @position is at least @wanted, and return its value. */
static uint64_t await_position(_Atomic uint64_t *position, uint64_t wanted)
{
	uint64_t value;

	while ((value = atomic_load_explicit(position, memory_order_acquire)) < wanted)
		;
	return value;
}

static void store_words(uint8_t *to, const uint8_t *from, size_t len_bytes)
{
#pragma GCC unroll 8
	for (size_t at = 0; at < len_bytes; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, from + at, sizeof(word));
		atomic_store_explicit((_Atomic uint64_t *)(to + at), word, memory_order_release);
	}
}

static void send_stream(const struct stream *stream)
{
	const size_t len = stream->piece_bytes;

	for (uint64_t at = 0, freed = 0; at < STREAM_BYTES; at += len) {
		uint8_t *slot = shared->ring + at % RING_BYTES;

		if (at + len - freed > RING_BYTES)
			freed = await_position(&shared->read, at + len - RING_BYTES);
		if (!stream->is_one_copy)
			memcpy(slot, message + at % MESSAGE_BYTES, len);
		if (stream->has_crc)
			crc_sink = crc32_gzip_refl(0, slot, len);
		publish(&shared->written, at + len);
	}
	await_position(&shared->read, STREAM_BYTES);
}

static void receive_stream(const struct stream *stream, pid_t sender)
{
	const size_t len = stream->piece_bytes;

	for (uint64_t at = 0, written = 0; at < STREAM_BYTES; at += len) {
		const uint8_t *slot = shared->ring + at % RING_BYTES;
		struct iovec piece = { message + at % MESSAGE_BYTES, len };

		if (written == at)
			written = await_position(&shared->written, at + len);
		if (stream->has_crc)
			crc_sink = crc32_gzip_refl(0, slot, len);
		if (stream->stores_words)
			store_words(piece.iov_base, slot, len);
		else if (!stream->is_one_copy)
			memcpy(piece.iov_base, slot, len);
		else if (process_vm_readv(sender, &piece, 1, &piece, 1, 0) != (ssize_t)len)
			err(1, "process_vm_readv");
		if ((at + len) % MESSAGE_BYTES == 0)
			publish(&shared->read, at + len);
	}
}

static double measure_stream_gbps(const struct stream *stream)
{
	pid_t child = start_child();

	if (!child) {
		send_stream(stream);
		_exit(0);
	}
	await_position(&shared->written, 1);

	double start_s = now_s();

	receive_stream(stream, child);
	return 8e-9 * STREAM_BYTES / (now_s() - start_s);
}

/* The median of the batches ignores those in which a process lost its core. */
static double measure_line_latency_us(void)
{
	double took_s[BATCHES];
	uint64_t trip = 0;

	if (!start_child()) {
		while (trip < BATCHES * ROUND_TRIPS_PER_BATCH) {
			await_position(&shared->read, ++trip);
			publish(&shared->written, trip);
		}
		_exit(0);
	}
	for (int batch = 0; batch < BATCHES; batch++) {
		double start_s = now_s();

		for (int i = 0; i < ROUND_TRIPS_PER_BATCH; i++) {
			publish(&shared->read, ++trip);
			await_position(&shared->written, trip);
		}
		took_s[batch] = now_s() - start_s;
	}
	return median_time(took_s, BATCHES) * 1e6 / ROUND_TRIPS_PER_BATCH / 2;
}

static double measure_by_name(const char *name)
{
	if (!strcmp(name, "line-latency"))
		return measure_line_latency_us();
	for (size_t i = 0; i < SN_ARRAY_SIZE(streams); i++)
		if (!strcmp(name, streams[i].name))
			return measure_stream_gbps(&streams[i]);
	errx(2, "usage: shm-floor line-latency|ring-words|ring-crc|ring-4k|ring-32k|one-copy");
}

int main(int argc, char **argv)
{
	printf("%.3f\n", measure_by_name(argc == 2 ? argv[1] : ""));
	wait(NULL);
	return 0;
}
