/*
 * Tests of what no libfabric call can cause or observe: peers that break the protocol, and the
 * resources that an endpoint holds. They use the provider's structures, but run on any device.
 */
#include <unistd.h>

#include "tests/fabric/internals.h"

static _Atomic size_t registered_bytes, ah_count;
static bool lacks_cq_events;
static uint32_t faked_api;

EXPORTED uint32_t fi_version(void)
{
	return faked_api ?: REAL(fi_version)();
}

static struct fi_provider *our_provider;

EXPORTED int fi_param_get(struct fi_provider *provider, const char *name, void *value)
{
	if (provider && !strcmp(provider->name, "softnic"))
		our_provider = provider;
	return REAL(fi_param_get)(provider, name, value);
}

#undef ibv_reg_mr
EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	registered_bytes += length;
	return REAL_1_1(ibv_reg_mr)(pd, addr, length, access);
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	ah_count++;
	return REAL_1_1(ibv_create_ah)(pd, attr);
}

EXPORTED int ibv_destroy_ah(struct ibv_ah *ah)
{
	ah_count--;
	return REAL_1_1(ibv_destroy_ah)(ah);
}

EXPORTED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				      struct ibv_comp_channel *channel, int comp_vector)
{
	if (!channel || !lacks_cq_events)
		return REAL_1_1(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
	errno = EOPNOTSUPP;
	return NULL;
}

static struct sf_ep *provider_ep(const struct side *side)
{
	return (struct sf_ep *)side->ep;
}

static const struct sf_link_ops *real_ops;
static void (*tamper)(struct sf_header *header, size_t *len, struct sf_peer *peer);

static int send_tampered(struct sf_link *link, struct sf_link_peer *link_peer,
			 struct sf_tx_entry *entry, size_t len)
{
	tamper(sf_link_packet(link, entry), &len, link_peer->context);
	return real_ops->send(link, link_peer, entry, len);
}

/*
 * Give the link of @ep a table of operations that the test can change. The caller holds the lock.
 */
static struct sf_link_ops *override_link_ops(struct sf_ep *ep)
{
	static struct sf_link_ops ops;

	real_ops = ep->link->ops;
	ops = *real_ops;
	ep->link->ops = &ops;
	return &ops;
}

static void corrupt_sends(struct side *side, typeof(tamper) how)
{
	sf_lock(provider_ep(side)->domain);
	tamper = how;
	override_link_ops(provider_ep(side))->send = send_tampered;
	sf_unlock(provider_ep(side)->domain);
}

static void ignore_credit(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	peer->credit_bytes = SF_CREDIT_BYTES;
}

static void invent_credit(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	header->credit_bytes = SF_CREDIT_BYTES;
}

static void skip_many_packets(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	header->seq += 100000;
}

static void name_a_missing_context(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	header->rx_index = 1;
}

static void a_peer_that_breaks_the_protocol_is_disconnected_and_notified(void **state)
{
	static const struct {
		typeof(tamper) how;
		int messages;
	} rows[] = { { ignore_credit, 260 },
		     { invent_credit, 1 },
		     { skip_many_packets, 1 },
		     { name_a_missing_context, 1 } };

	for (size_t i = 0; i < COUNT(rows); i++) {
		open_both_sides();
		ok(fi_tsend(b.ep, b.bytes, BUFFER_BYTES, NULL, PEER, 0, NULL));
		ok(fi_tsend(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, 0, NULL));
		transfer_message(1);
		/* Credit that b returned later would look invented to a, which would fail first. */
		ok(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		ok(fi_inject(b.ep, NULL, 0, PEER));
		expect_completion(a.rx);
		corrupt_sends(&a, rows[i].how);
		for (int sent = 0; sent < rows[i].messages; sent++)
			ok(fi_inject(a.ep, a.bytes, 4096, PEER));
		expect_error(b.tx, FI_EIO, "breaks the protocol");
		expect_error(a.tx, FI_ECONNABORTED, "stopped answering");
		close_side(&a);
		close_side(&b);
	}
}

static void withhold_data(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	if (header->type == SF_DATA || header->type == SF_RTS) {
		header->type = SF_DONE;
		header->read_count = 0;
		*len = sizeof(*header);
	}
}

static void a_read_does_not_succeed_without_its_bytes(void **state)
{
	for (size_t len = 8; len < BUFFER_BYTES; len *= 10000) {
		open_both_sides();
		corrupt_sends(&a, withhold_data);
		ok(fi_read(b.ep, b.bytes, len, NULL, PEER, 0, KEY, NULL));
		expect_error(b.tx, FI_EIO, "breaks the protocol");
		close_side(&a);
		close_side(&b);
	}
}

/* While its domain is locked, b reposts no receive, so the device has to refuse packets. */
static void packets_wait_for_a_peer_that_is_out_of_receives(void **state)
{
	enum {
		MESSAGES = 1000
	};
	ssize_t error = 0;

	open_both_sides();
	transfer_message(1);
	sf_lock(provider_ep(&b)->domain);
	for (int i = 0; i < MESSAGES; i++)
		error |= fi_tinject(a.ep, a.bytes + i, 1, PEER, i);
	usleep(200000);
	sf_unlock(provider_ep(&b)->domain);
	ok(error);
	for (int i = 0; i < MESSAGES; i++) {
		ok(fi_trecv(b.ep, b.bytes + i, 1, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
		assert_int_equal(expect_completion(b.rx).tag, i);
	}
	expect_bytes(MESSAGES);
	expect_empty(a.tx);
}

static size_t peers_of_a(void)
{
	size_t count = 0;

	sf_lock(provider_ep(&a)->domain);
	sf_list_for_each(struct sf_peer, peer, &provider_ep(&a)->peers, node) count++;
	sf_unlock(provider_ep(&a)->domain);
	return count;
}

static void await_resources(size_t peer_count, size_t expected_ahs)
{
	for (int ms = 0;
	     ms < TIMEOUT_MS && (peers_of_a() != peer_count || ah_count != expected_ahs); ms++)
		usleep(1000);
	assert_int_equal(peers_of_a(), peer_count);
	assert_int_equal(ah_count, expected_ahs);
}

/* Five peers each send one message to a and close. Only the last one is in the AV of a. */
static void closed_peers_are_freed_once_nothing_needs_them(void **state)
{
	fi_addr_t last = FI_ADDR_NOTAVAIL;

	open_side(&a);
	for (int i = 0; i < 5; i++) {
		open_side(&b);
		ok(fi_inject(b.ep, a.bytes + i, 1, insert_address(&b, a.ep)));
		if (i == 4)
			last = insert_address(&a, b.ep);
		close_side(&b);
	}
	await_resources(5, 0);
	for (int i = 0; i < 5; i++) {
		ok(fi_recv(a.ep, b.bytes + i, 1, NULL, FI_ADDR_UNSPEC, NULL));
		expect_completion(a.rx);
	}
	expect_bytes(5);
	await_resources(1, 0);
	ok(fi_av_remove(a.av, &last, 1, 0));
	await_resources(0, 0);
	open_side(&b);
	assert_int_equal(insert_address(&a, b.ep), PEER);
	transfer_message(100);
}

static void abort_silently(struct sf_link *link, struct sf_link_peer *link_peer, bool notifies_peer)
{
	real_ops->abort(link, link_peer, false);
}

/* Make a fail and free its peer b as if the notification were lost, so that b stays connected. */
static void make_a_free_its_peer_b(void)
{
	open_both_sides();
	transfer_message(1);
	sf_lock(provider_ep(&a)->domain);
	override_link_ops(provider_ep(&a))->abort = abort_silently;
	SF_CONTAINER_OF(provider_ep(&a)->peers.next, struct sf_peer, node)->credit_bytes =
		2 * SF_CREDIT_BYTES;
	sf_unlock(provider_ep(&a)->domain);
	ok(fi_av_remove(a.av, &(fi_addr_t){ PEER }, 1, 0));
	ok(fi_send(b.ep, NULL, 0, NULL, PEER, NULL));
	expect_completion(b.tx);
	await_resources(0, 1);
}

static void slow_send_fails_after_the_peer_has_freed_the_connection(void **state)
{
	make_a_free_its_peer_b();
	ok(fi_send(b.ep, b.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	expect_error(b.tx, FI_ECONNABORTED, "stopped answering");
}

static void a_new_connect_request_does_not_reuse_an_old_connection(void **state)
{
	make_a_free_its_peer_b();
	ok(fi_send(a.ep, NULL, 0, NULL, insert_address(&a, b.ep), NULL));
	expect_error(a.tx, FI_ECONNABORTED, "stopped answering");
}

static void datagram_peers_of_one_host_share_an_address_handle(void **state)
{
	fi_addr_t addrs[2];

	hints->ep_attr->type = FI_EP_DGRAM;
	hints->caps = FI_MSG;
	open_side(&a);
	open_side(&b);
	addrs[0] = insert_address(&a, a.ep);
	addrs[1] = insert_address(&a, b.ep);
	for (int i = 0; i < 2; i++) {
		ok(fi_send(a.ep, NULL, 0, NULL, addrs[i], NULL));
		expect_completion(a.tx);
	}
	ok(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(a.rx);
	await_resources(2, 1);
	ok(fi_av_remove(a.av, addrs, 2, 0));
	await_resources(0, 0);
}

static void an_endpoint_fits_the_usual_limit_of_locked_memory(void **state)
{
	registered_bytes = 0;
	open_side(&a);
	print_message("an endpoint registers %zu bytes\n", (size_t)registered_bytes);
	assert_in_range(registered_bytes, 1, 7 << 20);
}

/* b makes no call, so its progress thread has to find the packets without any event. */
static void a_device_without_completion_events_is_polled(void **state)
{
	lacks_cq_events = true;
	open_both_sides();
	lacks_cq_events = false;
	ok(fi_write(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, 0, KEY, NULL));
	expect_completion(a.tx);
	expect_bytes(BUFFER_BYTES);
}

/* Returns the API version that the loaded provider claims if libfabric's is @library_api. */
static uint32_t claimed_api(uint32_t library_api)
{
	Dl_info file;

	assert_true(dladdr(a.fabric->ops->domain, &file));

	void *library = dlopen(file.dli_fname, RTLD_NOW | RTLD_NOLOAD);
	struct fi_provider *(*initialise)(void) = dlsym(library, "fi_prov_ini");

	assert_null(initialise());
	our_provider->cleanup();
	faked_api = library_api;

	uint32_t claimed = initialise()->fi_version;

	faked_api = 0;
	our_provider->cleanup();
	initialise();
	dlclose(library);
	return claimed;
}

static void any_minor_version_of_api_2_is_claimed_but_not_api_3(void **state)
{
	open_domain(&a);
	assert_int_equal(claimed_api(FI_VERSION(1, 17)), FI_VERSION(1, 17));
	assert_int_equal(claimed_api(FI_VERSION(2, 0)), FI_VERSION(2, 0));
	assert_int_equal(claimed_api(FI_VERSION(2, 7)), FI_VERSION(2, 7));
	assert_int_equal(claimed_api(FI_VERSION(2, 300)), FI_VERSION(2, 300));
	assert_int_equal(FI_MAJOR(claimed_api(FI_VERSION(3, 0))), 2);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(any_minor_version_of_api_2_is_claimed_but_not_api_3),
		fixture_test(a_peer_that_breaks_the_protocol_is_disconnected_and_notified),
		fixture_test(a_read_does_not_succeed_without_its_bytes),
		fixture_test(packets_wait_for_a_peer_that_is_out_of_receives),
		fixture_test(closed_peers_are_freed_once_nothing_needs_them),
		fixture_test(slow_send_fails_after_the_peer_has_freed_the_connection),
		fixture_test(a_new_connect_request_does_not_reuse_an_old_connection),
		fixture_test(datagram_peers_of_one_host_share_an_address_handle),
		fixture_test(an_endpoint_fits_the_usual_limit_of_locked_memory),
		fixture_test(a_device_without_completion_events_is_polled),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
