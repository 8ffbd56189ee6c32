/*
 * The counters of a whole host, for each device name. Each device copies its counters to its entry
 * in the host's shared memory, and the daemon keeps those of the devices that have been closed.
 *
 * Only the daemon adds them up. It then never meets a device that is half retired. A reader also
 * needs no descriptor of the shared memory, closing which would drop the locks of its process.
 */
#ifndef SOFTNIC_HOST_HOST_COUNTERS_H
#define SOFTNIC_HOST_HOST_COUNTERS_H

#include "softnic/host/host_shm.h"
#include "softnic/host/run_key.h"

/* Copy @counters to the entry of @qpn_block. The device that holds the block calls this. */
void sn_host_counters_publish(struct sn_host_shm *host_shm, uint32_t qpn_block,
			      const struct sn_counters *counters);

/* Move the counters of @qpn_block, whose holder has gone, to the total. The daemon calls this. */
void sn_host_counters_retire(struct sn_host_shm *host_shm, uint32_t qpn_block);

/*
 * Send the sums for @device_index to the connection @fd. The daemon calls this. Before its first
 * client @host_shm is NULL, and every sum is 0.
 */
void sn_host_counters_answer(const struct sn_host_shm *host_shm, uint32_t device_index, int fd);

/*
 * Fill @sum with the sums for @device_index, from the daemon of @port that @key leads to. Where no
 * daemon runs, all are 0. Returns 0 or an errno.
 */
int sn_host_counters_query(uint16_t port, const struct sn_run_key *key, uint32_t device_index,
			   struct sn_counters *sum);

#endif
