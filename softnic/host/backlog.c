#include "softnic/host/backlog.h"

#include "softnic/util/util.h"

enum {
	TOTAL_SHIFT = 32
};

static uint32_t total_bytes(const struct sn_backlog *backlog)
{
	return backlog->queued >> TOTAL_SHIFT;
}

void sn_backlog_clear(struct sn_backlog *backlog)
{
	backlog->queued = 0;
	backlog->read_bytes = 0;
}

bool sn_backlog_has_room(const struct sn_backlog *backlog, uint32_t limit_bytes)
{
	return (int32_t)(total_bytes(backlog) - backlog->read_bytes) < (int32_t)limit_bytes;
}

void sn_backlog_add(struct sn_backlog *backlog, uint32_t cost_bytes)
{
	backlog->queued += (uint64_t)cost_bytes << TOTAL_SHIFT | cost_bytes;
}

void sn_backlog_mark_sent(struct sn_backlog *backlog, uint32_t cost_bytes)
{
	uint64_t queued = backlog->queued;

	/* The receiver may have expired or cleared the unsent part meanwhile. */
	while (!atomic_compare_exchange_weak(&backlog->queued, &queued,
					     queued - sn_min((uint32_t)queued, cost_bytes)))
		;
}

void sn_backlog_mark_read(struct sn_backlog *backlog, uint32_t cost_bytes)
{
	uint32_t read_bytes = atomic_load_explicit(&backlog->read_bytes, memory_order_relaxed);

	atomic_store_explicit(&backlog->read_bytes, read_bytes + cost_bytes, memory_order_release);
}

uint32_t sn_backlog_sent_bytes(const struct sn_backlog *backlog)
{
	uint64_t queued = backlog->queued;

	return (uint32_t)(queued >> TOTAL_SHIFT) - (uint32_t)queued;
}

void sn_backlog_write_off(struct sn_backlog *backlog, uint32_t sent_bytes)
{
	uint32_t read_bytes = backlog->read_bytes, queued_bytes = total_bytes(backlog);

	if ((int32_t)(sent_bytes - read_bytes) > 0)
		backlog->read_bytes = sent_bytes;
	else if ((int32_t)(read_bytes - queued_bytes) > 0)
		/* The receiver has read packets that no sender had counted. */
		backlog->read_bytes = queued_bytes;
}

void sn_backlog_expire(struct sn_backlog *backlog, uint64_t *last_queued)
{
	atomic_compare_exchange_strong(&backlog->queued, last_queued,
				       *last_queued >> TOTAL_SHIFT << TOTAL_SHIFT);
}
