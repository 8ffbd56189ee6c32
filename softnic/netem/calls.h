/* The calls that a rule's verb= can fail, and the values of its errno=. */
#ifndef SOFTNIC_NETEM_CALLS_H
#define SOFTNIC_NETEM_CALLS_H

#include <stdint.h>

enum sn_call {
	SN_CALL_REG_MR,
	SN_CALLS
};

/* What a rule of fail,verb= does. */
struct sn_call_failure {
	uint64_t calls[(SN_CALLS + 63) / 64]; /* a bit for each enum sn_call */
	int err;			      /* 0 for the usual errno of each call */
};

/*
 * Add the calls that @name selects to @failure. @name is in capitals, with underscores. Returns
 * NULL, or a phrase that says what the rule must be.
 */
const char *sn_call_failure_add(struct sn_call_failure *failure, const char *name);

/*
 * Give @failure the errno @name, which is in capitals. Returns NULL, or a phrase that says what the
 * rule must be.
 */
const char *sn_call_failure_set_errno(struct sn_call_failure *failure, const char *name);

#endif
