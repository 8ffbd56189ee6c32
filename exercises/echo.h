/* The interface of the exercise echo. The check uses its own copy of this file. */
#ifndef EXERCISES_ECHO_H
#define EXERCISES_ECHO_H

#include "common.h"

enum {
	/* The longest message. The side's buffer has room for QUEUE_DEPTH of them. */
	ECHO_MAX_BYTES = BUFFER_BYTES / QUEUE_DEPTH,
};

/* Posts QUEUE_DEPTH receives. The driver calls this once, before the client sends. */
void echo_start(struct side *side);

/* Waits for one message, and sends it back. */
void echo_one(struct side *side);

#endif
