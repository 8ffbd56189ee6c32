#include "softnic/host/addresses.h"

#include <errno.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "softnic/host/netlink.h"
#include "softnic/host/sockaddr.h"
#include "wire/packet.h"

enum {
	ANY_INTERFACE = 0,
	HEADERS_BYTES = SN_IPV6_BYTES + SN_UDP_BYTES + SN_MAX_OVERHEAD_BYTES
};

/* A new GID table lists addresses in this order. */
enum rank {
	IPV4,
	IPV6,
	IPV6_LINK_LOCAL,
	RANKS
};

static enum rank rank_of(const struct in6_addr *addr)
{
	if (sn_addr_is_ipv4(addr))
		return IPV4;
	return IN6_IS_ADDR_LINKLOCAL(addr) ? IPV6_LINK_LOCAL : IPV6;
}

/* Append @address to @table, unless the table is full. */
static void append_gid(struct sn_gid_table *table, const struct sn_host_address *address)
{
	if (table->count == SN_MAX_GIDS)
		return;

	struct sn_gid *gid = &table->gids[table->count++];

	*gid = (struct sn_gid){ .addr = address->addr, .ifindex = address->interface->index };
	memcpy(gid->ifname, address->interface->name, sizeof(gid->ifname));
}

/* The tables that are being filled, and the host's addresses that they are filled from. */
struct assignment {
	struct sn_gid_table *tables;
	unsigned int count;
	const struct sn_interface_list *list;
};

static bool has_owner(const struct assignment *assignment, const struct sn_host_address *address)
{
	for (unsigned int i = 0; i < assignment->count; i++) {
		const struct sn_gid *owned = sn_gids_find(&assignment->tables[i], &address->addr);

		if (owned && owned->ifindex == address->interface->index)
			return true;
	}
	return false;
}

/*
 * Give @table the addresses of the interface @index that no device owns yet. An interface must be
 * up for that, but as on hardware, that of --netdev keeps its GIDs while it is down.
 */
static void append_unowned(const struct assignment *assignment, struct sn_gid_table *table,
			   unsigned int index)
{
	const struct sn_interface_list *list = assignment->list;

	for (enum rank rank = IPV4; rank < RANKS; rank++) {
		for (size_t i = 0; i < list->address_count; i++) {
			const struct sn_host_address *address = &list->addresses[i];
			const struct sn_interface *interface = address->interface;

			if (rank_of(&address->addr) == rank &&
			    (index == ANY_INTERFACE || interface->index == index) &&
			    (interface->is_up || interface->index == table->netdev_index) &&
			    !has_owner(assignment, address))
				append_gid(table, address);
		}
	}
}

/* An address stays the host's own while its interface is down. */
static void list_other_addresses(struct sn_gid_table *table, const struct sn_interface_list *list)
{
	for (size_t i = 0; i < list->address_count && table->other_count < SN_MAX_HOST_ADDRS; i++)
		if (!sn_gids_find(table, &list->addresses[i].addr))
			table->other_addrs[table->other_count++] = list->addresses[i].addr;
}

/* Give @table the name of @interface, and the largest MTU that fits it, or else the smallest. */
static void describe_interface(struct sn_gid_table *table, const struct sn_interface *interface)
{
	memcpy(table->ifname, interface->name, sizeof(table->ifname));
	table->active_mtu_bytes = SN_MAX_MTU_BYTES;
	while (table->active_mtu_bytes > SN_MIN_MTU_BYTES &&
	       table->active_mtu_bytes + HEADERS_BYTES > interface->mtu_bytes)
		table->active_mtu_bytes /= 2;
}

/* An interface is known by its index, which lasts if it is renamed and ends if it is deleted. */
static void assign_netdevs(const struct assignment *assignment)
{
	for (unsigned int i = 0; i < assignment->count; i++) {
		struct sn_gid_table *table = &assignment->tables[i];
		const struct sn_interface *interface =
			sn_interface_list_find(assignment->list, table->netdev_index);

		table->lacks_carrier = !interface || !interface->has_carrier;
		if (interface)
			describe_interface(table, interface);
		append_unowned(assignment, table, table->netdev_index);
	}
	append_unowned(assignment, &assignment->tables[0], SN_LOOPBACK_IFINDEX);
}

