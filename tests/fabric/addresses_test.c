/* Connectionless endpoints with socket addresses, FI_SOURCE_ERR, and peers of another version. */
#include <unistd.h>

#include "fabric_prov/link/ud.h"
#include "fabric_prov/protocol/endpoint.h"
#include "tests/fabric/fixture.h"

/* Each case runs once for FI_EP_RDM and once for FI_EP_DGRAM. */
#define typed_test(text, function, setup)                     \
	{                                                     \
		text, function, setup, fixture_teardown, NULL \
	}
#define both_tests(name) \
	typed_test(#name, name, setup_rdm), typed_test("datagram_" #name, name, setup_dgram)
#define both_slow_tests(name)                       \
	typed_test("slow_" #name, name, setup_rdm), \
		typed_test("slow_datagram_" #name, name, setup_dgram)

static int setup_rdm(void **state)
{
	fixture_setup(state);
	hints->caps = FI_MSG | FI_SOURCE | FI_DIRECTED_RECV;
	hints->addr_format = FI_SOCKADDR_IN;
	return 0;
}

static int setup_dgram(void **state)
{
	setup_rdm(state);
	hints->ep_attr->type = FI_EP_DGRAM;
	return 0;
}

static struct sockaddr_in address_of(in_addr_t ip, in_port_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = port,
				     .sin_addr = { htonl(ip) } };
}

static struct sockaddr_in name_of(const struct side *side)
{
	struct sockaddr_in name;
	size_t len = sizeof(name);

	ok(fi_getname(&side->ep->fid, &name, &len));
	assert_int_equal(len, sizeof(name));
	return name;
}

/* Open @side at @ip, and at @port unless that is 0. Returns the port, in network order. */
static in_port_t open_at(struct side *side, in_addr_t ip, in_port_t port)
{
	ok(get_info(&side->info));
	*(struct sockaddr_in *)side->info->src_addr = address_of(ip, port);
	open_side(side);
	return name_of(side).sin_port;
}

static fi_addr_t insert_at(struct side *side, in_addr_t ip, in_port_t port)
{
	struct sockaddr_in address = address_of(ip, port);
	fi_addr_t addr = FI_ADDR_NOTAVAIL;

	assert_int_equal(fi_av_insert(side->av, &address, 1, &addr, 0, NULL), 1);
	return addr;
}

/* Open a and b on loopback, each at the other's address PEER. Returns the port of b. */
static in_port_t open_pair(void)
{
	in_port_t port = open_at(&b, INADDR_LOOPBACK, 0);

	assert_int_equal(insert_at(&b, INADDR_LOOPBACK, open_at(&a, INADDR_LOOPBACK, 0)), PEER);
	assert_int_equal(insert_at(&a, INADDR_LOOPBACK, port), PEER);
	return port;
}

static void reopen_b(in_port_t port)
{
	open_at(&b, INADDR_LOOPBACK, port);
	assert_int_equal(insert_address(&b, a.ep), PEER);
}

static void post_receive(struct side *side, fi_addr_t from, void *context)
{
	ok(fi_recv(side->ep, side->bytes + 1000, 100, NULL, from, context));
}

static void send_bytes(struct side *side, fi_addr_t to, size_t len)
{
	ok(fi_send(side->ep, side->bytes, len, NULL, to, NULL));
	expect_completion(side->tx);
}

/* Wait for a message of @len bytes from @source, and return the context of its receive. */
static void *expect_from(struct side *side, fi_addr_t source, size_t len)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t found;

	assert_int_equal(fi_cq_sreadfrom(side->rx, &entry, 1, &found, NULL, TIMEOUT_MS), 1);
	assert_int_equal(found, source);
	assert_int_equal(entry.len, len);
	return entry.op_context;
}

static void an_address_may_be_used_before_its_endpoint_exists(void **state)
{
	in_port_t port = open_at(&b, INADDR_LOOPBACK, 0);
	struct sockaddr_in expected = address_of(INADDR_LOOPBACK, port), found;

	open_at(&a, INADDR_LOOPBACK, 0);
	close_side(&b);
	assert_int_equal(insert_at(&a, INADDR_LOOPBACK, port), PEER);
	ok(fi_av_lookup(a.av, PEER, &found, &(size_t){ sizeof(found) }));
	assert_memory_equal(&found, &expected, sizeof(found));
	ok(fi_send(a.ep, a.bytes, 10, NULL, PEER, NULL));
	expect_empty(a.tx);
	reopen_b(port);
	ok(fi_recv(b.ep, b.bytes, 100, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(b.rx);
	expect_completion(a.tx);
	expect_bytes(10);
}

static void a_missing_endpoint_fails_a_send_and_no_receive(void **state)
{
	in_port_t port = open_pair();

	close_side(&b);
	post_receive(&a, PEER, NULL);
	ok(fi_send(a.ep, a.bytes, 1, NULL, insert_at(&a, INADDR_LOOPBACK + 1, port), NULL));
	expect_error(a.tx, FI_EHOSTUNREACH, "did not answer");
	reopen_b(port);
	send_bytes(&b, PEER, 1);
	expect_from(&a, PEER, 1);
}

static void a_directed_receive_takes_only_its_source(void **state)
{
	in_port_t port = open_pair();
	int directed, any;

	close_side(&b);
	post_receive(&a, PEER, &directed);
	post_receive(&a, FI_ADDR_UNSPEC, &any);
	open_at(&b, INADDR_LOOPBACK + 1, port);
	send_bytes(&b, insert_address(&b, a.ep), 1);
	assert_ptr_equal(expect_from(&a, FI_ADDR_NOTAVAIL, 1), &any);

	/* A message that was sent before the insertion has the new address too. */
	send_bytes(&b, PEER, 2);

	fi_addr_t addr = insert_address(&a, b.ep);

	post_receive(&a, addr, NULL);
	expect_from(&a, addr, 2);
	close_side(&b);
	reopen_b(port);
	send_bytes(&b, PEER, 3);
	assert_ptr_equal(expect_from(&a, PEER, 3), &directed);
}

static void both_sides_may_send_first(void **state)
{
	open_pair();
	for (size_t len = 1; len <= 3; len++) {
		ok(fi_inject(a.ep, a.bytes, len, PEER));
		ok(fi_inject(b.ep, b.bytes, len, PEER));
	}

	size_t a_lengths = 0, b_lengths = 0;

	for (int i = 0; i < 3; i++) {
		post_receive(&a, PEER, NULL);
		post_receive(&b, PEER, NULL);
		a_lengths |= 1 << expect_completion(a.rx).len;
		b_lengths |= 1 << expect_completion(b.rx).len;
	}
	assert_int_equal(a_lengths, 0xe);
	assert_int_equal(b_lengths, 0xe);
}

static void an_endpoint_sends_to_its_own_address(void **state)
{
	open_at(&a, INADDR_LOOPBACK, 0);

	fi_addr_t self = insert_address(&a, a.ep);

	post_receive(&a, self, NULL);
	send_bytes(&a, self, 5);
	expect_from(&a, self, 5);
}

static void a_restarted_peer_takes_over_its_address(void **state)
{
	in_port_t port = open_pair();

	transfer_message(1);
	post_receive(&a, PEER, NULL);
	close_side(&b);
	reopen_b(port);
	send_bytes(&b, PEER, 2);
	expect_from(&a, PEER, 2);
	transfer_message(3);
}

static void reinsert(in_port_t port)
{
	ok(fi_av_remove(a.av, &(fi_addr_t){ PEER }, 1, 0));
	assert_int_equal(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL), -FI_EINVAL);
	assert_int_equal(insert_at(&a, INADDR_LOOPBACK, port), PEER);
}

static void a_reinserted_address_leads_to_whoever_has_it(void **state)
{
	in_port_t port = open_pair();

	transfer_message(1);
	reinsert(port);
	transfer_message(2);
	reinsert(port);
	post_receive(&a, PEER, NULL);
	send_bytes(&b, PEER, 3);
	expect_from(&a, PEER, 3);
	close_side(&b);
	reopen_b(port);
	reinsert(port);
	transfer_message(4);
}

/* b listens at every address, and so at all of 127.0.0.0/8. */
static void a_peer_is_reached_under_several_addresses(void **state)
{
	in_port_t port = open_at(&b, INADDR_ANY, 0);

	open_at(&a, INADDR_LOOPBACK, 0);
	assert_int_equal(insert_address(&b, a.ep), PEER);
	send_bytes(&b, PEER, 1);
	post_receive(&a, FI_ADDR_UNSPEC, NULL);
	expect_from(&a, FI_ADDR_NOTAVAIL, 1);

	assert_int_equal(insert_at(&a, INADDR_LOOPBACK + 10, port), PEER);
	transfer_message(2);
	post_receive(&a, FI_ADDR_UNSPEC, NULL);
	send_bytes(&b, PEER, 3);
	expect_from(&a, PEER, 3);

	/* A third address finds a message that has already arrived. */
	send_bytes(&b, PEER, 4);
	post_receive(&a, insert_at(&a, INADDR_LOOPBACK + 11, port), NULL);
	expect_from(&a, PEER, 4);
}

static void a_directed_receive_may_be_the_first_use_of_a_second_address(void **state)
{
	in_port_t port = open_at(&b, INADDR_ANY, 0);

	open_at(&a, INADDR_LOOPBACK, 0);
	post_receive(&a, insert_at(&a, INADDR_LOOPBACK + 10, port), NULL);
	send_bytes(&b, insert_address(&b, a.ep), 1);
	expect_from(&a, PEER, 1);
}

static void an_address_can_be_set_until_the_endpoint_is_enabled(void **state)
{
	struct sockaddr_in name = address_of(INADDR_LOOPBACK + 1, 0);

	open_at(&a, INADDR_LOOPBACK, 0);
	open_domain(&b);
	b.rx = open_cq(&b);
	ok(fi_endpoint(b.domain, b.info, &b.ep, NULL));
	ok(fi_ep_bind(b.ep, &b.av->fid, 0));
	ok(fi_ep_bind(b.ep, &b.rx->fid, FI_RECV));
	ok(fi_setname(&b.ep->fid, &name, sizeof(name)));
	name = name_of(&a);
	assert_int_equal(fi_setname(&b.ep->fid, &name, sizeof(name)), -FI_EADDRINUSE);
	name = name_of(&b);
	assert_int_equal(ntohl(name.sin_addr.s_addr), INADDR_LOOPBACK + 1);
	ok(fi_setname(&b.ep->fid, &name, sizeof(name)));
	ok(fi_enable(b.ep));
	assert_int_equal(fi_setname(&b.ep->fid, &name, sizeof(name)), -FI_EOPBADSTATE);
	assert_int_equal(insert_address(&a, b.ep), PEER);
	transfer_message(1);
}

/* The family of FI_SOCKADDR is that of the port, which need not have an IPv4 address. */
static void the_default_address_works_in_any_family(void **state)
{
	static const uint32_t formats[] = { FI_SOCKADDR, FI_SOCKADDR_IN };

	for (size_t i = 0; i < COUNT(formats); i++) {
		hints->addr_format = formats[i];
		open_both_sides();
		transfer_message(1);
		close_side(&a);
		close_side(&b);
	}
}

static void an_invalid_address_fails_alone(void **state)
{
	struct sockaddr_in addresses[] = { address_of(INADDR_LOOPBACK, 0),
					   { .sin_family = AF_UNIX, .sin_port = 1 },
					   address_of(INADDR_LOOPBACK, 1) };
	fi_addr_t addrs[COUNT(addresses)];
	int errors[COUNT(addresses)];

	open_domain(&a);
	assert_int_equal(
		fi_av_insert(a.av, addresses, COUNT(addresses), addrs, FI_SYNC_ERR, errors), 1);
	for (size_t i = 0; i < COUNT(addresses); i++) {
		assert_int_equal(errors[i], i < 2 ? FI_EADDRNOTAVAIL : 0);
		assert_int_equal(addrs[i], i < 2 ? FI_ADDR_NOTAVAIL : PEER);
	}
}

static void check_source_error(void)
{
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);
	fi_addr_t addr;

	ok(fi_getname(&a.ep->fid, name, &len));
	ok(fi_recv(b.ep, b.bytes, 100, NULL, FI_ADDR_UNSPEC, &b));
	send_bytes(&a, insert_address(&a, b.ep), 10);

	struct fi_cq_err_entry error = expect_error(b.rx, FI_EADDRNOTAVAIL, "not in the address");

	assert_ptr_equal(error.op_context, &b);
	assert_int_equal(error.len, 10);
	expect_bytes(10);
	assert_int_equal(error.err_data_size, len);
	assert_memory_equal(error.err_data, name, len);
	assert_int_equal(fi_av_insert(b.av, error.err_data, 1, &addr, 0, NULL), 1);
	post_receive(&a, PEER, NULL);
	send_bytes(&b, addr, 1);
	expect_from(&a, PEER, 1);
	post_receive(&b, FI_ADDR_UNSPEC, NULL);
	send_bytes(&a, PEER, 2);
	expect_from(&b, addr, 2);
}

static void a_source_error_has_the_socket_address(void **state)
{
	hints->caps |= FI_SOURCE_ERR;
	open_at(&a, INADDR_LOOPBACK, 0);
	open_at(&b, INADDR_LOOPBACK, 0);
	check_source_error();
}

static void a_source_error_has_the_name(void **state)
{
	hints->caps |= FI_SOURCE_ERR;
	hints->addr_format = FI_FORMAT_UNSPEC;
	open_side(&a);
	open_side(&b);
	check_source_error();
}

static void a_name_of_another_version_is_refused(void **state)
{
	struct sf_name name;

	hints->addr_format = FI_FORMAT_UNSPEC;
	open_side(&a);
	ok(fi_getname(&a.ep->fid, &name, &(size_t){ sizeof(name) }));
	name.version++;
	assert_int_equal(fi_av_insert(a.av, &name, 1, NULL, 0, NULL), 1);
	for (int i = 0; i < 2; i++) {
		ok(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL));
		expect_error(a.tx, FI_ENOPROTOOPT, "another version");
	}
}

