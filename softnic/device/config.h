/* The configuration from which a process's devices are made. It is read once, and never changes. */
#ifndef SOFTNIC_DEVICE_CONFIG_H
#define SOFTNIC_DEVICE_CONFIG_H

#include "softnic/host/settings.h"
#include "softnic/netem/network_spec.h"

struct sn_device_config {
	const struct sn_process_config *process;
	unsigned int index;
	char name[16];
	uint64_t guid;		   /* in host byte order */
	unsigned int netdev_index; /* the interface that --netdev names, or 0 */
	char ifname[IF_NAMESIZE];  /* the name of that interface, or of loopback */
};

struct sn_process_config {
	struct sn_settings settings;
	struct sn_network_spec network; /* Its rate is 0 without --network. */
	/* The caller of sn_process_config_load() sets these two. */
	char daemon_path[PATH_MAX];
	uint64_t started_ns; /* when the program was executed */
	bool only_observes;  /* The process is softnic-sysfs, which counts no hit of a rule. */
	unsigned int device_count;
	struct sn_device_config devices[SN_MAX_DEVICES];
};

/*
 * Fill @config from softnic's variables and the host's addresses. Returns false, with the cause in
 * @why, if a variable or an interface is wrong. @config then has no devices.
 */
bool sn_process_config_load(struct sn_process_config *config, struct sn_why *why);

#endif
