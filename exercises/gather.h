/* The interface of the exercise gather. The check uses its own copy of this file. */
#ifndef EXERCISES_GATHER_H
#define EXERCISES_GATHER_H

#include "common.h"

enum {
	GATHER_PIECES = MAX_SGES,
};

struct piece {
	const char *data;
	uint32_t len_bytes;	 /* may be 0 */
	const struct ibv_mr *mr; /* covers the data, and perhaps more */
};

/* Sends @pieces, in their order, as one message. */
void gather_send(struct side *side, const struct piece pieces[GATHER_PIECES]);

#endif
