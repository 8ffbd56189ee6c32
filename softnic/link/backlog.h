/*
 * Nothing acknowledges a datagram, so a fast sender would overflow the socket of a receiver that
 * is merely waiting for a core, though it has receives posted. Within one host, senders therefore
 * count on the board what they have queued for each process, and wait when that is too much. It is
 * what PFC does for a lossless fabric.
 */
#ifndef SOFTNIC_LINK_BACKLOG_H
#define SOFTNIC_LINK_BACKLOG_H

#include "softnic/daemon/board.h"

/* A receiver that takes nothing for a second is not waited for, until it takes something again. */
bool sn_backlog_has_room(struct sn_board_entry *receiver, uint32_t limit_bytes);

void sn_backlog_add(struct sn_board_entry *receiver, uint32_t cost_bytes);

/* The receiver has read this much. With UINT32_MAX it starts over, because packets were lost. */
void sn_backlog_take(struct sn_board_entry *receiver, uint32_t cost_bytes);

#endif
