/*
 * The rules that fail work requests: the values of status= and opcode=, and what such a rule hits.
 */
#ifndef SOFTNIC_NETEM_WORK_REQUESTS_H
#define SOFTNIC_NETEM_WORK_REQUESTS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct sn_fault_rule;
struct sn_faults;
struct sn_work_request;

/* What a rule of fail,status= does. */
struct sn_work_request_failure {
	enum ibv_wc_status status;
	unsigned int kinds; /* a bit for each enum sn_wr_kind that opcode= names; 0 without it */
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

/*
 * Return whether @request passes the opcode=, qp= and peer= of @rule, and could end with the rule's
 * status on hardware.
 */
bool sn_rule_includes_work_request(const struct sn_fault_rule *rule,
				   const struct sn_work_request *request);

/*
 * Hold a line for each rule of @faults whose status neither @request nor an earlier request could
 * end with, and drop the line of each other rule. The caller holds the device's lock.
 */
void sn_faults_explain_unfit_statuses(struct sn_faults *faults,
				      const struct sn_work_request *request);

#endif
