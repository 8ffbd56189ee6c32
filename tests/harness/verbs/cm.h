/*
 * rdma_cm ids and their events, through the stock librdmacm. Any call that goes wrong fails the
 * test.
 */
#ifndef TESTS_HARNESS_VERBS_CM_H
#define TESTS_HARNESS_VERBS_CM_H

#include <rdma/rdma_cma.h>

#include "tests/harness/verbs/work.h"

enum {
	REJECTED_BY_TIMEOUT = 4,
	REJECTED_NO_LISTENER = 8,
	REJECTED_BY_PROGRAM = 28
};

/* The client has one event channel, and the listener and the server share the other. */
struct cm_fixture {
	struct rdma_event_channel *client_channel, *server_channel;
	struct rdma_cm_id *client, *listener, *server;
	struct end a, b; /* the client's QP and the server's */
};

/* Declare a test whose state is a struct cm_fixture with its two channels and no id. */
#define CM_TEST(function) \
	cmocka_unit_test_setup_teardown(function, cm_fixture_setup, cm_fixture_teardown)

/* The setup of CM_TEST: call no_device_setup(), and store a new fixture in @state. */
int cm_fixture_setup(void **state);

/*
 * The teardown of CM_TEST: destroy the ends, the ids that are not NULL and the channels of the
 * fixture in @state, and call no_device_teardown().
 */
int cm_fixture_teardown(void **state);

/* Fail with errno unless @call returns 0. */
#define must(call) require(!(call), "%s: %s", #call, strerror(errno))

/* Fail unless @call returns -1 and sets errno to @err. */
#define must_fail(call, err) \
	require((call) == -1 && errno == (err), "%s: not %s, but %s", #call, #err, strerror(errno))

/*
 * Return the socket address of the IPv4 or IPv6 address @ip and @port. It is valid until the
 * calling thread's next call.
 */
struct sockaddr *address_of(const char *ip, uint16_t port);

/* Return the local port of @id, in host order. */
uint16_t port_of(struct rdma_cm_id *id);

/* Create an event channel. */
struct rdma_event_channel *new_channel(void);

/* Create an id in the port space @space, whose events go to @channel. */
struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space);

/* Destroy *@id unless it is NULL, and set it to NULL. */
void destroy_id(struct rdma_cm_id **id);

/* An event that is already acknowledged, with its own copy of the private data. */
struct cm_event_copy {
	struct rdma_cm_event event;
	uint8_t data[UINT8_MAX];
};

/* Call expect_cm_event_type() with a @type that lacks its prefix, as in ESTABLISHED. */
#define expect_cm_event(channel, type, status) \
	expect_cm_event_type(channel, RDMA_CM_EVENT_##type, status)

/*
 * Wait for @channel's next event, acknowledge it, and return a copy. Fails unless it comes in time
 * and has @type and @status.
 */
struct cm_event_copy expect_cm_event_type(struct rdma_event_channel *channel,
					  enum rdma_cm_event_type type, int status);

/*
 * Return a new id on @channel that listens at @ip and @port. With a @port of 0 it takes any free
 * one.
 */
struct rdma_cm_id *listen_at(struct rdma_event_channel *channel, const char *ip, uint16_t port);

/* Resolve @id's address and route to @ip and @port, and read the two events. */
void resolve_peer(struct rdma_cm_id *id, const char *ip, uint16_t port);

/*
 * Return a new id on @channel that has sent a connection request to @ip and @port. The id has no
 * QP.
 */
struct rdma_cm_id *request_connection(struct rdma_event_channel *channel, const char *ip,
				      uint16_t port);

/* Initialize @end in @id's PD, with a QP that librdmacm creates for @id and manages. */
void attach_end(struct rdma_cm_id *id, struct end *end);

/* Destroy @id's QP if it has one, and close @end. @id may be NULL. */
void detach_end(struct rdma_cm_id *id, struct end *end);

/* Create @cm's listener on 127.0.0.1, and its client with a resolved route to the listener. */
void cm_fixture_prepare(struct cm_fixture *cm);

/*
 * Wait for the listener's next connection request, make its id @cm's server, and return the event.
 */
struct cm_event_copy cm_fixture_get_request(struct cm_fixture *cm);

/*
 * Connect the client and a new server, and give them the ends a and b. The client must have its
 * route, as after cm_fixture_prepare().
 */
void cm_fixture_connect(struct cm_fixture *cm);

#endif
