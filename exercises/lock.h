/* The interface of the exercise lock. The check uses its own copy of this file. */
#ifndef EXERCISES_LOCK_H
#define EXERCISES_LOCK_H

#include "common.h"

enum {
	LOCK_FREE = 0,
};

/* What a client knows of the lock, which is a 64-bit word in the server's memory. */
struct lock {
	uint64_t addr;
	uint32_t rkey;
	uint64_t id; /* the word's value while this client holds the lock; never LOCK_FREE */
};

/* Returns once this client holds @lock. */
void lock_acquire(struct side *side, const struct lock *lock);

/* Frees @lock if this client holds it. Returns false, and changes nothing, if it does not. */
bool lock_release(struct side *side, const struct lock *lock);

#endif