/* The lowest byte of the magic number is the version. */
static void a_hello_of_another_version_is_refused(void **state)
{
	open_pair();

	struct sf_ep *ep = (struct sf_ep *)a.ep;

	sf_lock(ep->domain);
	((struct sf_ud *)ep->link)->magic++;
	sf_unlock(ep->domain);
	post_receive(&b, PEER, NULL);
	ok(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL));
	expect_error(b.rx, FI_ENOPROTOOPT, "another version");
	ok(fi_send(b.ep, b.bytes, 1, NULL, PEER, NULL));
	expect_error(b.tx, FI_ENOPROTOOPT, "another version");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		both_tests(an_address_may_be_used_before_its_endpoint_exists),
		both_slow_tests(a_missing_endpoint_fails_a_send_and_no_receive),
		both_tests(a_directed_receive_takes_only_its_source),
		both_tests(both_sides_may_send_first),
		both_tests(an_endpoint_sends_to_its_own_address),
		both_tests(a_restarted_peer_takes_over_its_address),
		both_tests(a_reinserted_address_leads_to_whoever_has_it),
		both_tests(a_peer_is_reached_under_several_addresses),
		both_tests(a_directed_receive_may_be_the_first_use_of_a_second_address),
		both_tests(an_address_can_be_set_until_the_endpoint_is_enabled),
		both_tests(the_default_address_works_in_any_family),
		both_tests(an_invalid_address_fails_alone),
		both_tests(a_source_error_has_the_socket_address),
		both_tests(a_source_error_has_the_name),
		both_tests(a_name_of_another_version_is_refused),
		both_slow_tests(a_hello_of_another_version_is_refused),
	};

	setenv("FI_SOFTNIC_CONNECT_TIMEOUT", "2", false);
	return fixture_run(tests, COUNT(tests), argv + 1);
}
