/* The ring that holds a completion queue's entries. */
#include "fabric_prov/common/cq_ring.h"

static struct sf_completion *entry_at(struct sf_cq *cq, size_t index)
{
	return &cq->ring[(cq->head + index) & (cq->capacity - 1)];
}

/* Double the ring's capacity. Returns false, and changes nothing, if memory runs out. */
static bool grow_ring(struct sf_cq *cq)
{
	size_t capacity = MAX(2 * cq->capacity, 64);
	struct sf_completion *ring = reallocarray(NULL, capacity, sizeof(*ring));

	if (!ring)
		return false;
	for (size_t i = 0; i < cq->count; i++)
		ring[i] = *entry_at(cq, i);
	free(cq->ring);
	cq->ring = ring;
	cq->capacity = capacity;
	cq->head = 0;
	return true;
}

void sf_cq_wake(struct sf_cq *cq)
{
	if (cq->fd_armed)
		eventfd_write(cq->fd, 1);
	cq->fd_armed = false;
	sf_domain_notify_waiters(cq->domain);
}

void sf_cq_add(struct sf_cq *cq, const struct sf_completion *completion)
{
	if (cq->count < cq->capacity || grow_ring(cq)) {
		*entry_at(cq, cq->count++) = *completion;
		cq->remote_writes += !!(completion->entry.flags & FI_REMOTE_WRITE);
	} else {
		cq->overrun = true;
	}
	sf_cq_wake(cq);
}

bool sf_cq_remove_first(struct sf_cq *cq)
{
	bool is_remote_write = sf_cq_first(cq)->entry.flags & FI_REMOTE_WRITE;

	cq->head++;
	cq->count--;
	cq->remote_writes -= is_remote_write;
	return is_remote_write;
}
