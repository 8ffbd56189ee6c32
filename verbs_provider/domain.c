/* The verbs of protection, thread and parent domains, and of address handles. */
#include "softnic/device/arp.h"
#include "verbs_provider/objects.h"

/* IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC, which older headers lack. */
enum {
	ALLOW_CC_UNPROTECTED_ALLOC = 1 << 2
};

/* Return the errno with which the library of @nic refuses a comp_mask that it does not know. */
static int unknown_mask_errno(const struct sn_nic *nic)
{
	return sn_profile_follows_efa(nic->profile) ? EOPNOTSUPP : EINVAL;
}

static int destroy_pd(struct sn_object *object)
{
	struct sn_verbs_pd *pd = sn_container_of(object, struct sn_verbs_pd, object);
	bool is_parent = sn_parent_domain_of(&pd->ibv);

	if (object->needed_by)
		return sn_refuse(pd->core->nic, EBUSY, "ibv_dealloc_pd: it still has %u %s%s",
				 object->needed_by, is_parent ? "queue" : "parent domain",
				 sn_plural_s(object->needed_by));
	return is_parent ? 0 : sn_pd_free(pd->core);
}

struct ibv_pd *sn_verbs_alloc_pd(struct ibv_context *context)
{
	struct sn_verbs_pd *pd = sn_object_begin(context, sizeof(*pd), SN_CALL_ALLOC_PD);

	if (!pd)
		return NULL;
	pd->core = &pd->own;
	pd->object.public_handle = &pd->ibv.handle;
	return sn_object_finish(context, pd, &pd->object, destroy_pd,
				sn_pd_init(pd->core, &sn_device_of(context)->nic));
}

int sn_verbs_dealloc_pd(struct ibv_pd *pd)
{
	return sn_object_destroy(pd->context, &((struct sn_verbs_pd *)pd)->object,
				 SN_CALL_DEALLOC_PD);
}

static int destroy_td(struct sn_object *object)
{
	struct ibv_td *td = &sn_container_of(object, struct sn_verbs_td, object)->ibv;

	if (object->needed_by)
		return sn_refuse(&sn_device_of(td->context)->nic, EBUSY,
				 "ibv_dealloc_td: it still has %u parent domain%s",
				 object->needed_by, sn_plural_s(object->needed_by));
	return 0;
}

/*
 * A thread domain allows a provider to skip locks. softnic cannot, because its locks also exclude
 * the background thread.
 */
struct ibv_td *sn_verbs_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct sn_verbs_td *td = sn_object_begin(context, sizeof(*td), SN_CALL_ALLOC_TD);
	struct sn_nic *nic = &sn_device_of(context)->nic;
	int err = 0;

	if (!td)
		return NULL;
	td->ibv.context = context;
	if (attr->comp_mask)
		err = sn_refuse(nic, unknown_mask_errno(nic),
				"ibv_alloc_td: comp_mask is %#x; it must be 0", attr->comp_mask);
	return sn_object_finish(context, td, &td->object, destroy_td, err);
}

int sn_verbs_dealloc_td(struct ibv_td *td)
{
	return sn_object_destroy(td->context, &((struct sn_verbs_td *)td)->object,
				 SN_CALL_DEALLOC_TD);
}

/*
 * The allocators in @attr are for queue buffers that hardware accesses. softnic has no such
 * buffers, so it never calls them.
 */
static int init_parent_domain(struct sn_verbs_pd *parent, struct ibv_context *context,
			      const struct ibv_parent_domain_init_attr *attr)
{
	struct sn_nic *nic = &sn_device_of(context)->nic;
	bool is_efa = sn_profile_follows_efa(nic->profile);
	uint32_t known = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

	if (!is_efa)
		known |= IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | ALLOW_CC_UNPROTECTED_ALLOC;
	if (!attr->pd || attr->pd->context != context || (attr->td && attr->td->context != context))
		return sn_refuse(nic, EINVAL,
				 "ibv_alloc_parent_domain: it needs a pd, and pd and td must "
				 "belong to the same context as the call");
	if (attr->comp_mask & ~known)
		return sn_refuse(
			nic, unknown_mask_errno(nic),
			"ibv_alloc_parent_domain: comp_mask has unknown flags for this device, %#x",
			attr->comp_mask & ~known);
	if (is_efa && sn_parent_domain_of(attr->pd))
		return sn_refuse(nic, EINVAL,
				 "ibv_alloc_parent_domain: pd is itself a parent domain, which the "
				 "device does not allow");
	parent->ibv = (struct ibv_pd){ .context = context, .handle = attr->pd->handle };
	parent->core = sn_pd_of(attr->pd);
	parent->object.needs[0] = &((struct sn_verbs_pd *)attr->pd)->object;
	parent->object.needs[1] = attr->td ? &((struct sn_verbs_td *)attr->td)->object : NULL;
	return 0;
}

struct ibv_pd *sn_verbs_alloc_parent_domain(struct ibv_context *context,
					    struct ibv_parent_domain_init_attr *attr)
{
	struct sn_verbs_pd *parent =
		sn_object_begin(context, sizeof(*parent), SN_CALL_ALLOC_PARENT_DOMAIN);

	if (!parent)
		return NULL;
	return sn_object_finish(context, parent, &parent->object, destroy_pd,
				init_parent_domain(parent, context, attr));
}

static int destroy_ah(struct sn_object *object)
{
	sn_ah_free(&sn_container_of(object, struct sn_verbs_ah, object)->core);
	return 0;
}

struct ibv_ah *sn_verbs_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct sn_verbs_ah *ah = sn_object_begin(pd->context, sizeof(*ah), SN_CALL_CREATE_AH);

	if (!ah)
		return NULL;

	int err = sn_device_resolve_path(sn_device_of(pd->context), attr, true);

	if (!err)
		err = sn_object_resume(pd->context, SN_CALL_CREATE_AH);
	if (!err)
		err = sn_ah_init(&ah->core, sn_pd_of(pd), attr);
	ah->object.public_handle = &ah->ibv.handle;
	return sn_object_finish(pd->context, ah, &ah->object, destroy_ah, err);
}

int sn_verbs_destroy_ah(struct ibv_ah *ah)
{
	return sn_object_destroy(ah->context, &((struct sn_verbs_ah *)ah)->object,
				 SN_CALL_DESTROY_AH);
}
