/* Allocating and registering packet buffers. */
#include "fabric_prov/link/pool.h"

#include <sys/mman.h>

int sf_pool_open(struct sf_pool *pool, struct ibv_pd *pd, size_t count, size_t buffer_bytes)
{
	pool->count = count;
	pool->buffer_bytes = roundup(buffer_bytes, 64);

	size_t len = count * pool->buffer_bytes;
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	pool->memory = memory == MAP_FAILED ? NULL : memory;
	if (!pool->memory)
		return -FI_ENOMEM;
	/* On an old kernel, a fork would leave the pinned pages to the child. */
	madvise(memory, len, MADV_DONTFORK);
	pool->mr = ibv_reg_mr(pd, memory, len, IBV_ACCESS_LOCAL_WRITE);
	if (!pool->mr)
		return sf_warn_errno("register buffers (see ulimit -l)");
	return 0;
}

void sf_pool_close(struct sf_pool *pool)
{
	if (pool->mr)
		sf_warn_if(ibv_dereg_mr(pool->mr), "deregister packet buffers");
	if (pool->memory)
		munmap(pool->memory, pool->count * pool->buffer_bytes);
}
