/*
 * Two snapshots of each device that this user's processes have open, taken a moment apart to show
 * what moves. A process with several open devices has a sample for each.
 */
#ifndef CLI_STATUS_SAMPLE_H
#define CLI_STATUS_SAMPLE_H

#include "cli/lab/lab.h"
#include "cli/status/host_addresses.h"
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
	unsigned int host; /* its number in the lab, or 0 if that is unknown */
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
	struct sn_sample *items; /* by host, then by PID, and then by device */
	size_t count;
	struct sn_lab lab; /* It is zeroed if only one network namespace was sampled. */
	struct sn_host_addresses addresses; /* of the hosts of @lab */
	unsigned int only_host; /* the caller's host, if it may enter no other of its lab; or 0 */
};

/*
 * Find the open devices in this network namespace, or on every host if it is a host of a lab and
 * the caller may enter the others, and ask each for a snapshot twice, SN_SAMPLE_INTERVAL_MS apart.
 * A failure ends the command. Free the result with sn_samples_free().
 */
struct sn_samples sn_samples_collect(void);

/*
 * Find the open devices in the caller's present network namespace, and ask each for one snapshot,
 * with no pause. A device in the state SN_SAMPLE_ANSWERED has applied every change that was made
 * before this call. No sample has a @before. A failure ends the command. Free the result with
 * sn_samples_free().
 */
struct sn_samples sn_samples_collect_once(void);

/* Free the snapshots and the arrays of @samples. */
void sn_samples_free(struct sn_samples *samples);

/* Return the QP @qpn of the snapshot @status, or NULL if it has none or @status is NULL. */
const struct sn_qp_status *sn_status_find_qp(const struct sn_process_status *status, uint32_t qpn);

/*
 * Return the number of the lab's host that has the peer of @qp, which is a QP of @sample. Returns 0
 * outside a lab, and if the peer's address is no host's.
 */
unsigned int sn_samples_find_peer_host(const struct sn_samples *samples,
				       const struct sn_sample *sample,
				       const struct sn_qp_status *qp);

/*
 * Return the sample of the device that has the peer of @qp, which is a QP of @sample. Returns NULL
 * if that device is not among @samples.
 */
const struct sn_sample *sn_samples_find_peer(const struct sn_samples *samples,
					     const struct sn_sample *sample,
					     const struct sn_qp_status *qp);

/* Whether @qp is new, or its state, its PSNs or its queues differ between the two snapshots. */
bool sn_sample_has_qp_moved(const struct sn_sample *sample, const struct sn_qp_status *qp);

/* Whether the program made an empty poll between the snapshots. @sample must have answered. */
bool sn_sample_is_polling(const struct sn_sample *sample);

struct sn_process_label {
	char text[64];
};

/* Return how the output names the process of @sample: "rping[42]", or in a lab "rping[42] on h2".
 */
struct sn_process_label sn_sample_label(const struct sn_sample *sample);

/* Return the name that the output has for @state, or "unknown". */
const char *sn_cm_state_name(enum sn_cm_state state);

#endif
