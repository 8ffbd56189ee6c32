#include "softnic/daemon/client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "softnic/daemon/spawn.h"
#include "softnic/host/clock.h"

/* How long to try, which only a stopped daemon or a stopped client of a dead one uses up. */
#define PATIENCE_NS (10 * SN_SECOND_NS)

enum {
	MAX_TAKES = 8,
	PAUSE_MS = 2,
	POLL_MS = 100
};

static int open_unix_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Whoever binds the name starts the daemon, so two never start, and nobody waits for one. */
static int start_daemon(const struct sn_lease *lease, const struct sn_unix_name *name,
			struct sn_why *why)
{
	int fd = open_unix_socket();
	int err;

	if (fd < 0 || bind(fd, (struct sockaddr *)&name->addr, name->len) || listen(fd, SOMAXCONN))
		err = errno == EADDRINUSE ? 0 : errno;
	else
		err = sn_daemon_spawn(lease->daemon_path, lease->named_port, fd);
	if (err)
		sn_why_set(why, "cannot start %s: %s", lease->daemon_path, strerror(err));
	sn_close(&fd);
	return err;
}

/* These two return EAGAIN for what another try may cure. */
static int connect_daemon(struct sn_lease *lease, struct sn_why *why)
{
	struct sn_unix_name name = sn_daemon_name(lease->named_port, "");
	struct sockaddr *addr = (struct sockaddr *)&name.addr;

	lease->daemon_fd = sn_fd_keep(open_unix_socket());
	if (lease->daemon_fd < 0) {
		int err = errno;

		sn_why_set(why, "cannot make a socket to reach the host daemon: %m");
		return err;
	}
	if (connect(lease->daemon_fd, addr, name.len)) {
		int err = start_daemon(lease, &name, why);

		if (err || connect(lease->daemon_fd, addr, name.len))
			return err ? err : EAGAIN;
	}
	if (sn_is_same_user(lease->daemon_fd))
		return 0;
	sn_why_set(why, "another user holds the socket @%s of your host daemon; use another --port",
		   name.addr.sun_path + 1);
	return EACCES;
}

static int exchange(struct sn_lease *lease, uint64_t until_ns, struct sn_welcome *welcome,
		    struct sn_why *why)
{
	struct sn_hello hello = { .version = SN_PROTOCOL_VERSION,
				  .held_range = lease->range,
				  .netdev_index = lease->netdev_index,
				  .needs_named_port = lease->needs_named_port,
				  .needs_short_qpns = lease->needs_short_qpns };
	struct pollfd answer = { lease->daemon_fd, POLLIN, 0 };
	bool renewing = lease->range;

	if (sn_message_send(lease->daemon_fd, &hello, sizeof(hello), &lease->fds[SN_FD_KEEPER],
			    renewing))
		return EAGAIN;
	while (poll(&answer, 1, POLL_MS) <= 0 && sn_clock_ns() < until_ns)
		;

	ssize_t len = sn_message_receive(lease->daemon_fd, welcome, sizeof(*welcome), lease->fds,
					 renewing ? 0 : SN_WELCOME_FDS, 0);

	if (len <= 0)
		return EAGAIN;
	if (len != sizeof(*welcome) || welcome->version != SN_PROTOCOL_VERSION) {
		sn_why_set(why,
			   "another version of softnic is using port %u; let its programs end, or "
			   "use another --port",
			   lease->named_port);
		return EPROTO;
	}
	/* The clients of a dead daemon are about to bring the new one the sockets. */
	if (welcome->error == EALREADY)
		return EAGAIN;
	if (welcome->error)
		sn_why_set(why, "%.*s", (int)sizeof(why->text) - 1, welcome->why.text);
	return welcome->error;
}

