#include "tests/harness/verbs/buffer.h"

#include <sys/param.h>

struct ibv_mr *register_memory(struct ibv_pd *pd, void *addr, size_t len_bytes, int access)
{
	return must_exist("ibv_reg_mr", ibv_reg_mr(pd, addr, len_bytes, access));
}

void buffer_reset(struct buffer *buffer, struct ibv_pd *pd, int access, size_t size_bytes)
{
	buffer->used_bytes = 0;
	if (size_bytes <= buffer->size_bytes)
		return;
	buffer_free(buffer);
	buffer->base = map_pages(NULL, size_bytes, ANONYMOUS, -1);
	buffer->size_bytes = size_bytes;
	/* This is only a hint, which spares a large buffer most of its page faults. */
	madvise(buffer->base, size_bytes, MADV_HUGEPAGE);
	if (buffer->has_iova)
		buffer->mr =
			must_exist("ibv_reg_mr_iova", ibv_reg_mr_iova(pd, buffer->base, size_bytes,
								      buffer->iova, access));
	else
		buffer->mr = register_memory(pd, buffer->base, size_bytes, access);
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
		test_fail("the test reserved %zu bytes and needs more", buffer->size_bytes);
	buffer->used_bytes = offset + len_bytes;
	return buffer->base + offset;
}

uint64_t buffer_address(const struct buffer *buffer, const uint8_t *byte)
{
	return buffer->has_iova ? buffer->iova + (byte - buffer->base) : (uintptr_t)byte;
}
