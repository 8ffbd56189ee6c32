/* FI_EP_MSG endpoints and their event queues. a connects, and b listens. */
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fabric/connection.h"

enum {
	MANY = 100
};

static const size_t data_lengths[] = { 0, 1, DATA_BYTES, DATA_BYTES + 1 };

static void connect_and_accept_carry_data_and_truncate_it(void **state)
{
	size_t limit = 0;

	open_client_and_server();
	ok(fi_getopt(&pep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit,
		     &(size_t){ sizeof(limit) }));
	assert_int_equal(limit, DATA_BYTES);
	for (size_t i = 0; i < COUNT(data_lengths); i++) {
		size_t len = MIN(data_lengths[i], limit);

		start_connecting(data_lengths[i]);
		assert_int_equal(expect_event(b_eq, FI_CONNREQ, pep), len);
		ok(memcmp(event->data, a.bytes, len));
		accept_request(data_lengths[i]);
		assert_int_equal(expect_event(a_eq, FI_CONNECTED, a.ep), len);
		ok(memcmp(event->data, a.bytes + 1, len));
		assert_int_equal(expect_event(b_eq, FI_CONNECTED, b.ep), 0);
		close_object(&a.ep);
		close_object(&b.ep);
	}
}

static void a_rejection_carries_data_and_truncates_it(void **state)
{
	open_client_and_server();
	for (size_t i = 0; i < COUNT(data_lengths); i++) {
		start_connecting(0);
		expect_event(b_eq, FI_CONNREQ, pep);
		reject_request(data_lengths[i]);

		struct fi_eq_err_entry error = expect_failure(FI_ECONNREFUSED, "rejected");

		assert_int_equal(error.err_data_size, MIN(data_lengths[i], DATA_BYTES));
		assert_memory_equal(error.err_data, a.bytes + 1, error.err_data_size);
	}
}

static void error_data_suits_the_buffer_and_the_api_version(void **state)
{
	struct fi_eq_err_entry error = { 0 };

	open_client_and_server();
	read_rejection(1, &error);
	read_rejection(20, &error);
	assert_int_equal(error.err_data_size, 20);
	error = (struct fi_eq_err_entry){ .err_data = b.bytes, .err_data_size = 5 };
	read_rejection(20, &error);
	assert_int_equal(error.err_data_size, 5);
	assert_memory_equal(b.bytes, a.bytes + 1, 5);
	assert_int_equal(b.bytes[5], 0);

	/* The entry of a program for version 1.4 ends before err_data_size. */
	a.fabric->api_version = FI_VERSION(1, 4);
	read_rejection(20, &error);
	assert_int_equal(error.err_data_size, 5);
	assert_memory_equal(error.err_data, a.bytes + 1, 20);
}

static void a_request_is_refused_if_nobody_listens(void **state)
{
	open_client_and_server();
	close_object(&pep);
	a.ep = open_endpoint(&a, a.info, a_eq);
	ok(fi_enable(a.ep));
	ok(fi_recv(a.ep, b.bytes, 1, NULL, 0, NULL));
	assert_int_equal(fi_send(a.ep, a.bytes, 1, NULL, 0, NULL), -FI_ENOTCONN);
	start_connecting(0);
	assert_int_equal(fi_connect(a.ep, &server, NULL, 0), -FI_EOPBADSTATE);
	expect_error(a.rx, FI_ECANCELED, "canceled");
	expect_failure(FI_ECONNREFUSED, "nothing listens");
}

static void slow_a_request_without_an_answer_times_out(void **state)
{
	open_client_and_server();
	start_connecting(0);
	expect_failure(FI_EHOSTUNREACH, "did not answer");
}

static void accepting_fails_if_the_client_has_given_up(void **state)
{
	struct fi_eq_err_entry error = { 0 };

	open_client_and_server();
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);
	close_object(&a.ep);
	accept_request(0);
	assert_int_equal(wait_for_event(b_eq, TIMEOUT_MS), -FI_EAVAIL);
	assert_true(fi_eq_readerr(b_eq, &error, 0) > 0);
	assert_ptr_equal(error.fid, b.ep);
	assert_int_equal(error.err, FI_ECONNABORTED);
}

