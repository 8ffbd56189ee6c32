#include "softnic/host/connect.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "softnic/host/spawn.h"
#include "softnic/os/credentials.h"
#include "softnic/os/descriptors.h"

enum {
	ANSWER_TIMEOUT_MS = 2000 /* Only a stopped daemon takes this long. */
};

static int open_unix_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/*
 * Bind the daemon's socket name, and start a daemon on that socket. Only one caller can bind the
 * name, so two daemons never start. Returns 0 also if another caller has bound it first.
 */
static int start_daemon(const struct sn_daemon_address *address, const struct sn_unix_name *name,
			struct sn_why *why)
{
	int fd = open_unix_socket();
	int err;

	if (fd < 0 || bind(fd, (struct sockaddr *)&name->addr, name->len) || listen(fd, SOMAXCONN))
		err = errno == EADDRINUSE ? 0 : errno;
	else
		err = sn_daemon_spawn(address->program, address->port, fd);
	if (err)
		sn_why_set(why, "cannot start %s: %s", address->program, strerror(err));
	sn_close(&fd);
	return err;
}

static int connect_socket(const struct sn_daemon_address *address, int fd, struct sn_why *why)
{
	struct sn_unix_name name = sn_daemon_name(address->uid, address->port, "");
	struct sockaddr *addr = (struct sockaddr *)&name.addr;

	if (connect(fd, addr, name.len)) {
		if (errno != ECONNREFUSED)
			return EAGAIN;
		sn_why_set(why, "no host daemon runs, and this process may not start one");

		int err = address->program ? start_daemon(address, &name, why) : ECONNREFUSED;

		if (err || connect(fd, addr, name.len))
			return err ? err : EAGAIN;
	}
	if (sn_outer_uid(sn_peer_uid(fd)) == address->uid)
		return 0;
	sn_why_set(why, "another user holds the socket @%s of your host daemon; use another --port",
		   name.addr.sun_path + 1);
	return EACCES;
}

int sn_daemon_connect(const struct sn_daemon_address *address, int *fd, struct sn_why *why)
{
	*fd = sn_fd_keep(open_unix_socket());
	if (*fd < 0) {
		int err = errno;

		sn_why_set(why, "cannot make a socket to reach the host daemon: %m");
		return err;
	}

	int err = connect_socket(address, *fd, why);

	if (err)
		sn_close(fd);
	return err;
}

static int send_and_await_answer(int fd, struct sn_daemon_request *request)
{
	struct pollfd polled = { fd, POLLIN, 0 };
	struct sn_request_message message = { .hello = request->hello };

	message.hello.version = SN_PROTOCOL_VERSION;
	if (request->body_bytes)
		memcpy(message.body, request->body, request->body_bytes);
	if (sn_message_send(fd, &message, sizeof(message.hello) + request->body_bytes,
			    &request->sent_fd, request->sent_fd >= 0))
		return ECONNREFUSED;
	if (TEMP_FAILURE_RETRY(poll(&polled, 1, ANSWER_TIMEOUT_MS)) <= 0)
		return ETIMEDOUT;

	ssize_t len = sn_message_receive(fd, request->answer, request->answer_bytes,
					 &request->received_fd, 1, 0);

	if (len <= 0)
		return ECONNREFUSED;
	return (size_t)len == request->answer_bytes ? 0 : EPROTO;
}

int sn_daemon_request(const struct sn_daemon_address *address, struct sn_daemon_request *request)
{
	struct sn_why why;
	int fd;
	int err = sn_daemon_connect(address, &fd, &why);

	request->received_fd = -1;
	if (!err)
		err = send_and_await_answer(fd, request);
	sn_close(&fd);
	return err;
}

int sn_daemon_request_in_run(uint16_t port, const struct sn_run_key *key,
			     struct sn_daemon_request *request)
{
	struct sn_daemon_address address = { .uid = key->uid, .port = port };

	request->hello.run_secret = key->secret;
	if (sn_has_changed_user(key) && !sn_daemon_request(&address, request))
		return 0;
	address.uid = sn_outer_uid(geteuid());
	return sn_daemon_request(&address, request);
}

bool sn_has_changed_user(const struct sn_run_key *key)
{
	return key->secret && key->uid != sn_outer_uid(geteuid());
}
