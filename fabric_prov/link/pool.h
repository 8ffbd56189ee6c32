/* A pool of equally sized packet buffers under one MR. */
#ifndef FABRIC_PROV_LINK_POOL_H
#define FABRIC_PROV_LINK_POOL_H

#include "fabric_prov/common/device.h"

struct sf_pool {
	char *memory;
	struct ibv_mr *mr;
	size_t count, buffer_bytes;
};

/*
 * Allocate @count buffers of at least @buffer_bytes each in the zeroed @pool, and register them
 * with @pd. Returns 0 or a negative errno. The caller must call sf_pool_close() even after a
 * failure.
 */
int sf_pool_open(struct sf_pool *pool, struct ibv_pd *pd, size_t count, size_t buffer_bytes);

/* Deregister and free the buffers, which no QP may still use. @pool may be zeroed or half open. */
void sf_pool_close(struct sf_pool *pool);

/* Return buffer number @index of @pool. */
static inline char *sf_pool_buffer(const struct sf_pool *pool, size_t index)
{
	return pool->memory + index * pool->buffer_bytes;
}

/* Return an SGE for the first @len bytes of @buffer, which belongs to @pool. */
static inline struct ibv_sge sf_pool_sge(const struct sf_pool *pool, const char *buffer, size_t len)
{
	return (struct ibv_sge){ (uintptr_t)buffer, len, pool->mr->lkey };
}

#endif
