/* The socket address for an IP address that softnic stores as a struct in6_addr. */
#ifndef SOFTNIC_HOST_SOCKADDR_H
#define SOFTNIC_HOST_SOCKADDR_H

#include <netinet/in.h>
#include <sys/socket.h>

#include "wire/ip.h"

union sn_sockaddr {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/*
 * Set @name to @addr and @port, and return its length. An IPv4-mapped @addr gives an AF_INET
 * address, which has no @scope_id.
 */
static inline socklen_t sn_sockaddr_set(union sn_sockaddr *name, const struct in6_addr *addr,
					uint16_t port, uint32_t scope_id)
{
	if (sn_addr_is_ipv4(addr)) {
		name->ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
						   .sin_port = htons(port),
						   .sin_addr.s_addr = addr->s6_addr32[3] };
		return sizeof(name->ipv4);
	}
	name->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					    .sin6_port = htons(port),
					    .sin6_addr = *addr,
					    .sin6_scope_id = scope_id };
	return sizeof(name->ipv6);
}

#endif
