#include "tests/fabric/connection.h"

#include <poll.h>

struct fid_eq *a_eq, *b_eq;
struct fid_pep *pep;
union sf_address server;

static _Alignas(void *) char event_bytes[sizeof(struct fi_eq_cm_entry) + 2 * DATA_BYTES];
struct fi_eq_cm_entry *const event = (void *)event_bytes;

struct sockaddr_in loopback(void)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

int connected_setup(void **state)
{
	fixture_setup(state);
	hints->ep_attr->type = FI_EP_MSG;
	hints->addr_format = FI_SOCKADDR_IN;
	server.v4 = loopback();
	return 0;
}

void close_fid(void *fid)
{
	if (fid)
		ok(fi_close(fid));
}

/* An event queue may be bound to the domain, and so closes between that and the fabric. */
void close_with_eq(struct side *side, struct fid_eq **eq)
{
	struct fid_fabric *fabric = side->fabric;

	side->fabric = NULL;
	close_side(side);
	close_object(eq);
	close_fid(fabric);
}

int connected_teardown(void **state)
{
	close_object(&pep);
	close_with_eq(&a, &a_eq);
	close_with_eq(&b, &b_eq);
	return fixture_teardown(state);
}

void open_queues(struct side *side, struct fid_eq **eq)
{
	open_domain(side);
	side->tx = open_cq(side);
	side->rx = open_cq(side);
	ok(fi_eq_open(side->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD }, eq, NULL));
}

void start_listening(void)
{
	size_t len = sizeof(server);

	ok(fi_passive_ep(b.fabric, b.info, &pep, NULL));
	ok(fi_setname(&pep->fid, &server, len));
	ok(fi_pep_bind(pep, &b_eq->fid, 0));
	ok(fi_listen(pep));
	ok(fi_getname(&pep->fid, &server, &len));
}

void open_client_and_server(void)
{
	open_queues(&a, &a_eq);
	open_queues(&b, &b_eq);
	start_listening();
}

struct fid_ep *open_endpoint(struct side *side, struct fi_info *info, struct fid_eq *eq)
{
	struct fid_ep *ep = NULL;

	ok(fi_endpoint(side->domain, info, &ep, side));
	ok(fi_ep_bind(ep, &side->tx->fid, FI_TRANSMIT));
	ok(fi_ep_bind(ep, &side->rx->fid, FI_RECV));
	if (eq)
		ok(fi_ep_bind(ep, &eq->fid, 0));
	return ep;
}

size_t expect_event(struct fid_eq *eq, uint32_t kind, const void *source)
{
	struct fi_eq_err_entry error = { 0 };
	uint32_t found;
	ssize_t len = fi_eq_sread(eq, &found, event, sizeof(event_bytes), TIMEOUT_MS, 0);

	if (len == -FI_EAVAIL && fi_eq_readerr(eq, &error, 0) > 0)
		fail_msg("%s", fi_eq_strerror(eq, error.prov_errno, NULL, NULL, 0));
	assert_in_range(len, sizeof(*event), sizeof(event_bytes));
	assert_int_equal(found, kind);
	if (source)
		assert_ptr_equal(event->fid, source);
	return len - sizeof(*event);
}

ssize_t wait_for_event(struct fid_eq *eq, int timeout_ms)
{
	uint32_t kind;

	return fi_eq_sread(eq, &kind, event, sizeof(event_bytes), timeout_ms, 0);
}

struct fi_eq_err_entry expect_failure(int code, const char *words)
{
	struct fi_eq_err_entry error = { 0 };

	assert_int_equal(wait_for_event(a_eq, TIMEOUT_MS), -FI_EAVAIL);
	assert_int_equal(fi_eq_readerr(a_eq, &error, 0), sizeof(error));
	assert_int_equal(error.err, code);
	assert_ptr_equal(error.fid, a.ep);
	assert_ptr_equal(error.context, &a);
	assert_non_null(strstr(fi_eq_strerror(a_eq, error.prov_errno, NULL, NULL, 0), words));
	close_object(&a.ep);
	return error;
}

void start_connecting(size_t len)
{
	a.ep = a.ep ?: open_endpoint(&a, a.info, a_eq);
	ok(fi_connect(a.ep, &server, a.bytes, len));
}

void accept_request(size_t len)
{
	b.ep = open_endpoint(&b, event->info, b_eq);
	fi_freeinfo(event->info);
	ok(fi_accept(b.ep, a.bytes + 1, len));
}

void reject_request(size_t len)
{
	ok(fi_reject(pep, event->info->handle, a.bytes + 1, len));
	fi_freeinfo(event->info);
}

void connect_sides(void)
{
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);
	accept_request(0);
	expect_event(a_eq, FI_CONNECTED, a.ep);
	expect_event(b_eq, FI_CONNECTED, b.ep);
}

void open_connection(void)
{
	open_client_and_server();
	connect_sides();
}

void read_rejection(size_t len, struct fi_eq_err_entry *error)
{
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);
	reject_request(len);
	assert_int_equal(wait_for_event(a_eq, TIMEOUT_MS), -FI_EAVAIL);
	assert_true(fi_eq_readerr(a_eq, error, 0) > 0);
	close_object(&a.ep);
}

void wait_on_descriptor(struct side *side, struct fid_eq *eq)
{
	struct pollfd readable = { .events = POLLIN };
	struct fid *fid = &eq->fid;

	ok(fi_control(fid, FI_GETWAIT, &readable.fd));
	for (int i = 0; i < 10 && !fi_trywait(side->fabric, &fid, 1); i++)
		assert_int_equal(poll(&readable, 1, TIMEOUT_MS), 1);
	assert_int_equal(fi_trywait(side->fabric, &fid, 1), -FI_EAGAIN);
	assert_int_equal(poll(&readable, 1, 0), 1);
}

int connected_run(const struct CMUnitTest *tests, size_t count, char **patterns)
{
	setenv("FI_SOFTNIC_CONNECT_TIMEOUT", "3", false);
	return fixture_run(tests, count, patterns);
}
