/* The provider's entry point, its settings, and opening a fabric. */
#include "fabric_prov/info.h"
#include "fabric_prov/objects.h"

/*
 * libfabric skips a provider that claims an older API than the program requests, and programs
 * request the version of their headers. Minor versions are compatible, so the provider claims every
 * minor version of API 2.
 */
#define NEWEST_API FI_VERSION(2, UINT16_MAX)

static int close_fabric(struct fid *fid)
{
	struct sf_fabric *fabric = (struct sf_fabric *)fid;

	if (fabric->refcount)
		return sf_warn_error(FI_EBUSY, "the fabric still has a domain or an event queue");
	free(fabric);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_fabric, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = sf_domain_open,
	.passive_ep = SF_ENOSYS,
	.eq_open = sf_eq_open,
	.wait_open = SF_ENOSYS,
	.trywait = sf_trywait,
	.domain2 = SF_ENOSYS,
};

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct sf_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fid_ops };
	fabric->fid.ops = &fabric_ops;
	*out = &fabric->fid;
	return 0;
}

static void read_setting(const char *name, enum fi_param_type type, void *value, const char *help)
{
	fi_param_define(&sf_provider, name, type, "%s", help);
	fi_param_get(&sf_provider, name, value);
}

/* The provider stays loaded even if libfabric is unloaded. */
static void allow_registering_again(void)
{
	sf_provider.getinfo = NULL;
}

/* libfabric calls this function when it loads the provider. It is the only exported symbol. */
__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	/* libfabric may find this file in more than one way, and would list the provider for each.
	 */
	if (sf_provider.getinfo)
		return NULL;
	sf_provider.getinfo = sf_getinfo;
	sf_provider.cleanup = allow_registering_again;
	sf_provider.fabric = open_fabric;
	sf_provider.fi_version = MIN(fi_version(), NEWEST_API);
	read_setting("device", FI_PARAM_STRING, &sf_settings.device,
		     "The only verbs device to offer (default: all that have an active port)");
	read_setting("gid_index", FI_PARAM_INT, &sf_settings.gid_index,
		     "The GID to use (default: the first of RoCEv2 and IPv4, or else 0)");
	read_setting("strict_hints", FI_PARAM_BOOL, &sf_settings.strict_hints,
		     "Turn remote CQ data off unless the hints ask for it or for FI_RMA_EVENT, "
		     "and refuse to wait on a counter without a wait object (default: no)");
	read_setting("connect_timeout", FI_PARAM_INT, &sf_settings.connect_timeout_s,
		     "Seconds to wait for a peer's first answer (default: 20)");
	read_setting("rdma", FI_PARAM_BOOL, &sf_settings.rdma,
		     "Move large transfers by RDMA read, not by copies and sends (default: yes)");
	read_setting("mr_cache", FI_PARAM_BOOL, &sf_settings.mr_cache,
		     "Cache the registrations of large buffers, if the device has on-demand paging "
		     "(default: yes)");
	return &sf_provider;
}
