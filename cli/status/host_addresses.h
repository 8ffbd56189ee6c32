/* Which host of a lab has which address, so that a QP's peer can be found on another host. */
#ifndef CLI_STATUS_HOST_ADDRESSES_H
#define CLI_STATUS_HOST_ADDRESSES_H

#include <netinet/in.h>
#include <stddef.h>

struct sn_host_address {
	struct in6_addr addr;
	unsigned int host;
};

/* It starts zeroed, and the caller frees @items. */
struct sn_host_addresses {
	struct sn_host_address *items;
	size_t count;
};

/*
 * Add the addresses of the caller's network namespace to @addresses, as those of @host. A failure
 * ends the command.
 */
void sn_host_addresses_add(struct sn_host_addresses *addresses, unsigned int host);

/* Return the host that has @addr, or 0 if @addresses has no such host or several. */
unsigned int sn_host_addresses_find(const struct sn_host_addresses *addresses,
				    const struct in6_addr *addr);

#endif
