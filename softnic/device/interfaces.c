#include "softnic/device/interfaces.h"

#include <string.h>

#include "softnic/host/addresses.h"
#include "softnic/os/at_fork.h"

static struct sn_gid_table tables[SN_MAX_DEVICES];

bool sn_interfaces_load(struct sn_process_config *config, struct sn_why *why)
{
	if (!sn_addresses_load(tables, &config->settings, why))
		return false;
	for (unsigned int i = 0; i < sn_settings_device_count(&config->settings); i++) {
		config->devices[i].guid = sn_gids_lid(&tables[i])
						  ? sn_port_guid(&tables[i].gids[0].addr)
						  : sn_node_guid(i);
		config->devices[i].netdev_index = tables[i].netdev_index;
		memcpy(config->devices[i].ifname, tables[i].ifname, IF_NAMESIZE);
	}
	return true;
}

bool sn_interfaces_reload(const struct sn_process_config *config, int query_fd)
{
	sn_leaf_lock(SN_LEAF_INTERFACES);

	bool is_loaded = sn_addresses_reload(tables, config->device_count, query_fd);

	sn_leaf_unlock(SN_LEAF_INTERFACES);
	return is_loaded;
}

/* Few hosts fill the long list of other addresses, so its unused pages are not touched. */
void sn_interfaces_copy_table(const struct sn_device_config *config, struct sn_gid_table *table)
{
	const struct sn_gid_table *from = &tables[config->index];

	sn_leaf_lock(SN_LEAF_INTERFACES);
	memcpy(table, from,
	       offsetof(struct sn_gid_table, other_addrs) +
		       from->other_count * sizeof(*from->other_addrs));
	sn_leaf_unlock(SN_LEAF_INTERFACES);
}

struct sn_gid sn_interfaces_gid(const struct sn_device_config *config, unsigned int index)
{
	sn_leaf_lock(SN_LEAF_INTERFACES);

	struct sn_gid gid = sn_gids_listed_entry(&tables[config->index], index);

	sn_leaf_unlock(SN_LEAF_INTERFACES);
	return gid;
}

unsigned int sn_interfaces_gid_count(const struct sn_device_config *config)
{
	sn_leaf_lock(SN_LEAF_INTERFACES);

	unsigned int count = sn_gids_listed_count(&tables[config->index]);

	sn_leaf_unlock(SN_LEAF_INTERFACES);
	return count;
}

void sn_interfaces_list_gid(const struct sn_device_config *config, const struct in6_addr *ip)
{
	struct sn_gid_table *table = &tables[config->index];

	sn_leaf_lock(SN_LEAF_INTERFACES);

	struct in6_addr addr = sn_gid_of_ip(table, ip);
	const struct sn_gid *gid = sn_gids_find(table, &addr);

	if (gid && gid->ifindex == SN_LOOPBACK_IFINDEX)
		table->lists_loopback = true;
	sn_leaf_unlock(SN_LEAF_INTERFACES);
}

bool sn_interfaces_lacks_carrier(const struct sn_device_config *config)
{
	sn_leaf_lock(SN_LEAF_INTERFACES);

	bool lacks_carrier = tables[config->index].lacks_carrier;

	sn_leaf_unlock(SN_LEAF_INTERFACES);
	return lacks_carrier;
}

const struct sn_device_config *sn_find_address_owner(const struct sn_process_config *config,
						     const struct in6_addr *addr, uint32_t scope_id)
{
	bool is_scoped = scope_id && IN6_IS_ADDR_LINKLOCAL(addr);
	const struct sn_device_config *owner = NULL;

	sn_leaf_lock(SN_LEAF_INTERFACES);
	for (unsigned int i = 0; !owner && i < config->device_count; i++)
		if (sn_gids_own(&tables[i], addr) &&
		    (!is_scoped || sn_gids_find(&tables[i], addr)->ifindex == scope_id))
			owner = &config->devices[i];
	sn_leaf_unlock(SN_LEAF_INTERFACES);
	return owner;
}

const struct sn_device_config *sn_find_device_towards(const struct sn_process_config *config,
						      const struct in6_addr *dst, uint32_t scope_id)
{
	const struct sn_device_config *owner = sn_find_address_owner(config, dst, scope_id);
	struct in6_addr src;

	if (owner || sn_find_source_address(dst, scope_id, &src))
		return owner;
	return sn_find_address_owner(config, &src, scope_id);
}
