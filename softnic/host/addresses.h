/*
 * Which of the host's addresses each device owns.
 *
 * With --netdev, a device owns the addresses of its interface. The first device also owns those of
 * loopback, which never lead to another host, and which it lists only once rdma_cm has used one.
 * Without --netdev no packet leaves the host: the device with the index N owns 127.0.0.(N + 1), and
 * the first owns every other address too.
 */
#ifndef SOFTNIC_HOST_ADDRESSES_H
#define SOFTNIC_HOST_ADDRESSES_H

#include "softnic/core/gids.h"
#include "softnic/host/settings.h"

/*
 * Fill one of @tables for each device that @settings asks for. Returns false, with the cause in
 * @why, if an interface is missing or named twice.
 */
bool sn_addresses_load(struct sn_gid_table tables[SN_MAX_DEVICES],
		       const struct sn_settings *settings, struct sn_why *why);

/*
 * Bring the @count @tables that sn_addresses_load() has filled up to date. @query_fd is as for
 * sn_interface_list_read(). Returns false, with nothing changed, if the host's addresses cannot be
 * listed.
 */
bool sn_addresses_reload(struct sn_gid_table *tables, unsigned int count, int query_fd);

/*
 * Return false, with the cause in @why, if one of the @count @tables has an interface that is up
 * but has no address. The user has then probably named the wrong one.
 */
bool sn_addresses_check_usable(const struct sn_gid_table *tables, unsigned int count,
			       struct sn_why *why);

/*
 * Set *@src to the address that the host's routing table gives packets to @dst. It sends nothing.
 * @scope_id is the interface of a link-local @dst. Returns 0, or an errno if there is no route.
 */
int sn_find_source_address(const struct in6_addr *dst, uint32_t scope_id, struct in6_addr *src);

/*
 * Return the GUID of the device with @device_index, in host byte order. It is the same for every
 * process in one network namespace, and is never 0.
 */
uint64_t sn_node_guid(unsigned int device_index);

#endif