static void assign_loopback(const struct assignment *assignment)
{
	const struct sn_interface *loopback =
		sn_interface_list_find(assignment->list, SN_LOOPBACK_IFINDEX);
	struct sn_gid_table *tables = assignment->tables;

	for (unsigned int i = 0; loopback && i < assignment->count; i++) {
		describe_interface(&tables[i], loopback);
		tables[i].has_loopback_devices = assignment->count > 1;
		if (i)
			append_gid(&tables[i],
				   &(struct sn_host_address){
					   sn_addr_from_ipv4((uint8_t[]){ 127, 0, 0, i + 1 }),
					   loopback });
	}
	append_unowned(assignment, &tables[0], SN_LOOPBACK_IFINDEX);
	append_unowned(assignment, &tables[0], ANY_INTERFACE);
}

/* Update @tables from @list. Returns false if there is no memory. */
static bool update_tables(struct sn_gid_table *tables, unsigned int count,
			  const struct sn_interface_list *list)
{
	struct assignment present = { malloc(count * sizeof(*tables)), count, list };

	if (!present.tables)
		return false;
	for (unsigned int i = 0; i < count; i++) {
		memcpy(&present.tables[i], &tables[i], offsetof(struct sn_gid_table, other_addrs));
		present.tables[i].count = present.tables[i].other_count = 0;
	}
	(tables[0].netdev_index ? assign_netdevs : assign_loopback)(&present);
	for (unsigned int i = 0; i < count; i++) {
		list_other_addresses(&present.tables[i], list);
		sn_gids_update(&tables[i], &present.tables[i]);
	}
	free(present.tables);
	return true;
}

/* Copy the name of the IPv4 default route's interface to @name. Returns false if there is none. */
static bool find_default_route(char *name)
{
	FILE *routes = fopen("/proc/net/route", "re");
	char line[256], mask[16];
	bool found = false;

	while (routes && !found && fgets(line, sizeof(line), routes))
		found = sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %15s", name, mask) == 2 &&
			!strcmp(mask, "00000000") && if_nametoindex(name);
	if (routes)
		fclose(routes);
	return found;
}

/*
 * Choose the interface for --netdev auto. It is that of the default route, or else the one whose
 * address has the best rank.
 */
static bool choose_netdev(const struct sn_interface_list *list, char *name, struct sn_why *why)
{
	enum rank best = RANKS;

	if (find_default_route(name))
		return true;
	for (size_t i = 0; i < list->address_count; i++) {
		const struct sn_host_address *address = &list->addresses[i];

		if (rank_of(&address->addr) < best && address->interface->is_up &&
		    address->interface->index != SN_LOOPBACK_IFINDEX) {
			best = rank_of(&address->addr);
			memcpy(name, address->interface->name, IF_NAMESIZE);
		}
	}
	return best != RANKS ||
	       sn_because(why, "--netdev auto: only loopback is up and has an address; leave the "
			       "option out to stay on this host");
}

static bool check_mtu(const struct sn_interface *interface, struct sn_why *why)
{
	return interface->mtu_bytes >= SN_MIN_MTU_BYTES + HEADERS_BYTES ||
	       sn_because(why, "the MTU of %s is %u; raise it to at least %d", interface->name,
			  interface->mtu_bytes, SN_MIN_MTU_BYTES + HEADERS_BYTES);
}

static bool explain_missing_interface(const struct sn_interface_list *list, const char *name,
				      struct sn_why *why)
{
	char names[160] = "";

	for (size_t i = 0; i < list->interface_count; i++)
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s, ",
			 list->interfaces[i].name);
	return sn_because(why, "--netdev: there is no interface '%s'; give one of %sor auto", name,
			  names);
}

