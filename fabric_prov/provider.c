/* The provider's entry point and its settings. */
#include <stdio.h>

#include "fabric_prov/info.h"
#include "fabric_prov/objects.h"

/*
 * libfabric skips a provider that claims an older API than the program requests, and programs
 * request the version of their headers. Minor versions are compatible, so the provider claims every
 * minor version of API 2.
 */
#define NEWEST_API FI_VERSION(2, UINT16_MAX)

#define MAX_SERVICE_LEVEL 15

/* This says what is wrong with a setting, or is empty. */
static char complaint[160];

static void read_setting(const char *name, enum fi_param_type type, void *value, const char *help)
{
	fi_param_define(&sf_provider, name, type, "%s", help);
	fi_param_get(&sf_provider, name, value);
}

/* An empty variable counts as one that is not set. */
static void read_text(const char *name, char **value, const char *help)
{
	read_setting(name, FI_PARAM_STRING, value, help);
	if (*value && !**value)
		*value = NULL;
}

/* libfabric would read any text that is no number as 0, which is a valid value of most settings. */
static void read_number(const char *name, int *value, int max, const char *help)
{
	char variable[64], *end;

	fi_param_define(&sf_provider, name, FI_PARAM_INT, "%s", help);
	snprintf(variable, sizeof(variable), "FI_SOFTNIC_%s", name);
	for (char *letter = variable; *letter; letter++)
		*letter = *letter >= 'a' ? *letter - 'a' + 'A' : *letter;

	const char *text = getenv(variable);

	if (!text || !*text)
		return;

	long number = strtol(text, &end, 0);

	if (*end || number < 0 || number > max)
		snprintf(complaint, sizeof(complaint),
			 "%s is '%.32s', which is not a number from 0 to %d", variable, text, max);
	else
		*value = number;
}

static void read_settings(void)
{
	complaint[0] = '\0';
	read_text("device", &sf_settings.device,
		  "The only verbs device to offer, or DEVICE:PORT (default: every active port)");
	read_text("fabric", &sf_settings.fabric,
		  "One fabric name for all ports, which says that they reach each other "
		  "(default: a name for each network)");
	read_number("gid_index", &sf_settings.gid_index, UINT8_MAX - 1,
		    "The GID to use (default: the first of RoCEv2 that is IPv4, or else routable "
		    "IPv6, or else link-local; or else 0)");
	read_number("pkey", &sf_settings.pkey, UINT16_MAX,
		    "The InfiniBand partition to use (default: that of the first full member)");
	read_number("service_level", &sf_settings.service_level, MAX_SERVICE_LEVEL,
		    "The service level, from 0 to 15 (default: the top three bits of the DSCP in "
		    "tclass)");
	read_number(
		"traffic_class", &sf_settings.traffic_class, UINT8_MAX,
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
}

/* A mistaken setting must not put a job's traffic in another partition or class. */
static int refuse_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
			  const struct fi_info *hints, struct fi_info **info)
{
	return sf_warn_error(FI_ENODATA, "%s", complaint);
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
	/* libfabric may find this file in several ways, and would list the provider for each. */
	if (sf_provider.getinfo)
		return NULL;
	sf_provider.cleanup = allow_registering_again;
	sf_provider.fabric = sf_fabric_open;
	sf_provider.fi_version = MIN(fi_version(), NEWEST_API);
	read_settings();
	sf_provider.getinfo = complaint[0] ? refuse_getinfo : sf_getinfo;
	return &sf_provider;
}
