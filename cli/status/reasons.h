/*
 * Why nothing moves. A reason is "stuck" if only a change of course can end it, and otherwise what
 * a correct program may also wait for.
 */
#ifndef CLI_STATUS_REASONS_H
#define CLI_STATUS_REASONS_H

#include "cli/status/survey.h"

enum sn_gravity {
	SN_WAITS,
	SN_STUCK
};

struct sn_reason {
	const char *code; /* stays the same across releases */
	enum sn_gravity gravity;
	char text[SN_LINE_BYTES];
};

struct sn_reasons {
	unsigned int count;
	struct sn_reason items[6];
};

/* One process under scrutiny. A CQ's reason goes to the first of its QPs that is asked about. */
struct sn_inquiry {
	const struct sn_survey *survey;
	const struct sn_surveyed *process;
	struct sn_map explained_cqs;
};

void sn_reasons_of_process(struct sn_reasons *reasons, const struct sn_surveyed *process);
void sn_reasons_of_cm_id(struct sn_reasons *reasons, const struct sn_surveyed *process,
			 const struct sn_cm_id_status *id);
void sn_reasons_of_qp(struct sn_reasons *reasons, struct sn_inquiry *inquiry,
		      const struct sn_qp_status *qp);

/* "stuck", "moving" or "idle". */
const char *sn_activity_name(const struct sn_reasons *reasons, const struct sn_surveyed *process,
			     const struct sn_qp_status *qp);

static inline const char *sn_gravity_name(enum sn_gravity gravity)
{
	return gravity == SN_STUCK ? "stuck" : "waits";
}

/* Between the files that find reasons. */
void sn_reasons_add(struct sn_reasons *reasons, enum sn_gravity gravity, const char *code,
		    const char *format, ...) SN_PRINTF(4);
void sn_reasons_add_of_transport(struct sn_reasons *reasons, const struct sn_inquiry *inquiry,
				 const struct sn_qp_status *qp);

#endif
