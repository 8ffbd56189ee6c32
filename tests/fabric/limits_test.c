/* Queue sizes, vectors, scalable endpoints and the datagram prefix. */
#include "tests/fabric/fixture.h"

enum {
	MAX_SIZE = 1 << 20,
	VECTORS = 30,
	CONTEXTS = 16,
	PREFIX = 40
};

static void any_size_up_to_the_maximum_is_granted(void **state)
{
	static const size_t sizes[] = { 0, 1, 288, 300, MAX_SIZE };
	struct fi_info *info;

	for (size_t i = 0; i < COUNT(sizes); i++) {
		hints->tx_attr->size = hints->rx_attr->size = sizes[i];
		open_side(&a);
		assert_int_equal(a.info->tx_attr->size, sizes[i] ?: 4096);
		assert_int_equal(a.info->rx_attr->size, sizes[i] ?: 65536);
		assert_int_equal(fi_tx_size_left(a.ep), a.info->tx_attr->size);
		assert_int_equal(fi_rx_size_left(a.ep), a.info->rx_attr->size);
		close_side(&a);
	}
	hints->tx_attr->size++;
	assert_int_equal(get_info(&info), -FI_ENODATA);
	hints->tx_attr->size--;
	hints->rx_attr->size++;
	assert_int_equal(get_info(&info), -FI_ENODATA);
}

static void a_size_changed_after_getinfo_follows_the_same_rule(void **state)
{
	struct fid_ep *ep;

	hints->rx_attr->size = 5;
	ok(get_info(&a.info));
	a.info->tx_attr->size = 5000;
	a.info->rx_attr->size = 0;
	open_side(&a);
	assert_int_equal(fi_tx_size_left(a.ep), 5000);
	assert_int_equal(fi_rx_size_left(a.ep), 65536);
	a.info->rx_attr->size = MAX_SIZE + 1;
	assert_int_equal(fi_endpoint(a.domain, a.info, &ep, NULL), -FI_EINVAL);
}

/*
 * A fence keeps the sends in their queue until the first one is matched. That one has given its
 * place up, because its request has arrived.
 */
