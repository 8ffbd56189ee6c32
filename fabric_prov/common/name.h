/*
 * An endpoint's name, as fi_getname() returns it, and the UDP service that maps a node and a
 * service to a name. None of these functions needs a lock.
 */
#ifndef FABRIC_PROV_COMMON_NAME_H
#define FABRIC_PROV_COMMON_NAME_H

#include "fabric_prov/common/device.h"

/*
 * An endpoint's name. If qpn is 0, the structure is instead a service address, at which the name
 * can be looked up: gid is then an IP address, and port is a UDP port.
 */
struct sf_name {
	uint8_t gid[16];
	uint32_t qpn;
	uint32_t qkey; /* It is random, so a QP number that is reused gives a new name. */
	uint16_t lid;
	uint16_t port;
	uint32_t reserved;
};

/* Return whether @a and @b name the same endpoint. */
static inline bool sf_name_equal(const struct sf_name *a, const struct sf_name *b)
{
	return a->qpn == b->qpn && a->qkey == b->qkey && a->lid == b->lid &&
	       !memcmp(a->gid, b->gid, sizeof(a->gid));
}

#define SF_NAME_TEXT_BYTES 96

/* Write @name as a softnic:// URL into @text, and return @text. */
const char *sf_name_text(const struct sf_name *name, char text[SF_NAME_TEXT_BYTES]);

/*
 * Convert @node and @service, of which one may be NULL, to a service address. Nothing is sent to
 * that address. @flags may hold FI_NUMERICHOST. Returns 0, or -FI_ENODATA if getaddrinfo() fails.
 */
int sf_name_parse(const char *node, const char *service, uint64_t flags,
		  struct sf_name *service_addr);

/*
 * If @name is a service address, replace it with the name of the endpoint that listens there.
 *
 * The call can block for the connect timeout. The caller must not hold a domain's lock, because the
 * endpoint that has to answer may belong to that domain. Returns 0, -FI_EADDRNOTAVAIL if @name has
 * no port or nothing answers, or the negative errno of a socket call.
 */
int sf_name_resolve(struct sf_name *name);

/*
 * Open a non-blocking UDP socket at @service_addr, for sf_name_answer(). An address without a host
 * means every IPv4 address, or only 127.0.0.1 if @device has a loopback GID. Returns the socket,
 * which the caller must close, or a negative errno.
 */
int sf_name_listen(const struct sf_name *service_addr, const struct sf_device *device);

/* Answer with @name up to 64 queries that wait on @fd, a socket from sf_name_listen(). */
void sf_name_answer(int fd, const struct sf_name *name);

#endif