static void a_connection_carries_messages_of_every_size(void **state)
{
	open_connection();
	for (size_t len = 1; len < BUFFER_BYTES; len *= 2) {
		transfer_message(len - 1);
		transfer_message(len + 1);
	}
	transfer_message(BUFFER_BYTES);
}

static void a_connection_carries_tags_rma_and_atomics(void **state)
{
	uint64_t one = 1, old = 1;

	open_connection();
	for (size_t len = 8; len < BUFFER_BYTES; len *= 20000) {
		ok(fi_trecv(b.ep, b.bytes, len, NULL, 0, len, 0, NULL));
		ok(fi_tsend(a.ep, a.bytes, len, NULL, 0, len, NULL));
		assert_int_equal(expect_completion(b.rx).tag, len);
		expect_completion(a.tx);
		expect_bytes(len);
		ok(fi_writedata(a.ep, a.bytes, len, NULL, 5, 0, 0, KEY, NULL));
		assert_int_equal(expect_completion(b.rx).data, 5);
		expect_completion(a.tx);
		expect_bytes(len);
		ok(fi_read(b.ep, b.bytes, len, NULL, 0, 0, KEY, NULL));
		expect_completion(b.tx);
		expect_bytes(len);
	}
	for (uint64_t i = 0; i < 3; i++) {
		ok(fi_fetch_atomic(a.ep, &one, 1, NULL, &old, NULL, 0, 0, KEY, FI_UINT64, FI_SUM,
				   NULL));
		expect_completion(a.tx);
		assert_int_equal(old, i);
	}
}

static void post_numbered_receives(size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		ok(fi_recv(b.ep, b.bytes + 1000 * i, 1000, NULL, 0, NULL));
}

/* a injects messages and at once calls @end. They all arrive, and the extra receive is canceled. */
static void check_orderly_end(void (*end)(void))
{
	open_connection();
	post_numbered_receives(0, MANY + 1);
	for (size_t i = 0; i < MANY; i++)
		ok(fi_inject(a.ep, a.bytes + 1000 * i, 1000, 0));
	end();
	expect_event(b_eq, FI_SHUTDOWN, b.ep);
	for (size_t i = 0; i < MANY; i++)
		assert_int_equal(expect_completion(b.rx).len, 1000);
	expect_bytes((size_t)1000 * MANY);
	expect_error(b.rx, FI_ECANCELED, "canceled");
	ok(fi_send(b.ep, b.bytes, 1, NULL, 0, NULL));
	expect_error(b.tx, FI_ECONNRESET, "closed");
	ok(fi_shutdown(b.ep, 0));
	assert_int_equal(wait_for_event(b_eq, 0), -FI_EAGAIN);
}

static void shut_down_client(void)
{
	ok(fi_shutdown(a.ep, 0));
	expect_event(a_eq, FI_SHUTDOWN, a.ep);
}

static void close_client(void)
{
	close_with_eq(&a, &a_eq);
}

static void a_shutdown_follows_all_messages(void **state)
{
	check_orderly_end(shut_down_client);
}

static void a_close_follows_all_messages(void **state)
{
	check_orderly_end(close_client);
}

static void messages_can_be_received_after_the_end(void **state)
{
	open_connection();
	ok(fi_inject(a.ep, a.bytes, 1000, 0));
	close_client();
	expect_event(b_eq, FI_SHUTDOWN, b.ep);
	post_numbered_receives(0, 2);
	expect_completion(b.rx);
	expect_bytes(1000);
	expect_error(b.rx, FI_ECANCELED, "canceled");
}

