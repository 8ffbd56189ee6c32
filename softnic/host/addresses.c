#include "softnic/host/addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "wire/packet.h"

enum {
	LOWER_UP = 1 << 16, /* IFF_LOWER_UP, from a header that conflicts with libc's */
	MIN_MTU_BYTES = 256,
	HEADERS_BYTES = SN_IPV6_BYTES + SN_UDP_BYTES + SN_MAX_OVERHEAD_BYTES
};

/* A new GID table lists addresses in this order. */
enum rank {
	IPV4,
	IPV6,
	IPV6_LINK_LOCAL,
	RANKS
};

/*
 * Fill @gid with the address and the interface name of @entry, and return the address's rank.
 * Returns RANKS if @entry is not an IP address, or if its interface is down and @may_be_down is
 * false.
 */
static enum rank read_ifaddr(const struct ifaddrs *entry, bool may_be_down, struct sn_gid *gid)
{
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

	if (!(may_be_down || entry->ifa_flags & IFF_UP) ||
	    (family != AF_INET && family != AF_INET6))
		return RANKS;
	/* An IPv4 address may have a label, as in eth0:1. */
	snprintf(gid->ifname, sizeof(gid->ifname), "%.*s", (int)strcspn(entry->ifa_name, ":"),
		 entry->ifa_name);
	if (family == AF_INET) {
		gid->addr = sn_addr_from_ipv4(&((struct sockaddr_in *)entry->ifa_addr)->sin_addr);
		return IPV4;
	}
	gid->addr = ((struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr;
	return IN6_IS_ADDR_LINKLOCAL(&gid->addr) ? IPV6_LINK_LOCAL : IPV6;
}

/* Append @gid to @table, unless the table is full. */
static void append_gid(struct sn_gid_table *table, struct sn_gid *gid)
{
	if (table->count == SN_MAX_GIDS)
		return;
	gid->ifindex = if_nametoindex(gid->ifname);
	table->gids[table->count++] = *gid;
}

/* The tables that are being filled, and the host's addresses that they are filled from. */
struct assignment {
	struct sn_gid_table *tables;
	unsigned int count;
	const struct ifaddrs *list;
};

static bool has_owner(const struct assignment *assignment, const struct sn_gid *gid)
{
	for (unsigned int i = 0; i < assignment->count; i++) {
		const struct sn_gid *owned = sn_gids_find(&assignment->tables[i], &gid->addr);

		if (owned && !strcmp(owned->ifname, gid->ifname))
			return true;
	}
	return false;
}

/*
 * Give @table the addresses of the interface @name that no device owns yet. If @name is NULL, give
 * it those of every interface.
 */
static void append_unowned(const struct assignment *assignment, struct sn_gid_table *table,
			   const char *name)
{
	/* As on hardware, the interface of a device keeps its GIDs while it is down. */
	bool may_be_down = table->netdev_index && name && !strcmp(name, table->ifname);

	for (enum rank rank = IPV4; rank < RANKS; rank++) {
		for (const struct ifaddrs *entry = assignment->list; entry;
		     entry = entry->ifa_next) {
			struct sn_gid gid;

			if (read_ifaddr(entry, may_be_down, &gid) == rank &&
			    (!name || !strcmp(gid.ifname, name)) && !has_owner(assignment, &gid))
				append_gid(table, &gid);
		}
	}
}

/* An address stays the host's own while its interface is down. */
static void list_other_addresses(struct sn_gid_table *table, const struct ifaddrs *list)
{
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		struct sn_gid gid;

		if (table->other_count < SN_MAX_HOST_ADDRS &&
		    read_ifaddr(entry, true, &gid) != RANKS && !sn_gids_find(table, &gid.addr))
			table->other_addrs[table->other_count++] = gid.addr;
	}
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
static bool choose_netdev(const struct ifaddrs *list, char *name, struct sn_why *why)
{
	enum rank best = RANKS;

	if (find_default_route(name))
		return true;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		struct sn_gid gid;
		enum rank rank = read_ifaddr(entry, false, &gid);

		if (rank < best && !(entry->ifa_flags & IFF_LOOPBACK)) {
			best = rank;
			memcpy(name, gid.ifname, IF_NAMESIZE);
		}
	}
	return best != RANKS ||
	       sn_because(why, "--netdev auto: only loopback is up and has an address; leave the "
			       "option out to stay on this host");
}

/*
 * Set the active MTU of @table to the largest that fits the interface @name. Returns false, with
 * the cause in @why, if none fits.
 */
static bool read_mtu(struct sn_gid_table *table, const char *name, struct sn_why *why)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (fd < 0 || ioctl(fd, SIOCGIFMTU, &request))
		sn_why_set(why, "cannot read the MTU of %s: %m", name);
	else
		sn_why_set(why, "the MTU of %s is %d; raise it to at least %d", name,
			   request.ifr_mtu, MIN_MTU_BYTES + HEADERS_BYTES);
	if (fd >= 0)
		close(fd);
	table->active_mtu_bytes = SN_MAX_MTU_BYTES;
	while (table->active_mtu_bytes >= MIN_MTU_BYTES &&
	       table->active_mtu_bytes + HEADERS_BYTES > (uint32_t)request.ifr_mtu)
		table->active_mtu_bytes /= 2;
	return table->active_mtu_bytes >= MIN_MTU_BYTES;
}

