/* rdma_cm over the simulator: a registry for each node, and ids that keep their events. */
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
	int spawn_err;		/* what the next requests meet */

	/* By kind of message. */
	unsigned int to_lose[CM_KINDS], to_repeat[CM_KINDS], sent[CM_KINDS];
	struct sn_cm_message last[CM_KINDS];
};

/* The state is a fabric without ids. An event or a sentence that is left over fails the test. */
#define CM_TEST(function) cmocka_unit_test_setup_teardown(function, cm_setup, cm_teardown)
int cm_setup(void **state);
int cm_teardown(void **state);

/* Check what the last scenario left, and start another in a new fabric. */
struct cm_fabric *cm_start_over(void **state);

struct cm_fabric *cm_fabric_new(struct sim *sim);
void cm_fabric_free(struct cm_fabric *fabric);

struct sn_cm_address cm_address(const char *ip, uint16_t port);
struct cm_id *cm_id_new(struct cm_fabric *fabric, unsigned int node, enum sn_port_space space);
void cm_destroy(struct cm_id *id);
int cm_bind(struct cm_id *id, const char *ip, uint16_t port);
void cm_resolve(struct cm_id *id, const char *ip, uint16_t port);

/* Deliver what is on its way. That takes less time than any of the CM's timers. */
void cm_settle(struct cm_fabric *fabric);

/* A wildcard listener, and a client that has its route there. */
void cm_prepare(struct cm_fabric *fabric, enum sn_port_space space);

/* The calls of the client and of the server, which must succeed. Each then settles. */
void cm_connect(struct cm_fabric *fabric);
void cm_accept(struct cm_fabric *fabric);
void cm_establish(struct cm_fabric *fabric);
void cm_disconnect(struct cm_id *id);

/* Take a new connection as far as the client's @state, and read the events on the way. */
void cm_bring_to(struct cm_fabric *fabric, enum sn_cm_state state);

#define assert_event(id, type, status) \
	cm_expect_event(id, SN_CM_EVENT_##type, status, __FILE__, __LINE__)
const struct cm_event *cm_expect_event(struct cm_id *id, enum sn_cm_event_type type, int status,
				       const char *file, int line);
#define assert_no_event(id) assert_int_equal((id)->event_count, (id)->events_read)

/* Hand node @to a packet or a message that comes from node @from's IPv4 address, and settle. */
void cm_inject_packet(struct cm_fabric *fabric, unsigned int from, unsigned int to,
		      const struct sn_packet *packet);
void cm_inject(struct cm_fabric *fabric, unsigned int from, unsigned int to,
	       const struct sn_cm_message *message);

#endif
