/*
 * The fixture of the provider's tests: two endpoints, each in a domain of its own, on the first
 * device that the provider lists.
 */
#ifndef TESTS_FABRIC_FIXTURE_H
#define TESTS_FABRIC_FIXTURE_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/*
 * No test uses its state argument. fi_tx_size_left() is deprecated, but the provider supports it.
 */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ok(call) assert_int_equal(call, 0)
#define fixture_test(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

enum {
	BUFFER_BYTES = 1 << 20,
	TIMEOUT_MS = 60000,
	RX_CTX_BITS = 4,
	KEY = 7,
	PEER = 0
};

/* FI_MR_BASIC and FI_MR_SCALABLE, whose names the headers of libfabric 2 warn about. */
enum {
	MR_BASIC = 1,
	MR_SCALABLE = 2
};

/* One endpoint, with its own domain and all the objects that it needs. */
struct side {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_cntr *remote_writes, *sends;
	struct fid_ep *ep;
	struct fid_mr *mr; /* It covers bytes, under KEY. */
	uint64_t bind_flags;
	enum fi_cq_format format; /* 0 selects FI_CQ_FORMAT_TAGGED. */
	_Alignas(16) unsigned char bytes[BUFFER_BYTES];
};

/*
 * A test may change the hints before it opens the sides. a.bytes starts with a pattern that has no
 * zero byte, and b.bytes starts with zeros.
 */
extern struct fi_info *hints;
extern struct side a, b;

/*
 * Run the tests that every pattern in the NULL-terminated @patterns selects. A pattern selects the
 * names that match it, or with a leading ! the names that do not. Returns the number of failures.
 */
int fixture_run(const struct CMUnitTest *tests, size_t count, char **patterns);

/* Reset both sides, and set the hints to an FI_EP_RDM endpoint of the provider. Returns 0. */
int fixture_setup(void **state);

/* Close both sides and free the hints. Returns 0. */
int fixture_teardown(void **state);

/* Call fi_getinfo() with the current hints and API version 1.17, and return its result. */
int get_info(struct fi_info **info);

/* The functions below fail the test if a libfabric call fails. */

/* Open the fabric, domain, AV and MR of @side, from side->info if it is set or else the hints. */
void open_domain(struct side *side);

/* Open the domain of @side, and an enabled endpoint with two CQs and two counters. */
void open_side(struct side *side);

/* Open a and b, and insert each in the other's AV, at the address PEER. */
void open_both_sides(void);

/* Close the objects of @side that are open, and clear everything but its bytes. */
void close_side(struct side *side);

/* Open and return a CQ with FI_WAIT_FD in the domain of @side. */
struct fid_cq *open_cq(struct side *side);

/* Insert the name of @ep into the AV of @to, and return its address there. */
fi_addr_t insert_address(struct side *to, struct fid_ep *ep);

/* Wait for the next entry of @cq, which must report success, and return it. */
struct fi_cq_tagged_entry expect_completion(struct fid_cq *cq);

/*
 * Wait for the next entry of @cq, and return it. It must report @error, and the text from
 * fi_cq_strerror() must contain @words.
 */
struct fi_cq_err_entry expect_error(struct fid_cq *cq, int error, const char *words);

/* Check that @cq has no entry. */
void expect_empty(struct fid_cq *cq);

/* Check that b.bytes starts with exactly the first @len bytes of a.bytes, and clear them again. */
void expect_bytes(size_t len);

/* Send a message of @len bytes from a to b, and check both completions and the data. */
void transfer_message(size_t len);

#endif