static bool explain_missing_interface(const char *name, struct sn_why *why)
{
	struct if_nameindex *all = if_nameindex();
	char names[160] = "";

	for (struct if_nameindex *one = all; one && one->if_name; one++)
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s, ",
			 one->if_name);
	if (all)
		if_freenameindex(all);
	return sn_because(why, "--netdev: there is no interface '%s'; give one of %sor auto", name,
			  names);
}

static bool has_carrier(const struct ifaddrs *list, const char *name)
{
	const unsigned int wanted = IFF_UP | LOWER_UP;

	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		if (!strcmp(entry->ifa_name, name))
			return (entry->ifa_flags & wanted) == wanted;
	return false;
}

/* Store the index and the name of each interface that --netdev names in its device's table. */
static bool find_netdevs(const struct assignment *assignment, const struct sn_settings *settings,
			 struct sn_why *why)
{
	struct sn_gid_table *tables = assignment->tables;

	for (unsigned int i = 0; i < settings->netdev_count; i++) {
		char *name = tables[i].ifname;

		memcpy(name, settings->netdevs[i], IF_NAMESIZE);
		if (!strcmp(name, "auto") && !choose_netdev(assignment->list, name, why))
			return false;
		tables[i].netdev_index = if_nametoindex(name);
		if (!tables[i].netdev_index)
			return explain_missing_interface(name, why);
		for (unsigned int earlier = 0; earlier < i; earlier++)
			if (tables[earlier].netdev_index == tables[i].netdev_index)
				return sn_because(why,
						  "--netdev names %s twice; each device needs an "
						  "interface of its own",
						  name);
		if (!read_mtu(&tables[i], name, why))
			return false;
	}
	return true;
}

/* An interface is known by its index, which lasts if it is renamed and ends if it is deleted. */
static void assign_netdevs(const struct assignment *assignment)
{
	for (unsigned int i = 0; i < assignment->count; i++) {
		struct sn_gid_table *table = &assignment->tables[i];
		bool exists = if_indextoname(table->netdev_index, table->ifname);
		struct sn_why why;

		table->lacks_carrier = !exists || !has_carrier(assignment->list, table->ifname);
		if (!exists)
			continue;
		append_unowned(assignment, table, table->ifname);
		if (!read_mtu(table, table->ifname, &why))
			table->active_mtu_bytes = MIN_MTU_BYTES;
	}
	append_unowned(assignment, &assignment->tables[0], "lo");
}

static bool find_loopback(const struct assignment *assignment, struct sn_why *why)
{
	struct sn_gid_table *tables = assignment->tables;

	append_unowned(assignment, &tables[0], "lo");
	if (!tables[0].count)
		return sn_because(why,
				  "the interface lo is down or has no address; see `ip address "
				  "show lo`, and try `ip link set lo up`");
	for (unsigned int i = 0; i < assignment->count; i++) {
		strcpy(tables[i].ifname, "lo");
		tables[i].has_loopback_devices = assignment->count > 1;
		if (!read_mtu(&tables[i], "lo", why))
			return false;
	}
	tables[0].count = 0;
	return true;
}

static void assign_loopback(const struct assignment *assignment)
{
	struct sn_gid_table *tables = assignment->tables;

	for (unsigned int i = 1; i < assignment->count; i++)
		append_gid(&tables[i], &(struct sn_gid){ .addr = sn_addr_from_ipv4(
								 (uint8_t[]){ 127, 0, 0, i + 1 }),
							 .ifname = "lo" });
	append_unowned(assignment, &tables[0], "lo");
	append_unowned(assignment, &tables[0], NULL);
}

/* Update @tables from @list. Returns false if there is no memory. */
static bool update_tables(struct sn_gid_table *tables, unsigned int count,
			  const struct ifaddrs *list)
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

bool sn_addresses_load(struct sn_gid_table tables[SN_MAX_DEVICES],
		       const struct sn_settings *settings, struct sn_why *why)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return sn_because(why, "cannot list this host's addresses: %m");

	struct assignment assignment = { tables, sn_settings_device_count(settings), list };

	memset(tables, 0, assignment.count * sizeof(*tables));

	bool is_loaded = settings->netdev_count ? find_netdevs(&assignment, settings, why)
						: find_loopback(&assignment, why);

	memset(tables[0].gids, 0, sizeof(tables[0].gids));
	if (is_loaded && !update_tables(tables, assignment.count, list))
		is_loaded = sn_because(why, "cannot list this host's addresses: %m");
	freeifaddrs(list);
	return is_loaded;
}

bool sn_addresses_reload(struct sn_gid_table *tables, unsigned int count)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return false;

	bool is_loaded = update_tables(tables, count, list);

	freeifaddrs(list);
	return is_loaded;
}

bool sn_addresses_check_usable(const struct sn_gid_table *tables, unsigned int count,
			       struct sn_why *why)
{
	for (const struct sn_gid_table *table = tables; table < tables + count; table++)
		if (!sn_gids_is_used(table, 0) && !table->lacks_carrier)
			return sn_because(
				why, "the interface %s has no address; see `ip address show %s`",
				table->ifname, table->ifname);
	return true;
}

int sn_find_source_address(const struct in6_addr *dst, uint32_t scope_id, struct in6_addr *src)
{
	bool is_ipv4 = sn_addr_is_ipv4(dst);
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} name = { .ipv6 = { AF_INET6, htons(SN_ROCE_PORT), 0, *dst, scope_id } };
	socklen_t len = sizeof(name);

	if (is_ipv4)
		name.ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
						  .sin_port = htons(SN_ROCE_PORT),
						  .sin_addr.s_addr = dst->s6_addr32[3] };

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
