/* Two endpoints, each in a domain of its own, on whichever device the provider offers first. */
#ifndef TESTS_FABRIC_RIG_H
#define TESTS_FABRIC_RIG_H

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

/* No test needs its state. fi_tx_size_left is deprecated, and we promise it all the same. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ok(call) assert_int_equal(call, 0)
#define rig_test(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

enum {
	BUFFER_BYTES = 1 << 20,
	PATIENCE_MS = 60000,
	RX_CTX_BITS = 4,
	KEY = 7,
	PEER = 0
};

/* FI_MR_BASIC and FI_MR_SCALABLE, whose names the headers of libfabric 2 warn about. */
enum {
	MR_BASIC = 1,
	MR_SCALABLE = 2
};

struct end {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_cntr *remote_writes;
	struct fid_ep *ep;
	struct fid_mr *mr; /* of bytes, with KEY */
	uint64_t bind_flags;
	enum fi_cq_format format; /* tagged unless set */
	_Alignas(16) unsigned char bytes[BUFFER_BYTES];
};

/* A test may change the hints before it opens the ends. a.bytes hold a pattern, b.bytes zeros. */
extern struct fi_info *hints;
extern struct end a, b;

/* Runs all tests that each argument allows. One is a pattern to match, or with a leading ! not to.
 */
int rig_run(const struct CMUnitTest *tests, size_t count, char **patterns);
int rig_setup(void **state);
int rig_teardown(void **state);
/* Opens both, and makes each the other's PEER. */
void rig_open(void);

int get_info(struct fi_info **info);
/* Uses end->info if it is set. */
void open_domain(struct end *end);
void open_end(struct end *end);
void close_end(struct end *end);
struct fid_cq *open_cq(struct end *end);
fi_addr_t introduce(struct end *to, struct fid_ep *ep);

struct fi_cq_tagged_entry completed(struct fid_cq *cq);
/* words must be part of what fi_cq_strerror says. */
struct fi_cq_err_entry failed(struct fid_cq *cq, int error, const char *words);
void expect_empty(struct fid_cq *cq);
/* b.bytes start with len bytes of a.bytes and no more. Clears them. */
void expect_landed(size_t len);
/* A message from a to b, with both completions. */
void exchange(size_t len);

#endif
