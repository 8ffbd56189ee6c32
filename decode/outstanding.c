/*
 * Holds the requests of a stream that may still be resent or answered. They go on to reassembly.c
 * in the order of their PSNs, by which time any lost ones have been resent.
 */
#include <stdlib.h>
#include <string.h>

#include "decode/stream.h"

/* Beyond these limits, the oldest request goes to reassembly even if it is unanswered. */
enum {
	MAX_ITEMS = 1 << 14,
	MAX_ITEMS_IN_ALL = 1 << 19,
	/*
	 * If the capture holds no responses, a request is retired after this many packets, while
	 * its record is still in the spool's cache.
	 */
	MAX_UNANSWERABLE_AGE = 100000,
};

/* Return the index of the first item whose seq is above @seq. */
static uint32_t index_after(const struct dec_outstanding *outstanding, int64_t seq)
{
	uint32_t low = outstanding->first, high = outstanding->end;

	if (low < high && outstanding->items[high - 1].seq <= seq)
		return high;
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (outstanding->items[middle].seq <= seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct dec_request *dec_outstanding_at_or_before(struct dec_outstanding *outstanding, int64_t seq)
{
	uint32_t index = index_after(outstanding, seq);

	return index > outstanding->first ? &outstanding->items[index - 1] : NULL;
}

struct dec_request *dec_outstanding_find(struct dec_outstanding *outstanding, int64_t seq)
{
	struct dec_request *request = dec_outstanding_at_or_before(outstanding, seq);

	return request && seq < request->seq + request->span ? request : NULL;
}

static void retire_oldest(struct dec_stream *stream)
{
	dec_reassembly_add(stream, &stream->outstanding.items[stream->outstanding.first++]);
}

/* Grow or compact the array. At least half of it is free afterwards, so this is seldom needed. */
static void make_room(struct dec_stream *stream)
{
	struct dec_outstanding *outstanding = &stream->outstanding;
	size_t *in_all = &stream->analysis->outstanding_capacity;
	uint32_t capacity = outstanding->capacity;

	if (!capacity || (outstanding->first < capacity / 2 && capacity < 2 * MAX_ITEMS &&
			  *in_all < 2 * MAX_ITEMS_IN_ALL))
		capacity = sn_max(2 * capacity, 4);
	while (outstanding->end - outstanding->first > capacity / 2)
		retire_oldest(stream);

	uint32_t count = outstanding->end - outstanding->first;
	struct dec_request *items = outstanding->items;

	if (capacity != outstanding->capacity)
		items = dec_alloc(capacity, sizeof(*items));
	if (count)
		memmove(items, outstanding->items + outstanding->first, count * sizeof(*items));
	if (items != outstanding->items)
		free(outstanding->items);
	*in_all += capacity - outstanding->capacity;
	*outstanding = (struct dec_outstanding){ items, 0, count, capacity };
}

struct dec_request *dec_outstanding_insert(struct dec_stream *stream,
					   const struct dec_request *request)
{
	struct dec_outstanding *outstanding = &stream->outstanding;

	if (outstanding->end == outstanding->capacity)
		make_room(stream);

	uint32_t index = index_after(outstanding, request->seq);
	struct dec_request *at = &outstanding->items[index];

	memmove(at + 1, at, (outstanding->end++ - index) * sizeof(*at));
	*at = *request;
	return at;
}

/*
 * Only its own responses complete a READ or an atomic. A later answer is recorded for it here, and
 * the last of its own responses replaces that answer.
 */
void dec_outstanding_acknowledge(struct dec_stream *stream, int64_t end, uint32_t answer)
{
	struct dec_outstanding *outstanding = &stream->outstanding;
	uint32_t index = index_after(outstanding, stream->acked);

	if (end <= stream->acked)
		return;
	for (index -= index > outstanding->first; index < outstanding->end; index++) {
		struct dec_request *request = &outstanding->items[index];

		if (request->seq + request->span > end)
			break;
		if (request->answer == DEC_NONE &&
		    (request->span_known || request->seq + request->span < end))
			request->answer = answer;
	}
	stream->acked = end;
	stream->last_answer = answer;
}

static bool is_complete(const struct dec_request *request)
{
	return request->answer != DEC_NONE && !request->refused &&
	       (!dec_request_is_rd_atomic(request) ||
		(request->span_known && request->got + request->strays >= request->span));
}

static bool is_unanswerable(const struct dec_stream *stream)
{
	const struct dec_outstanding *outstanding = &stream->outstanding;
	const struct dec_flow *back = dec_response_flow(stream);

	return (!back || !back->responses.any) &&
	       outstanding->items[outstanding->first].packet + MAX_UNANSWERABLE_AGE <
		       outstanding->items[outstanding->end - 1].packet;
}

/* The start of the capture counts as a gap, because an earlier request may still come. */
static bool waits_for_gap(const struct dec_stream *stream, const struct dec_request *request,
			  int64_t now_ns)
{
	return (!stream->reassembly.begun || request->seq > stream->reassembly.next) &&
	       llabs(now_ns - request->sent_ns) < DEC_DISORDER_NS;
}

void dec_outstanding_retire(struct dec_stream *stream, int64_t now_ns)
{
	struct dec_outstanding *outstanding = &stream->outstanding;
	bool reliable = stream->connection->transport != DEC_TRANSPORT_UC;

	while (outstanding->first < outstanding->end) {
		const struct dec_request *oldest = &outstanding->items[outstanding->first];
		bool done = !reliable || is_complete(oldest);

		if (!(done && !waits_for_gap(stream, oldest, now_ns)) && !is_unanswerable(stream))
			return;
		retire_oldest(stream);
	}
}

bool dec_outstanding_lacks(struct dec_stream *stream, int64_t seq)
{
	return (!stream->reassembly.begun || seq >= stream->reassembly.next) &&
	       !dec_outstanding_find(&stream->outstanding, seq);
}

void dec_outstanding_end(struct dec_stream *stream)
{
	while (stream->outstanding.first < stream->outstanding.end)
		retire_oldest(stream);
	free(stream->outstanding.items);
}
