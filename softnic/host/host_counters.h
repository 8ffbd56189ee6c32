/*
 * The counters of a whole host, summed for each device name. Each device copies its counters to the
 * state of its QPN block in the host's shared memory, and the daemon keeps the totals of the
 * devices that have been closed.
 *
 * Only the daemon adds them up, so no sum includes a device whose counters are halfway into the
 * totals. A reader also needs no descriptor of the shared memory. Closing such a descriptor would
 * drop the locks of the reader's process.
 */
#ifndef SOFTNIC_HOST_HOST_COUNTERS_H
#define SOFTNIC_HOST_HOST_COUNTERS_H

#include "softnic/host/host_shm.h"
#include "softnic/host/run_key.h"

struct sn_host_counters {
	struct sn_counters devices[SN_MAX_DEVICES];
	uint64_t open_count; /* how many devices the host's processes have open */
};

/* Copy @counters to the state of @qpn_block. Only the device that holds the block calls this. */
void sn_host_counters_publish(struct sn_host_shm *host_shm, uint32_t qpn_block,
			      const struct sn_counters *counters);

/*
 * Move the counters of @qpn_block to the totals of closed devices. The daemon calls this when the
 * block's device has gone.
 */
void sn_host_counters_retire(struct sn_host_shm *host_shm, uint32_t qpn_block);

/*
 * Send the sums to the connection @fd. The daemon calls this. While it has no
 * shared memory, @host_shm is NULL and only @lasting counts.
 */
void sn_host_counters_answer(const struct sn_host_shm *host_shm,
			     const struct sn_lasting_state *lasting, int fd);

/*
 * Ask the daemon of @port for the sums, and store them in @sums. If @key belongs
 * to another user's run, that user's daemon is asked first. If no daemon runs, every sum is 0.
 * Returns 0 or an errno.
 */
int sn_host_counters_query(uint16_t port, const struct sn_run_key *key,
			   struct sn_host_counters *sums);

#endif