static int join(struct sn_lease *lease, struct sn_welcome *welcome, struct sn_why *why)
{
	uint64_t until_ns = sn_clock_ns() + PATIENCE_NS;

	do {
		int err = connect_daemon(lease, why);

		if (!err)
			err = exchange(lease, until_ns, welcome, why);
		if (err)
			sn_close(&lease->daemon_fd);
		if (err != EAGAIN)
			return err;
		poll(NULL, 0, PAUSE_MS);
	} while (sn_clock_ns() < until_ns);

	sn_why_set(why,
		   "the host daemon of port %u does not answer; continue or end any stopped "
		   "softnic-daemon or RDMA program, or use another --port",
		   lease->named_port);
	return ETIMEDOUT;
}

static int settle(struct sn_lease *lease, const struct sn_welcome *welcome, struct sn_why *why)
{
	lease->range = welcome->range % SN_RANGES;
	lease->port = welcome->port;
	/* Before the lock is taken, which closing any copy of the board would drop. */
	for (int i = 0; i < SN_WELCOME_FDS; i++)
		lease->fds[i] = sn_fd_keep(lease->fds[i]);
	/* The kernel drops, from the last one back, the descriptors that we have no room for. */
	errno = EMFILE;
	if (lease->fds[SN_WELCOME_FDS - 1] >= 0)
		lease->board = sn_board_map(lease->fds[SN_FD_BOARD]);
	if (lease->board && !sn_board_lock_range(lease->fds[SN_FD_BOARD], lease->range))
		return 0;

	int err = errno;

	sn_why_set(why, "cannot take over a socket from the host daemon: %m");
	return err;
}

static int take_once(struct sn_lease *lease, struct sn_why *why)
{
	struct sn_welcome welcome = { 0 };

	lease->range = 0;
	lease->board = NULL;
	for (int i = 0; i < SN_WELCOME_FDS; i++)
		lease->fds[i] = -1;

	int err = join(lease, &welcome, why);

	if (!err)
		err = settle(lease, &welcome, why);
	if (err)
		sn_lease_drop(lease);
	return err;
}

/* If the daemon died before we had locked our range, the next one may have taken that back. */
static bool is_sound(const struct sn_lease *lease)
{
	struct pollfd hang_up = { lease->daemon_fd, 0, 0 };

	return poll(&hang_up, 1, 0) <= 0 && lease->board->ranges[lease->range].socket_index;
}

int sn_lease_take(struct sn_lease *lease, struct sn_why *why)
{
	for (int tries = 0; tries < MAX_TAKES; tries++) {
		int err = take_once(lease, why);

		if (err || is_sound(lease))
			return err;
		sn_lease_drop(lease);
	}
	sn_why_set(why, "the host daemon of port %u keeps dying", lease->named_port);
	return ECONNRESET;
}

int sn_lease_renew(struct sn_lease *lease, struct sn_why *why)
{
	struct sn_welcome welcome;

	sn_close(&lease->daemon_fd);
	return join(lease, &welcome, why);
}

void sn_lease_drop(struct sn_lease *lease)
{
	sn_board_unmap(lease->board);
	lease->board = NULL;
	for (int i = 0; i < SN_WELCOME_FDS; i++)
		sn_close(&lease->fds[i]);
	sn_close(&lease->daemon_fd);
}

int sn_lease_receive(const struct sn_lease *lease, struct sn_relay *relay)
{
	ssize_t len = recv(lease->daemon_fd, relay, sizeof(*relay), MSG_DONTWAIT);

	if (len == sizeof(*relay))
		return 0;
	return lease->daemon_fd < 0 || (len < 0 && errno == EAGAIN) ? EAGAIN : EPIPE;
}

bool sn_lease_lock_registry(const struct sn_lease *lease, bool lock)
{
	const struct timespec pause = sn_timespec(100 * SN_US_NS);
	uint64_t until_ns = sn_clock_ns() + PATIENCE_NS;

	while (sn_board_lock_registry(lease->fds[SN_FD_BOARD], lock)) {
		if (sn_clock_ns() >= until_ns)
			return false;
		nanosleep(&pause, NULL);
	}
	return true;
}

bool sn_lease_is_range_held(const struct sn_lease *lease, uint32_t range)
{
	return range == lease->range || sn_board_is_range_locked(lease->fds[SN_FD_BOARD], range);
}
