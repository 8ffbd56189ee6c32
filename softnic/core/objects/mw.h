/*
 * A memory window: remote access to part of an MR, under a key and rights of its own. One of type 2
 * serves only the QP that bound it, which is the specification's type 2B.
 */
#ifndef SOFTNIC_CORE_OBJECTS_MW_H
#define SOFTNIC_CORE_OBJECTS_MW_H

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/wq.h"

struct sn_mw {
	struct sn_mr view; /* what its rkey opens; it has no lkey */
	enum ibv_mw_type type;
	struct sn_mr *mr; /* NULL while it is not bound */
	uint32_t qpn;	  /* that bound it */
};

/* Returns 0 or an errno. */
int sn_mw_init(struct sn_mw *mw, struct sn_pd *pd, enum ibv_mw_type type);
void sn_mw_free(struct sn_mw *mw);
void sn_mw_unbind(struct sn_mw *mw);

/* The rest act for the QP @qpn of @pd. They return true, or false with the cause. */
bool sn_mw_bind(const struct sn_pd *pd, uint32_t qpn, const struct sn_bind *bind,
		struct sn_why *why);
bool sn_mw_may_invalidate(const struct sn_pd *pd, uint32_t qpn, uint32_t key, struct sn_why *why);

/* Whether @key opens the window of @view, whatever the range and the right. */
bool sn_mw_admits(const struct sn_mr *view, uint32_t qpn, uint32_t key, struct sn_why *why);

/* sn_mw_may_invalidate() must have allowed it. */
void sn_mw_invalidate(const struct sn_pd *pd, uint32_t key);

#endif
