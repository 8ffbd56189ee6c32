#include "softnic/host/addresses.h"

#include <ifaddrs.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "wire/packet.h"

enum {
	MIN_MTU_BYTES = 256,
	HEADERS_BYTES = SN_IPV6_BYTES + SN_UDP_BYTES + SN_MAX_OVERHEAD_BYTES
};

/* The order of the table, after its first two entries. */
enum rank {
	IPV4,
	IPV6,
	IPV6_LINK_LOCAL,
	RANKS
};

/* Returns RANKS for an entry that is not an address of a running interface. */
static enum rank read_entry(const struct ifaddrs *entry, struct sn_gid *gid)
{
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

	if (!(entry->ifa_flags & IFF_UP) || (family != AF_INET && family != AF_INET6))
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

static void append(struct sn_gid_table *table, struct sn_gid *gid)
{
	gid->ifindex = if_nametoindex(gid->ifname);
	table->gids[table->count++] = *gid;
	/* Tutorials say -g 0, and scripts that were written for Soft-RoCE say -g 1. */
	if (table->count == 1)
		table->gids[table->count++] = *gid;
}

/* Append the addresses that are on the interface @name, or with @others those that are not. */
static void append_all(struct sn_gid_table *table, const struct ifaddrs *list, const char *name,
		       bool others)
{
	for (enum rank rank = IPV4; rank < RANKS; rank++) {
		for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
			struct sn_gid gid;

			if (table->count < SN_MAX_GIDS && read_entry(entry, &gid) == rank &&
			    (strcmp(gid.ifname, name) != 0) == others)
				append(table, &gid);
		}
	}
}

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

/* The interface of the default route, or else the one with the best address. */
static bool choose_netdev(const struct ifaddrs *list, char *name, struct sn_why *why)
{
	enum rank best = RANKS;

	if (find_default_route(name))
		return true;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		struct sn_gid gid;
		enum rank rank = read_entry(entry, &gid);

		if (rank < best && !(entry->ifa_flags & IFF_LOOPBACK)) {
			best = rank;
			memcpy(name, gid.ifname, IF_NAMESIZE);
		}
	}
	return best != RANKS ||
	       sn_because(why, "--netdev auto: only loopback is up and has an address; leave the "
			       "option out to stay on this host");
}

static bool read_mtu(struct sn_gid_table *table, const char *name, struct sn_why *why)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	memcpy(request.ifr_name, name, IF_NAMESIZE);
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

static bool no_such_interface(const char *name, struct sn_why *why)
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

static bool fill(struct sn_gid_table *table, const struct ifaddrs *list, const char *netdev,
		 struct sn_why *why)
{
	char name[IF_NAMESIZE] = "";

	snprintf(name, sizeof(name), "%s", netdev[0] ? netdev : "lo");
	if (!strcmp(netdev, "auto") && !choose_netdev(list, name, why))
		return false;
	if (!if_nametoindex(name))
		return no_such_interface(name, why);
	table->netdev_index = netdev[0] ? if_nametoindex(name) : 0;
	append_all(table, list, name, false);
	if (!table->count)
		return sn_because(
			why,
			"the interface %s is down or has no address; see `ip address show "
			"%s`, and try `ip link set %s up`",
			name, name, name);
	append_all(table, list, name, true);
	return read_mtu(table, name, why);
}

bool sn_addresses_load(struct sn_gid_table *table, const char *netdev, struct sn_why *why)
{
	struct ifaddrs *list;

	*table = (struct sn_gid_table){ 0 };
	if (getifaddrs(&list))
		return sn_because(why, "cannot list this host's addresses: %m");

	bool filled = fill(table, list, netdev, why);

	freeifaddrs(list);
	return filled;
}

uint64_t sn_node_guid(void)
{
	const uint64_t prefix = UINT64_C(0x02534e00) << 32; /* our vendor id */
	struct stat namespace = { 0 };
	struct utsname host = { 0 };

	uname(&host);
	stat("/proc/self/ns/net", &namespace);
	return prefix | crc32_gzip_refl((uint32_t) namespace.st_ino, (unsigned char *)host.nodename,
					strlen(host.nodename));
}
