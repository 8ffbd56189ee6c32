/* The options of `softnic run`. They reach each process as environment variables. */
#ifndef SOFTNIC_HOST_SETTINGS_H
#define SOFTNIC_HOST_SETTINGS_H

#include <limits.h>
#include <net/if.h>

#include "softnic/core/profile.h"
#include "softnic/host/names.h"
#include "softnic/host/run_key.h"
#include "softnic/util/log.h"
#include "wire/packet.h"

#define SN_FINDINGS_VARIABLE "SOFTNIC_FINDINGS"

enum sn_io_choice {
	SN_IO_AUTO,
	SN_IO_URING,
	SN_IO_SOCKETS
};
enum sn_link_choice {
	SN_LINK_AUTO,
	SN_LINK_UDP
};

/* But for @min_timeout_ns, a default is 0. An empty string is an option that was not given. */
struct sn_settings {
	char netdevs[SN_MAX_DEVICES][IF_NAMESIZE];
	unsigned int netdev_count;
	unsigned int devices;
	uint16_t port;
	enum sn_io_choice io;
	enum sn_link_choice link;
	const struct sn_profile *profile; /* NULL for the default */
	const char *faults; /* the text that netem/rule.h parses, valid until setenv(); or NULL */
	uint64_t seed;
	bool check;
	uint64_t min_timeout_ns;
	bool quiet;
	bool verbose;
	char log[PATH_MAX];
	char pcap[PATH_MAX];
	char findings[PATH_MAX];   /* no option: softnic run --check sets it */
	struct sn_run_key run_key; /* no option: softnic run sets it */
};

struct sn_option {
	const char *name;
	const char *variable;
	const char *value_name; /* NULL for a flag, whose variable is 1 or 0 */
	const char *help;
	/* Returns NULL, or what the value should have been. */
	const char *(*parse)(struct sn_settings *settings, const char *value);
	char separator; /* between the values of an option that may be repeated; or 0 */
};

enum {
	SN_OPTION_COUNT = 14
};

extern const struct sn_option sn_options[SN_OPTION_COUNT];

/* Read every variable. A bad one keeps its default, and makes this return false with the cause. */
bool sn_settings_load(struct sn_settings *settings, struct sn_why *why);

static inline const struct sn_profile *sn_settings_profile(const struct sn_settings *settings)
{
	return settings->profile ? settings->profile : &sn_default_profile;
}

/* How many devices each process has, from 1 to SN_MAX_DEVICES. */
static inline unsigned int sn_settings_device_count(const struct sn_settings *settings)
{
	return sn_max(sn_max(settings->devices, settings->netdev_count), 1);
}

static inline uint16_t sn_settings_port(const struct sn_settings *settings)
{
	return settings->port ? settings->port : SN_ROCE_PORT;
}

static inline enum sn_verbosity sn_settings_verbosity(const struct sn_settings *settings)
{
	if (settings->verbose)
		return SN_VERBOSE;
	return settings->quiet ? SN_QUIET : SN_NORMAL;
}

#endif
