/* Opening and closing a fabric. */
#include <stdio.h>

#include "fabric_prov/common/open_objects.h"
#include "fabric_prov/handles.h"
#include "fabric_prov/objects.h"

static int close_fabric(struct fid *fid)
{
	struct sf_fabric *fabric = (struct sf_fabric *)fid;

	if (fabric->is_inherited)
		return 0;
	if (fabric->refcount)
		return sf_warn_error(
			FI_EBUSY,
			"the fabric still has a domain, an event queue or a passive endpoint");
	sf_requests_close_all(fabric);
	sf_open_objects_remove(&fabric->node);
	free(fabric);
	return 0;
}

static int trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int error = 0;

	for (int i = 0; i < count && !error; i++)
		if (fids[i]->fclass == FI_CLASS_CQ)
			error = sf_cq_trywait(fids[i]);
		else if (fids[i]->fclass == FI_CLASS_EQ)
			error = sf_eq_trywait(fids[i]);
		else
			error = sf_warn_error(FI_EINVAL,
					      "fi_trywait takes only CQs and event queues");
	return error;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_fabric, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = sf_domain_open,
	.passive_ep = sf_passive_open,
	.eq_open = sf_eq_open,
	.wait_open = SF_ENOSYS,
	.trywait = trywait,
	.domain2 = SF_ENOSYS,
};

int sf_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct sf_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fid_ops };
	fabric->fid.ops = &fabric_ops;
	snprintf(fabric->name, sizeof(fabric->name), "%s", attr->name ?: "");
	sf_open_objects_add_fabric(fabric);
	*out = &fabric->fid;
	return 0;
}
