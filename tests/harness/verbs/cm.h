/* Ids and their events, through the stock librdmacm. Whatever fails, fails the test. */
#ifndef TESTS_HARNESS_VERBS_CM_H
#define TESTS_HARNESS_VERBS_CM_H

#include <rdma/rdma_cma.h>

#include "tests/harness/verbs/work.h"

enum {
	REJECTED_BY_TIMEOUT = 4,
	REJECTED_NO_LISTENER = 8,
	REJECTED_BY_PROGRAM = 28
};

/* The client has one channel, and the listener and the server share the other. */
struct cm_fixture {
	struct rdma_event_channel *client_channel, *server_channel;
	struct rdma_cm_id *client, *listener, *server;
	struct end a, b; /* the client's QP and the server's */
};

/* The state is a scene with its two channels. The ids that are not NULL end with the test. */
#define CM_TEST(function) \
	cmocka_unit_test_setup_teardown(function, cm_fixture_setup, cm_fixture_teardown)
int cm_fixture_setup(void **state);
int cm_fixture_teardown(void **state);

/* A call of librdmacm's must return 0, or fail with @err. */
#define must(call) require(!(call), "%s: %s", #call, strerror(errno))
#define must_fail(call, err) \
	require((call) == -1 && errno == (err), "%s: not %s, but %s", #call, #err, strerror(errno))

/* Valid until the next call. */
struct sockaddr *address_of(const char *ip, uint16_t port);
uint16_t port_of(struct rdma_cm_id *id);

struct rdma_event_channel *new_channel(void);
struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space);

/* Sets *@id to NULL, which it may already be. */
void destroy_id(struct rdma_cm_id **id);

/* An event that is already acknowledged, with its own copy of the private data. */
struct cm_event_copy {
	struct rdma_cm_event event;
	uint8_t data[UINT8_MAX];
};

#define expect_cm_event(channel, type, status) \
	expect_cm_event_type(channel, RDMA_CM_EVENT_##type, status)
struct cm_event_copy expect_cm_event_type(struct rdma_event_channel *channel,
					  enum rdma_cm_event_type type, int status);

struct rdma_cm_id *listen_at(struct rdma_event_channel *channel, const char *ip, uint16_t port);

/* Resolve the address and the route. */
void resolve_peer(struct rdma_cm_id *id, const char *ip, uint16_t port);

/* A new id that has asked @ip for a connection, with no QP. */
struct rdma_cm_id *request_connection(struct rdma_event_channel *channel, const char *ip,
				      uint16_t port);

/* Give @id a QP that librdmacm manages. */
void attach_end(struct rdma_cm_id *id, struct end *end);
void detach_end(struct rdma_cm_id *id, struct end *end);

/* A listener on loopback, and a client that has its route there. */
void cm_fixture_prepare(struct cm_fixture *cm);

/* Read the next request, whose id becomes the server. */
struct cm_event_copy cm_fixture_get_request(struct cm_fixture *cm);

/* Connect the client, which has its route, and the server, each with a QP. */
void cm_fixture_connect(struct cm_fixture *cm);

#endif
