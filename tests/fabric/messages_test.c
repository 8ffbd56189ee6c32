/* Messages, tagged messages, and finding a peer. */
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>

#include "tests/fabric/fixture.h"

static const size_t sizes[] = { 0, 1, 4096, 16384, 16385, 100001, BUFFER_BYTES };

static void every_size_arrives(void **state)
{
	open_both_sides();
	for (size_t i = 0; i < COUNT(sizes); i++)
		transfer_message(sizes[i]);
}

/* Return once everything that a has sent so far has reached b. */
static void wait_until_delivered(void)
{
	ok(fi_write(a.ep, NULL, 0, NULL, PEER, 0, KEY, hints));
	for (int i = 0; expect_completion(a.tx).op_context != hints; i++)
		assert_in_range(i, 0, 4096);
}

static void an_unexpected_message_waits_for_its_tag(void **state)
{
	open_both_sides();
	for (size_t i = 0; i < COUNT(sizes); i++)
		ok(fi_tsenddata(a.ep, a.bytes, sizes[i], NULL, ~i, PEER, 0x100 + i, NULL));
	wait_until_delivered();
	for (size_t i = COUNT(sizes); i--;) {
		ok(fi_trecv(b.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, i, 0xf00, NULL));

		struct fi_cq_tagged_entry entry = expect_completion(b.rx);

		assert_int_equal(entry.tag, 0x100 + i);
		assert_int_equal(entry.data, ~i);
		expect_bytes(sizes[i]);
	}
}

static void buffers_may_be_mapped_anew_at_the_same_address(void **state)
{
	enum {
		BYTES = 100000
	};
	unsigned char *from = NULL;

	open_both_sides();
	for (int round = 0; round < 3; round++) {
		from = mmap(from, 2 * BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | (from ? MAP_FIXED : 0), -1, 0);
		assert_ptr_not_equal(from, MAP_FAILED);
		memcpy(from, a.bytes + round, BYTES);
		ok(fi_recv(b.ep, from + BYTES, BYTES, NULL, FI_ADDR_UNSPEC, NULL));
		ok(fi_send(a.ep, from, BYTES, NULL, PEER, NULL));
		expect_completion(a.tx);
		expect_completion(b.rx);
		ok(memcmp(from + BYTES, a.bytes + round, BYTES));
	}
	ok(munmap(from, 2 * BYTES));
}

static void a_hundred_large_buffers_wait_at_once(void **state)
{
	enum {
		MESSAGES = 100,
		BYTES = 20000
	};

	open_both_sides();
	for (int i = 0; i < MESSAGES; i++)
		ok(fi_send(a.ep, a.bytes + i, BYTES, NULL, PEER, NULL));
	for (int i = 0; i < MESSAGES; i++) {
		ok(fi_recv(b.ep, b.bytes + i, BYTES, NULL, FI_ADDR_UNSPEC, NULL));
		expect_completion(b.rx);
		expect_completion(a.tx);
	}
	expect_bytes(MESSAGES - 1 + BYTES);
}

