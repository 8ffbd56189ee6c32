/* Formatting and parsing endpoint names, and both sides of the UDP service that looks them up. */
#include "fabric_prov/common/name.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define QUERY_INTERVAL_MS 50

/* A query is as long as its response, so the service cannot be used to amplify traffic. */
struct lookup_message {
	char kind[8];
	struct sf_name name;
};

static const struct lookup_message query = { .kind = "sfname?" }, response = { .kind = "sfname=" };
static const uint8_t v4_prefix[12] = { [10] = 0xff, 0xff };

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

const char *sf_name_text(const struct sf_name *name, char text[SF_NAME_TEXT_BYTES])
{
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, name->gid, gid, sizeof(gid));
	if (name->qpn)
		snprintf(text, SF_NAME_TEXT_BYTES, "softnic://[%s]/%u/0x%x/0x%x", gid, name->lid,
			 name->qpn, name->qkey);
	else
		snprintf(text, SF_NAME_TEXT_BYTES, "softnic://[%s]:%u", gid, name->port);
	return text;
}

static void name_from_sockaddr(struct sf_name *service_addr, const union address *address,
			       bool with_host)
{
	bool v4 = address->any.sa_family == AF_INET;

	*service_addr = (struct sf_name){ .port = ntohs(v4 ? address->v4.sin_port
							   : address->v6.sin6_port) };
	if (with_host && v4) {
		memcpy(service_addr->gid, v4_prefix, sizeof(v4_prefix));
		memcpy(service_addr->gid + sizeof(v4_prefix), &address->v4.sin_addr, 4);
	} else if (with_host) {
		memcpy(service_addr->gid, &address->v6.sin6_addr, sizeof(service_addr->gid));
	}
}

int sf_name_parse(const char *node, const char *service, uint64_t flags,
		  struct sf_name *service_addr)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM,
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
	name_from_sockaddr(service_addr, (const union address *)best->ai_addr, node);
	freeaddrinfo(list);
	return 0;
}

/* Convert a service address to a socket address. Without a host, it gets the IPv4 @default_ip. */
static union address sockaddr_from_name(const struct sf_name *service_addr, in_addr_t default_ip)
{
	union address address = { .v4 = { .sin_family = AF_INET,
					  .sin_port = htons(service_addr->port),
					  .sin_addr = { htonl(default_ip) } } };

	if (!memcmp(service_addr->gid, v4_prefix, sizeof(v4_prefix))) {
		memcpy(&address.v4.sin_addr, service_addr->gid + sizeof(v4_prefix), 4);
	} else if (memcmp(service_addr->gid, &in6addr_any, sizeof(service_addr->gid)) != 0) {
		address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						    .sin6_port = htons(service_addr->port) };
		memcpy(&address.v6.sin6_addr, service_addr->gid, sizeof(service_addr->gid));
	}
	return address;
}

/*
 * Open a UDP socket, and bind it to @address if @listens is set. A socket for queries stays
 * unconnected, because a host with several addresses may respond from another one.
 */
static int open_socket(const union address *address, bool listens)
{
	int fd = socket(address->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && (!listens || !bind(fd, &address->any, sizeof(*address))))
		return fd;

	char text[SF_NAME_TEXT_BYTES];
	struct sf_name service_addr;
	int error = errno;

	name_from_sockaddr(&service_addr, address, true);
	if (fd >= 0)
		close(fd);
	return sf_warn_error(error, "cannot %s %s: %s", listens ? "listen at" : "reach",
			     sf_name_text(&service_addr, text), strerror(error));
}

/*
 * Send one query, and store the name in @name if a response arrives in time. Returns 0, or a
 * positive errno if another query would not help.
 */
static int query_once(int fd, const union address *address, struct sf_name *name)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	struct lookup_message reply;

	if (sendto(fd, &query, sizeof(query), 0, &address->any, sizeof(*address)) < 0 &&
	    errno != EAGAIN && errno != ENOBUFS && errno != EINTR)
		return errno;
	if (poll(&readable, 1, QUERY_INTERVAL_MS) <= 0)
		return 0;
	if (recv(fd, &reply, sizeof(reply), 0) == sizeof(reply) &&
	    !memcmp(reply.kind, response.kind, sizeof(reply.kind)) && reply.name.qpn)
		*name = reply.name;
	else
		/* Something else listens there, so do not query it in a tight loop. */
		poll(NULL, 0, QUERY_INTERVAL_MS);
	return 0;
}

int sf_name_resolve(struct sf_name *name)
{
	uint64_t until_ns = sf_now_ns() + sf_connect_timeout_ns();
	char text[SF_NAME_TEXT_BYTES];

	if (name->qpn)
		return 0;
	if (!name->port)
		return sf_warn_error(FI_EADDRNOTAVAIL, "%s names neither an endpoint nor a service",
				     sf_name_text(name, text));

	union address address = sockaddr_from_name(name, INADDR_LOOPBACK);
	int fd = open_socket(&address, false), error;

	if (fd < 0)
		return fd;
	do
		error = query_once(fd, &address, name);
	while (!error && !name->qpn && sf_now_ns() < until_ns);
	close(fd);
	if (error)
		return sf_warn_error(error, "cannot reach %s: %s", sf_name_text(name, text),
				     strerror(error));
	return name->qpn ? 0
			 : sf_warn_error(FI_EADDRNOTAVAIL, "no endpoint answers at %s",
					 sf_name_text(name, text));
}

int sf_name_listen(const struct sf_name *service_addr, const struct sf_device *device)
{
	/* Another host cannot use a loopback GID, so by default the name is not offered to one. */
	bool is_local = !memcmp(device->gid.raw, v4_prefix, sizeof(v4_prefix)) &&
			device->gid.raw[sizeof(v4_prefix)] == IN_LOOPBACKNET;
	union address address =
		sockaddr_from_name(service_addr, is_local ? INADDR_LOOPBACK : INADDR_ANY);

	return open_socket(&address, true);
}

void sf_name_answer(int fd, const struct sf_name *name)
{
	struct lookup_message lookup, reply = response;

	reply.name = *name;
	for (int i = 0; i < 64; i++) {
		union address from;
		socklen_t from_len = sizeof(from);
		ssize_t len = recvfrom(fd, &lookup, sizeof(lookup), 0, &from.any, &from_len);

		if (len < 0)
			return;
		if (len == sizeof(lookup) && !memcmp(lookup.kind, query.kind, sizeof(lookup.kind)))
			sendto(fd, &reply, sizeof(reply), 0, &from.any, from_len);
	}
}
