/*
 * A memory window (MW) gives remote access to part of an MR, with a key and rights of its own. An
 * MW of type 2 serves only the QP that bound it, which is the specification's type 2B.
 */
#ifndef SOFTNIC_CORE_OBJECTS_MW_H
#define SOFTNIC_CORE_OBJECTS_MW_H

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/wq.h"

struct sn_mw {
	struct sn_mr view; /* the range and rights of its rkey; it has no lkey */
	enum ibv_mw_type type;
	struct sn_mr *mr; /* NULL while it is not bound */
	uint32_t qpn;	  /* the QP that bound it */
};

/* Create the unbound @mw in @pd. Returns 0, EINVAL for a bad @type, EOPNOTSUPP or ENOMEM. */
int sn_mw_init(struct sn_mw *mw, struct sn_pd *pd, enum ibv_mw_type type);

/* Unbind and destroy @mw. */
void sn_mw_free(struct sn_mw *mw);

/* Unbind @mw from its MR, if it is bound. Its rkey then gives no access. */
void sn_mw_unbind(struct sn_mw *mw);

/*
 * Carry out @bind for the QP @qpn of @pd. A length of 0 unbinds an MW of type 1. Returns false,
 * with the cause in @why and nothing changed, if the bind is not allowed.
 */
bool sn_mw_bind(const struct sn_pd *pd, uint32_t qpn, const struct sn_bind *bind,
		struct sn_why *why);

/* Return whether the QP @qpn of @pd may invalidate @key. If not, the cause is in @why. */
bool sn_mw_may_invalidate(const struct sn_pd *pd, uint32_t qpn, uint32_t key, struct sn_why *why);

/*
 * Return whether the MW of @view is bound, and accepts @key at the QP @qpn. If not, the cause is in
 * @why. The caller checks the range and the rights.
 */
bool sn_mw_admits(const struct sn_mr *view, uint32_t qpn, uint32_t key, struct sn_why *why);

/* Unbind the MW that has @key. sn_mw_may_invalidate() must have allowed that. */
void sn_mw_invalidate(const struct sn_pd *pd, uint32_t key);

#endif