static void messages_beyond_the_credit_wait_at_the_sender_in_order(void **state)
{
	enum {
		MESSAGES = 600,
		BYTES = 4096,
		MOST_BUFFERED = (1 << 20) / BYTES
	};

	open_both_sides();
	for (int i = 0; i < MESSAGES; i++)
		ok(fi_tinject(a.ep, a.bytes + i, BYTES, PEER, i));
	wait_until_delivered();
	assert_in_range(fi_cntr_read(a.sends), 1, MOST_BUFFERED);
	for (int i = 0; i < MESSAGES; i++) {
		ok(fi_trecv(b.ep, b.bytes, BYTES, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
		assert_int_equal(expect_completion(b.rx).tag, i);
		ok(memcmp(b.bytes, a.bytes + i, BYTES));
	}
}

/* In the first round no receive is posted before the close. In the second, 400 race with it. */
static void unsent_injects_are_flushed_on_close(void **state)
{
	enum {
		MESSAGES = 600,
		BYTES = 4096
	};
	static unsigned char got[MESSAGES][BYTES];

	open_side(&b);
	for (int ahead = 0; ahead < MESSAGES; ahead += 400) {
		open_side(&a);
		insert_address(&a, b.ep);
		memset(got, 0, sizeof(got));
		for (int i = 0; i < MESSAGES; i++)
			ok(fi_tinjectdata(a.ep, a.bytes + i, BYTES, ~i, PEER, i));
		if (ahead)
			wait_until_delivered();
		for (int i = 0; i < MESSAGES; i++) {
			if (i == ahead)
				close_side(&a);
			ok(fi_trecv(b.ep, got[i], BYTES, NULL, FI_ADDR_UNSPEC, i, 0, NULL));
		}
		for (int i = 0; i < MESSAGES; i++) {
			struct fi_cq_tagged_entry entry = expect_completion(b.rx);

			assert_int_equal(entry.data, ~entry.tag);
			ok(memcmp(got[entry.tag], a.bytes + entry.tag, BYTES));
		}
	}
}

static void twenty_thousand_receives_can_be_posted_ahead(void **state)
{
	enum {
		MESSAGES = 20000,
		BATCH = 1000
	};

	open_both_sides();
	for (int i = 0; i < MESSAGES; i++)
		ok(fi_trecv(b.ep, b.bytes + i, 1, NULL, FI_ADDR_UNSPEC, i, 0, NULL));
	for (int first = 0; first < MESSAGES; first += BATCH) {
		for (int i = first; i < first + BATCH; i++)
			ok(fi_tinject(a.ep, a.bytes + i, 1, PEER, i));
		for (int i = first; i < first + BATCH; i++)
			assert_int_equal(expect_completion(b.rx).tag, i);
	}
	expect_bytes(MESSAGES);
}

static void peek_claim_and_discard(void **state)
{
	struct fi_context context;
	struct iovec iov = { b.bytes, BUFFER_BYTES };
	struct fi_msg_tagged msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, 5, 0, &context, 0 };

	open_both_sides();
	for (size_t len = 10; len < BUFFER_BYTES; len *= 10000) {
		ok(fi_tsend(a.ep, a.bytes, len, NULL, PEER, 5, NULL));
		ok(fi_tsend(a.ep, a.bytes, len + 1, NULL, PEER, 5, NULL));
		wait_until_delivered();
		ok(fi_trecvmsg(b.ep, &msg, FI_PEEK));
		assert_int_equal(expect_completion(b.rx).len, len);
		ok(fi_trecvmsg(b.ep, &msg, FI_PEEK | FI_CLAIM));
		assert_int_equal(expect_completion(b.rx).len, len);
		ok(fi_trecvmsg(b.ep, &msg, FI_PEEK | FI_DISCARD));
		assert_int_equal(expect_completion(b.rx).len, len + 1);
		ok(fi_trecvmsg(b.ep, &msg, FI_PEEK));
		expect_error(b.rx, FI_ENOMSG, "no message");
		ok(fi_trecvmsg(b.ep, &msg, FI_CLAIM));
		assert_int_equal(expect_completion(b.rx).len, len);
		expect_bytes(len);
		assert_int_equal(fi_trecvmsg(b.ep, &msg, FI_CLAIM), -FI_EINVAL);
	}
}

static void a_directed_receive_takes_only_its_peer_and_can_be_canceled(void **state)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source = FI_ADDR_NOTAVAIL;

	hints->caps |= FI_DIRECTED_RECV | FI_SOURCE;
	open_both_sides();
	ok(fi_recv(b.ep, b.bytes, 8, NULL, insert_address(&b, b.ep), &b));
	ok(fi_recv(b.ep, b.bytes, 8, NULL, PEER, &a));
	ok(fi_inject(a.ep, a.bytes, 8, PEER));
	assert_int_equal(fi_cq_sreadfrom(b.rx, &entry, 1, &source, NULL, TIMEOUT_MS), 1);
	assert_ptr_equal(entry.op_context, &a);
	assert_int_equal(source, PEER);
	ok(fi_cancel(&b.ep->fid, &b));
	assert_ptr_equal(expect_error(b.rx, FI_ECANCELED, "canceled").op_context, &b);
}

