#include "cli/status/host_addresses.h"

#include <ifaddrs.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "wire/ip.h"

static void append_address(struct sn_host_addresses *addresses, struct in6_addr addr,
			   unsigned int host)
{
	addresses->items = sn_cli_check_alloc(
		reallocarray(addresses->items, addresses->count + 1, sizeof(*addresses->items)));
	addresses->items[addresses->count++] = (struct sn_host_address){ addr, host };
}

void sn_host_addresses_add(struct sn_host_addresses *addresses, unsigned int host)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		sn_cli_die("cannot list the addresses of the lab's h%u: %m", host);
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		const struct sockaddr_in *ipv4 = (const void *)entry->ifa_addr;
		const struct sockaddr_in6 *ipv6 = (const void *)entry->ifa_addr;

		if (ipv4 && ipv4->sin_family == AF_INET)
			append_address(addresses, sn_addr_from_ipv4(&ipv4->sin_addr), host);
		else if (ipv6 && ipv6->sin6_family == AF_INET6)
			append_address(addresses, ipv6->sin6_addr, host);
	}
	freeifaddrs(list);
}

unsigned int sn_host_addresses_find(const struct sn_host_addresses *addresses,
				    const struct in6_addr *addr)
{
	unsigned int host = 0;

	for (size_t i = 0; i < addresses->count; i++) {
		if (!sn_addr_equal(&addresses->items[i].addr, addr))
			continue;
		if (host && host != addresses->items[i].host)
			return 0;
		host = addresses->items[i].host;
	}
	return host;
}
