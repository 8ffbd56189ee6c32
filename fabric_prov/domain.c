/* Opening and closing a domain, which owns a verbs context, a PD and a progress thread. */
#include "fabric_prov/calls/calls.h"
#include "fabric_prov/common/limits.h"
#include "fabric_prov/objects.h"
#include "fabric_prov/protocol/progress.h"

void sf_domain_add_object(struct sf_domain *domain)
{
	sf_lock(domain);
	domain->refcount++;
	sf_unlock(domain);
}

int sf_domain_remove_object(struct sf_domain *domain, const unsigned *refcount, const char *what)
{
	sf_lock(domain);

	unsigned count = *refcount;

	domain->refcount -= !count;
	sf_unlock(domain);
	return count ? sf_warn_error(FI_EBUSY, "the %s is still bound %u times", what, count) : 0;
}

static void destroy_domain(struct sf_domain *domain)
{
	sf_mr_cache_close(domain);
	if (domain->channel)
		ibv_destroy_comp_channel(domain->channel);
	if (domain->pd)
		sf_warn_if(ibv_dealloc_pd(domain->pd), "deallocate the PD");
	if (domain->verbs)
		ibv_close_device(domain->verbs);
	pthread_cond_destroy(&domain->changed);
	pthread_mutex_destroy(&domain->lock);
	free(domain);
}

static int close_domain(struct fid *fid)
{
	struct sf_domain *domain = (struct sf_domain *)fid;

	if (domain->refcount)
		return sf_warn_error(FI_EBUSY, "%u objects of the domain are still open",
				     domain->refcount);
	sf_progress_stop(domain);
	domain->fabric->refcount--;
	destroy_domain(domain);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_domain, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = sf_av_open,
	.cq_open = sf_cq_open,
	.endpoint = sf_endpoint_open,
	.scalable_ep = sf_scalable_open,
	.cntr_open = sf_cntr_open,
	.poll_open = SF_ENOSYS,
	.stx_ctx = SF_ENOSYS,
	.srx_ctx = SF_ENOSYS,
	.query_atomic = sf_query_atomic,
	.query_collective = SF_ENOSYS,
	.endpoint2 = SF_ENOSYS,
};

/*
 * Return the device called @name, or the first device if @name is NULL. Returns NULL if none fits.
 */
static const struct sf_device *find_device(const char *name)
{
	size_t count;
	const struct sf_device *devices = sf_devices(&count);

	for (size_t i = 0; i < count; i++)
		if (!name || !strcmp(name, devices[i].name))
			return &devices[i];
	return NULL;
}

static int open_resources(struct sf_domain *domain)
{
	domain->verbs = sf_device_open(domain->device);
	domain->pd = domain->verbs ? ibv_alloc_pd(domain->verbs) : NULL;
	domain->channel = domain->pd ? ibv_create_comp_channel(domain->verbs) : NULL;
	if (!domain->channel)
		return sf_warn_error(FI_ENODEV, "cannot use %s: %s", domain->device->name,
				     strerror(errno));
	return sf_progress_start(domain);
}

int sf_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		   void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
	const struct sf_device *device = attr ? find_device(attr->name) : NULL;

	if (!device)
		return sf_warn_error(FI_EINVAL, "domain_attr names no usable device");

	struct sf_domain *domain = malloc(sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	*domain = (struct sf_domain){
		.fid = { { FI_CLASS_DOMAIN, context, &fid_ops }, &domain_ops, &sf_mr_ops },
		.fabric = (struct sf_fabric *)fabric,
		.device = device,
		.av_type = attr->av_type,
		.virtual_addresses = attr->mr_mode & (SF_MR_BASIC | FI_MR_VIRT_ADDR),
		.provider_keys = attr->mr_mode & (SF_MR_BASIC | FI_MR_PROV_KEY),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	sf_list_init(&domain->endpoints);
	sf_list_init(&domain->ahs);
	sf_cond_init(&domain->changed);

	int error = open_resources(domain);

	if (error) {
		destroy_domain(domain);
		return error;
	}
	domain->fabric->refcount++;
	*out = &domain->fid;
	return 0;
}
