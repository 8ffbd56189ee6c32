#include "fabric_prov/common/lookup.h"

#include <poll.h>
#include <unistd.h>

#include "fabric_prov/common/sockets.h"

#define MAX_DATAGRAMS 64

/*
 * A response is the query with another kind and with the name filled in, so the service cannot be
 * used to amplify traffic. A socket that asks several hosts adds the address that it asked, because
 * a host may respond from another one.
 */
struct lookup_message {
	char kind[8];
	struct sf_name name, asked;
};

#define SHORT_MESSAGE_BYTES offsetof(struct lookup_message, asked)

static const char query_kind[8] = "sfname?", response_kind[8] = "sfname=";

static ssize_t send_query(int fd, const struct sf_name *service_addr, size_t len)
{
	struct lookup_message query = { .asked = *service_addr };
	union sf_address to;

	memcpy(query.kind, query_kind, sizeof(query.kind));
	return sendto(fd, &query, len, 0, &to.any, sf_socket_destination(service_addr, &to));
}

static bool is_response(const struct lookup_message *message)
{
	return !memcmp(message->kind, response_kind, sizeof(message->kind)) && message->name.qpn;
}

/*
 * Send one query, and replace @name if a response arrives in time. Returns 0, or a positive errno
 * if another query would not help.
 */
static int query_once(int fd, struct sf_name *name)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	struct lookup_message reply;

	if (send_query(fd, name, SHORT_MESSAGE_BYTES) < 0 && errno != EAGAIN && errno != ENOBUFS &&
	    errno != EINTR)
		return errno;
	if (poll(&readable, 1, SF_LOOKUP_INTERVAL_MS) <= 0)
		return 0;
	if (recv(fd, &reply, sizeof(reply), 0) == SHORT_MESSAGE_BYTES && is_response(&reply))
		*name = reply.name;
	else
		/* Something else listens there, so do not query it in a tight loop. */
		poll(NULL, 0, SF_LOOKUP_INTERVAL_MS);
	return 0;
}

int sf_lookup_and_wait(struct sf_name *name)
{
	uint64_t until_ns = sf_now_ns() + sf_connect_timeout_ns();
	char text[SF_NAME_TEXT_BYTES];
	union sf_address to;

	if (name->qpn)
		return 0;
	sf_socket_destination(name, &to);

	int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), error;

	if (fd < 0)
		return sf_warn_errno("open a socket for a lookup");
	do
		error = query_once(fd, name);
	while (!error && !name->qpn && sf_now_ns() < until_ns);
	close(fd);
	if (error)
		return sf_warn_error(error, "cannot reach %s: %s", sf_name_text(name, text),
				     strerror(error));
	return name->qpn ? 0
			 : sf_warn_error(FI_EADDRNOTAVAIL, "no endpoint answers at %s",
					 sf_name_text(name, text));
}

void sf_lookup_send(int fd, const struct sf_name *service_addr)
{
	send_query(fd, service_addr, sizeof(struct lookup_message));
}

bool sf_lookup_receive(int fd, const struct sf_name *own_name, struct sf_name *service_addr,
		       struct sf_name *name)
{
	for (int i = 0; i < MAX_DATAGRAMS; i++) {
		struct lookup_message message;
		union sf_address from;
		socklen_t from_len = sizeof(from);
		ssize_t len = recvfrom(fd, &message, sizeof(message), 0, &from.any, &from_len);

		if (len < 0)
			break;
		if (len == sizeof(message) && is_response(&message)) {
			*service_addr = message.asked;
			*name = message.name;
			return true;
		}
		if ((size_t)len < SHORT_MESSAGE_BYTES ||
		    memcmp(message.kind, query_kind, sizeof(message.kind)) != 0)
			continue;
		memcpy(message.kind, response_kind, sizeof(message.kind));
		message.name = *own_name;
		sendto(fd, &message, len, 0, &from.any, from_len);
	}
	return false;
}
