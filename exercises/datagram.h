/* The interface of the exercise datagram. The check uses its own copy of this file. */
#ifndef EXERCISES_DATAGRAM_H
#define EXERCISES_DATAGRAM_H

#include "common.h"

enum {
	DATAGRAM_QKEY = 0x1234, /* the Q_Key of every QP in this exercise */
};

/* Sends a datagram back to its sender. @wc is the completion of its receive into @side->buffer. */
void datagram_reply(struct side *side, struct ibv_wc *wc);

#endif
