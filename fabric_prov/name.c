#include "fabric_prov/name.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define ASK_EVERY_MS 50

/* A question is as long as its answer, so the service amplifies nothing. */
struct message {
	char kind[8];
	struct sf_name name;
};

static const struct message question = { .kind = "sfname?" }, answer = { .kind = "sfname=" };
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

static void take_address(struct sf_name *place, const union address *address, bool with_host)
{
	bool v4 = address->any.sa_family == AF_INET;

	*place = (struct sf_name){ .port = ntohs(v4 ? address->v4.sin_port
						    : address->v6.sin6_port) };
	if (with_host && v4) {
		memcpy(place->gid, v4_prefix, sizeof(v4_prefix));
		memcpy(place->gid + sizeof(v4_prefix), &address->v4.sin_addr, 4);
	} else if (with_host) {
		memcpy(place->gid, &address->v6.sin6_addr, sizeof(place->gid));
	}
}

int sf_name_parse(const char *node, const char *service, uint64_t flags, struct sf_name *place)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM,
				  .ai_flags = flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0 };
	struct addrinfo *list;
	int error = getaddrinfo(node, service, &hints, &list);

	if (error)
		return sf_refuse(FI_ENODATA, "node %s, service %s: %s", node ?: "(none)",
				 service ?: "(none)", gai_strerror(error));

	const struct addrinfo *best = list;

	/* A listener that names no node has IPv4 only. */
	for (const struct addrinfo *at = list->ai_next; at; at = at->ai_next)
		if (at->ai_family == AF_INET && best->ai_family != AF_INET)
			best = at;
	take_address(place, (const union address *)best->ai_addr, node);
	freeaddrinfo(list);
	return 0;
}

/* A place without a host stands for the IPv4 address given. */
static union address address_of(const struct sf_name *place, in_addr_t otherwise)
{
	union address address = { .v4 = { .sin_family = AF_INET,
					  .sin_port = htons(place->port),
					  .sin_addr = { htonl(otherwise) } } };

	if (!memcmp(place->gid, v4_prefix, sizeof(v4_prefix))) {
		memcpy(&address.v4.sin_addr, place->gid + sizeof(v4_prefix), 4);
	} else if (memcmp(place->gid, &in6addr_any, sizeof(place->gid)) != 0) {
		address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						    .sin6_port = htons(place->port) };
		memcpy(&address.v6.sin6_addr, place->gid, sizeof(place->gid));
	}
	return address;
}

/* One that asks stays unconnected: a host with several addresses may answer from another. */
static int open_socket(const union address *address, bool listens)
{
	int fd = socket(address->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && (!listens || !bind(fd, &address->any, sizeof(*address))))
		return fd;

	char text[SF_NAME_TEXT_BYTES];
	struct sf_name place;
	int error = errno;

	take_address(&place, address, true);
	if (fd >= 0)
		close(fd);
	return sf_refuse(error, "cannot %s %s: %s", listens ? "listen at" : "reach",
			 sf_name_text(&place, text), strerror(error));
}

/* Sets the name if an answer comes. Gives an errno if asking again would not help. */
static int ask(int fd, const union address *address, struct sf_name *name)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	struct message reply;

	if (sendto(fd, &question, sizeof(question), 0, &address->any, sizeof(*address)) < 0 &&
	    errno != EAGAIN && errno != ENOBUFS && errno != EINTR)
		return errno;
	if (poll(&readable, 1, ASK_EVERY_MS) <= 0)
		return 0;
	if (recv(fd, &reply, sizeof(reply), 0) == sizeof(reply) &&
	    !memcmp(reply.kind, answer.kind, sizeof(reply.kind)) && reply.name.qpn)
		*name = reply.name;
	else
		poll(NULL, 0, ASK_EVERY_MS); /* something else listens there */
	return 0;
}

int sf_name_resolve(struct sf_name *name)
{
	uint64_t until_ns = sf_now_ns() + sf_connect_timeout_ns();
	char text[SF_NAME_TEXT_BYTES];

	if (name->qpn)
		return 0;
	if (!name->port)
		return sf_refuse(FI_EADDRNOTAVAIL, "%s names neither an endpoint nor a service",
				 sf_name_text(name, text));

	union address address = address_of(name, INADDR_LOOPBACK);
	int fd = open_socket(&address, false), error;

	if (fd < 0)
		return fd;
	do
		error = ask(fd, &address, name);
	while (!error && !name->qpn && sf_now_ns() < until_ns);
	close(fd);
	if (error)
		return sf_refuse(error, "cannot reach %s: %s", sf_name_text(name, text),
				 strerror(error));
	return name->qpn ? 0
			 : sf_refuse(FI_EADDRNOTAVAIL, "no endpoint answers at %s",
				     sf_name_text(name, text));
}

int sf_name_listen(const struct sf_name *place, const struct sf_device *device)
{
	/* A loopback GID is of no use to another host, so none is told. */
	bool is_local = !memcmp(device->gid.raw, v4_prefix, sizeof(v4_prefix)) &&
			device->gid.raw[sizeof(v4_prefix)] == IN_LOOPBACKNET;
	union address address = address_of(place, is_local ? INADDR_LOOPBACK : INADDR_ANY);

	return open_socket(&address, true);
}

void sf_name_answer(int fd, const struct sf_name *name)
{
	struct message message, reply = answer;

	reply.name = *name;
	for (int i = 0; i < 64; i++) {
		union address from;
		socklen_t from_len = sizeof(from);
		ssize_t len = recvfrom(fd, &message, sizeof(message), 0, &from.any, &from_len);

		if (len < 0)
			return;
		if (len == sizeof(message) &&
		    !memcmp(message.kind, question.kind, sizeof(message.kind)))
			sendto(fd, &reply, sizeof(reply), 0, &from.any, from_len);
	}
}
