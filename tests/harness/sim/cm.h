/* rdma_cm over the simulator. Each node has a registry, and each id records its events. */
#ifndef TESTS_HARNESS_SIM_CM_H
#define TESTS_HARNESS_SIM_CM_H

#include "softnic/core/cm/exchange.h"
#include "tests/harness/sim/expect.h"

enum {
	CM_PORT = 7471,
	CM_CLIENT_QPN = 0x111111,
	CM_SERVER_QPN = 0x222222,
	CM_MAX_IDS = 256,
	CM_KINDS = SN_CM_SIDR_REP + 1,
};

struct cm_event {
	enum sn_cm_event_type type;
	int status;
	uint64_t at_ns;
	struct sn_cm_message cause;
};

struct cm_id {
	struct sn_cm_id core;
	struct cm_fabric *fabric;
	bool destroyed;
	struct cm_event events[8];
	unsigned int event_count, events_read;
};

struct cm_fabric {
	struct sim *sim;
	struct sim_cm_filter filter;
	struct cm_id *ids[CM_MAX_IDS];
	unsigned int id_count;
	struct cm_id *listener; /* on node 1 */
	struct cm_id *client;	/* on node 0 */
	struct cm_id *server;	/* of the last request */
	int spawn_err;		/* if not 0, the error that new requests fail with */

	/*
	 * By kind of message: how many of the first to drop, how many extra copies of each to
	 * deliver, how many were sent, and the last one.
	 */
	unsigned int to_lose[CM_KINDS], to_repeat[CM_KINDS], sent[CM_KINDS];
	struct sn_cm_message last[CM_KINDS];
};

/*
 * Declare a test whose state is a struct cm_fabric with no id. An event or a line of the log that
 * is left over fails the test.
 */
#define CM_TEST(function) cmocka_unit_test_setup_teardown(function, cm_setup, cm_teardown)

/* The setup of CM_TEST: store a new fabric, on a new simulator, in @state. */
int cm_setup(void **state);

/* Free the fabric in @state and its simulator. Fails if an event or a line is left over. */
int cm_teardown(void **state);

/* Call cm_teardown() and cm_setup() on @state, and return the new fabric. */
struct cm_fabric *cm_restart(void **state);

/* Return a new fabric on @sim, which from then on passes all packets to QP1 through the fabric. */
struct cm_fabric *cm_fabric_new(struct sim *sim);

/* Free @fabric and its ids, but not its simulator. Fails if a record or a timer is left. */
void cm_fabric_free(struct cm_fabric *fabric);

/* Return the address of @port at @ip, which is IPv4 or IPv6 text. */
struct sn_cm_address cm_address(const char *ip, uint16_t port);

/*
 * Return a new id in the port space @space of the node with the index @node. The fabric frees it.
 */
struct cm_id *cm_id_new(struct cm_fabric *fabric, unsigned int node, enum sn_port_space space);

/* Destroy @id as its program would, unless that was done before. Its events stay readable. */
void cm_destroy(struct cm_id *id);

/* Bind @id to @ip and @port, and return the result of sn_cm_bind(). */
int cm_bind(struct cm_id *id, const char *ip, uint16_t port);

/* Resolve @id's address and route to @ip and @port, and read the two events. Both must succeed. */
void cm_resolve(struct cm_id *id, const char *ip, uint16_t port);

/*
 * Run the fabric for 1 ms, which delivers every message in flight and is shorter than any of the
 * CM's timers.
 */
void cm_deliver(struct cm_fabric *fabric);

/* Create the listener on a wildcard address, and the client with a route to it, both in @space. */
void cm_prepare(struct cm_fabric *fabric, enum sn_port_space space);

/* Send the client's connection request, which must succeed, and deliver the messages. */
void cm_connect(struct cm_fabric *fabric);

/* Accept the server's request, which must succeed, and deliver the messages. */
void cm_accept(struct cm_fabric *fabric);

/* Establish the client's connection, which must succeed, and deliver the messages. */
void cm_establish(struct cm_fabric *fabric);

/* Disconnect @id, which must succeed, and deliver the messages. */
void cm_disconnect(struct cm_id *id);

/*
 * Make a new connection up to the client's @state, and read the events on the way. @state is
 * SN_CM_REQ_SENT, SN_CM_REP_RECEIVED or SN_CM_ESTABLISHED.
 */
void cm_bring_to(struct cm_fabric *fabric, enum sn_cm_state state);

/* Call cm_expect_event() with a @type that lacks its prefix, as in ESTABLISHED. */
#define assert_event(id, type, status) \
	cm_expect_event(id, SN_CM_EVENT_##type, status, __FILE__, __LINE__)

/*
 * Read @id's next event, and return it. Fails the test, naming @file and @line, unless there is one
 * and it has @type and @status.
 */
const struct cm_event *cm_expect_event(struct cm_id *id, enum sn_cm_event_type type, int status,
				       const char *file, int line);

/* Fail the test if @id has an unread event. */
#define assert_no_event(id) assert_int_equal((id)->event_count, (id)->events_read)

/*
 * Hand @packet to the node @to as if it came from the IPv4 address of the node @from, and deliver
 * the answers.
 */
void cm_inject_packet(struct cm_fabric *fabric, unsigned int from, unsigned int to,
		      const struct sn_packet *packet);

/*
 * Hand @message to the node @to as if it came from the IPv4 address of the node @from, and deliver
 * the answers.
 */
void cm_inject(struct cm_fabric *fabric, unsigned int from, unsigned int to,
	       const struct sn_cm_message *message);

#endif