static void a_shutdown_cancels_operations_before_it_returns(void **state)
{
	open_connection();
	ok(fi_recv(a.ep, b.bytes, 1, NULL, 0, NULL));
	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, 0, NULL));
	ok(fi_shutdown(a.ep, 0));
	for (int i = 0; i < 2; i++) {
		struct fi_cq_err_entry error = { 0 };

		assert_int_equal(fi_cq_readerr(i ? a.tx : a.rx, &error, 0), 1);
		assert_int_equal(error.err, FI_ECANCELED);
	}
}

/* This is the child process. It connects to @port, sends one message and is killed. */
static int run_killed_client(const char *port)
{
	connected_setup(NULL);
	server.v4.sin_port = strtol(port, NULL, 10);
	open_queues(&a, &a_eq);
	start_connecting(0);
	expect_event(a_eq, FI_CONNECTED, a.ep);
	ok(fi_recv(a.ep, b.bytes, 1, NULL, 0, NULL));
	expect_completion(a.rx);
	ok(fi_send(a.ep, a.bytes, 1000, NULL, 0, NULL));
	expect_completion(a.tx);
	return raise(SIGKILL);
}

static void a_killed_peer_gives_a_shutdown(void **state)
{
	char port[8], *argv[] = { "connected_test", "killed-client", port, NULL };
	int status = 0;
	pid_t pid;

	open_queues(&b, &b_eq);
	start_listening();
	snprintf(port, sizeof(port), "%u", server.v4.sin_port);
	ok(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, argv, environ));
	expect_event(b_eq, FI_CONNREQ, pep);
	accept_request(0);
	post_numbered_receives(0, 2);
	expect_event(b_eq, FI_CONNECTED, b.ep);
	ok(fi_inject(b.ep, a.bytes, 1, 0));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(WTERMSIG(status), SIGKILL);
	expect_event(b_eq, FI_SHUTDOWN, b.ep);
	expect_completion(b.rx);
	expect_bytes(1000);
	expect_error(b.rx, FI_ECANCELED, "canceled");
}

static void slow_a_domain_has_many_connections(void **state)
{
	struct fid_ep *clients[MANY], *servers[MANY];

	open_client_and_server();
	for (size_t i = 0; i < MANY; i++) {
		clients[i] = open_endpoint(&a, a.info, a_eq);
		ok(fi_connect(clients[i], &server, &(uint8_t){ i }, 1));
	}
	for (size_t connected = 0; connected < MANY;) {
		ssize_t len = wait_for_event(b_eq, TIMEOUT_MS);

		assert_true(len > 0);
		connected += event->fid != &pep->fid;
		if (event->fid != &pep->fid)
			continue;
		accept_request(0);
		servers[event->data[0]] = b.ep;
	}
	for (size_t i = 0; i < MANY; i++)
		expect_event(a_eq, FI_CONNECTED, NULL);
	for (size_t i = 0; i < MANY; i++) {
		a.ep = clients[i];
		b.ep = servers[i];
		transfer_message(1000 * i);
		close_object(&a.ep);
		close_object(&b.ep);
	}
}

static void two_endpoints_of_one_domain_connect(void **state)
{
	open_queues(&b, &b_eq);
	ok(fi_eq_open(b.fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC }, &a_eq, NULL));
	start_listening();
	a.ep = open_endpoint(&b, b.info, a_eq);
	connect_sides();
	a.tx = b.tx;
	transfer_message(1);
	transfer_message(BUFFER_BYTES);
	a.tx = NULL;
	close_object(&a.ep);
	expect_event(b_eq, FI_SHUTDOWN, b.ep);
}

static void drain_cq(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;

	while (fi_cq_read(cq, &entry, 1) == 1 ||
	       fi_cq_readerr(cq, &(struct fi_cq_err_entry){ 0 }, 0) == 1)
		continue;
}

/* Close *@closed while a sends large messages to b, and then use an older connection. */
static void check_close_in_transfer(struct fid_ep **closed, struct fid_eq *other_eq,
				    struct fid_ep **other)
{
	struct fid_ep *client = a.ep, *accepted = b.ep;
	char *sink = malloc(BUFFER_BYTES);

