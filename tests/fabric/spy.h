/*
 * Counting the provider's registrations and RDMA reads, and failing registrations. A program that
 * links this must export its symbols, so that they take the place of libibverbs's.
 */
#ifndef TESTS_FABRIC_SPY_H
#define TESTS_FABRIC_SPY_H

#include "tests/fabric/internals.h"

#define spy_test(name) cmocka_unit_test_setup_teardown(name, spy_setup, fixture_teardown)

extern struct spy {
	atomic_size_t pins, on_demand_mrs, deregistrations, reads;
	atomic_int refused_access; /* A registration with any of these flags fails with EFAULT. */
	bool fork_is_unsafe;	   /* ibv_is_fork_initialized() returns IBV_FORK_DISABLED. */
} spy;

/* Clear the spy, and call fixture_setup(). Returns 0. */
int spy_setup(void **state);

/* Count the RDMA reads of a and b, which must be open, and start every count from 0. */
void spy_start(void);

/* Ask for FI_MR_ALLOCATED and FI_MR_LOCAL in the hints. */
void offer_descriptors(void);

/* Send @len bytes from a to b with the descriptors of their regions, and check the data. */
void transfer_with_descriptors(size_t len);

#endif
