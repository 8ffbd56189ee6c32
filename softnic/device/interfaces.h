/*
 * What the process knows of the host's interfaces: a GID table for each device, whether or not that
 * is open. An open device works from a copy of its own. SN_LEAF_INTERFACES guards the tables, and
 * every function here takes it.
 */
#ifndef SOFTNIC_DEVICE_INTERFACES_H
#define SOFTNIC_DEVICE_INTERFACES_H

#include "softnic/core/gids.h"
#include "softnic/device/config.h"

/*
 * Read the tables for the settings of @config, and store each device's interface and GUID in
 * @config. Returns false, with the cause in @why, if an interface is wrong.
 */
bool sn_interfaces_load(struct sn_process_config *config, struct sn_why *why);

/*
 * Read the tables of @config again, with @query_fd as for sn_interface_list_read(). Returns false,
 * with nothing changed, if that fails.
 */
bool sn_interfaces_reload(const struct sn_process_config *config, int query_fd);

/* Copy the table of the device of @config to @table. */
void sn_interfaces_copy_table(const struct sn_device_config *config, struct sn_gid_table *table);

/* Return the GID @index of the device of @config, which is all zeros if it is not listed. */
struct sn_gid sn_interfaces_gid(const struct sn_device_config *config, unsigned int index);

/* Return sn_gids_listed_count() for the device of @config. */
unsigned int sn_interfaces_gid_count(const struct sn_device_config *config);

/*
 * Make sure that the device of @config lists the GID that stands for @ip, if it has one. For an
 * address of loopback, this lists all of loopback's GIDs for the rest of the process's life.
 */
void sn_interfaces_list_gid(const struct sn_device_config *config, const struct in6_addr *ip);

/* Return whether the interface of the device of @config is down, unplugged or gone. */
bool sn_interfaces_lacks_carrier(const struct sn_device_config *config);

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
