/*
 * The requests of a stream that may still be resent or answered. They leave for join.c in the order
 * of their PSNs, when any that were lost have come in.
 */
#include <stdlib.h>
#include <string.h>

#include "decode/stream.h"

/* Past these the oldest leaves unsettled. */
enum {
	MAX_ITEMS = 1 << 14,
	MAX_ITEMS_IN_ALL = 1 << 19,
	/* In a capture of one direction it leaves while the spool's cache still has its packet. */
	MAX_UNANSWERABLE_AGE = 100000,
};

/* The place of the first item whose seq is above @seq. */
static uint32_t place_after(const struct dec_window *window, int64_t seq)
{
	uint32_t low = window->first, high = window->end;

	if (low < high && window->items[high - 1].seq <= seq)
		return high;
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (window->items[middle].seq <= seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct dec_sent *dec_window_at_or_before(struct dec_window *window, int64_t seq)
{
	uint32_t place = place_after(window, seq);

	return place > window->first ? &window->items[place - 1] : NULL;
}

struct dec_sent *dec_window_holding(struct dec_window *window, int64_t seq)
{
	struct dec_sent *sent = dec_window_at_or_before(window, seq);

	return sent && seq < sent->seq + sent->span ? sent : NULL;
}

static void retire_oldest(struct dec_stream *stream)
{
	dec_join(stream, &stream->window.items[stream->window.first++]);
}

/* At least half of the room is free afterwards, so that this is seldom needed. */
static void make_room(struct dec_stream *stream)
{
	struct dec_window *window = &stream->window;
	size_t *in_all = &stream->story->window_items;
	uint32_t capacity = window->capacity;

	if (!capacity || (window->first < capacity / 2 && capacity < 2 * MAX_ITEMS &&
			  *in_all < 2 * MAX_ITEMS_IN_ALL))
		capacity = sn_max(2 * capacity, 4);
	while (window->end - window->first > capacity / 2)
		retire_oldest(stream);

	uint32_t count = window->end - window->first;
	struct dec_sent *items = window->items;

	if (capacity != window->capacity)
		items = dec_alloc(capacity, sizeof(*items));
	if (count)
		memmove(items, window->items + window->first, count * sizeof(*items));
	if (items != window->items)
		free(window->items);
	*in_all += capacity - window->capacity;
	*window = (struct dec_window){ items, 0, count, capacity };
}

struct dec_sent *dec_window_insert(struct dec_stream *stream, const struct dec_sent *sent)
{
	struct dec_window *window = &stream->window;

	if (window->end == window->capacity)
		make_room(stream);

	uint32_t place = place_after(window, sent->seq);
	struct dec_sent *at = &window->items[place];

	memmove(at + 1, at, (window->end++ - place) * sizeof(*at));
	*at = *sent;
	return at;
}

/* Only its own responses complete a READ or an atomic. For now, a later answer stands in. */
void dec_window_acknowledge(struct dec_stream *stream, int64_t end, uint32_t answer)
{
	struct dec_window *window = &stream->window;
	uint32_t place = place_after(window, stream->acked);

	if (end <= stream->acked)
		return;
	for (place -= place > window->first; place < window->end; place++) {
		struct dec_sent *sent = &window->items[place];

		if (sent->seq + sent->span > end)
			break;
		if (sent->answer == DEC_NONE && (sent->spanned || sent->seq + sent->span < end))
			sent->answer = answer;
	}
	stream->acked = end;
	stream->last_answer = answer;
}

static bool is_settled(const struct dec_sent *sent)
{
	return sent->answer != DEC_NONE && !sent->refused &&
	       (!dec_sent_fetches(sent) || (sent->spanned && sent->got >= sent->span));
}

static bool waits_in_vain(const struct dec_stream *stream)
{
	const struct dec_window *window = &stream->window;
	const struct dec_side *sides = stream->connection->sides;
	const struct dec_flow *back = sides[stream->side == sides].flow;

	return (!back || !back->responses.any) &&
	       window->items[window->first].packet + MAX_UNANSWERABLE_AGE <
		       window->items[window->end - 1].packet;
}

void dec_window_retire(struct dec_stream *stream)
{
	struct dec_window *window = &stream->window;

	while (window->first < window->end &&
	       (is_settled(&window->items[window->first]) || waits_in_vain(stream)))
		retire_oldest(stream);
}

void dec_window_close(struct dec_stream *stream)
{
	while (stream->window.first < stream->window.end)
		retire_oldest(stream);
	free(stream->window.items);
}
