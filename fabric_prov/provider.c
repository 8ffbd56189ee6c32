/* The provider's entry point and its settings. */
#include "fabric_prov/info.h"
#include "fabric_prov/objects.h"

/*
 * libfabric skips a provider that claims an older API than the program requests, and programs
 * request the version of their headers. Minor versions are compatible, so the provider claims every
 * minor version of API 2.
 */
#define NEWEST_API FI_VERSION(2, UINT16_MAX)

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
	sf_provider.fabric = sf_fabric_open;
	sf_provider.fi_version = MIN(fi_version(), NEWEST_API);
	read_setting("device", FI_PARAM_STRING, &sf_settings.device,
		     "The only verbs device to offer, or DEVICE:PORT (default: every active port)");
	read_setting("fabric", FI_PARAM_STRING, &sf_settings.fabric,
		     "One fabric name for all ports, which says that they reach each other "
		     "(default: a name for each network)");
	read_setting("gid_index", FI_PARAM_INT, &sf_settings.gid_index,
		     "The GID to use (default: the first of RoCEv2 that is IPv4, or else routable "
		     "IPv6, or else link-local; or else 0)");
	read_setting("pkey", FI_PARAM_INT, &sf_settings.pkey,
		     "The InfiniBand partition to use (default: that of the first full member)");
	read_setting("service_level", FI_PARAM_INT, &sf_settings.service_level,
		     "The service level, from 0 to 15 (default: the top three bits of the DSCP in "
		     "tclass)");
	read_setting(
		"traffic_class", FI_PARAM_INT, &sf_settings.traffic_class,
		"The GRH's traffic class, from 0 to 255 (default: four times the DSCP in tclass)");
	read_setting("strict_hints", FI_PARAM_BOOL, &sf_settings.strict_hints,
		     "Turn remote CQ data off unless the hints ask for it or for FI_RMA_EVENT, "
		     "and refuse to wait on a counter without a wait object (default: no)");
	read_setting("connect_timeout", FI_PARAM_INT, &sf_settings.connect_timeout_s,
		     "Seconds to wait for a peer's first answer (default: 20)");
	read_setting("peer_timeout", FI_PARAM_INT, &sf_settings.peer_timeout_s,
		     "Seconds to try to connect again before a peer fails (default: 30)");
	read_setting("rdma", FI_PARAM_BOOL, &sf_settings.rdma,
		     "Move large transfers by RDMA read, not by copies and sends (default: yes)");
	read_setting("mr_cache", FI_PARAM_BOOL, &sf_settings.mr_cache,
		     "Register large buffers with on-demand paging, and cache those registrations "
		     "(default: no)");
	return &sf_provider;
}
