/* Which registrations and re-registrations the kernel and the profile's driver accept. */
#ifndef SOFTNIC_CORE_OBJECTS_MR_RULES_H
#define SOFTNIC_CORE_OBJECTS_MR_RULES_H

#include "softnic/core/objects/mr.h"

/*
 * Check the access flags and the range of @mr for @verb, but not its pages. If the MR is
 * zero-based, set its iova to 0. Returns 0, EINVAL or EOPNOTSUPP.
 */
int sn_mr_validate(struct sn_mr *mr, const char *verb);

/*
 * Check that ibv_rereg_mr() may turn @mr into @changed, and do for @changed what sn_mr_validate()
 * does. @moves says that the program has given a range. Returns 0, EINVAL, EOPNOTSUPP or EACCES.
 */
int sn_mr_validate_change(const struct sn_mr *mr, struct sn_mr *changed, bool moves);

/* Return whether the driver would make that change with a new MR, which has new keys. */
bool sn_mr_is_replaced(const struct sn_mr *mr, const struct sn_mr *changed, bool moves);

/* Return how many pages @mr touches. Its range must not run past the last address. */
uint64_t sn_mr_page_count(const struct sn_mr *mr);

#endif
