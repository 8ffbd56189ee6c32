/* The configuration from which a process's devices are made. It is read once, and never changes. */
#ifndef SOFTNIC_DEVICE_CONFIG_H
#define SOFTNIC_DEVICE_CONFIG_H

#include "softnic/core/gids.h"
#include "softnic/host/settings.h"
#include "softnic/netem/rule.h"

struct sn_device_config {
	const struct sn_process_config *process;
	unsigned int index;
	char name[16];
	uint64_t guid; /* in host byte order */
	const struct sn_gid_table *gids;
};

struct sn_process_config {
	struct sn_settings settings;
	struct sn_fault_rules fault_rules;
	char daemon_path[PATH_MAX]; /* the caller of sn_process_config_load() sets it */
	unsigned int device_count;
	struct sn_device_config devices[SN_MAX_DEVICES];
	struct sn_gid_table gid_tables[SN_MAX_DEVICES];
};

/*
 * Fill @config from softnic's variables and the host's addresses. Returns false, with the cause in
 * @why, if a variable or an interface is wrong. @config then has no devices.
 */
bool sn_process_config_load(struct sn_process_config *config, struct sn_why *why);

/*
 * The device of @config that owns @addr, or NULL. A link-local address must be on the interface
 * @scope_id, unless that is 0.
 */
const struct sn_device_config *sn_find_address_owner(const struct sn_process_config *config,
						     const struct in6_addr *addr,
						     uint32_t scope_id);

/*
 * The device of @config by which the host's routes reach @dst, or NULL. That is the owner of @dst
 * if there is one. @scope_id is the interface of a link-local @dst, or 0.
 */
const struct sn_device_config *sn_find_device_towards(const struct sn_process_config *config,
						      const struct in6_addr *dst,
						      uint32_t scope_id);

#endif
