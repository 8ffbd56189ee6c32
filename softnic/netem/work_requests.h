/* The values of status= and opcode= in a rule that fails work requests. */
#ifndef SOFTNIC_NETEM_WORK_REQUESTS_H
#define SOFTNIC_NETEM_WORK_REQUESTS_H

#include <infiniband/verbs.h>

/* What a rule of fail,status= does. */
struct sn_work_request_failure {
	enum ibv_wc_status status;
	unsigned int kinds; /* a bit for each kind of work request; 0 for all */
};

/*
 * Give @failure the status @name, which is in capitals, with underscores. Returns NULL, or a phrase
 * that says what the rule must be.
 */
const char *sn_work_request_failure_set_status(struct sn_work_request_failure *failure,
					       const char *name);

/*
 * Add the kind of work request @name, which is in capitals, to @failure, whose status is set.
 * Returns NULL, or a phrase that says what the rule must be.
 */
const char *sn_work_request_failure_add_kind(struct sn_work_request_failure *failure,
					     const char *name);

#endif
