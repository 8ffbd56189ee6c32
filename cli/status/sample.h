/*
 * Two snapshots of each device that this user's processes have open, taken a moment apart to show
 * what moves. A process with several open devices has a sample for each.
 */
#ifndef CLI_STATUS_SAMPLE_H
#define CLI_STATUS_SAMPLE_H

#include "softnic/core/snapshot.h"
#include "softnic/host/protocol.h"

enum {
	SN_SAMPLE_INTERVAL_MS = 250
};

enum sn_sample_state {
	SN_SAMPLE_ANSWERED,
	SN_SAMPLE_STOPPED,
	SN_SAMPLE_NO_ANSWER,
	SN_SAMPLE_OTHER_VERSION,
	SN_SAMPLE_CLOSED
};

/* One open device of one process. */
struct sn_sample {
	struct sn_unix_name socket;
	uint32_t port;
	uint32_t qpn_block;
	char device_name[16];
	uid_t uid;
	pid_t pid; /* 0 if it is in a PID namespace that we cannot see */
	char name[32];
	enum sn_sample_state state;
	/*
	 * The two snapshots, with their QPs sorted by number. @now is NULL if the device did not
	 * answer, and @before is NULL if it was not there the first time.
	 */
	struct sn_process_status *before, *now;
};

struct sn_samples {
	struct sn_sample *items; /* by PID, and then by device */
	size_t count;
};

/*
 * Find the open devices in this network namespace, and ask each for a snapshot twice,
 * SN_SAMPLE_INTERVAL_MS apart. A failure ends the command. Free the result with sn_samples_free().
 */
struct sn_samples sn_samples_collect(void);

/* Free the snapshots and the array of @samples. */
void sn_samples_free(struct sn_samples *samples);

/* Return the QP @qpn of the snapshot @status, or NULL if it has none or @status is NULL. */
const struct sn_qp_status *sn_status_find_qp(const struct sn_process_status *status, uint32_t qpn);

/*
 * Return the sample of the device that has the peer of @qp, which is a QP of @sample. Returns NULL
 * if the peer is on another host, or its device is not among @samples.
 */
const struct sn_sample *sn_samples_find_peer(const struct sn_samples *samples,
					     const struct sn_sample *sample,
					     const struct sn_qp_status *qp);

/* Whether @qp is new, or its state, its PSNs or its queues differ between the two snapshots. */
bool sn_sample_has_qp_moved(const struct sn_sample *sample, const struct sn_qp_status *qp);

/* Whether the program made an empty poll between the snapshots. @sample must have answered. */
bool sn_sample_is_polling(const struct sn_sample *sample);

/* Return the name that the output has for @state, or "unknown". */
const char *sn_cm_state_name(enum sn_cm_state state);

#endif
