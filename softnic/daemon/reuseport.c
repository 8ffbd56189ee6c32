#include "softnic/daemon/reuseport.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "softnic/host/membership.h"
#include "softnic/host/protocol.h"
#include "softnic/host/udp_socket.h"

enum {
	DRAIN_LIMIT = 1 << 16,
	KEEPER_BUFFER_BYTES = 1 << 20
};

/* The keeper's queue holds its inlet, the board, and then the sockets in their order. */
static int keep(struct sn_group *group, int fd)
{
	return sn_message_send(group->keeper_inlet_fd, "", 1, &fd, 1);
}

static int peek_kept(int keeper_fd)
{
	char byte;
	int fd;

	sn_message_receive(keeper_fd, &byte, 1, &fd, 1, MSG_PEEK | MSG_DONTWAIT);
	return fd;
}

static void init_closed(struct sn_group *group)
{
	*group = (struct sn_group){ .keeper_fd = -1, .keeper_inlet_fd = -1, .board_fd = -1 };
}

void sn_group_close(struct sn_group *group)
{
	for (uint32_t i = 0; i < group->socket_count; i++)
		close(group->sockets[i]);
	sn_board_unmap(group->board);
	sn_close(&group->board_fd);
	sn_close(&group->keeper_inlet_fd);
	sn_close(&group->keeper_fd);
	init_closed(group);
}

static int add_socket(struct sn_group *group, uint16_t port)
{
	int fd = sn_socket_open(port, !group->socket_count);
	int err = fd < 0 ? errno : keep(group, fd);

	if (err)
		sn_close(&fd);
	else
		group->sockets[group->socket_count++] = fd;
	return err;
}

/* The keeper has a name only so that a new daemon can tell whether an old one's still exists. */
static int create_keeper(struct sn_group *group, uint16_t port)
{
	struct sn_unix_name name = sn_daemon_name(sn_outer_uid(geteuid()), port, SN_KEEPER_SUFFIX);
	int buffer_bytes = KEEPER_BUFFER_BYTES;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return errno;
	group->keeper_fd = pair[0];
	group->keeper_inlet_fd = pair[1];
	setsockopt(pair[1], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
	if (bind(pair[0], (struct sockaddr *)&name.addr, name.len))
		return errno == EADDRINUSE ? EALREADY : errno;
	group->board_fd = sn_board_create();
	if (group->board_fd < 0)
		return errno;
	group->board = sn_board_map(group->board_fd);
	if (!group->board)
		return errno;

	int err = keep(group, group->keeper_inlet_fd);

	return err ? err : keep(group, group->board_fd);
}

static void blame_port(uint16_t port, int err, struct sn_why *why)
{
	if (err == EADDRINUSE)
		sn_why_set(why,
			   "UDP port %u is taken, by another program, another user or version of "
			   "softnic, or Soft-RoCE (`ss -ulpn` shows which); free it, or give every "
			   "peer the same other --port",
			   port);
	else
		sn_why_set(why,
			   "cannot bind UDP port %u: %s; give every peer the same other --port",
			   port, strerror(err));
}

int sn_group_create(struct sn_group *group, uint16_t port, bool may_move, struct sn_why *why)
{
	init_closed(group);

	int err = create_keeper(group, port);

	if (err == EFBIG) {
		sn_why_set(why,
			   "the host daemon cannot start: its shared memory counts as a file of "
			   "%zu MiB, "
			   "which is above the limit on file sizes; raise ulimit -f",
			   (sizeof(struct sn_board) >> 20) + 1);
	} else if (err) {
		sn_why_set(why, "the host daemon cannot start: %s", strerror(err));
	} else {
		err = add_socket(group, port);
		if (err == EADDRINUSE && may_move)
			err = add_socket(group, 0);
		if (err)
			blame_port(port, err, why);
	}
	if (err)
		sn_group_close(group);
	else
		group->port = sn_socket_port(group->sockets[0]);
	return err;
}

bool sn_group_adopt(struct sn_group *group, int keeper_fd)
{
	int from_start = 0;

	init_closed(group);
	group->keeper_fd = keeper_fd;
	if (!setsockopt(keeper_fd, SOL_SOCKET, SO_PEEK_OFF, &from_start, sizeof(from_start))) {
		group->keeper_inlet_fd = peek_kept(keeper_fd);
		group->board_fd = peek_kept(keeper_fd);
		group->board = sn_board_map(group->board_fd);
	}
	for (int fd;
	     group->board && group->socket_count < SN_RANGES && (fd = peek_kept(keeper_fd)) >= 0;)
		group->sockets[group->socket_count++] = fd;
	if (!group->socket_count) {
		sn_group_close(group);
		return false;
	}
	group->port = sn_socket_port(group->sockets[0]);
	return true;
}

static int steer(const struct sn_group *group)
{
	uint32_t socket_of[SN_RANGES];

	for (uint32_t range = 0; range < SN_RANGES; range++) {
		uint32_t index = group->board->ranges[range].socket_index;

		socket_of[range] = index < group->socket_count ? index : 0;
	}
	return sn_socket_steer(group->sockets[0], socket_of);
}

static uint32_t free_socket_index(const struct sn_group *group)
{
	bool lent[SN_RANGES + 1] = { true };
	uint32_t index = 0;

	for (uint32_t range = 0; range < SN_RANGES; range++)
		lent[group->board->ranges[range].socket_index % SN_RANGES] = true;
	while (index < group->socket_count && lent[index])
		index++;
	return index;
}

/* Random, so that a stale or foreign QP number rarely hits a live QP. 0 if none is free. */
static uint32_t free_range(const struct sn_group *group, uint32_t last_range)
{
	const uint32_t count = last_range - SN_FIRST_RANGE + 1;
	uint32_t start = 0;

	(void)!getrandom(&start, sizeof(start), 0);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t range = SN_FIRST_RANGE + (start % count + i) % count;

		if (!group->board->ranges[range].socket_index &&
		    !sn_board_is_range_locked(group->board_fd, range))
			return range;
	}
	return 0;
}

