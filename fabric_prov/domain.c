/* Opening and closing a domain, which owns a verbs context, a PD and a progress thread. */
#include "fabric_prov/calls/calls.h"
#include "fabric_prov/common/open_objects.h"
#include "fabric_prov/common/worker.h"
#include "fabric_prov/objects.h"
#include "fabric_prov/protocol/progress.h"
#include "fabric_prov/protocol/protocol.h"

void sf_domain_add_object(struct sf_domain *domain)
{
	sf_lock(domain);
	domain->refcount++;
	sf_unlock(domain);
}

int sf_domain_remove_object(struct sf_domain *domain, const unsigned *refcount, const char *what)
{
	sf_lock(domain);

	unsigned count = domain->is_inherited ? 0 : *refcount;

	domain->refcount -= !count;
	sf_unlock(domain);
	return count ? sf_warn_error(FI_EBUSY, "the %s is still bound %u time%s", what, count,
				     sf_plural_s(count))
		     : 0;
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
	free(domain->device);
	free(domain);
}

/* Only the links that FI_EP_MSG endpoints have shared are left. */
static void close_links(struct sf_domain *domain)
{
	sf_lock(domain);
	while (!sf_list_empty(&domain->links))
		sf_endpoints_free(SF_CONTAINER_OF(domain->links.next, struct sf_link, node));
	sf_workers_await(domain, &domain->worker_count);
	sf_unlock(domain);
}

static int close_domain(struct fid *fid)
{
	struct sf_domain *domain = (struct sf_domain *)fid;

	if (domain->is_inherited)
		return 0;
	if (domain->refcount)
		return sf_warn_error(FI_EBUSY, "%u %s still open", domain->refcount,
				     sf_plural(domain->refcount, "object of the domain is",
					       "objects of the domain are"));
	sf_open_objects_remove(&domain->node);
	sf_progress_stop(domain);
	close_links(domain);
	sf_eq_unbind(domain->eq, fid);
	domain->fabric->refcount--;
	destroy_domain(domain);
	return 0;
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sf_domain *domain = (struct sf_domain *)fid;

	if (flags)
		return sf_warn_error(FI_ENOSYS, "memory cannot be registered asynchronously");
	if (!other || other->fclass != FI_CLASS_EQ || domain->eq)
		return sf_warn_error(FI_EINVAL, "a domain binds only one event queue");
	sf_lock(domain);
	domain->eq = (struct sf_eq *)other;
	domain->eq->refcount++;
	sf_unlock(domain);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_domain, bind_domain, SF_ENOSYS);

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
 * Before Linux 5.12, a fork may leave pinned pages to the child, and the device would then read or
 * write those. RDMAV_FORK_SAFE=1 has libibverbs keep such pages out of the child.
 */
static bool is_fork_safe(void)
{
	if (ibv_is_fork_initialized() != IBV_FORK_DISABLED)
		return true;
	sf_warn("large transfers are copied, because a fork is not safe for registered memory on "
		"this kernel; RDMAV_FORK_SAFE=1 allows RDMA");
	return false;
}

static int open_resources(struct sf_domain *domain, const char *name)
{
	domain->device = malloc(sizeof(*domain->device));
	if (!domain->device)
		return -FI_ENOMEM;
	if (!sf_device_find(name, domain->device))
		return sf_warn_error(FI_EINVAL, "domain_attr names no usable device");
	domain->verbs = sf_device_open(domain->device);
	domain->pd = domain->verbs ? ibv_alloc_pd(domain->verbs) : NULL;
	domain->channel = domain->pd ? ibv_create_comp_channel(domain->verbs) : NULL;
	if (!domain->channel)
		return sf_warn_error(FI_ENODEV, "cannot use %s: %s", domain->device->name,
				     strerror(errno));
	domain->can_pin_buffers = is_fork_safe();
	return sf_progress_start(domain);
}

int sf_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		   void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;

	if (!attr)
		return sf_warn_error(FI_EINVAL, "domain_attr is NULL");

	struct sf_domain *domain = malloc(sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	*domain = (struct sf_domain){
		.fid = { { FI_CLASS_DOMAIN, context, &fid_ops }, &domain_ops, &sf_mr_ops },
		.fabric = (struct sf_fabric *)fabric,
		.addr_format = info->addr_format,
		.tclass = attr->tclass,
		.av_type = attr->av_type,
		.virtual_addresses = attr->mr_mode & (SF_MR_BASIC | FI_MR_VIRT_ADDR),
		.provider_keys = attr->mr_mode & (SF_MR_BASIC | FI_MR_PROV_KEY),
		.regions_stay_mapped = attr->mr_mode & (SF_MR_BASIC | FI_MR_ALLOCATED),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	sf_list_init(&domain->endpoints);
	sf_list_init(&domain->links);
	sf_list_init(&domain->pinned_regions);
	sf_list_init(&domain->odp_cache);
	sf_list_init(&domain->jobs);
	sf_cond_init(&domain->changed);

	int error = open_resources(domain, attr->name);

	if (error) {
		destroy_domain(domain);
		return error;
	}
	domain->fabric->refcount++;
	sf_open_objects_add_domain(domain);
	*out = &domain->fid;
	return 0;
}
