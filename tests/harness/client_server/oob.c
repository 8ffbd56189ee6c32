/* The out-of-band TCP connection. Words travel in network byte order. */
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

static void await_fd(int fd, short events, const char *awaited)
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
		test_fail("socket: %s", strerror(errno));
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, ipv6 ? (struct sockaddr *)&any6 : (struct sockaddr *)&any4,
		 ipv6 ? sizeof(any6) : sizeof(any4)) ||
	    listen(fd, BACKLOG))
		test_fail("cannot listen on TCP port %u: %s", port, strerror(errno));
	return fd;
}

static int accept_client(int listener_fd)
{
	int fd;

	await_fd(listener_fd, POLLIN, "a client");
	fd = accept4(listener_fd, NULL, NULL, SOCKET_FLAGS);
	if (fd < 0)
		test_fail("accept: %s", strerror(errno));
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
	struct deadline deadline = deadline_after(CONNECT_LIMIT_MS);
	struct addrinfo *addresses;
	char service[8];
	int error, fd;

	snprintf(service, sizeof(service), "%u", port);
	error = getaddrinfo(host, service, &hints, &addresses);
	if (error)
		test_fail("cannot resolve %s: %s", host, gai_strerror(error));
	while ((fd = connect_any(addresses, &error)) < 0) {
		if (deadline_has_passed(deadline))
			test_fail("cannot connect to %s port %u: %s", host, port, strerror(error));
		usleep(CONNECT_PAUSE_US);
	}
	freeaddrinfo(addresses);
	return fd;
}

struct oob oob_open_another(const struct oob *first)
{
	struct oob oob = *first;

	oob.listener_fd = -1;
	oob.fd = first->host ? connect_to(first->host, first->port)
			     : accept_client(first->listener_fd);
	set_option(oob.fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return oob;
}

struct oob oob_open(const char *host, uint16_t port)
{
	struct oob first = { .listener_fd = host ? -1 : listen_on(port),
			     .host = host,
			     .port = port };

	first.fd = oob_open_another(&first).fd;
	return first;
}

void oob_close(struct oob *oob)
{
	if (oob->listener_fd >= 0)
		close(oob->listener_fd);
	close(oob->fd);
}

static void move_bytes(int fd, short direction, void *data, size_t len_bytes)
{
	for (size_t done = 0; done < len_bytes;) {
		char *rest = (char *)data + done;
		ssize_t moved = direction == POLLIN
					? recv(fd, rest, len_bytes - done, 0)
					: send(fd, rest, len_bytes - done, MSG_NOSIGNAL);

		if (moved > 0)
			done += moved;
		else if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			await_fd(fd, direction, "the peer on the TCP connection");
		else
			test_fail("the peer has left: %s", moved ? strerror(errno) : "end of file");
	}
}

void oob_send(const struct oob *oob, const uint64_t *words, size_t count)
{
	uint64_t *wire = must_exist("calloc", calloc(count, sizeof(*wire)));

	for (size_t i = 0; i < count; i++)
		wire[i] = htobe64(words[i]);
	move_bytes(oob->fd, POLLOUT, wire, count * sizeof(*wire));
	free(wire);
}

void oob_receive(const struct oob *oob, uint64_t *words, size_t count)
{
	move_bytes(oob->fd, POLLIN, words, count * sizeof(*words));
	for (size_t i = 0; i < count; i++)
		words[i] = be64toh(words[i]);
}

uint64_t oob_swap(const struct oob *oob, uint64_t ours)
{
	uint64_t theirs = 0;

	oob_send(oob, &ours, 1);
	oob_receive(oob, &theirs, 1);
	return theirs;
}

uint64_t oob_min(const struct oob *oob, uint64_t ours)
{
	uint64_t theirs = oob_swap(oob, ours);

	return theirs < ours ? theirs : ours;
}

void oob_agree(const struct oob *oob, const char *what, uint64_t ours)
{
	uint64_t theirs = oob_swap(oob, ours);

	if (theirs != ours)
		test_fail("the two sides differ in %s: %" PRIu64 " here, %" PRIu64 " at the peer",
			  what, ours, theirs);
}

void oob_barrier(const struct oob *oob)
{
	oob_agree(oob, "their progress", UINT64_MAX);
}

void oob_await_peer_leaving(const struct oob *oob)
{
	await_fd(oob->fd, POLLRDHUP, "the peer to finish");
}
