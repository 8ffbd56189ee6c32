#include "tests/fabric/stream.h"

#include <time.h>
#include <unistd.h>

#include "tests/harness/random.h"
/* The fixture comes later, because its a and b would be shadowed by parameters above. */
#include "tests/fabric/fixture.h"

enum {
	WINDOW = 6,
	MAX_SHIFT = 4096,
	/* A side's region has the sum at offset 0, and the written bytes from here on. */
	RMA_OFFSET = 64,
};

/* The operations that one side starts. Message N has the tag N, and uses the slot N % WINDOW. */
struct stream {
	struct side *from, *to;
	uint64_t seed, sent_count, write_count, sum_count, fetched;
	unsigned outstanding;
	struct slot {
		bool is_sending, is_receiving;
		uint64_t number;
		unsigned char bytes[BUFFER_BYTES];
	} slots[WINDOW];
	unsigned char read_bytes[BUFFER_BYTES];
};

static struct stream streams[2];
static unsigned char pattern[BUFFER_BYTES + MAX_SHIFT];
static bool is_finishing;
static uint64_t last_completion_us;

static uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

/* Every power of two is as likely as the next, and the longest length is among them. */
static size_t length_of(const struct stream *stream, uint64_t number)
{
	uint64_t seed = stream->seed + number;
	uint32_t limit = 1U << random_below(&seed, 22);

	return limit > BUFFER_BYTES ? BUFFER_BYTES : random_below(&seed, limit);
}

static const unsigned char *data_of(uint64_t number)
{
	return pattern + number % MAX_SHIFT;
}

static void post_messages(struct stream *stream)
{
	for (; !is_finishing; stream->sent_count++) {
		uint64_t number = stream->sent_count;
		struct slot *slot = &stream->slots[number % WINDOW];

		if (slot->is_sending || slot->is_receiving)
			return;
		slot->is_sending = slot->is_receiving = true;
		slot->number = number;
		stream->outstanding += 2;
		ok(fi_tsend(stream->from->ep, data_of(number), length_of(stream, number), NULL,
			    PEER, number, slot));
		ok(fi_trecv(stream->to->ep, slot->bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, 0,
			    UINT64_MAX, slot));
	}
}

static size_t rma_length(const struct stream *stream)
{
	size_t len = length_of(stream, ~stream->write_count);

	return len < BUFFER_BYTES - RMA_OFFSET ? len : BUFFER_BYTES - RMA_OFFSET;
}

static void post_write(struct stream *stream)
{
	if (is_finishing)
		return;
	stream->write_count++;
	stream->outstanding++;
	ok(fi_write(stream->from->ep, data_of(stream->write_count), rma_length(stream), NULL, PEER,
		    RMA_OFFSET, KEY, NULL));
}

static void post_sum(struct stream *stream)
{
	static const uint64_t one = 1;

	if (is_finishing)
		return;
	stream->outstanding++;
	ok(fi_fetch_atomic(stream->from->ep, &one, 1, NULL, &stream->fetched, NULL, PEER, 0, KEY,
			   FI_UINT64, FI_SUM, NULL));
}

static void handle_completion(struct stream *stream, const struct fi_cq_tagged_entry *entry)
{
	struct slot *slot = entry->op_context;

	stream->outstanding--;
	if (entry->flags & FI_RECV) {
		assert_true(slot->is_receiving);
		assert_int_equal(entry->tag, slot->number);
		assert_int_equal(entry->len, length_of(stream, slot->number));
		ok(memcmp(slot->bytes, data_of(slot->number), entry->len));
		slot->is_receiving = false;
	} else if (entry->flags & FI_SEND) {
		assert_true(slot->is_sending);
		slot->is_sending = false;
	} else if (entry->flags & FI_ATOMIC) {
		assert_int_equal(stream->fetched, stream->sum_count++);
		post_sum(stream);
	} else if (entry->flags & FI_WRITE) {
		stream->outstanding++;
		ok(fi_read(stream->from->ep, stream->read_bytes, rma_length(stream), NULL, PEER,
			   RMA_OFFSET, KEY, NULL));
	} else {
		ok(memcmp(stream->read_bytes, data_of(stream->write_count), rma_length(stream)));
		post_write(stream);
	}
	post_messages(stream);
}

static bool poll_cq(struct stream *stream, struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;
	ssize_t result = fi_cq_read(cq, &entry, 1);

	if (result == -FI_EAGAIN)
		return false;
	if (result != 1)
		entry = expect_completion(cq);
	handle_completion(stream, &entry);
	return true;
}

static unsigned poll_streams(void)
{
	unsigned count = 0;

	for (size_t i = 0; i < COUNT(streams); i++) {
		count += poll_cq(&streams[i], streams[i].from->tx);
		count += poll_cq(&streams[i], streams[i].to->rx);
	}
	if (count)
		last_completion_us = now_us();
	else if (now_us() > last_completion_us + TIMEOUT_MS * 1000ULL)
		fail_msg("the streams have stalled");
	else if (now_us() > last_completion_us + 1000)
		usleep(100);
	return count;
}

void streams_start(uint64_t seed)
{
	is_finishing = false;
	last_completion_us = now_us();
	random_fill(&seed, pattern, sizeof(pattern));
	memset(streams, 0, sizeof(streams));
	memset(a.bytes, 0, RMA_OFFSET);
	memset(b.bytes, 0, RMA_OFFSET);
	for (size_t i = 0; i < COUNT(streams); i++) {
		streams[i].from = i ? &b : &a;
		streams[i].to = i ? &a : &b;
		streams[i].seed = random_next(&seed);
		post_messages(&streams[i]);
		post_write(&streams[i]);
		post_sum(&streams[i]);
	}
}

void streams_run(unsigned count)
{
	for (unsigned completed = 0; completed < count;)
		completed += poll_streams();
}

void streams_run_for(unsigned duration_us)
{
	for (uint64_t until_us = now_us() + duration_us; now_us() < until_us;)
		poll_streams();
}

void streams_finish(void)
{
	is_finishing = true;
	while (streams[0].outstanding || streams[1].outstanding)
		poll_streams();
	for (size_t i = 0; i < COUNT(streams); i++) {
		struct stream *stream = &streams[i];

		/* A message that had arrived twice would come before this one. */
		ok(fi_tinject(stream->from->ep, NULL, 0, PEER, stream->sent_count));
		ok(fi_trecv(stream->to->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
		assert_int_equal(expect_completion(stream->to->rx).tag, stream->sent_count);
		assert_memory_equal(stream->to->bytes, &stream->sum_count, sizeof(uint64_t));
	}
}
