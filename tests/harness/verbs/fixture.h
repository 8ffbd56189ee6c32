/* An open device and QPs on it, through public libibverbs. Whatever fails, fails the test. */
#ifndef TESTS_HARNESS_VERBS_FIXTURE_H
#define TESTS_HARNESS_VERBS_FIXTURE_H

#include <infiniband/verbs.h>

#include "tests/harness/verbs/explanations.h"
#include "tests/harness/verbs/process.h"

enum {
	BUFFER_BYTES = 64 * KIB,
	FIRST_PSN = 0x1000,
	QKEY = 0x11223344,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		      IBV_ACCESS_REMOTE_ATOMIC
};

/* What is left 0 takes the default. */
struct end_options {
	enum ibv_qp_type type;		  /* RC */
	uint32_t depth;			  /* 64 in each queue */
	int cq_entries;			  /* enough for both queues */
	struct ibv_comp_channel *channel; /* none */
	uint32_t create_flags;
	uint64_t send_ops;    /* with any, the QP has the ibv_wr calls and 64 inline bytes */
	struct ibv_cq_ex *cq; /* a plain one */
	struct ibv_srq *srq;  /* none */
	int gid_index;
};

/* One QP with its own CQ, whose cq_context is the end, and its own registered pages. */
struct end {
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t *buffer;
	int gid_index;
	bool has_no_retry; /* set before end_to_rts(): the shortest timeout, and a retry_cnt of 0 */
};

/* All that a peer must know. It holds no pointer, so it may cross to another process. */
struct address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t rkey;
	uint64_t va;
};

struct fixture {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct end a, b;
};

/* The state of such a test is a fixture with no ends yet. */
#define DEVICE_TEST(function) \
	cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)

/* The same with no device open. */
#define NO_DEVICE_TEST(function) \
	cmocka_unit_test_setup_teardown(function, no_device_setup, no_device_teardown)

int fixture_setup(void **state);
int fixture_teardown(void **state);
int no_device_setup(void **state);
int no_device_teardown(void **state);

struct ibv_context *open_softnic(void);
void fixture_open(struct fixture *fixture);

/* Close the device with whatever is left on it. */
void fixture_close(struct fixture *fixture);

/* Open a and b, and connect them. NULL stands for the default options. */
void fixture_connect_pair(struct fixture *fixture, const struct end_options *a,
			  const struct end_options *b);

/* The QP starts in INIT. */
void end_open(struct end *end, struct ibv_pd *pd, const struct end_options *options);

/* Destroy the objects that are not NULL. */
void end_close(struct end *end);

struct address end_address(const struct end *end);
struct ibv_ah_attr end_route(const struct end *end, union ibv_gid to);

/* Move to RTR, and from there to RTS. A UD end ignores @peer. */
void end_to_rtr(struct end *end, struct address peer);
void end_to_rts(struct end *end);
void end_connect(struct end *end, struct address peer);

enum ibv_qp_state end_state(const struct end *end);

#endif
