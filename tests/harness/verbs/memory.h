/* Registered memory whose address the program gives up. The fixture's a and b must be connected. */
#ifndef TESTS_HARNESS_VERBS_MEMORY_H
#define TESTS_HARNESS_VERBS_MEMORY_H

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

enum {
	READ_WRITE = PROT_READ | PROT_WRITE,
	ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
	/* What the registered pages, the address's next owner and the peer fill memory with. */
	OLD_BYTE = 'o',
	NEW_BYTE = 'n',
	PEER_BYTE = 'W',
	/* One probe crosses packets and pages. */
	PROBE_BYTES = 6 * KIB
};

/* A test whose fixture has a and b connected. */
#define PAIR_TEST(function) cmocka_unit_test_setup_teardown(function, pair_setup, fixture_teardown)
int pair_setup(void **state);

/* mmap() readable and writable memory, which must succeed. */
uint8_t *map_pages(void *addr, size_t len_bytes, int flags, int fd);

/* Fill memory with OLD_BYTE, and register it with every right. */
struct ibv_mr *register_filled(struct fixture *fixture, void *addr, size_t len_bytes);

/* The address by which a peer names the byte @offset_bytes into @mr. */
struct address address_in(const struct ibv_mr *mr, size_t offset_bytes);

/* READ PROBE_BYTES at @at, which must all be @value. */
void expect_peer_reads(struct fixture *fixture, struct address at, uint8_t value);

/* WRITE PROBE_BYTES of PEER_BYTE to @at. */
void peer_writes(struct fixture *fixture, struct address at);

/* READ, WRITE and an atomic at @at all work, on pages that still hold OLD_BYTE. */
void expect_old_pages(struct fixture *fixture, struct address at);

/* Claim the one explanation of a stale MR, which must name @call. */
void expect_stale(const char *call);

/* Whether the page at @addr is mapped. */
bool is_mapped(const void *addr);

/* libc's own syscall(), which passes every hook as a system call in assembly does. */
long (*unhooked_syscall(void))(long number, ...);

#endif
