#include "softnic/device/config.h"

#include <stdio.h>

#include "softnic/host/addresses.h"

bool sn_process_config_load(struct sn_process_config *config, struct sn_why *why)
{
	if (!sn_settings_load(&config->settings, why) ||
	    !sn_fault_rules_load(&config->fault_rules, config->settings.faults, why) ||
	    !sn_addresses_load(config->gid_tables, &config->settings, why))
		return false;
	config->device_count = sn_settings_device_count(&config->settings);
	for (unsigned int i = 0; i < config->device_count; i++) {
		struct sn_device_config *device = &config->devices[i];

		*device = (struct sn_device_config){ .process = config,
						     .index = i,
						     .guid = sn_node_guid(i),
						     .gids = &config->gid_tables[i] };
		snprintf(device->name, sizeof(device->name), SN_DEVICE_PREFIX "%u",
			 i % SN_MAX_DEVICES);
	}
	return true;
}

const struct sn_device_config *sn_find_address_owner(const struct sn_process_config *config,
						     const struct in6_addr *addr, uint32_t scope_id)
{
	bool is_scoped = scope_id && IN6_IS_ADDR_LINKLOCAL(addr);

	for (unsigned int i = 0; i < config->device_count; i++) {
		const struct sn_gid_table *gids = config->devices[i].gids;

		if (sn_gids_own(gids, addr) &&
		    (!is_scoped || sn_gids_find(gids, addr)->ifindex == scope_id))
			return &config->devices[i];
	}
	return NULL;
}

const struct sn_device_config *sn_find_device_towards(const struct sn_process_config *config,
						      const struct in6_addr *dst, uint32_t scope_id)
{
	const struct sn_device_config *owner = sn_find_address_owner(config, dst, scope_id);
	struct in6_addr src;

	if (owner || sn_find_source_address(dst, scope_id, &src))
		return owner;
	for (unsigned int i = 0; i < config->device_count; i++)
		if (sn_gids_share_subnet(config->devices[i].gids, &src))
			return &config->devices[i];
	return sn_find_address_owner(config, &src, scope_id);
}
