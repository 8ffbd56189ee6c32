/* The interface of the exercise ring. The check uses its own copy of this file. */
#ifndef EXERCISES_RING_H
#define EXERCISES_RING_H

#include "common.h"

enum {
	RING_SLOTS = 8,
	RING_SLOT_BYTES = 1500, /* the longest message */
};

/* The ring lies in the consumer's memory. The producer may WRITE to it and READ from it. */
struct ring {
	uint64_t consumed; /* how many messages the consumer has taken out */
	char slots[RING_SLOTS][RING_SLOT_BYTES];
};

struct producer {
	struct side side;
	uint64_t ring_addr; /* the address of the struct ring, at the consumer */
	uint32_t rkey;
	uint64_t produced; /* how many messages were put in; starts at 0, and is yours to update */
	uint64_t consumed; /* the latest known value of ring.consumed; likewise */
};

struct consumer {
	struct side side;
	struct ring *ring;
};

/* Puts a message into the ring. Returns false if the ring is full. */
bool ring_put(struct producer *producer, const void *message, uint32_t len_bytes);

/* Waits for the next message, copies it to @message, and returns its length. */
uint32_t ring_get(struct consumer *consumer, void *message);

#endif
