/* The interface of the exercise lookup. The check uses its own copy of this file. */
#ifndef EXERCISES_LOOKUP_H
#define EXERCISES_LOOKUP_H

#include "common.h"

enum {
	LOOKUP_BUCKETS = 64,
	LOOKUP_MAX_VALUE_BYTES = 1500,
};

struct bucket {
	uint64_t key;	     /* 0 if the bucket is empty */
	uint64_t value_addr; /* in the server's memory */
	uint32_t value_bytes;
};

/* What a client knows of the server. The rkey allows READs of the buckets and of the values. */
struct table {
	uint64_t buckets_addr; /* the address of an array of LOOKUP_BUCKETS buckets */
	uint32_t rkey;
};

/* Copies the value of @key to @value, and returns its length. Returns -1 if @key is absent. */
int lookup_value(struct side *side, const struct table *table, uint64_t key, void *value);

#endif
