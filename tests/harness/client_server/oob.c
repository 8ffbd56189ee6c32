/* The TCP side channel. Words travel in network byte order. */
#include "tests/harness/client_server/oob.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/fail.h"

enum {
	SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
	CONNECT_LIMIT_MS = 60000,
	CONNECT_ATTEMPT_MS = 3000,
	CONNECT_PAUSE_US = 10000,
	BACKLOG = 16,
};

static void set_option(int fd, int level, int name, int value)
{
	must_succeed("setsockopt", setsockopt(fd, level, name, &value, sizeof(value)));
}

static void await(int fd, short events, const char *awaited)
{
	struct deadline deadline = deadline_start();
	struct pollfd wanted = { .fd = fd, .events = events };

	while (poll(&wanted, 1, deadline_left_ms(deadline, awaited)) <= 0)
		continue;
}

/* Listens on IPv6 and IPv4 at once, or on IPv4 alone where the kernel has no IPv6. */
static int listen_on(uint16_t port)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	int fd = socket(AF_INET6, SOCK_STREAM | SOCKET_FLAGS, 0);
	bool ipv6 = fd >= 0;

	if (ipv6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	else
		fd = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
	if (fd < 0)
		fail("socket: %s", strerror(errno));
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, ipv6 ? (struct sockaddr *)&any6 : (struct sockaddr *)&any4,
		 ipv6 ? sizeof(any6) : sizeof(any4)) ||
	    listen(fd, BACKLOG))
		fail("cannot listen on TCP port %u: %s", port, strerror(errno));
	return fd;
}

static int accept_client(int listener_fd)
{
	int fd;

	await(listener_fd, POLLIN, "a client");
	fd = accept4(listener_fd, NULL, NULL, SOCKET_FLAGS);
	if (fd < 0)
		fail("accept: %s", strerror(errno));
	return fd;
}

/* TCP lets a client that retries a local ephemeral port end up as its own peer. */
static bool is_connected_to_itself(int fd, const struct addrinfo *server)
{
	struct sockaddr_storage local;
	socklen_t len = sizeof(local);

	return !getsockname(fd, (struct sockaddr *)&local, &len) && len == server->ai_addrlen &&
	       !memcmp(&local, server->ai_addr, len);
}

/* Returns 0 or an error number. */
static int connect_socket(int fd, const struct addrinfo *server)
{
	struct pollfd writable = { .fd = fd, .events = POLLOUT };
	socklen_t len = sizeof(int);
	int error = 0;

	if (connect(fd, server->ai_addr, server->ai_addrlen) && errno != EINPROGRESS)
		return errno;
	if (poll(&writable, 1, CONNECT_ATTEMPT_MS) <= 0)
		return ETIMEDOUT;
	must_succeed("getsockopt", getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len));
	return !error && is_connected_to_itself(fd, server) ? ECONNREFUSED : error;
}

/* Tries each address once. Returns a socket, or -1 and the last error. */
static int connect_any(const struct addrinfo *server, int *error)
{
	for (; server; server = server->ai_next) {
		int fd = socket(server->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);

		*error = fd < 0 ? errno : connect_socket(fd, server);
		if (!*error)
			return fd;
		if (fd >= 0)
			close(fd);
	}
	return -1;
}

static int connect_to(const char *host, uint16_t port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	uint64_t end_ms = clock_ms() + CONNECT_LIMIT_MS;
	struct addrinfo *addresses;
	char service[8];
	int error, fd;

	snprintf(service, sizeof(service), "%u", port);
	error = getaddrinfo(host, service, &hints, &addresses);
	if (error)
		fail("cannot resolve %s: %s", host, gai_strerror(error));
	while ((fd = connect_any(addresses, &error)) < 0) {
		if (clock_ms() >= end_ms)
			fail("cannot connect to %s port %u: %s", host, port, strerror(error));
		usleep(CONNECT_PAUSE_US);
	}
	freeaddrinfo(addresses);
	return fd;
}

struct channel channel_open_another(const struct channel *first)
{
	struct channel channel = *first;

	channel.listener_fd = -1;
	channel.fd = first->host ? connect_to(first->host, first->port)
				 : accept_client(first->listener_fd);
	set_option(channel.fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return channel;
}

struct channel channel_open(const char *host, uint16_t port)
{
	struct channel first = { .listener_fd = host ? -1 : listen_on(port),
				 .host = host,
				 .port = port };

	first.fd = channel_open_another(&first).fd;
	return first;
}

void channel_close(struct channel *channel)
{
	if (channel->listener_fd >= 0)
		close(channel->listener_fd);
	close(channel->fd);
}

static void transfer(int fd, short direction, void *data, size_t len_bytes)
{
	for (size_t done = 0; done < len_bytes;) {
		char *rest = (char *)data + done;
		ssize_t moved = direction == POLLIN
					? recv(fd, rest, len_bytes - done, 0)
					: send(fd, rest, len_bytes - done, MSG_NOSIGNAL);

		if (moved > 0)
			done += moved;
		else if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			await(fd, direction, "the peer on the side channel");
		else
			fail("the peer has left: %s", moved ? strerror(errno) : "end of file");
	}
}

void channel_send(const struct channel *channel, const uint64_t *words, size_t count)
{
	uint64_t *wire = must_alloc(count, sizeof(*wire));

	for (size_t i = 0; i < count; i++)
		wire[i] = htobe64(words[i]);
	transfer(channel->fd, POLLOUT, wire, count * sizeof(*wire));
	free(wire);
}

void channel_receive(const struct channel *channel, uint64_t *words, size_t count)
{
	transfer(channel->fd, POLLIN, words, count * sizeof(*words));
	for (size_t i = 0; i < count; i++)
		words[i] = be64toh(words[i]);
}

uint64_t channel_swap(const struct channel *channel, uint64_t ours)
{
	uint64_t theirs = 0;

	channel_send(channel, &ours, 1);
	channel_receive(channel, &theirs, 1);
	return theirs;
}

uint64_t channel_min(const struct channel *channel, uint64_t ours)
{
	uint64_t theirs = channel_swap(channel, ours);

	return theirs < ours ? theirs : ours;
}

void channel_agree(const struct channel *channel, const char *what, uint64_t ours)
{
	uint64_t theirs = channel_swap(channel, ours);

	if (theirs != ours)
		fail("the two sides differ in %s: %" PRIu64 " here, %" PRIu64 " at the peer", what,
		     ours, theirs);
}

void channel_barrier(const struct channel *channel)
{
	channel_agree(channel, "their progress", UINT64_MAX);
}

bool channel_peer_left(const struct channel *channel)
{
	struct pollfd hangup = { .fd = channel->fd, .events = POLLRDHUP };

	return poll(&hangup, 1, 0) > 0;
}

void channel_await_peer_leaving(const struct channel *channel)
{
	await(channel->fd, POLLRDHUP, "the peer to finish");
}
