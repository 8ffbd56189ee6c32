/*
 * softnic-daemon PORT: lends the sockets of one UDP port to one user's processes. The first of
 * them starts it, with its listening socket in place, and it leaves soon after the last.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "softnic/daemon/group.h"
#include "softnic/daemon/protocol.h"
#include "softnic/daemon/switchboard.h"
#include "softnic/daemon/tally.h"

enum {
	LINGER_MS = 1000,
	ORPHAN_CHECK_MS = 100,
	MAX_CLIENTS = 2 * SN_RANGES
};

/* Places in the poll set. The clients follow. */
enum {
	LISTENER,
	UNCLAIMED,
	FIRST_CLIENT
};

struct daemon {
	uint16_t named_port;
	struct sn_group group;
	struct sn_switchboard switchboard;
	struct pollfd polled[FIRST_CLIENT + MAX_CLIENTS];
	uint32_t range_of[FIRST_CLIENT + MAX_CLIENTS]; /* 0 until the client's hello */
	size_t polled_count;
	bool has_orphans; /* whose end no connection will show */
};

static void take_back(struct daemon *daemon, uint32_t range)
{
	sn_tally_retire(daemon->group.board, range);
	sn_group_take_back(&daemon->group, range);
	sn_switchboard_hang_up(&daemon->switchboard, range);
}

/* A dead daemon's clients that had not rejoined may have ended since. */
static void reclaim_orphans(struct daemon *daemon)
{
	struct sn_group *group = &daemon->group;
	bool connected[SN_RANGES] = { false };

	for (size_t i = FIRST_CLIENT; i < daemon->polled_count; i++)
		connected[daemon->range_of[i]] = true;
	daemon->has_orphans = false;
	for (uint32_t range = SN_FIRST_RANGE; range <= SN_LAST_RANGE; range++) {
		if (!group->board->ranges[range].socket_index || connected[range])
			continue;
		if (sn_board_is_range_locked(group->board_fd, range))
			daemon->has_orphans = true;
		else
			take_back(daemon, range);
	}
}

static bool is_in_use(const struct sn_group *group)
{
	for (uint32_t range = SN_FIRST_RANGE; range <= SN_LAST_RANGE; range++)
		if (group->board->ranges[range].socket_index)
			return true;
	return false;
}

static int admit(struct daemon *daemon, const struct sn_hello *hello, struct sn_welcome *welcome,
		 int *udp_fd)
{
	struct sn_group *group = &daemon->group;

	if (group->socket_count) {
		reclaim_orphans(daemon);
		/* The named port may have become free. */
		if (group->port != daemon->named_port && !is_in_use(group)) {
			daemon->switchboard.early_count = 0;
			sn_group_close(group);
		}
	}

	int err = group->socket_count ? 0
				      : sn_group_create(group, daemon->named_port,
							!hello->needs_named_port, &welcome->why);

	if (err)
		return err;
	if (hello->needs_named_port && group->port != daemon->named_port) {
		sn_why_set(&welcome->why,
			   "UDP port %u was taken when your other softnic programs started, so "
			   "they are on a private one; free it and let them end, or give every "
			   "peer the same other --port",
			   daemon->named_port);
		return EADDRINUSE;
	}
	return sn_group_lend(group, hello, &welcome->range, udp_fd, &welcome->why);
}

static int readmit(struct daemon *daemon, const struct sn_hello *hello, struct sn_welcome *welcome,
		   int *keeper_fd)
{
	struct sn_group *group = &daemon->group;

	if (!group->socket_count && *keeper_fd >= 0) {
		sn_group_adopt(group, *keeper_fd);
		*keeper_fd = -1;
	}
	if (!group->socket_count || hello->held_range > SN_LAST_RANGE ||
	    !group->board->ranges[hello->held_range].socket_index ||
	    !sn_board_is_range_locked(group->board_fd, hello->held_range)) {
		sn_why_set(&welcome->why, "the new host daemon does not know this process");
		return EINVAL;
	}
	welcome->range = hello->held_range;
	daemon->has_orphans = true;
	return 0;
}

