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
void sn_host_counters_publish(struct sn_host_shm *host_shm, uint32_t qpn_block,
			      const struct sn_counters *counters);

/* The daemon's side. It has no @host_shm to answer from until its first client. */
void sn_host_counters_retire(struct sn_host_shm *host_shm, uint32_t qpn_block);
void sn_host_counters_answer(const struct sn_host_shm *host_shm, int fd);

/* Ask the daemon of @port that @key leads to. Where none runs, all are 0. Returns 0 or an errno. */
int sn_host_counters_query(uint16_t port, const struct sn_run_key *key, struct sn_counters *sum);

#endif
