/* Long queues of unmatched sends, unexpected messages and posted receives. */
#include "tests/fabric/fixture.h"

enum {
	MANY = 100000,
	LAST_TAG = 1 << 30,
	MODEL_STEPS = 3000
};

/* Repeat a send as MPI does. Only packets that are still on their way may fill the queue. */
static void send_when_possible(size_t len, uint64_t tag)
{
	struct fi_cq_tagged_entry entry;
	ssize_t result;

	for (long tries = 0; (result = fi_tsend(a.ep, a.bytes + tag % 256, len, NULL, PEER, tag,
						NULL)) == -FI_EAGAIN;
	     tries++) {
		assert_in_range(tries, 0, TIMEOUT_MS);
		while (fi_cq_read(a.tx, &entry, 1) == 1)
			continue;
		fi_cntr_wait(a.remote_writes, 1, 1);
	}
	ok(result);
}

static void receive_tag(size_t len, uint64_t tag)
{
	ok(fi_trecv(b.ep, b.bytes, len, NULL, FI_ADDR_UNSPEC, tag, 0, NULL));
	assert_int_equal(expect_completion(b.rx).tag, tag);
	ok(memcmp(b.bytes, a.bytes + tag % 256, len));
}

static void receive_in_reverse_order(size_t len, int count)
{
	for (int i = 0; i < count; i++)
		send_when_possible(len, i);
	send_when_possible(1, LAST_TAG);
	receive_tag(1, LAST_TAG);
	for (int i = count; i--;)
		receive_tag(len, i);
	ok(fi_cntr_wait(a.sends, count + 1, TIMEOUT_MS));
	assert_int_equal(fi_tx_size_left(a.ep), a.info->tx_attr->size);
}

static void more_sends_than_the_queue_holds_may_wait_for_a_match(void **state)
{
	hints->tx_attr->size = 50;
	open_both_sides();
	receive_in_reverse_order(20000, 200);
}

static void slow_unexpected_messages_are_matched_in_reverse_order(void **state)
{
	hints->rx_attr->size = MANY;
	open_both_sides();
	for (int i = 0; i < MANY; i++)
		send_when_possible(8, i);
	send_when_possible(1, LAST_TAG);
	receive_tag(1, LAST_TAG);
	for (int i = MANY; i--;)
		ok(fi_trecv(b.ep, b.bytes + 8 * (size_t)i, 8, NULL, FI_ADDR_UNSPEC, i, 0, NULL));
	for (int i = 0; i < MANY; i++) {
		uint64_t tag = expect_completion(b.rx).tag;

		ok(memcmp(b.bytes + 8 * tag, a.bytes + tag % 256, 8));
	}
	ok(fi_cntr_wait(a.sends, MANY + 1, TIMEOUT_MS));
}

/* A message, or a receive, of the model. A receive's source may be FI_ADDR_UNSPEC. */
struct item {
	uint64_t tag, ignore;
	fi_addr_t source;
	bool is_receive, is_waiting;
};

static struct item items[MODEL_STEPS];

/* Return the oldest waiting item that matches items[@step], or -1. */
static int find_match(int step)
{
	for (int i = 0; i < step; i++) {
		const struct item *receive = &items[items[i].is_receive ? i : step],
				  *message = &items[items[i].is_receive ? step : i];

		if (items[i].is_waiting && items[i].is_receive != items[step].is_receive &&
		    !((receive->tag ^ message->tag) & ~receive->ignore) &&
		    (receive->source == FI_ADDR_UNSPEC || receive->source == message->source))
			return i;
	}
	return -1;
}

/* The messages come from a, and from b itself. Each carries its step as CQ data. */
static void take_step(int step, fi_addr_t own_addr)
{
	const struct item *item = &items[step];
	struct side *sender = item->source == own_addr ? &b : &a;
	struct fi_msg_tagged msg = { .addr = sender == &a ? PEER : own_addr,
				     .tag = item->tag,
				     .data = step };

	if (item->is_receive) {
		ok(fi_trecv(b.ep, NULL, 0, NULL, item->source, item->tag, item->ignore,
			    &items[step]));
		return;
	}
	ok(fi_tsendmsg(sender->ep, &msg, FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA));
	expect_completion(sender->tx);
}

/*
 * There are more ignore masks than the provider has indexes. Phases with mostly messages and with
 * mostly receives alternate, so both queues grow long.
 */
static void every_match_is_the_oldest_that_fits(void **state)
{
	static const uint64_t masks[] = { 0, 0, 0, 1, 6, 0x30, 1ULL << 63, UINT64_MAX };
	unsigned short seed[3] = { 1 };

	hints->caps |= FI_DIRECTED_RECV;
	open_both_sides();

	fi_addr_t sources[] = { PEER, insert_address(&b, b.ep), FI_ADDR_UNSPEC };

	for (int step = 0; step < MODEL_STEPS; step++) {
		struct item *item = &items[step];

		item->is_receive = nrand48(seed) % 8 < (step / 500 % 2 ? 7 : 1);
		item->tag = nrand48(seed) % 64 | (uint64_t)(nrand48(seed) % 2) << 63;
		item->ignore = masks[nrand48(seed) % COUNT(masks)];
		item->source = sources[nrand48(seed) % (2 + item->is_receive)];
		take_step(step, sources[1]);

		int match = find_match(step);

		item->is_waiting = match < 0;
		if (match < 0)
			continue;

		struct fi_cq_tagged_entry entry = expect_completion(b.rx);

		items[match].is_waiting = false;
		assert_ptr_equal(entry.op_context, &items[item->is_receive ? step : match]);
		assert_int_equal(entry.data, item->is_receive ? match : step);
	}
	expect_empty(b.rx);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(more_sends_than_the_queue_holds_may_wait_for_a_match),
		fixture_test(slow_unexpected_messages_are_matched_in_reverse_order),
		fixture_test(every_match_is_the_oldest_that_fits),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
