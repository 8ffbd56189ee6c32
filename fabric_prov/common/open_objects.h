/*
 * The fabrics and domains that the process has open, which fi_getinfo() reports and which a fork
 * must not share. These functions take a lock of their own.
 */
#ifndef FABRIC_PROV_COMMON_OPEN_OBJECTS_H
#define FABRIC_PROV_COMMON_OPEN_OBJECTS_H

#include "fabric_prov/common/domain.h"

/* Add @fabric to the open ones. In a forked child, it then has is_inherited set. */
void sf_open_objects_add_fabric(struct sf_fabric *fabric);

/* Add @domain to the open ones. In a forked child, it then has is_inherited set. */
void sf_open_objects_add_domain(struct sf_domain *domain);

/* Remove the fabric or domain that has @node. */
void sf_open_objects_remove(struct sf_list *node);

/*
 * Return the open fabric of @device. That is @wanted, unless it is NULL, and otherwise the first
 * such fabric. Returns NULL if there is none.
 */
struct fid_fabric *sf_open_fabric_of(const struct sf_device *device,
				     const struct fid_fabric *wanted);

/* Return the open domain of @device, in the same way. */
struct fid_domain *sf_open_domain_of(const struct sf_device *device,
				     const struct fid_domain *wanted);

/*
 * Call @visit for each open domain but @own, with that domain's lock held. The caller holds the
 * lock of @own, so a domain that stays locked for 100 ms is left out. Returns whether any call has
 * returned true.
 */
bool sf_visit_other_domains(const struct sf_domain *own, bool (*visit)(struct sf_domain *domain));

#endif