/* Answer a client's first message. Returns its range, or 0 to hang up. */
static uint32_t greet(struct daemon *daemon, int fd)
{
	struct sn_welcome welcome = { .version = SN_PROTOCOL_VERSION, .error = EPROTO };
	struct sn_hello hello = { 0 };
	int fds[SN_WELCOME_FDS] = { -1 };
	int keeper_fd;
	ssize_t len = sn_message_receive(fd, &hello, sizeof(hello), &keeper_fd, 1, MSG_DONTWAIT);
	bool is_understood = len == sizeof(hello) && hello.version == SN_PROTOCOL_VERSION;

	if (is_understood && hello.wants_counters) {
		sn_close(&keeper_fd);
		sn_tally_answer(daemon->group.socket_count ? daemon->group.board : NULL, fd);
		return 0;
	}
	if (is_understood)
		welcome.error = hello.held_range ? readmit(daemon, &hello, &welcome, &keeper_fd)
						 : admit(daemon, &hello, &welcome, &fds[SN_FD_UDP]);
	sn_close(&keeper_fd);
	welcome.port = daemon->group.port;
	fds[SN_FD_BOARD] = daemon->group.board_fd;
	fds[SN_FD_KEEPER] = daemon->group.keeper_fd;
	/* If this fails, the range stays unlocked and is reclaimed as an orphan's. */
	if (sn_message_send(fd, &welcome, sizeof(welcome), fds,
			    fds[SN_FD_UDP] < 0 ? 0 : SN_WELCOME_FDS))
		return 0;
	if (welcome.error)
		return 0;
	sn_switchboard_connect(&daemon->switchboard, welcome.range, fd, hello.netdev_index);
	return welcome.range;
}

static void drop_client(struct daemon *daemon, size_t at)
{
	uint32_t range = daemon->range_of[at];

	close(daemon->polled[at].fd);
	daemon->polled_count--;
	daemon->polled[at] = daemon->polled[daemon->polled_count];
	daemon->range_of[at] = daemon->range_of[daemon->polled_count];
	if (range)
		take_back(daemon, range);
}

static void serve_client(struct daemon *daemon, size_t at)
{
	/* A client says nothing after its hello, so anything more is its end. */
	if (!daemon->range_of[at]) {
		daemon->range_of[at] = greet(daemon, daemon->polled[at].fd);
		if (daemon->range_of[at])
			return;
	}
	drop_client(daemon, at);
}

static void accept_client(struct daemon *daemon)
{
	const int pause_us = 10000;
	int fd = accept4(SN_DAEMON_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0) {
		usleep(pause_us); /* out of descriptors: the listener stays ready */
	} else if (!sn_is_same_user(fd) || daemon->polled_count == SN_ARRAY_SIZE(daemon->polled)) {
		close(fd);
	} else {
		daemon->range_of[daemon->polled_count] = 0;
		daemon->polled[daemon->polled_count++] = (struct pollfd){ fd, POLLIN, 0 };
	}
}

/* Returns false when it is time to leave. */
static bool serve(struct daemon *daemon)
{
	struct sn_group *group = &daemon->group;

	daemon->polled[UNCLAIMED].fd =
		group->socket_count && daemon->polled_count > FIRST_CLIENT ? group->sockets[0] : -1;

	if (daemon->has_orphans)
		reclaim_orphans(daemon);

	bool has_early = daemon->switchboard.early_count;
	bool has_clients = daemon->polled_count > FIRST_CLIENT;
	int idle_ms = !has_clients ? LINGER_MS : daemon->has_orphans ? ORPHAN_CHECK_MS : -1;
	int ready = poll(daemon->polled, daemon->polled_count, has_early ? 1 : idle_ms);

	sn_switchboard_retry(&daemon->switchboard);
	if (ready <= 0)
		return has_early || has_clients || (ready < 0 && errno == EINTR);
	for (size_t at = daemon->polled_count; at-- > FIRST_CLIENT;)
		if (daemon->polled[at].revents)
			serve_client(daemon, at);
	if (daemon->polled[UNCLAIMED].revents)
		sn_switchboard_relay(&daemon->switchboard);
	if (daemon->polled[LISTENER].revents)
		accept_client(daemon);
	return true;
}

static bool is_listener(int fd)
{
	int listening = 0;
	socklen_t len = sizeof(listening);

	return !getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &len) && listening;
}

int main(int argc, char **argv)
{
	static struct daemon daemon = {
		.polled = { [LISTENER] = { SN_DAEMON_LISTENER_FD, POLLIN, 0 },
			    [UNCLAIMED] = { -1, POLLIN, 0 } },
		.polled_count = FIRST_CLIENT,
		.switchboard.group = &daemon.group,
	};
	struct rlimit files;

	if (argc != 2 || !is_listener(SN_DAEMON_LISTENER_FD)) {
		fputs("softnic: the host daemon starts by itself when a program needs it\n",
		      stderr);
		return 2;
	}
	daemon.named_port = strtol(argv[1], NULL, 10);

	/* Hold nothing of the starter's, so that no pipe stays open and no folder busy for us. */
	closefrom(SN_DAEMON_LISTENER_FD + 1);
	if (chdir("/"))
		return 1;
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	while (serve(&daemon))
		;
	/* The port must be free before the name is, or our successor would find it taken. */
	if (daemon.group.socket_count)
		sn_group_close(&daemon.group);
	return 0;
}
