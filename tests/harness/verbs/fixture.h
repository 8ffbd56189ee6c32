/*
 * The fixture of the verbs tests: an open device and QPs on it, through public libibverbs. Any call
 * that goes wrong fails the test.
 */
#ifndef TESTS_HARNESS_VERBS_FIXTURE_H
#define TESTS_HARNESS_VERBS_FIXTURE_H

#include "tests/harness/verbs/explanations.h"
#include "tests/harness/verbs/process.h"
#include "tests/harness/verbs/qp.h"

enum {
	BUFFER_BYTES = 64 * KIB,
	FIRST_PSN = 0x1000,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		      IBV_ACCESS_REMOTE_ATOMIC
};

/* How to open an end. A member that is left 0 takes the default that stands beside it. */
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

/*
 * One end of a connection: a QP with its own CQ, whose cq_context is the end, and its own
 * registered buffer of BUFFER_BYTES.
 */
struct end {
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t *buffer;
	int gid_index;
	/* Set this before end_connect() for the shortest timeout and a retry_cnt of 0. */
	bool has_no_retry;
};

/* What a peer must know of an end. It holds no pointer, so it may be passed to another process. */
struct address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t rkey;
	uint64_t va;
};

/* One open device. A test that needs two devices opens two fixtures. */
struct fixture {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct end a, b;
};

/* Declare a test whose state is a fixture on softnic0, with no end open yet. */
#define DEVICE_TEST(function) \
	cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)

/* Declare a test that has the watchdog and the capture of standard error, but no device. */
#define NO_DEVICE_TEST(function) \
	cmocka_unit_test_setup_teardown(function, no_device_setup, no_device_teardown)

/* The setup of DEVICE_TEST: call no_device_setup(), and store an open fixture in @state. */
int fixture_setup(void **state);

/* The teardown of DEVICE_TEST: close the fixture in @state, and call no_device_teardown(). */
int fixture_teardown(void **state);

/* Start the watchdog and a capture of standard error. Returns 0, as cmocka expects. */
int no_device_setup(void **state);

/* Fail if the test has left a line on standard error unclaimed. Returns 0, as cmocka expects. */
int no_device_teardown(void **state);

/* Open softnic0, and return its context. */
struct ibv_context *open_softnic(void);

/* Initialize @fixture with the device called @name and a new PD. */
void fixture_open_device(struct fixture *fixture, const char *name);

/* Initialize @fixture with softnic0 and a new PD. */
void fixture_open(struct fixture *fixture);

/*
 * Close the device with whatever objects are left on it, unless ->context is NULL, and unmap the
 * buffers of the ends a and b.
 */
void fixture_close(struct fixture *fixture);

/*
 * Open @fixture's ends with the options @a and @b, and connect them to each other. NULL stands for
 * the default options.
 */
void fixture_connect_pair(struct fixture *fixture, const struct end_options *a,
			  const struct end_options *b);

/*
 * Initialize @end with a buffer, a CQ and a QP in @pd, and move the QP to INIT. @options may be
 * NULL.
 */
void end_open(struct end *end, struct ibv_pd *pd, const struct end_options *options);

/* Destroy those of @end's objects that are not NULL, and set @end to zeros. */
void end_close(struct end *end);

/* Return the address of @end's QP and buffer. */
struct address end_address(const struct end *end);

/* Return the address vector that leads from @end's GID to the GID @to. */
struct ibv_ah_attr end_route(const struct end *end, union ibv_gid to);

/* Move @end from INIT to RTR, with @peer as its destination. A UD end ignores @peer. */
void end_to_rtr(struct end *end, struct address peer);

/* Move @end from INIT to RTS, with @peer as its destination. A UD end ignores @peer. */
void end_connect(struct end *end, struct address peer);

/* Connect @a and @b to each other. Both must be in INIT, and they may be on different devices. */
void end_connect_both(struct end *a, struct end *b);

/* Allocate device memory on @fixture until that fails, which softnic explains by a held line. */
void exhaust_device_memory(struct fixture *fixture);

/* Return the state that ibv_query_qp() reports for @end's QP. */
enum ibv_qp_state end_state(const struct end *end);

#endif