/* Store the index of each interface that --netdev names in its device's table. */
static bool find_netdevs(struct sn_gid_table *tables, const struct sn_interface_list *list,
			 const struct sn_settings *settings, struct sn_why *why)
{
	for (unsigned int i = 0; i < settings->netdev_count; i++) {
		char name[IF_NAMESIZE];

		memcpy(name, settings->netdevs[i], sizeof(name));
		if (!strcmp(name, "auto") && !choose_netdev(list, name, why))
			return false;

		const struct sn_interface *interface =
			sn_interface_list_find(list, if_nametoindex(name));

		if (!interface)
			return explain_missing_interface(list, name, why);
		tables[i].netdev_index = interface->index;
		for (unsigned int earlier = 0; earlier < i; earlier++)
			if (tables[earlier].netdev_index == interface->index)
				return sn_because(why,
						  "--netdev names %s twice; each device needs an "
						  "interface of its own",
						  name);
		if (!check_mtu(interface, why))
			return false;
	}
	return true;
}

static bool check_loopback(const struct sn_interface_list *list, struct sn_why *why)
{
	for (size_t i = 0; i < list->address_count; i++) {
		const struct sn_interface *interface = list->addresses[i].interface;

		if (interface->index == SN_LOOPBACK_IFINDEX && interface->is_up)
			return check_mtu(interface, why);
	}
	return sn_because(why, "the interface lo is down or has no address; see `ip address show "
			       "lo`, and try `ip link set lo up`");
}

bool sn_addresses_load(struct sn_gid_table tables[SN_MAX_DEVICES],
		       const struct sn_settings *settings, struct sn_why *why)
{
	unsigned int count = sn_settings_device_count(settings);
	struct sn_interface_list list;

	if (!sn_interface_list_read(&list, -1))
		return sn_because(why, "cannot list this host's addresses: %m");
	memset(tables, 0, count * sizeof(*tables));
	for (unsigned int i = 0; i < count; i++)
		tables[i].port = sn_settings_port_config(settings);

	bool is_loaded = settings->netdev_count ? find_netdevs(tables, &list, settings, why)
						: check_loopback(&list, why);

	if (is_loaded && !update_tables(tables, count, &list))
		is_loaded = sn_because(why, "cannot list this host's addresses: %m");
	sn_interface_list_free(&list);
	return is_loaded;
}

bool sn_addresses_reload(struct sn_gid_table *tables, unsigned int count, int query_fd)
{
	struct sn_interface_list list;

	if (!sn_interface_list_read(&list, query_fd))
		return false;

	bool is_loaded = update_tables(tables, count, &list);

	sn_interface_list_free(&list);
	return is_loaded;
}

bool sn_addresses_check_usable(const struct sn_gid_table *tables, unsigned int count,
			       struct sn_why *why)
{
	for (const struct sn_gid_table *table = tables; table < tables + count; table++) {
		if (!sn_gids_is_used(table, 0) && !table->lacks_carrier)
			return sn_because(
				why, "the interface %s has no address; see `ip address show %s`",
				table->ifname, table->ifname);
		if (sn_gids_are_ib(table) && !sn_gids_lid(table) && !table->lacks_carrier)
			return sn_because(why,
					  "the interface %s has no IPv4 address, and connectx5-ib "
					  "derives its LID from one",
					  table->ifname);
	}
	return true;
}

int sn_find_source_address(const struct in6_addr *dst, uint32_t scope_id, struct in6_addr *src)
{
	bool is_ipv4 = sn_addr_is_ipv4(dst);
	union sn_sockaddr name;
	socklen_t len = sn_sockaddr_set(&name, dst, SN_ROCE_PORT, scope_id);
	int fd = socket(name.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int err = fd < 0 || connect(fd, &name.any, len) || getsockname(fd, &name.any, &len) ? errno
											    : 0;

	if (fd >= 0)
		close(fd);
	*src = is_ipv4 ? sn_addr_from_ipv4(&name.ipv4.sin_addr) : name.ipv6.sin6_addr;
	return err;
}

uint64_t sn_node_guid(unsigned int device_index)
{
	/* It begins with our vendor ID. */
	const uint64_t prefix = (UINT64_C(0x02534e00) + device_index) << 32;
	struct stat namespace = { 0 };
	struct utsname host = { 0 };

	uname(&host);
	stat("/proc/self/ns/net", &namespace);
	return prefix | crc32_gzip_refl((uint32_t) namespace.st_ino, (unsigned char *)host.nodename,
					strlen(host.nodename));
}