static void only_a_full_queue_returns_eagain(void **state)
{
	hints->tx_attr->size = hints->rx_attr->size = 300;
	open_both_sides();
	ok(fi_tsend(a.ep, a.bytes, 20000, NULL, PEER, 0, &a));
	transfer_message(1);
	for (int left = 300; left; left--) {
		assert_int_equal(fi_tx_size_left(a.ep), left);
		assert_int_equal(fi_rx_size_left(a.ep), left);
		ok(fi_sendmsg(a.ep,
			      &(struct fi_msg){ &(struct iovec){ a.bytes, 20000 }, NULL, 1, PEER,
						NULL, 0 },
			      FI_FENCE));
		ok(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	}
	assert_int_equal(fi_send(a.ep, NULL, 0, NULL, PEER, NULL), -FI_EAGAIN);
	assert_int_equal(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EAGAIN);
	ok(fi_trecv(b.ep, b.bytes, 20000, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
	assert_ptr_equal(expect_completion(a.tx).op_context, &a);
	for (int left = 1; left <= 300; left++) {
		ok(fi_recv(b.ep, b.bytes, 20000, NULL, FI_ADDR_UNSPEC, NULL));
		expect_completion(a.tx);
		assert_in_range(fi_tx_size_left(a.ep), left, left < 300 ? left + 1 : left);
	}
}

static void split_into_iov(struct iovec *iov, size_t count, unsigned char *bytes, size_t len)
{
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){ bytes + len * i / count,
					 len * (i + 1) / count - len * i / count };
}

static void thirty_vectors_are_split_differently_at_each_end(void **state)
{
	static const size_t sizes[] = { 20, 3000, 50000, BUFFER_BYTES };
	struct iovec from[VECTORS], to[VECTORS];

	hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = VECTORS;
	open_both_sides();
	for (size_t i = 0; i < COUNT(sizes); i++) {
		split_into_iov(from, VECTORS, a.bytes, sizes[i]);
		split_into_iov(to, VECTORS - 1, b.bytes, sizes[i]);
		ok(fi_recvv(b.ep, to, NULL, VECTORS - 1, FI_ADDR_UNSPEC, NULL));
		ok(fi_sendv(a.ep, from, NULL, VECTORS, PEER, NULL));
		expect_completion(b.rx);
		expect_completion(a.tx);
		expect_bytes(sizes[i]);
		ok(fi_trecvv(b.ep, to, NULL, VECTORS - 1, FI_ADDR_UNSPEC, 1, 0, NULL));
		ok(fi_tsendv(a.ep, from, NULL, VECTORS, PEER, 1, NULL));
		expect_completion(b.rx);
		expect_completion(a.tx);
		expect_bytes(sizes[i]);
		ok(fi_writev(a.ep, from, NULL, VECTORS, PEER, 0, KEY, NULL));
		expect_completion(a.tx);
		expect_bytes(sizes[i]);
		ok(fi_readv(b.ep, to, NULL, VECTORS - 1, PEER, 0, KEY, NULL));
		expect_completion(b.tx);
		expect_bytes(sizes[i]);
	}
}

static void one_vector_above_the_granted_limit_is_refused(void **state)
{
	struct iovec iov[6];

	hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = 5;
	open_both_sides();
	split_into_iov(iov, 6, a.bytes, 60);
	assert_int_equal(fi_sendv(a.ep, iov, NULL, 6, PEER, NULL), -FI_EINVAL);
	assert_int_equal(fi_trecvv(a.ep, iov, NULL, 6, PEER, 0, 0, NULL), -FI_EINVAL);
	assert_int_equal(fi_writev(a.ep, iov, NULL, 6, PEER, 0, KEY, NULL), -FI_EINVAL);
}

struct context {
	struct fid_ep *ep;
	struct fid_cq *cq;
};

static void open_scalable(struct side *side, struct context *contexts, bool transmits)
{
	open_domain(side);
	ok(fi_scalable_ep(side->domain, side->info, &side->ep, NULL));
	ok(fi_scalable_ep_bind(side->ep, &side->av->fid, 0));
	for (int i = 0; i < CONTEXTS; i++) {
		struct context *context = &contexts[i];

		ok(transmits ? fi_tx_context(side->ep, i, NULL, &context->ep, NULL)
			     : fi_rx_context(side->ep, i, NULL, &context->ep, NULL));
		context->cq = open_cq(side);
		ok(fi_ep_bind(context->ep, &context->cq->fid, transmits ? FI_TRANSMIT : FI_RECV));
		ok(fi_enable(context->ep));
	}
	ok(fi_enable(side->ep));
}

static struct context all[2 * CONTEXTS], *const tx = all, *const rx = all + CONTEXTS;

static void open_contexts(void)
{
	hints->caps |= FI_NAMED_RX_CTX | FI_FENCE;
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = CONTEXTS;
	open_scalable(&a, tx, true);
	open_scalable(&b, rx, false);
	insert_address(&a, b.ep);
}

static void close_context(struct context *context)
{
	ok(fi_close(&context->ep->fid));
	context->ep = NULL;
}

static void close_contexts(void)
{
	for (size_t i = 0; i < COUNT(all); i++) {
		expect_empty(all[i].cq);
		if (all[i].ep)
			close_context(&all[i]);
		ok(fi_close(&all[i].cq->fid));
	}
}

static void each_of_16_contexts_reaches_each(void **state)
{
	open_contexts();
	for (int from = 0; from < CONTEXTS; from++) {
		for (int to = 0; to < CONTEXTS; to++) {
			ok(fi_recv(rx[to].ep, b.bytes + to, 1, NULL, FI_ADDR_UNSPEC, NULL));
			ok(fi_senddata(tx[from].ep, a.bytes + to, 1, NULL, from,
				       fi_rx_addr(PEER, to, RX_CTX_BITS), NULL));
		}
		for (int to = 0; to < CONTEXTS; to++) {
			assert_int_equal(expect_completion(rx[to].cq).data, from);
			expect_completion(tx[from].cq);
		}
		expect_bytes(CONTEXTS);
	}
	assert_int_equal(fi_close(&a.ep->fid), -FI_EBUSY);
	close_contexts();
}

static void a_fence_stops_only_its_own_context(void **state)
{
	open_contexts();
	ok(fi_send(tx[0].ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	ok(fi_sendmsg(tx[0].ep,
		      &(struct fi_msg){ .addr = fi_rx_addr(PEER, 1, RX_CTX_BITS), .data = 2 },
		      FI_FENCE | FI_REMOTE_CQ_DATA));
	ok(fi_senddata(tx[1].ep, NULL, 0, NULL, 1, fi_rx_addr(PEER, 1, RX_CTX_BITS), NULL));
	ok(fi_recv(rx[1].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_recv(rx[1].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	assert_int_equal(expect_completion(rx[1].cq).data, 1);
	expect_completion(tx[1].cq);
	expect_empty(rx[1].cq);
	ok(fi_recv(rx[0].ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(rx[0].cq);
	assert_int_equal(expect_completion(rx[1].cq).data, 2);
	expect_completion(tx[0].cq);
	expect_completion(tx[0].cq);
	close_contexts();
}

static void a_long_queue_behind_a_fence_keeps_its_order(void **state)
{
	enum {
		QUEUED = 3000
	};
	const fi_addr_t second = fi_rx_addr(PEER, 1, RX_CTX_BITS);

	open_contexts();
	ok(fi_send(tx[0].ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	ok(fi_sendmsg(tx[0].ep, &(struct fi_msg){ .addr = second, .data = QUEUED },
		      FI_FENCE | FI_REMOTE_CQ_DATA));
	for (int i = 0; i < QUEUED; i++) {
		ok(fi_injectdata(tx[0].ep, NULL, 0, QUEUED + 1 + i, second));
		ok(fi_injectdata(tx[1].ep, NULL, 0, i, second));
	}
	for (int i = 0; i <= 2 * QUEUED; i++) {
		if (i == QUEUED)
			ok(fi_recv(rx[0].ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
		ok(fi_recv(rx[1].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		assert_int_equal(expect_completion(rx[1].cq).data, i);
	}
	expect_completion(rx[0].cq);
	expect_completion(tx[0].cq);
	expect_completion(tx[0].cq);
	close_contexts();
}

static void a_closed_context_is_done_with_its_buffers(void **state)
{
	open_contexts();
	ok(fi_recv(rx[0].ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_send(tx[0].ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	close_context(&tx[0]);
	expect_bytes(BUFFER_BYTES);
	expect_completion(rx[0].cq);
	/* The send may have completed before the close began. */
	fi_cq_read(tx[0].cq, &(struct fi_cq_tagged_entry){ 0 }, 1);
	close_contexts();
}

/* Nobody receives the large send, so only closing the connection releases its buffer. */
static void slow_close_of_a_context_disconnects_a_peer_that_uses_its_buffer(void **state)
{
	open_contexts();
	ok(fi_send(tx[0].ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	close_context(&tx[0]);
	ok(fi_send(tx[1].ep, a.bytes, 1, NULL, PEER, NULL));
	expect_error(tx[1].cq, FI_ECANCELED, "canceled");
	ok(fi_recv(rx[0].ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	expect_error(rx[0].cq, FI_ECONNABORTED, "stopped answering");
	expect_bytes(0);
	close_contexts();
}

static void a_transfer_to_a_context_that_the_peer_lacks_fails(void **state)
{
	fi_addr_t second = fi_rx_addr(PEER, 1, RX_CTX_BITS);

	open_both_sides();
	for (size_t len = 8; len < BUFFER_BYTES; len *= 10000) {
		ok(fi_send(a.ep, a.bytes, len, NULL, second, NULL));
		expect_error(a.tx, FI_EADDRNOTAVAIL, "context");
		ok(fi_write(a.ep, a.bytes, len, NULL, second, 0, KEY, NULL));
		expect_error(a.tx, FI_EADDRNOTAVAIL, "context");
	}
	expect_bytes(0);
	transfer_message(100);
}

static void a_write_with_data_needs_an_open_context(void **state)
{
	open_contexts();
	close_context(&rx[1]);
	ok(fi_writedata(tx[0].ep, a.bytes, 8, NULL, 1, fi_rx_addr(PEER, 1, RX_CTX_BITS), 0, KEY,
			NULL));
	expect_error(tx[0].cq, FI_EADDRNOTAVAIL, "context");
	expect_bytes(0);
	close_contexts();
}

static void open_datagrams(uint64_t mode)
{
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->caps = FI_MSG;
	hints->mode = mode;
	open_both_sides();
	assert_int_equal(a.info->mode, mode);
	assert_int_equal(a.info->ep_attr->msg_prefix_size, mode ? PREFIX : 0);
}

static void datagram_prefix_counts_toward_no_limit(void **state)
{
	open_datagrams(FI_MSG_PREFIX);

	size_t most = PREFIX + a.info->tx_attr->inject_size;

	assert_int_equal(fi_inject(a.ep, a.bytes, most + 1, PEER), -FI_EMSGSIZE);
	assert_int_equal(fi_inject(a.ep, a.bytes, PREFIX - 1, PEER), -FI_EINVAL);
	assert_int_equal(fi_recv(b.ep, b.bytes, PREFIX - 1, NULL, FI_ADDR_UNSPEC, NULL),
			 -FI_EINVAL);
	ok(fi_recv(b.ep, b.bytes, most, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_inject(a.ep, a.bytes, most, PEER));
	assert_int_equal(expect_completion(b.rx).len, most);
	ok(memcmp(a.bytes + PREFIX, b.bytes + PREFIX, most - PREFIX));
}

static void datagram_needs_no_prefix(void **state)
{
	open_datagrams(0);
	transfer_message(0);
	transfer_message(a.info->ep_attr->max_msg_size);
	assert_int_equal(
		fi_send(a.ep, a.bytes, a.info->ep_attr->max_msg_size + 1, NULL, PEER, NULL),
		-FI_EMSGSIZE);
}

static void only_our_own_entries_are_offered_from_api_1_3(void **state)
{
	hints->ep_attr->type = FI_EP_UNSPEC;
	hints->caps = 0;
	ok(fi_getinfo(FI_VERSION(1, 3), NULL, NULL, 0, hints, &a.info));
	for (struct fi_info *info = a.info; info; info = info->next) {
		assert_string_equal(info->fabric_attr->prov_name, "softnic");
		assert_int_equal(info->domain_attr->mr_mode, MR_SCALABLE);
	}
}

static void the_version_0_of_intel_mpi_gets_the_list_of_entries(void **state)
{
	ok(fi_getinfo(0, NULL, NULL, 0, hints, &a.info));
	assert_string_equal(a.info->fabric_attr->prov_name, "softnic");
}

static void the_api_of_the_loaded_library_is_served(void **state)
{
	ok(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &a.info));
	ok(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &b.info));
	assert_int_equal(a.info->fabric_attr->api_version, fi_version());
	open_both_sides();
	transfer_message(100);
}

#if FI_MAJOR_VERSION >= 2
static void peer_groups_and_authorization_keys_are_refused(void **state)
{
	hints->domain_attr->max_group_id = 1;
	assert_int_equal(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &a.info), -FI_ENODATA);
	hints->domain_attr->max_group_id = 0;
	hints->domain_attr->max_ep_auth_key = 1;
	assert_int_equal(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &a.info), -FI_ENODATA);
}
#endif

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(any_size_up_to_the_maximum_is_granted),
		fixture_test(a_size_changed_after_getinfo_follows_the_same_rule),
		fixture_test(only_a_full_queue_returns_eagain),
		fixture_test(thirty_vectors_are_split_differently_at_each_end),
		fixture_test(one_vector_above_the_granted_limit_is_refused),
		fixture_test(each_of_16_contexts_reaches_each),
		fixture_test(a_fence_stops_only_its_own_context),
		fixture_test(a_long_queue_behind_a_fence_keeps_its_order),
		fixture_test(a_closed_context_is_done_with_its_buffers),
		fixture_test(slow_close_of_a_context_disconnects_a_peer_that_uses_its_buffer),
		fixture_test(a_transfer_to_a_context_that_the_peer_lacks_fails),
		fixture_test(a_write_with_data_needs_an_open_context),
		fixture_test(datagram_prefix_counts_toward_no_limit),
		fixture_test(datagram_needs_no_prefix),
		fixture_test(only_our_own_entries_are_offered_from_api_1_3),
		fixture_test(the_version_0_of_intel_mpi_gets_the_list_of_entries),
		fixture_test(the_api_of_the_loaded_library_is_served),
#if FI_MAJOR_VERSION >= 2
		fixture_test(peer_groups_and_authorization_keys_are_refused),
#endif
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
