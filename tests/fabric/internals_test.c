/*
 * What no libfabric call can cause or see: peers that break the protocol, and the resources that an
 * endpoint holds. These tests reach into the provider's structures, and still run on any device.
 */
#include <dlfcn.h>
#include <unistd.h>

#include "fabric_prov/protocol/protocol.h"
#include "tests/fabric/rig.h"

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((typeof(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))

static _Atomic size_t registered_bytes, handles;
static bool lacks_events;
static uint32_t pretended_api;

EXPORTED uint32_t fi_version(void)
{
	return pretended_api ?: ((typeof(fi_version) *)dlsym(RTLD_NEXT, "fi_version"))();
}

#undef ibv_reg_mr
EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	registered_bytes += length;
	return REAL(ibv_reg_mr)(pd, addr, length, access);
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	handles++;
	return REAL(ibv_create_ah)(pd, attr);
}

EXPORTED int ibv_destroy_ah(struct ibv_ah *ah)
{
	handles--;
	return REAL(ibv_destroy_ah)(ah);
}

EXPORTED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				      struct ibv_comp_channel *channel, int comp_vector)
{
	if (!channel || !lacks_events)
		return REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
	errno = EOPNOTSUPP;
	return NULL;
}

static struct sf_ep *inside(const struct end *end)
{
	return (struct sf_ep *)end->ep;
}

static const struct sf_link_ops *honest;
static void (*tamper)(struct sf_header *header, size_t *len, struct sf_peer *peer);

static int send_tampered(struct sf_link *link, struct sf_route *route, struct sf_work *work,
			 size_t len)
{
	tamper(sf_link_packet(link, work), &len, route->peer);
	return honest->send(link, route, work, len);
}

/* Call it with the domain locked. */
static struct sf_link_ops *own_link_ops(struct sf_ep *ep)
{
	static struct sf_link_ops ops;

	honest = ep->link->ops;
	ops = *honest;
	ep->link->ops = &ops;
	return &ops;
}

static void corrupt(struct end *end, typeof(tamper) how)
{
	sf_lock(inside(end)->domain);
	tamper = how;
	own_link_ops(inside(end))->send = send_tampered;
	sf_unlock(inside(end)->domain);
}

static void ignore_credit(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	peer->credit_bytes = SF_CREDIT_BYTES;
}

static void invent_credit(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	header->credit_bytes = SF_CREDIT_BYTES;
}

static void repeat_an_early_number(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	header->seq = 5;
}

static void name_a_missing_context(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	header->rx_index = 1;
}

static void a_peer_that_breaks_a_rule_is_cut_off_and_told(void **state)
{
	static const struct {
		typeof(tamper) how;
		int messages;
	} rows[] = { { ignore_credit, 260 },
		     { invent_credit, 1 },
		     { repeat_an_early_number, 2 },
		     { name_a_missing_context, 1 } };

	for (size_t i = 0; i < COUNT(rows); i++) {
		rig_open();
		ok(fi_tsend(b.ep, b.bytes, BUFFER_BYTES, NULL, PEER, 0, NULL));
		ok(fi_tsend(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, 0, NULL));
		exchange(1);
		corrupt(&a, rows[i].how);
		for (int sent = 0; sent < rows[i].messages; sent++)
			ok(fi_inject(a.ep, a.bytes, 4096, PEER));
		failed(b.tx, FI_EIO, "breaks the protocol");
		failed(a.tx, FI_ECONNABORTED, "stopped answering");
		close_end(&a);
		close_end(&b);
	}
}

static void withhold_data(struct sf_header *header, size_t *len, struct sf_peer *peer)
{
	if (header->type == SF_DATA || header->type == SF_OFFER) {
		header->type = SF_DONE;
		header->offers = 0;
		*len = sizeof(*header);
	}
}

static void a_read_does_not_succeed_without_its_bytes(void **state)
{
	for (size_t len = 8; len < BUFFER_BYTES; len *= 10000) {
		rig_open();
		corrupt(&a, withhold_data);
		ok(fi_read(b.ep, b.bytes, len, NULL, PEER, 0, KEY, NULL));
		failed(b.tx, FI_EIO, "breaks the protocol");
		close_end(&a);
		close_end(&b);
	}
}

