#include "fabric_prov/common/name.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "fabric_prov/common/hash.h"

static const uint8_t v4_prefix[12] = { [10] = 0xff, 0xff };

uint64_t sf_name_key(const struct sf_name *name)
{
	uint64_t words[sizeof(*name) / sizeof(uint64_t)], key = 0;

	memcpy(words, name, sizeof(words));
	for (size_t i = 0; i < SF_ARRAY_SIZE(words); i++)
		key = sf_hash_combine(key, words[i]);
	return key;
}

const char *sf_name_text(const struct sf_name *name, char text[SF_NAME_TEXT_BYTES])
{
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, name->gid, gid, sizeof(gid));
	if (name->qpn)
		snprintf(text, SF_NAME_TEXT_BYTES, "softnic://[%s]/%u/0x%x/0x%x", gid, name->lid,
			 (unsigned)name->qpn, name->qkey);
	else
		snprintf(text, SF_NAME_TEXT_BYTES, "softnic://[%s]:%u", gid, name->port);
	return text;
}

void sf_name_set_v4(struct sf_name *service_addr, in_addr_t ip)
{
	ip = htonl(ip);
	memcpy(service_addr->gid, v4_prefix, sizeof(v4_prefix));
	memcpy(service_addr->gid + sizeof(v4_prefix), &ip, sizeof(ip));
}

bool sf_name_has_host(const struct sf_name *service_addr)
{
	size_t offset = sf_name_is_v4(service_addr) ? sizeof(v4_prefix) : 0;

	return memcmp(service_addr->gid + offset, &in6addr_any, sizeof(in6addr_any) - offset) != 0;
}

bool sf_name_from_sockaddr(struct sf_name *service_addr, const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	*service_addr = (struct sf_name){ 0 };
	if (address->sa_family == AF_INET) {
		service_addr->port = ntohs(v4->sin_port);
		sf_name_set_v4(service_addr, ntohl(v4->sin_addr.s_addr));
	} else if (address->sa_family == AF_INET6) {
		service_addr->port = ntohs(v6->sin6_port);
		memcpy(service_addr->gid, &v6->sin6_addr, sizeof(service_addr->gid));
	}
	return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

int sf_name_parse(const char *node, const char *service, uint64_t flags, int family,
		  struct sf_name *service_addr)
{
	struct addrinfo hints = { .ai_family = family,
				  .ai_socktype = SOCK_DGRAM,
				  .ai_flags = flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0 };
	struct addrinfo *list;
	int error = getaddrinfo(node, service, &hints, &list);

	if (error)
		return sf_warn_error(FI_ENODATA, "node %s, service %s: %s", node ?: "(none)",
				     service ?: "(none)", gai_strerror(error));

	const struct addrinfo *best = list;

	/* Prefer IPv4, because a listener that names no node listens only on IPv4. */
	for (const struct addrinfo *at = list->ai_next; at; at = at->ai_next)
		if (at->ai_family == AF_INET && best->ai_family != AF_INET)
			best = at;
	sf_name_from_sockaddr(service_addr, best->ai_addr);
	if (!node)
		memset(service_addr->gid, 0, sizeof(service_addr->gid));
	freeaddrinfo(list);
	return 0;
}

struct sf_name sf_name_service(const struct sf_name *name)
{
	struct sf_name service_addr = { .port = name->port };

	memcpy(service_addr.gid, name->gid, sizeof(name->gid));
	if (name->port && name->id)
		sf_name_set_v4(&service_addr, name->id);
	return service_addr;
}

size_t sf_name_import(struct sf_name *name, uint32_t format, const void *bytes, size_t len)
{
	union sf_address address = { 0 };
	size_t size = sizeof(address.name);

	*name = address.name;
	if (sf_is_sockaddr_format(format)) {
		memcpy(&address, bytes, MIN(len, sizeof(address.any.sa_family)));
		size = address.any.sa_family == AF_INET6 ? sizeof(address.v6) : sizeof(address.v4);
	}
	if (len < size ||
	    (sf_family_of_format(format) && sf_family_of_format(format) != address.any.sa_family))
		return 0;
	memcpy(&address, bytes, size);
	if (sf_is_sockaddr_format(format))
		return sf_name_from_sockaddr(name, &address.any) ? size : 0;
	*name = address.name;
	return size;
}

size_t sf_name_export(const struct sf_name *name, uint32_t format, union sf_address *address)
{
	struct sf_name service_addr = sf_name_service(name);

	address->name = *name;
	if (!sf_is_sockaddr_format(format))
		return sizeof(address->name);
	if (format == FI_SOCKADDR_IN || (format == FI_SOCKADDR && sf_name_is_v4(&service_addr))) {
		address->v4 = (struct sockaddr_in){ .sin_family = AF_INET,
						    .sin_port = htons(service_addr.port) };
		memcpy(&address->v4.sin_addr, service_addr.gid + sizeof(v4_prefix),
		       sizeof(address->v4.sin_addr));
		return sizeof(address->v4);
	}
	address->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					     .sin6_port = htons(service_addr.port) };
	memcpy(&address->v6.sin6_addr, service_addr.gid, sizeof(service_addr.gid));
	return sizeof(address->v6);
}

int sf_name_copy_out(const struct sf_name *name, uint32_t format, void *to, size_t *len)
{
	union sf_address address;

	return sf_copy_out(to, len, &address, sf_name_export(name, format, &address))
		       ? 0
		       : -FI_ETOOSMALL;
}

int sf_name_duplicate(const struct sf_name *name, uint32_t format, void **addr, size_t *len)
{
	free(*addr);
	*len = sizeof(union sf_address);
	*addr = malloc(*len);
	return *addr ? sf_name_copy_out(name, format, *addr, len) : -FI_ENOMEM;
}
