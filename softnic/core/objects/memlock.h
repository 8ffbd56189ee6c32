/*
 * The memory that the profile's driver would pin, and count against RLIMIT_MEMLOCK. softnic pins
 * nothing, so the count serves only --memlock, which refuses, and --check, which warns.
 */
#ifndef SOFTNIC_CORE_OBJECTS_MEMLOCK_H
#define SOFTNIC_CORE_OBJECTS_MEMLOCK_H

#include "softnic/core/nic.h"

/* The limit of one process. Its devices share it, and have no common lock. */
struct sn_memlock {
	_Atomic uint64_t limit_bytes;
	_Atomic uint64_t pinned_bytes;
};

/*
 * Count @bytes, which are whole pages, as pinned by @verb. Returns 0, or with nothing counted
 * ENOMEM above the limit, or EPERM if the limit is 0.
 */
int sn_memlock_charge(struct sn_nic *nic, uint64_t bytes, const char *verb);

/* Take back @bytes that sn_memlock_charge() has counted. */
void sn_memlock_release(struct sn_nic *nic, uint64_t bytes);

/*
 * Count the buffer of a CQ, a QP or an SRQ as @bytes, in place of the *@pinned_bytes that it has
 * had so far, which are 0 for a new queue. Returns as sn_memlock_charge(), and on success updates
 * *@pinned_bytes.
 */
int sn_memlock_charge_queue(struct sn_nic *nic, uint64_t *pinned_bytes, uint64_t bytes,
			    const char *verb);

/* Take back the *@pinned_bytes of a queue that ends, and set them to 0. */
void sn_memlock_release_queue(struct sn_nic *nic, uint64_t *pinned_bytes);

#endif