static void a_multi_receive_buffer_is_released_with_its_last_message(void **state)
{
	enum {
		BYTES = 30000
	};
	struct iovec iov = { b.bytes, 3 * BYTES + 10 };

	hints->caps |= FI_MULTI_RECV;
	open_both_sides();
	ok(fi_recvmsg(b.ep, &(struct fi_msg){ &iov, NULL, 1, FI_ADDR_UNSPEC, NULL, 0 },
		      FI_MULTI_RECV));
	for (int i = 0; i < 3; i++)
		ok(fi_send(a.ep, a.bytes + i * BYTES, BYTES, NULL, PEER, NULL));
	for (int i = 0; i < 3; i++) {
		struct fi_cq_tagged_entry entry = expect_completion(b.rx);

		assert_ptr_equal(entry.buf, b.bytes + i * BYTES);
		assert_int_equal(entry.flags & FI_MULTI_RECV, i == 2 ? FI_MULTI_RECV : 0);
	}
	expect_bytes(3 * BYTES);
	assert_int_equal(fi_rx_size_left(b.ep), b.info->rx_attr->size);
}

static void selective_completion_reports_only_flagged_operations(void **state)
{
	struct iovec iov = { a.bytes, 8 };

	a.bind_flags = FI_SELECTIVE_COMPLETION;
	open_both_sides();
	ok(fi_recv(b.ep, b.bytes + 8, 4, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_recv(b.ep, b.bytes, 8, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_send(a.ep, NULL, 0, NULL, PEER, NULL));
	ok(fi_sendmsg(a.ep, &(struct fi_msg){ &iov, NULL, 1, PEER, &a, 0 },
		      FI_COMPLETION | FI_DELIVERY_COMPLETE | FI_FENCE));
	assert_ptr_equal(expect_completion(a.tx).op_context, &a);
	expect_bytes(8);
	expect_empty(a.tx);
}

static void a_descriptor_wakes_a_program_that_makes_no_calls(void **state)
{
	struct pollfd readable = { .events = POLLIN };

	open_both_sides();
	ok(fi_control(&b.rx->fid, FI_GETWAIT, &readable.fd));
	ok(fi_recv(b.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_trywait(b.fabric, (struct fid *[]){ &b.rx->fid }, 1));
	ok(poll(&readable, 1, 0));
	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	assert_int_equal(poll(&readable, 1, TIMEOUT_MS), 1);
	expect_bytes(BUFFER_BYTES);
}

static void a_peer_is_found_by_node_and_service(void **state)
{
	ok(fi_getinfo(FI_VERSION(1, 17), NULL, "47600", FI_SOURCE, hints, &b.info));
	ok(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", "47600", 0, hints, &a.info));
	open_side(&a);
	open_side(&b);
	assert_int_equal(fi_av_insert(a.av, a.info->dest_addr, 1, NULL, 0, NULL), 1);
	transfer_message(100);
}

static void a_lookup_may_be_answered_from_another_address(void **state)
{
	ok(fi_getinfo(FI_VERSION(1, 17), "0.0.0.0", "47601", FI_SOURCE, hints, &b.info));
	ok(fi_getinfo(FI_VERSION(1, 17), "127.0.0.2", "47601", 0, hints, &a.info));
	open_side(&a);
	open_side(&b);
	assert_int_equal(fi_av_insert(a.av, a.info->dest_addr, 1, NULL, 0, NULL), 1);
	transfer_message(100);
}

/* The kernel refuses to send to the loopback network's broadcast address. */
static void a_lookup_that_cannot_be_sent_gives_that_error(void **state)
{
	int error = 0;

	open_domain(&a);
	ok(fi_av_insertsvc(a.av, "127.255.255.255", "47602", NULL, FI_SYNC_ERR, &error));
	assert_int_equal(error, FI_EACCES);
}

static void an_endpoint_reaches_itself(void **state)
{
	open_side(&a);
	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, insert_address(&a, a.ep), NULL));
	ok(fi_recv(a.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(a.rx);
	expect_bytes(BUFFER_BYTES);
}

enum {
	THREADS = 4,
	ROUNDS = 8,
	SLICE_BYTES = BUFFER_BYTES / THREADS / ROUNDS
};

/* Returns NULL unless a call failed. Only the main thread may use cmocka's assertions. */
static void *move_slices(void *arg)
{
	size_t first = (uintptr_t)arg * ROUNDS;
	struct fi_cq_tagged_entry entry;

	for (size_t i = first; i < first + ROUNDS; i++)
		if (fi_tsend(a.ep, a.bytes + i * SLICE_BYTES, SLICE_BYTES, NULL, PEER, i, NULL) ||
		    fi_trecv(b.ep, b.bytes + i * SLICE_BYTES, SLICE_BYTES, NULL, PEER, i, 0,
			     NULL) ||
		    fi_cq_sread(a.tx, &entry, 1, NULL, TIMEOUT_MS) != 1 ||
		    fi_cq_sread(b.rx, &entry, 1, NULL, TIMEOUT_MS) != 1)
			return &a;
	return NULL;
}

static void threads_share_endpoints_and_queues(void **state)
{
	pthread_t threads[THREADS];
	void *failure[THREADS];

	open_both_sides();
	for (uintptr_t i = 0; i < THREADS; i++)
		ok(pthread_create(&threads[i], NULL, move_slices, (void *)i));
	for (int i = 0; i < THREADS; i++)
		ok(pthread_join(threads[i], &failure[i]));
	for (int i = 0; i < THREADS; i++)
		assert_null(failure[i]);
	expect_bytes(BUFFER_BYTES);
}

static void each_cq_format_fills_only_its_own_entry(void **state)
{
	static const size_t entry_bytes[] = { [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
					      sizeof(struct fi_cq_msg_entry),
					      sizeof(struct fi_cq_data_entry),
					      sizeof(struct fi_cq_tagged_entry) };
	const struct fi_cq_tagged_entry whole = { &b, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA,
						  3,  b.bytes,
						  4,  5 };

	open_side(&a);
	for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		struct fi_cq_tagged_entry got = { 0 }, wanted = { 0 };

		b.format = format;
		open_side(&b);
		ok(fi_trecv(b.ep, b.bytes, 3, NULL, FI_ADDR_UNSPEC, 5, 0, &b));
		ok(fi_tinjectdata(a.ep, a.bytes, 3, 4, insert_address(&a, b.ep), 5));
		assert_int_equal(fi_cq_sread(b.rx, &got, 1, NULL, TIMEOUT_MS), 1);
		memcpy(&wanted, &whole, entry_bytes[format]);
		assert_memory_equal(&got, &wanted, sizeof(got));
		close_side(&b);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(every_size_arrives),
		fixture_test(an_unexpected_message_waits_for_its_tag),
		fixture_test(buffers_may_be_mapped_anew_at_the_same_address),
		fixture_test(a_hundred_large_buffers_wait_at_once),
		fixture_test(messages_beyond_the_credit_wait_at_the_sender_in_order),
		fixture_test(unsent_injects_are_flushed_on_close),
		fixture_test(twenty_thousand_receives_can_be_posted_ahead),
		fixture_test(peek_claim_and_discard),
		fixture_test(a_directed_receive_takes_only_its_peer_and_can_be_canceled),
		fixture_test(a_multi_receive_buffer_is_released_with_its_last_message),
		fixture_test(selective_completion_reports_only_flagged_operations),
		fixture_test(a_descriptor_wakes_a_program_that_makes_no_calls),
		fixture_test(a_peer_is_found_by_node_and_service),
		fixture_test(a_lookup_may_be_answered_from_another_address),
		fixture_test(a_lookup_that_cannot_be_sent_gives_that_error),
		fixture_test(an_endpoint_reaches_itself),
		fixture_test(threads_share_endpoints_and_queues),
		fixture_test(each_cq_format_fills_only_its_own_entry),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
