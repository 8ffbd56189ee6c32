/* The state of a completion counter. */
#ifndef FABRIC_PROV_COMMON_CNTR_H
#define FABRIC_PROV_COMMON_CNTR_H

#include "fabric_prov/common/domain.h"

struct sf_cntr {
	struct fid_cntr fid;
	struct sf_domain *domain;
	unsigned refcount; /* It counts the bindings to contexts and regions. */
	uint64_t value, errors;
	uint64_t errors_reported; /* A wait ends at once if errors differs from this. */
	bool can_wait;
};

/*
 * Count one completion, as an error unless @err is SF_OK, and wake the waiters. Does nothing if
 * @cntr is NULL. The caller holds the domain's lock.
 */
static inline void sf_cntr_increment(struct sf_cntr *cntr, enum sf_err err)
{
	if (!cntr)
		return;
	++*(err ? &cntr->errors : &cntr->value);
	sf_domain_notify_waiters(cntr->domain);
}

#endif
