/* An endpoint's name, and the forms in which programs see it. These functions need no lock. */
#ifndef FABRIC_PROV_COMMON_NAME_H
#define FABRIC_PROV_COMMON_NAME_H

#include "fabric_prov/common/device.h"

/*
 * An endpoint's name. If qpn is 0, the structure is instead a service address, at which the name
 * can be looked up: gid is then an IP address, port is its port, and the rest is 0.
 */
struct sf_name {
	uint8_t gid[16];
	uint32_t qpn : 24;
	uint32_t version : 7;	/* This is the endpoint's SF_PROTOCOL_VERSION. */
	uint32_t needs_grh : 1; /* Its port drops packets that have no GRH. */
	uint32_t qkey;		/* It is random, so a QP number that is reused gives a new name. */
	uint16_t lid;

	/*
	 * A connectionless endpoint that programs know by a socket address has that address here:
	 * id is its IPv4 address, or 0 if it is the GID. Among the FI_EP_MSG endpoints that share
	 * a QP, port is 0 and id tells them apart.
	 */
	uint16_t port;
	uint32_t id;
};

/* An address in any of the formats that the provider gives to programs. */
union sf_address {
	struct sf_name name;
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Return whether @a and @b are the same name, or the same service address. */
static inline bool sf_name_equal(const struct sf_name *a, const struct sf_name *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* Return a key for @name in a hash table. */
uint64_t sf_name_key(const struct sf_name *name);

#define SF_NAME_TEXT_BYTES 96

/* Write @name as a softnic:// URL into @text, and return @text. */
const char *sf_name_text(const struct sf_name *name, char text[SF_NAME_TEXT_BYTES]);

/*
 * Convert @node and @service, of which one may be NULL, to a service address of the address family
 * @family, which may be AF_UNSPEC. Nothing is sent to that address. @flags may hold FI_NUMERICHOST.
 * Returns 0, or -FI_ENODATA if getaddrinfo() fails.
 */
int sf_name_parse(const char *node, const char *service, uint64_t flags, int family,
		  struct sf_name *service_addr);

/* Convert @address to a service address. Returns false if it is of neither IPv4 nor IPv6. */
bool sf_name_from_sockaddr(struct sf_name *service_addr, const struct sockaddr *address);

/* Return whether @service_addr names a host, which an unspecified IP address does not. */
bool sf_name_has_host(const struct sf_name *service_addr);

/* Return whether the IP address of @service_addr is an IPv4 address. */
static inline bool sf_name_is_v4(const struct sf_name *service_addr)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)service_addr->gid);
}

/* Give @service_addr the IPv4 address @ip, which is in the host's byte order. */
void sf_name_set_v4(struct sf_name *service_addr, in_addr_t ip);

/* Return the service address that @name is or contains. Its port is 0 if there is none. */
struct sf_name sf_name_service(const struct sf_name *name);

/* Return whether the addr_format @format is one of socket addresses. */
static inline bool sf_is_sockaddr_format(uint32_t format)
{
	return format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;
}

/* Return the address family of the addr_format @format, or AF_UNSPEC if it does not fix one. */
static inline int sf_family_of_format(uint32_t format)
{
	return format == FI_SOCKADDR_IN	   ? AF_INET
	       : format == FI_SOCKADDR_IN6 ? AF_INET6
					   : AF_UNSPEC;
}

/*
 * Convert the address in the addr_format @format at @bytes, of which at most @len are read. Returns
 * the length of the address. If it is not valid, the result is 0 and @name is all zeros.
 */
size_t sf_name_import(struct sf_name *name, uint32_t format, const void *bytes, size_t len);

/* Convert @name to the addr_format @format. Returns the length of the result in @address. */
size_t sf_name_export(const struct sf_name *name, uint32_t format, union sf_address *address);

/* Copy @name in @format to the *@len bytes at @to, as fi_getname() does, with the same result. */
int sf_name_copy_out(const struct sf_name *name, uint32_t format, void *to, size_t *len);

/* Replace the heap block *@addr of *@len bytes with @name in @format. Returns 0 or -FI_ENOMEM. */
int sf_name_duplicate(const struct sf_name *name, uint32_t format, void **addr, size_t *len);

#endif