static void drain(int fd)
{
	for (int i = 0; i < DRAIN_LIMIT && recv(fd, NULL, 0, MSG_DONTWAIT) >= 0; i++)
		;
}

static int assign(struct sn_group *group, uint32_t range, uint32_t index, unsigned int netdev_index)
{
	struct sn_board_entry *entry = &group->board->ranges[range];
	int err = index < group->socket_count ? 0 : add_socket(group, group->port);

	if (!err)
		err = sn_socket_admit(group->sockets[index], netdev_index);
	if (err)
		return err;
	sn_membership_hear_all(group->sockets[index], false);
	drain(group->sockets[index]);
	entry->capture_identity = 0;
	sn_backlog_clear(&entry->backlog);
	entry->lease_count++;
	entry->socket_index = index;
	err = steer(group);
	if (err)
		entry->socket_index = 0;
	return err;
}

int sn_group_lend(struct sn_group *group, const struct sn_hello *hello, uint32_t *range,
		  int *udp_fd, struct sn_why *why)
{
	uint32_t last_range = hello->needs_short_qpns ? SN_LAST_SHORT_RANGE : SN_LAST_RANGE;
	uint32_t index = free_socket_index(group);

	*range = free_range(group, last_range);
	if (!*range || index == SN_RANGES) {
		sn_why_set(why,
			   "%u processes have the device open, which is the limit for one port",
			   last_range - SN_FIRST_RANGE + 1);
		return EUSERS;
	}

	int err = assign(group, *range, index, hello->netdev_index);

	if (err)
		sn_why_set(why,
			   "the host daemon cannot share UDP port %u with process number %u: %s",
			   group->port, index, strerror(err));
	else
		*udp_fd = group->sockets[index];
	return err;
}

void sn_group_take_back(struct sn_group *group, uint32_t range)
{
	uint32_t index = group->board->ranges[range].socket_index;

	if (index < group->socket_count)
		sn_membership_hear_all(group->sockets[index], false);
	group->board->ranges[range].socket_index = 0;
	group->board->ranges[range].ring_key = 0;
	group->board->ranges[range].door_key = 0;
	steer(group);
}