	a.ep = NULL;
	connect_sides();
	for (int i = 0; i < 8; i++) {
		ok(fi_recv(b.ep, sink, BUFFER_BYTES, NULL, 0, NULL));
		ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, 0, NULL));
	}
	expect_completion(b.rx);
	close_object(closed);
	expect_event(other_eq, FI_SHUTDOWN, *other);
	close_object(other);
	free(sink);
	drain_cq(a.tx);
	drain_cq(b.rx);
	a.ep = client;
	b.ep = accepted;
	transfer_message(BUFFER_BYTES);
}

static void closing_in_a_transfer_spares_other_connections(void **state)
{
	open_connection();
	check_close_in_transfer(&a.ep, b_eq, &b.ep);
	check_close_in_transfer(&b.ep, a_eq, &a.ep);
}

static void expect_peer_is_name(struct fid_ep *ep, struct fid_ep *peer, size_t expected_bytes)
{
	union sf_address name, found;
	size_t name_bytes = 1, found_bytes = sizeof(found);

	assert_int_equal(fi_getname(&peer->fid, &name, &name_bytes), -FI_ETOOSMALL);
	assert_int_equal(name_bytes, expected_bytes);
	ok(fi_getname(&peer->fid, &name, &name_bytes));
	ok(fi_getpeer(ep, &found, &found_bytes));
	assert_int_equal(found_bytes, expected_bytes);
	assert_memory_equal(&name, &found, expected_bytes);
}

static void each_end_knows_both_addresses(void **state)
{
	struct sockaddr_in name = loopback();
	size_t len = sizeof(name);

	open_client_and_server();
	a.ep = open_endpoint(&a, a.info, a_eq);
	assert_int_equal(fi_getpeer(a.ep, &name, &len), -FI_EOPBADSTATE);
	assert_int_equal(fi_setname(&a.ep->fid, &server, len), -FI_EADDRINUSE);
	assert_int_equal(fi_setname(&a.ep->fid, &name, len - 1), -FI_EINVAL);
	name.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
	ok(fi_setname(&a.ep->fid, &name, len));
	ok(fi_getname(&a.ep->fid, &name, &len));
	assert_int_equal(ntohl(name.sin_addr.s_addr), INADDR_LOOPBACK + 1);
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);
	assert_memory_equal(event->info->dest_addr, &name, len);
	assert_memory_equal(event->info->src_addr, &server, len);
	accept_request(0);
	expect_event(a_eq, FI_CONNECTED, a.ep);
	expect_peer_is_name(a.ep, b.ep, len);
	expect_peer_is_name(b.ep, a.ep, len);
	assert_int_equal(fi_setname(&a.ep->fid, &name, len), -FI_EOPBADSTATE);
	assert_int_equal(fi_setname(&pep->fid, &name, len), -FI_EOPBADSTATE);
}

static void endpoints_connect_over_ipv6(void **state)
{
	hints->addr_format = FI_SOCKADDR_IN6;
	server.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6 };
	open_client_and_server();
	server.v6.sin6_addr = in6addr_loopback;
	connect_sides();
	expect_peer_is_name(a.ep, b.ep, sizeof(server.v6));
	expect_peer_is_name(b.ep, a.ep, sizeof(server.v6));
	transfer_message(100);
}

/* On a port that has an IPv4 address, the listener's name is the mapped form of that. */
static void an_ipv6_wildcard_listener_is_reached_at_its_name(void **state)
{
	hints->addr_format = FI_SOCKADDR_IN6;
	server.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6 };
	open_connection();
	expect_peer_is_name(a.ep, b.ep, sizeof(server.v6));
}

