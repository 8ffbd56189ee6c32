#include "softnic/daemon/server.h"

#include <errno.h>
#include <unistd.h>

#include "softnic/daemon/tally.h"

enum {
	LINGER_MS = 1000,
	/* So that a DREQ comes before its peer's requester finds the process gone, in 40 ms. */
	ORPHAN_CHECK_MS = 5
};

/* Places in the poll set. The clients follow. */
enum {
	LISTENER,
	UNCLAIMED,
	FIRST_CLIENT
};

static void take_back(struct sn_server *server, uint32_t range)
{
	sn_tally_retire(server->group.board, range);
	/* First, so that if we are killed here the next daemon still finds the range to clear. */
	sn_switchboard_hang_up(&server->switchboard, range);
	sn_group_take_back(&server->group, range);
}

/* A dead daemon's clients that had not rejoined may have ended since. */
static void reclaim_orphans(struct sn_server *server)
{
	struct sn_group *group = &server->group;
	bool connected[SN_RANGES] = { false };

	for (size_t i = FIRST_CLIENT; i < server->polled_count; i++)
		connected[server->range_of[i]] = true;
	server->has_orphans = false;
	for (uint32_t range = SN_FIRST_RANGE; range <= SN_LAST_RANGE; range++) {
		if (!group->board->ranges[range].socket_index || connected[range])
			continue;
		if (sn_board_is_range_locked(group->board_fd, range))
			server->has_orphans = true;
		else
			take_back(server, range);
	}
}

static bool is_in_use(const struct sn_group *group)
{
	for (uint32_t range = SN_FIRST_RANGE; range <= SN_LAST_RANGE; range++)
		if (group->board->ranges[range].socket_index)
			return true;
	return false;
}

static int admit(struct sn_server *server, const struct sn_hello *hello, struct sn_welcome *welcome,
		 int *udp_fd)
{
	struct sn_group *group = &server->group;

	if (group->socket_count) {
		reclaim_orphans(server);
		/* The named port may have become free. */
		if (group->port != server->named_port && !is_in_use(group)) {
			server->switchboard.early_count = 0;
			sn_group_close(group);
		}
	}

	int err = group->socket_count ? 0
				      : sn_group_create(group, server->named_port,
							!hello->needs_named_port, &welcome->why);

	if (err)
		return err;
	if (hello->needs_named_port && group->port != server->named_port) {
		sn_why_set(&welcome->why,
			   "UDP port %u was taken when your other softnic programs started, so "
			   "they are on a private one; free it and let them end, or give every "
			   "peer the same other --port",
			   server->named_port);
		return EADDRINUSE;
	}
	return sn_group_lend(group, hello, &welcome->range, udp_fd, &welcome->why);
}

static int readmit(struct sn_server *server, const struct sn_hello *hello,
		   struct sn_welcome *welcome, int *keeper_fd)
{
	struct sn_group *group = &server->group;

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
	server->has_orphans = true;
	return 0;
}

/* Answer a client's first message. Returns its range, or 0 to hang up. */
static uint32_t greet(struct sn_server *server, int fd)
{
	struct sn_welcome welcome = { .version = SN_PROTOCOL_VERSION, .error = EPROTO };
	struct sn_hello hello = { 0 };
	int fds[SN_WELCOME_FDS] = { -1 };
	int keeper_fd;
	ssize_t len = sn_message_receive(fd, &hello, sizeof(hello), &keeper_fd, 1, MSG_DONTWAIT);
	bool is_understood = len == sizeof(hello) && hello.version == SN_PROTOCOL_VERSION;

	if (is_understood && hello.wants_counters) {
		sn_close(&keeper_fd);
		sn_tally_answer(server->group.socket_count ? server->group.board : NULL, fd);
		return 0;
	}
	if (is_understood)
		welcome.error = hello.held_range ? readmit(server, &hello, &welcome, &keeper_fd)
						 : admit(server, &hello, &welcome, &fds[SN_FD_UDP]);
	sn_close(&keeper_fd);
	welcome.port = server->group.port;
	fds[SN_FD_BOARD] = server->group.board_fd;
	fds[SN_FD_KEEPER] = server->group.keeper_fd;
	/* If this fails, the range stays unlocked and is reclaimed as an orphan's. */
	if (sn_message_send(fd, &welcome, sizeof(welcome), fds,
			    fds[SN_FD_UDP] < 0 ? 0 : SN_WELCOME_FDS))
		return 0;
	if (welcome.error)
		return 0;
	sn_switchboard_connect(&server->switchboard, welcome.range, fd, hello.netdev_index);
	return welcome.range;
}

static void drop_client(struct sn_server *server, size_t at)
{
	uint32_t range = server->range_of[at];

	close(server->polled[at].fd);
	server->polled_count--;
	server->polled[at] = server->polled[server->polled_count];
	server->range_of[at] = server->range_of[server->polled_count];
	if (range)
		take_back(server, range);
}

static void serve_client(struct sn_server *server, size_t at)
{
	/* A client says nothing after its hello, so anything more is its end. */
	if (!server->range_of[at]) {
		server->range_of[at] = greet(server, server->polled[at].fd);
		if (server->range_of[at])
			return;
	}
	drop_client(server, at);
}

static void accept_client(struct sn_server *server)
{
	const int pause_us = 10000;
	int fd = accept4(server->polled[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0) {
		usleep(pause_us); /* out of descriptors: the listener stays ready */
	} else if (!sn_is_same_user(fd) || server->polled_count == SN_ARRAY_SIZE(server->polled)) {
		close(fd);
	} else {
		server->range_of[server->polled_count] = 0;
		server->polled[server->polled_count++] = (struct pollfd){ fd, POLLIN, 0 };
	}
}

void sn_server_init(struct sn_server *server, int listener_fd, uint16_t named_port)
{
	server->named_port = named_port;
	server->polled[LISTENER] = (struct pollfd){ listener_fd, POLLIN, 0 };
	server->polled[UNCLAIMED] = (struct pollfd){ -1, POLLIN, 0 };
	server->polled_count = FIRST_CLIENT;
	server->switchboard.group = &server->group;
}

bool sn_server_serve(struct sn_server *server, bool may_wait)
{
	struct sn_group *group = &server->group;

	server->polled[UNCLAIMED].fd =
		group->socket_count && server->polled_count > FIRST_CLIENT ? group->sockets[0] : -1;

	if (server->has_orphans)
		reclaim_orphans(server);

	bool has_early = server->switchboard.early_count;
	bool has_clients = server->polled_count > FIRST_CLIENT;
	int idle_ms = !has_clients ? LINGER_MS : server->has_orphans ? ORPHAN_CHECK_MS : -1;
	int ready = poll(server->polled, server->polled_count,
			 !may_wait   ? 0
			 : has_early ? 1
				     : idle_ms);

	sn_switchboard_retry(&server->switchboard);
	if (ready <= 0)
		return has_early || has_clients || (ready < 0 && errno == EINTR);
	for (size_t at = server->polled_count; at-- > FIRST_CLIENT;)
		if (server->polled[at].revents)
			serve_client(server, at);
	if (server->polled[UNCLAIMED].revents)
		sn_switchboard_relay(&server->switchboard);
	if (server->polled[LISTENER].revents)
		accept_client(server);
	return true;
}
