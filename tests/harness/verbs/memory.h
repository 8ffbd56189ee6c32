/*
 * Checks on registered memory that the program unmaps or replaces. The fixture's ends a and b must
 * be connected, and a acts as the peer.
 */
#ifndef TESTS_HARNESS_VERBS_MEMORY_H
#define TESTS_HARNESS_VERBS_MEMORY_H

#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/work.h"

enum {
	/*
	 * The bytes that fill the registered pages, the address's next mapping, and the peer's
	 * WRITEs.
	 */
	OLD_BYTE = 'o',
	NEW_BYTE = 'n',
	PEER_BYTE = 'W',
	/* A READ or a WRITE of this size crosses the boundaries of both packets and pages. */
	PROBE_BYTES = 6 * KIB
};

/* Declare a test whose state is a fixture with the ends a and b connected. */
#define PAIR_TEST(function) cmocka_unit_test_setup_teardown(function, pair_setup, fixture_teardown)

/* The setup of PAIR_TEST: open a fixture, connect its ends, and complete one WRITE between them. */
int pair_setup(void **state);

/*
 * Fill the @len_bytes at @addr with OLD_BYTE, register them with every right, and return the MR.
 * Fails if @addr is NULL.
 */
struct ibv_mr *register_filled(struct fixture *fixture, void *addr, size_t len_bytes);

/* Return the address by which a peer names the byte @offset_bytes into @mr. */
struct address address_in(const struct ibv_mr *mr, size_t offset_bytes);

/* READ PROBE_BYTES from @at, and fail unless each of them is @value. */
void expect_peer_reads(struct fixture *fixture, struct address at, uint8_t value);

/* WRITE PROBE_BYTES of PEER_BYTE to @at, and fail unless that succeeds. */
void peer_writes(struct fixture *fixture, struct address at);

/*
 * Fail unless the pages at @at still hold OLD_BYTE, and a READ, an atomic and a WRITE all work on
 * them. They hold PEER_BYTE afterwards.
 */
void expect_old_pages(struct fixture *fixture, struct address at);

/*
 * Claim the explanation of a stale MR. Fails unless it names @call and is the only unclaimed line.
 */
void expect_stale(const char *call);

/* Return whether the page that holds @addr is mapped. */
bool is_mapped(const void *addr);

/* Return libc's own syscall(), which bypasses every hook, as a system call in assembly does. */
long (*unhooked_syscall(void))(long number, ...);

#endif
