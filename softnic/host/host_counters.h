/*
 * The counters of a whole host. Each process copies its own to its entry of the board, and the
 * daemon keeps those of the processes that have left.
 *
 * Only the daemon adds them up. It then never meets a process half retired, and a reader needs no
 * descriptor of the board, closing which would drop that process's lock on its range.
 */
#ifndef SOFTNIC_HOST_HOST_COUNTERS_H
#define SOFTNIC_HOST_HOST_COUNTERS_H

#include "softnic/host/host_shm.h"
#include "softnic/host/run_key.h"

/* The holder's side. */
void sn_tally_publish(struct sn_board *board, uint32_t range, const struct sn_counters *counters);

/* The daemon's side. It has no @board to answer from until its first client. */
void sn_tally_retire(struct sn_board *board, uint32_t range);
void sn_tally_answer(const struct sn_board *board, int fd);

/* Ask the daemon of @port that @key leads to. Where none runs, all are 0. Returns 0 or an errno. */
int sn_tally_ask(uint16_t port, const struct sn_run_key *key, struct sn_counters *sum);

#endif
