/* A memory region. Its two keys are random, and never equal. */
#ifndef SOFTNIC_OBJECTS_MR_H
#define SOFTNIC_OBJECTS_MR_H

#include "softnic/objects/pd.h"

/* The top 24 bits of a key find its region, as on hardware; the low 8 only have to match. */
enum {
	SN_KEY_INDEX_SHIFT = 8
};

struct sn_mr {
	struct sn_pd *pd;
	uint8_t *addr;
	uint64_t len_bytes;
	uint64_t iova; /* the address that work requests use for @addr */
	unsigned int access;
	bool populated; /* by sn_mr_populate() */
	uint32_t lkey;
	uint32_t rkey;
};

/*
 * Fault the pages in, as pinning would. That takes seconds for a large region, so it needs no lock.
 * sn_mr_init() does it unless it has succeeded.
 */
void sn_mr_populate(struct sn_mr *mr);

/* Register @mr, in which the caller has set all but the keys. Returns 0 or an errno. */
int sn_mr_init(struct sn_mr *mr);
void sn_mr_free(struct sn_mr *mr);

#endif
