/*
 * The table of names in an address vector. An fi_addr_t is an index into it, for FI_AV_MAP as well
 * as for FI_AV_TABLE. A domain of socket addresses has service addresses in place of names. The
 * caller of each function holds the domain's lock.
 */
#ifndef FABRIC_PROV_COMMON_AV_TABLE_H
#define FABRIC_PROV_COMMON_AV_TABLE_H

#include "fabric_prov/common/domain.h"

struct sf_av {
	struct fid_av fid;
	struct sf_domain *domain;
	unsigned refcount;     /* It counts the bound endpoints. */
	int rx_ctx_bits;       /* This many top bits of an address select a receive context. */
	struct sf_name *names; /* A slot with neither qpn nor port is free. */
	size_t count, capacity, first_free;
	uint64_t generation; /* It grows with every insertion and removal. */
};

/*
 * Return the name at @addr, or NULL if @addr is not in @av. The pointer is valid until the next
 * insertion or removal.
 */
const struct sf_name *sf_av_lookup(const struct sf_av *av, fi_addr_t addr);

/* Search all of @av for @name. Returns its lowest address, or FI_ADDR_NOTAVAIL. */
fi_addr_t sf_av_find(const struct sf_av *av, const struct sf_name *name);

/*
 * Add @name, which has a qpn or a port, at the lowest free index of @av, and store that index in
 * @addr. Returns 0 or -FI_ENOMEM.
 */
int sf_av_add(struct sf_av *av, const struct sf_name *name, fi_addr_t *addr);

/* Remove the name at @addr, which must be in @av. */
void sf_av_remove(struct sf_av *av, fi_addr_t addr);

#endif