/* With its domain locked, b posts no receive again, and the device has to refuse packets. */
static void packets_wait_for_a_peer_that_is_out_of_receives(void **state)
{
	enum {
		MESSAGES = 1000
	};
	ssize_t error = 0;

	rig_open();
	exchange(1);
	sf_lock(inside(&b)->domain);
	for (int i = 0; i < MESSAGES; i++)
		error |= fi_tinject(a.ep, a.bytes + i, 1, PEER, i);
	usleep(200000);
	sf_unlock(inside(&b)->domain);
	ok(error);
	for (int i = 0; i < MESSAGES; i++) {
		ok(fi_trecv(b.ep, b.bytes + i, 1, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
		assert_int_equal(completed(b.rx).tag, i);
	}
	expect_landed(MESSAGES);
	expect_empty(a.tx);
}

static size_t peers_of_a(void)
{
	size_t count = 0;

	sf_lock(inside(&a)->domain);
	sf_list_for_each(struct sf_peer, peer, &inside(&a)->peers, node) count++;
	sf_unlock(inside(&a)->domain);
	return count;
}

static void await_resources(size_t peer_count, size_t handle_count)
{
	for (int ms = 0;
	     ms < PATIENCE_MS && (peers_of_a() != peer_count || handles != handle_count); ms++)
		usleep(1000);
	assert_int_equal(peers_of_a(), peer_count);
	assert_int_equal(handles, handle_count);
}

/* Each visitor sends one message to a, which knows the address of only the last. */
static void departed_peers_are_freed_once_nothing_needs_them(void **state)
{
	fi_addr_t last = FI_ADDR_NOTAVAIL;

	open_end(&a);
	for (int i = 0; i < 5; i++) {
		open_end(&b);
		ok(fi_inject(b.ep, a.bytes + i, 1, introduce(&b, a.ep)));
		if (i == 4)
			last = introduce(&a, b.ep);
		close_end(&b);
	}
	await_resources(5, 0);
	for (int i = 0; i < 5; i++) {
		ok(fi_recv(a.ep, b.bytes + i, 1, NULL, FI_ADDR_UNSPEC, NULL));
		completed(a.rx);
	}
	expect_landed(5);
	await_resources(1, 0);
	ok(fi_av_remove(a.av, &last, 1, 0));
	await_resources(0, 0);
	open_end(&b);
	assert_int_equal(introduce(&a, b.ep), PEER);
	exchange(100);
}

static void abort_silently(struct sf_link *link, struct sf_route *route, bool tells_peer)
{
	honest->abort(link, route, false);
}

/* a gives b up, as if its word of that were lost, and frees it. b still counts as connected. */
static void make_a_forget_b(void)
{
	rig_open();
	exchange(1);
	sf_lock(inside(&a)->domain);
	own_link_ops(inside(&a))->abort = abort_silently;
	SF_OWNER(inside(&a)->peers.next, struct sf_peer, node)->credit_bytes = 2 * SF_CREDIT_BYTES;
	sf_unlock(inside(&a)->domain);
	ok(fi_av_remove(a.av, &(fi_addr_t){ PEER }, 1, 0));
	ok(fi_send(b.ep, NULL, 0, NULL, PEER, NULL));
	completed(b.tx);
	await_resources(0, 1);
}

static void slow_peer_that_was_forgotten_learns_of_it(void **state)
{
	make_a_forget_b();
	ok(fi_send(b.ep, b.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	failed(b.tx, FI_ECONNABORTED, "stopped answering");
}

static void a_new_call_does_not_join_an_old_connection(void **state)
{
	make_a_forget_b();
	ok(fi_send(a.ep, NULL, 0, NULL, introduce(&a, b.ep), NULL));
	failed(a.tx, FI_ECONNABORTED, "stopped answering");
}

static void datagram_peers_of_one_host_share_an_address_handle(void **state)
{
	fi_addr_t addrs[2];

	hints->ep_attr->type = FI_EP_DGRAM;
	hints->caps = FI_MSG;
	open_end(&a);
	open_end(&b);
	addrs[0] = introduce(&a, a.ep);
	addrs[1] = introduce(&a, b.ep);
	for (int i = 0; i < 2; i++) {
		ok(fi_send(a.ep, NULL, 0, NULL, addrs[i], NULL));
		completed(a.tx);
	}
	ok(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	completed(a.rx);
	await_resources(2, 1);
	ok(fi_av_remove(a.av, addrs, 2, 0));
	await_resources(0, 0);
}

static size_t kept_registrations(const struct end *end)
{
	size_t count = 0;

	sf_lock(inside(end)->domain);
	for (size_t i = 0; i < SF_KEPT_PINS; i++)
		count += inside(end)->domain->pins[i].mr != NULL;
	sf_unlock(inside(end)->domain);
	return count;
}

static void a_registration_is_kept_only_with_on_demand_paging(void **state)
{
	rig_open();
	exchange(BUFFER_BYTES);
	exchange(BUFFER_BYTES / 2);

	bool keeps = inside(&a)->link->read_bytes && inside(&a)->domain->device->reads_on_demand;

	assert_int_equal(kept_registrations(&a), keeps);
	assert_int_equal(kept_registrations(&b), keeps);
}

static void an_endpoint_fits_the_usual_limit_of_locked_memory(void **state)
{
	registered_bytes = 0;
	open_end(&a);
	print_message("an endpoint registers %zu bytes\n", (size_t)registered_bytes);
	assert_in_range(registered_bytes, 1, 7 << 20);
}

/* b makes no call, so its thread has to find the packets without being woken. */
static void a_device_without_completion_events_is_polled(void **state)
{
	lacks_events = true;
	rig_open();
	lacks_events = false;
	ok(fi_write(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, 0, KEY, NULL));
	completed(a.tx);
	expect_landed(BUFFER_BYTES);
}

/* Returns the API version that the loaded provider claims if libfabric's is @library_api. */
static uint32_t claimed_api(uint32_t library_api)
{
	Dl_info file;

	assert_true(dladdr(a.fabric->ops->domain, &file));

	void *library = dlopen(file.dli_fname, RTLD_NOW | RTLD_NOLOAD);
	struct fi_provider *(*initialise)(void) = dlsym(library, "fi_prov_ini");

	pretended_api = library_api;

	uint32_t claimed = initialise()->fi_version;

	pretended_api = 0;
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
		rig_test(any_minor_version_of_api_2_is_claimed_but_not_api_3),
		rig_test(a_peer_that_breaks_a_rule_is_cut_off_and_told),
		rig_test(a_read_does_not_succeed_without_its_bytes),
		rig_test(packets_wait_for_a_peer_that_is_out_of_receives),
		rig_test(departed_peers_are_freed_once_nothing_needs_them),
		rig_test(slow_peer_that_was_forgotten_learns_of_it),
		rig_test(a_new_call_does_not_join_an_old_connection),
		rig_test(datagram_peers_of_one_host_share_an_address_handle),
		rig_test(a_registration_is_kept_only_with_on_demand_paging),
		rig_test(an_endpoint_fits_the_usual_limit_of_locked_memory),
		rig_test(a_device_without_completion_events_is_polled),
	};

	return rig_run(tests, COUNT(tests), argv + 1);
}
