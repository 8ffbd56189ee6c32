/* Registered memory. */
#include "tests/harness/verbs/buffer.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "tests/harness/verbs/fail.h"

static uint8_t *map_memory(size_t size_bytes)
{
	void *memory =
		mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must_succeed("mmap", memory == MAP_FAILED ? -1 : 0);
	/* Only a hint, which spares a large buffer most of its page faults. */
	madvise(memory, size_bytes, MADV_HUGEPAGE);
	return memory;
}

static struct ibv_mr *register_memory(const struct buffer *buffer, const struct link *link)
{
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		     (link->has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);

	if (buffer->has_iova)
		return ibv_reg_mr_iova(link->pd, buffer->base, buffer->size_bytes, buffer->iova,
				       access);
	return ibv_reg_mr(link->pd, buffer->base, buffer->size_bytes, access);
}

void buffer_reset(struct buffer *buffer, const struct link *link, size_t size_bytes)
{
	buffer->used_bytes = 0;
	if (size_bytes <= buffer->size_bytes)
		return;
	buffer_free(buffer);
	buffer->base = map_memory(size_bytes);
	buffer->size_bytes = size_bytes;
	buffer->mr = must_exist("ibv_reg_mr", register_memory(buffer, link));
}

void buffer_free(struct buffer *buffer)
{
	if (!buffer->mr)
		return;
	must_succeed("ibv_dereg_mr", ibv_dereg_mr(buffer->mr));
	must_succeed("munmap", munmap(buffer->base, buffer->size_bytes));
	buffer->mr = NULL;
	buffer->size_bytes = 0;
}

uint8_t *buffer_take(struct buffer *buffer, size_t len_bytes)
{
	size_t offset = roundup(buffer->used_bytes, sizeof(uint64_t));

	if (offset + len_bytes > buffer->size_bytes)
		fail("the test reserved %zu bytes and needs more", buffer->size_bytes);
	buffer->used_bytes = offset + len_bytes;
	return buffer->base + offset;
}

uint64_t buffer_address(const struct buffer *buffer, const uint8_t *byte)
{
	return buffer->has_iova ? buffer->iova + (byte - buffer->base) : (uintptr_t)byte;
}
