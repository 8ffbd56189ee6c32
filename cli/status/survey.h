/*
 * This user's processes that have a device open, each asked twice to see what moves. A process with
 * several open devices appears once for each.
 */
#ifndef CLI_STATUS_SURVEY_H
#define CLI_STATUS_SURVEY_H

#include "softnic/core/snapshot.h"
#include "softnic/host/protocol.h"

enum {
	SN_SURVEY_INTERVAL_MS = 250
};

enum sn_presence {
	SN_ANSWERS,
	SN_STOPPED,
	SN_SILENT,
	SN_OTHER_VERSION,
	SN_GONE
};

struct sn_surveyed {
	struct sn_unix_name socket;
	uint32_t port;
	uint32_t qpn_block;
	char device_name[16];
	uid_t uid;
	pid_t pid; /* 0 if it is in a PID namespace that we cannot see */
	char name[32];
	enum sn_presence presence;
	/* If it answers. The QPs are sorted by number. */
	struct sn_process_status *before, *now;
};

struct sn_survey {
	struct sn_surveyed *processes; /* by PID, and then by device */
	size_t count;
};

struct sn_survey sn_survey_take(void);
void sn_survey_free(struct sn_survey *survey);

/* These return NULL if there is none. */
const struct sn_qp_status *sn_status_find_qp(const struct sn_process_status *status, uint32_t qpn);
const struct sn_surveyed *sn_survey_find_peer(const struct sn_survey *survey,
					      const struct sn_surveyed *process,
					      const struct sn_qp_status *qp);

/* Whether any request or packet has moved between the two looks. */
bool sn_survey_has_moved(const struct sn_surveyed *process, const struct sn_qp_status *qp);

/* Whether the program keeps polling, and finds nothing. */
bool sn_survey_is_polling(const struct sn_surveyed *process);

const char *sn_cm_state_name(enum sn_cm_state state);

#endif