static void an_ipv6_endpoint_reaches_a_mapped_ipv4_address(void **state)
{
	open_queues(&b, &b_eq);
	start_listening();
	hints->addr_format = FI_SOCKADDR_IN6;
	ok(get_info(&a.info));
	free(a.info->src_addr);
	a.info->src_addr = NULL;
	a.info->src_addrlen = 0;
	open_queues(&a, &a_eq);
	a.ep = open_endpoint(&a, a.info, a_eq);
	server.v6 =
		(struct sockaddr_in6){ .sin6_family = AF_INET6,
				       .sin6_port = server.v4.sin_port,
				       .sin6_addr.s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };

	struct sockaddr_in6 any_port = server.v6;

	any_port.sin6_port = 0;
	ok(fi_setname(&a.ep->fid, &any_port, sizeof(any_port)));
	connect_sides();
	transfer_message(100);
}

static void an_event_queue_has_a_descriptor(void **state)
{
	struct pollfd readable = { .events = POLLIN };
	uint32_t kind;

	open_client_and_server();
	start_connecting(0);
	wait_on_descriptor(&b, b_eq);
	assert_int_equal(fi_eq_read(b_eq, &kind, event, 1, 0), -FI_ETOOSMALL);
	assert_int_equal(fi_eq_read(b_eq, &kind, event, sizeof(*event), FI_PEEK), sizeof(*event));
	expect_event(b_eq, FI_CONNREQ, pep);
	accept_request(0);
	wait_on_descriptor(&a, a_eq);
	expect_event(a_eq, FI_CONNECTED, a.ep);
	ok(fi_control(&a_eq->fid, FI_GETWAIT, &readable.fd));
	assert_int_equal(poll(&readable, 1, 0), 0);
	assert_int_equal(fi_close(&a_eq->fid), -FI_EBUSY);
}

static void an_endpoint_uses_the_event_queue_of_its_domain(void **state)
{
	open_client_and_server();
	a.ep = open_endpoint(&a, a.info, NULL);
	assert_int_equal(fi_connect(a.ep, &server, NULL, 0), -FI_ENOEQ);
	ok(fi_domain_bind(a.domain, &a_eq->fid, 0));
	connect_sides();
	transfer_message(1);
}

static void ignore_signal(int number)
{
}

static void a_signal_ends_the_wait_for_an_event(void **state)
{
	struct sigaction old;

	open_queues(&a, &a_eq);

	time_t start = time(NULL);

	ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, &old));
	ok(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL));

	ssize_t result = wait_for_event(a_eq, 10000);

	ok(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
	ok(sigaction(SIGALRM, &old, NULL));
	assert_int_equal(result, -FI_EAGAIN);
	assert_true(time(NULL) - start < 9);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		connected_test(connect_and_accept_carry_data_and_truncate_it),
		connected_test(a_rejection_carries_data_and_truncates_it),
		connected_test(error_data_suits_the_buffer_and_the_api_version),
		connected_test(a_request_is_refused_if_nobody_listens),
		connected_test(slow_a_request_without_an_answer_times_out),
		connected_test(accepting_fails_if_the_client_has_given_up),
		connected_test(a_connection_carries_messages_of_every_size),
		connected_test(a_connection_carries_tags_rma_and_atomics),
		connected_test(a_shutdown_follows_all_messages),
		connected_test(a_close_follows_all_messages),
		connected_test(messages_can_be_received_after_the_end),
		connected_test(a_shutdown_cancels_operations_before_it_returns),
		connected_test(a_killed_peer_gives_a_shutdown),
		connected_test(slow_a_domain_has_many_connections),
		connected_test(two_endpoints_of_one_domain_connect),
		connected_test(closing_in_a_transfer_spares_other_connections),
		connected_test(each_end_knows_both_addresses),
		connected_test(endpoints_connect_over_ipv6),
		connected_test(an_ipv6_wildcard_listener_is_reached_at_its_name),
		connected_test(an_ipv6_endpoint_reaches_a_mapped_ipv4_address),
		connected_test(an_event_queue_has_a_descriptor),
		connected_test(an_endpoint_uses_the_event_queue_of_its_domain),
		connected_test(a_signal_ends_the_wait_for_an_event),
	};

	if (argc > 2 && !strcmp(argv[1], "killed-client"))
		return run_killed_client(argv[2]);
	return connected_run(tests, COUNT(tests), argv + 1);
}
