/*
 * The numbers in the @handle of a context's PDs, CQs and other objects. As the kernel's do, they
 * start at 0 and are used again, so a program may index an array with them. A zeroed set is empty.
 */
#ifndef VERBS_PROVIDER_HANDLES_H
#define VERBS_PROVIDER_HANDLES_H

#include <stdint.h>

struct sn_handles {
	uint32_t issued;    /* every handle is below this number */
	uint32_t *returned; /* a stack of those that are free again */
	uint32_t returned_count;
	uint32_t capacity; /* of @returned; it is never below @issued */
};

/* Make sure that the next sn_handles_get() on @handles can succeed. Returns 0 or ENOMEM. */
int sn_handles_reserve(struct sn_handles *handles);

/* Return a handle that is not in use. The caller must have called sn_handles_reserve(). */
uint32_t sn_handles_get(struct sn_handles *handles);

/* Give back @handle, which came from sn_handles_get(). */
void sn_handles_put(struct sn_handles *handles, uint32_t handle);

/* Free the memory of @handles. */
void sn_handles_free(struct sn_handles *handles);

#endif
