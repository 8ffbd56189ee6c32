/* Mapping and registering memory. */
#ifndef TESTS_HARNESS_VERBS_BUFFER_H
#define TESTS_HARNESS_VERBS_BUFFER_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "tests/harness/verbs/fail.h"

enum {
	READ_WRITE = PROT_READ | PROT_WRITE,
	ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS
};

/*
 * A registered region that is handed out in pieces, from front to back. A new one is all zeros. To
 * register it at a chosen address, set @has_iova and a page-aligned @iova first.
 */
struct buffer {
	bool has_iova;
	uint64_t iova;
	struct ibv_mr *mr;
	uint8_t *base;
	size_t size_bytes, used_bytes;
};

/*
 * Map readable and writable memory, with mmap()'s arguments of these names. Fails if mmap() does.
 */
static inline uint8_t *map_pages(void *addr, size_t len_bytes, int flags, int fd)
{
	uint8_t *pages = mmap(addr, len_bytes, READ_WRITE, flags, fd, 0);

	if (pages == MAP_FAILED)
		test_fail("mmap: %s", strerror(errno));
	return pages;
}

/* Register the @len_bytes at @addr in @pd with the rights @access. Fails if the device refuses. */
struct ibv_mr *register_memory(struct ibv_pd *pd, void *addr, size_t len_bytes, int access);

/*
 * Take back all pieces of @buffer. If it has fewer than @size_bytes, replace its region with a new
 * one in @pd that has the rights @access.
 */
void buffer_reset(struct buffer *buffer, struct ibv_pd *pd, int access, size_t size_bytes);

/* Deregister and unmap @buffer's region, if it has one. */
void buffer_free(struct buffer *buffer);

/* Return the next @len_bytes of @buffer, aligned to 8 bytes. Fails if too few are left. */
uint8_t *buffer_take(struct buffer *buffer, size_t len_bytes);

/* Return the address by which SGEs and the peer name @byte, which lies in @buffer. */
uint64_t buffer_address(const struct buffer *buffer, const uint8_t *byte);

#endif
