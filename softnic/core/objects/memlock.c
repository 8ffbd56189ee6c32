#include "softnic/core/objects/memlock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>

/* libmlx5 gives each queue a doorbell record of one cache line, and pins those by the page. */
enum {
	DOORBELL_BYTES = 64
};

static int charge_within_limit(struct sn_nic *nic, uint64_t bytes, const char *verb)
{
	struct sn_memlock *memlock = nic->memlock;
	uint64_t limit_bytes = memlock->limit_bytes, before_bytes = memlock->pinned_bytes;

	if (!limit_bytes)
		return sn_refuse(nic, EPERM, "%s: --memlock is 0, so nothing may be pinned", verb);
	while (bytes <= limit_bytes - before_bytes)
		if (atomic_compare_exchange_weak(&memlock->pinned_bytes, &before_bytes,
						 before_bytes + bytes))
			return 0;
	return sn_refuse(nic, ENOMEM,
			 "%s: it pins %" PRIu64
			 " KiB, and the process's MRs and queues already pin %" PRIu64
			 " KiB. The sum, %" PRIu64 " KiB, is above --memlock, %" PRIu64
			 " KiB; on hardware, raise ulimit -l",
			 verb, bytes >> 10, before_bytes >> 10, (before_bytes + bytes) >> 10,
			 limit_bytes >> 10);
}

int sn_memlock_charge(struct sn_nic *nic, uint64_t bytes, const char *verb)
{
	int err = nic->memlock ? charge_within_limit(nic, bytes, verb) : 0;

	if (!err && nic->check)
		nic->check_ops->count_pinned(nic->check, (int64_t)bytes, verb);
	return err;
}

void sn_memlock_release(struct sn_nic *nic, uint64_t bytes)
{
	if (nic->memlock)
		nic->memlock->pinned_bytes -= bytes;
	if (nic->check)
		nic->check_ops->count_pinned(nic->check, -(int64_t)bytes, NULL);
}

/* Return the size of the page that one more doorbell record needs, or 0 if a page has room. */
static uint64_t doorbell_page_bytes(const struct sn_nic *nic)
{
	size_t page_bytes = nic->memory->page_bytes();

	return nic->doorbell_count % (page_bytes / DOORBELL_BYTES) ? 0 : page_bytes;
}

/* A resized queue counts twice for a moment, because the driver pins the new buffer first. */
int sn_memlock_charge_queue(struct sn_nic *nic, uint64_t *pinned_bytes, uint64_t bytes,
			    const char *verb)
{
	/* EFA's driver allocates the queues itself. */
	if (sn_profile_follows_efa(nic->profile))
		return 0;

	size_t page_bytes = nic->memory->page_bytes();
	uint64_t buffer_bytes = (sn_max(bytes, 1) + page_bytes - 1) / page_bytes * page_bytes;
	bool is_new = !*pinned_bytes;
	int err = sn_memlock_charge(nic, buffer_bytes + (is_new ? doorbell_page_bytes(nic) : 0),
				    verb);

	if (err)
		return err;
	sn_memlock_release(nic, *pinned_bytes);
	nic->doorbell_count += is_new;
	*pinned_bytes = buffer_bytes;
	return 0;
}

void sn_memlock_release_queue(struct sn_nic *nic, uint64_t *pinned_bytes)
{
	if (!*pinned_bytes)
		return;
	nic->doorbell_count--;
	sn_memlock_release(nic, *pinned_bytes + doorbell_page_bytes(nic));
	*pinned_bytes = 0;
}
