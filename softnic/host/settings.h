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
#define SN_TOTALS_VARIABLE "SOFTNIC_TOTALS"
/* --fault sets this to the time of CLOCK_MONOTONIC in nanoseconds, a comma and its rules. */
#define SN_FAULT_STAMP_VARIABLE "SOFTNIC_FAULT_STAMP"

/* Why --io uring is refused if configure has left that back end out. */
#define SN_WITHOUT_LIBURING                                                                  \
	"this softnic was built without its io_uring back end, which needs liburing 2.3 or " \
	"later; use --io auto or --io sockets"

enum sn_io_choice {
	SN_IO_AUTO,
	SN_IO_URING,
	SN_IO_SOCKETS
};
enum sn_link_choice {
	SN_LINK_AUTO,
	SN_LINK_UDP
};
enum sn_middleware {
	SN_MIDDLEWARE_NONE,
	SN_MIDDLEWARE_UCX,
	SN_MIDDLEWARE_VERBS,
	SN_MIDDLEWARE_SOFTNIC
};

/* An option that was not given is 0, NULL or empty here, except for @min_timeout_ns. */
struct sn_settings {
	char netdevs[SN_MAX_DEVICES][IF_NAMESIZE];
	unsigned int netdev_count;
	unsigned int devices;
	uint16_t port;
	enum sn_io_choice io;
	enum sn_link_choice link;
	enum sn_middleware middleware;
	const struct sn_profile *profile; /* It is NULL for the default profile. */
	uint16_t pkeys[SN_MAX_PKEYS];
	bool is_grh_required;
	/* The text that netem/rule.h parses, or NULL. It is valid until setenv(). */
	const char *faults;
	uint64_t faults_given_ns; /* When --fault gave @faults, or 0 if it did not. */
	/* The text that netem/network_spec.h parses, or NULL. It is valid until setenv(). */
	const char *network;
	uint64_t seed;
	bool has_efa_reorder;
	uint32_t efa_reorder_ppm; /* the share of --efa-reorder, in parts per million */
	bool check;
	bool summary;
	uint64_t required_bytes;
	bool has_memlock;
	uint64_t memlock_bytes;
	uint64_t min_timeout_ns;
	bool quiet;
	bool verbose;
	char log[PATH_MAX];
	char pcap[PATH_MAX];
	uint32_t snap_bytes;
	uint64_t pcap_limit_bytes;
	char findings[PATH_MAX];   /* It has no option; `softnic run --check` sets it. */
	char totals[PATH_MAX];	   /* It has no option; --summary and --require-rdma set it. */
	struct sn_run_key run_key; /* It has no option; `softnic run` sets it. */
};

struct sn_option {
	const char *name;
	const char *variable;
	const char *value_name; /* It is NULL for a flag, whose variable is 1 or 0. */
	const char *help;
	/* Store @value in @settings. Returns NULL, or a description of the valid values. */
	const char *(*parse)(struct sn_settings *settings, const char *value);
	/* It joins the values of an option that may be repeated, and is otherwise 0. */
	char separator;
};

enum {
	SN_OPTION_COUNT = 24
};

extern const struct sn_option sn_options[SN_OPTION_COUNT];

enum sn_settings_reader {
	SN_FOR_COMMAND,
	SN_FOR_DEVICE /* It leaves out --middleware, --summary and --require-rdma. */
};

/*
 * Fill @settings from the environment. Returns false, with the cause in @why, if a value is invalid
 * or two options contradict each other. The valid variables are read even then.
 */
bool sn_settings_load(struct sn_settings *settings, enum sn_settings_reader reader,
		      struct sn_why *why);

/* Return the profile that @settings selects, which is never NULL. */
static inline const struct sn_profile *sn_settings_profile(const struct sn_settings *settings)
{
	return settings->profile ? settings->profile : &sn_default_profile;
}

/* Return what @settings and their profile say about each port's addresses. */
struct sn_port_config sn_settings_port_config(const struct sn_settings *settings);

/* Return how many devices each process has, from 1 to SN_MAX_DEVICES. */
static inline unsigned int sn_settings_device_count(const struct sn_settings *settings)
{
	return sn_max(sn_max(settings->devices, settings->netdev_count), 1);
}

/* Return the UDP port that @settings names, by default 4791. */
static inline uint16_t sn_settings_port(const struct sn_settings *settings)
{
	return settings->port ? settings->port : SN_ROCE_PORT;
}

/* Return the log level that @settings selects. --verbose overrides --quiet. */
static inline enum sn_verbosity sn_settings_verbosity(const struct sn_settings *settings)
{
	if (settings->verbose)
		return SN_VERBOSE;
	return settings->quiet ? SN_QUIET : SN_NORMAL;
}

#endif
