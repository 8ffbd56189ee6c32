/* What the verbs that register an MR have in common. The caller holds the device's lock. */
#ifndef VERBS_PROVIDER_REGION_H
#define VERBS_PROVIDER_REGION_H

#include "verbs_provider/objects.h"

/* Register @region in @pd as the zeroed @mr, and fill in what the program sees. Returns 0 or an
 * errno. */
int sn_region_init(struct sn_verbs_mr *mr, struct ibv_pd *pd, const struct sn_mr *region);

/* Deregister the MR whose object is @object. Returns 0, or EBUSY while an MW is bound to it. */
int sn_region_destroy(struct sn_object *object);

#endif
