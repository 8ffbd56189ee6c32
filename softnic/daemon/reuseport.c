#include "softnic/daemon/reuseport.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "softnic/host/membership.h"
#include "softnic/host/protocol.h"
#include "softnic/host/udp_socket.h"
#include "softnic/os/credentials.h"

enum {
	DRAIN_LIMIT = 1 << 16,
	FD_STORE_BUFFER_BYTES = 1 << 20
};

/*
 * Add @fd to the fd store. The store holds its own write end, then the host's shared memory, and
 * then the UDP sockets in the order of their indexes. Returns 0 or an errno.
 */
static int store_fd(struct sn_reuseport *reuseport, int fd)
{
	return sn_message_send(reuseport->fd_store_write_fd, "", 1, &fd, 1);
}

/* Return a copy of the fd store's next descriptor, which stays in the store, or -1 at the end. */
static int peek_stored_fd(int fd_store_fd)
{
	char byte;
	int fd;

	sn_message_receive(fd_store_fd, &byte, 1, &fd, 1, MSG_PEEK | MSG_DONTWAIT);
	return fd;
}

static void init_closed(struct sn_reuseport *reuseport)
{
	*reuseport = (struct sn_reuseport){ .fd_store_fd = -1,
					    .fd_store_write_fd = -1,
					    .host_shm_fd = -1 };
}

void sn_reuseport_close(struct sn_reuseport *reuseport)
{
	for (uint32_t i = 0; i < reuseport->socket_count; i++)
		close(reuseport->sockets[i]);
	sn_host_shm_unmap(reuseport->host_shm);
	sn_close(&reuseport->host_shm_fd);
	sn_close(&reuseport->fd_store_write_fd);
	sn_close(&reuseport->fd_store_fd);
	init_closed(reuseport);
}

static int add_socket(struct sn_reuseport *reuseport, uint16_t port)
{
	int fd = sn_socket_open(port, !reuseport->socket_count);
	int err = fd < 0 ? errno : store_fd(reuseport, fd);

	if (err)
		sn_close(&fd);
	else
		reuseport->sockets[reuseport->socket_count++] = fd;
	return err;
}

/*
 * Create the fd store and the host's shared memory. The store has a name only so that a new daemon
 * can tell whether that of a dead daemon still exists, in which case this returns EALREADY.
 */
static int create_fd_store(struct sn_reuseport *reuseport, uint16_t port)
{
	struct sn_unix_name name =
		sn_daemon_name(sn_outer_uid(geteuid()), port, SN_FD_STORE_SUFFIX);
	int buffer_bytes = FD_STORE_BUFFER_BYTES;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return errno;
	reuseport->fd_store_fd = pair[0];
	reuseport->fd_store_write_fd = pair[1];
	setsockopt(pair[1], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
	if (bind(pair[0], (struct sockaddr *)&name.addr, name.len))
		return errno == EADDRINUSE ? EALREADY : errno;
	reuseport->host_shm_fd = sn_host_shm_create();
	if (reuseport->host_shm_fd < 0)
		return errno;
	reuseport->host_shm = sn_host_shm_map(reuseport->host_shm_fd);
	if (!reuseport->host_shm)
		return errno;

	int err = store_fd(reuseport, reuseport->fd_store_write_fd);

	return err ? err : store_fd(reuseport, reuseport->host_shm_fd);
}

static void explain_bind_failure(uint16_t port, int err, struct sn_why *why)
{
	if (err == EADDRINUSE)
		sn_why_set(why,
			   "UDP port %u is taken, by another program, another user or version of "
			   "softnic, or Soft-RoCE (`ss -ulpn` shows which); free it, or choose "
			   "another --port for every peer",
			   port);
	else
		sn_why_set(why, "cannot bind UDP port %u: %s; choose another --port for every peer",
			   port, strerror(err));
}

int sn_reuseport_create(struct sn_reuseport *reuseport, uint16_t port, bool may_use_private_port,
			struct sn_why *why)
{
	init_closed(reuseport);

	int err = create_fd_store(reuseport, port);

	if (err == EFBIG) {
		sn_why_set(why,
			   "the host daemon cannot start: its shared memory counts as a file of "
			   "%zu MiB, which is above the limit on file sizes; raise ulimit -f",
			   (sizeof(struct sn_host_shm) >> 20) + 1);
	} else if (err) {
		sn_why_set(why, "the host daemon cannot start: %s", strerror(err));
	} else {
		err = add_socket(reuseport, port);
		if (err == EADDRINUSE && may_use_private_port)
			err = add_socket(reuseport, 0);
		if (err)
			explain_bind_failure(port, err, why);
	}
	if (err)
		sn_reuseport_close(reuseport);
	else
		reuseport->port = sn_socket_port(reuseport->sockets[0]);
	return err;
}

void sn_reuseport_adopt(struct sn_reuseport *reuseport, int fd_store_fd)
{
	int from_start = 0;

	init_closed(reuseport);
	reuseport->fd_store_fd = fd_store_fd;
	if (!setsockopt(fd_store_fd, SOL_SOCKET, SO_PEEK_OFF, &from_start, sizeof(from_start))) {
		reuseport->fd_store_write_fd = peek_stored_fd(fd_store_fd);
		reuseport->host_shm_fd = peek_stored_fd(fd_store_fd);
		reuseport->host_shm = sn_host_shm_map(reuseport->host_shm_fd);
	}
	for (int fd; reuseport->host_shm && reuseport->socket_count < SN_QPN_BLOCKS &&
		     (fd = peek_stored_fd(fd_store_fd)) >= 0;)
		reuseport->sockets[reuseport->socket_count++] = fd;
	if (reuseport->socket_count)
		reuseport->port = sn_socket_port(reuseport->sockets[0]);
	else
		sn_reuseport_close(reuseport);
}

/* Replace the group's BPF program with one for the blocks that are held now. */
static int update_steering(const struct sn_reuseport *reuseport)
{
	uint32_t socket_of[SN_QPN_BLOCKS];

	for (uint32_t qpn_block = 0; qpn_block < SN_QPN_BLOCKS; qpn_block++) {
		uint32_t index = reuseport->host_shm->blocks[qpn_block].socket_index;

		socket_of[qpn_block] = index < reuseport->socket_count ? index : 0;
	}
	return sn_socket_steer(reuseport->sockets[0], socket_of);
}

/* Return the index of a socket that no device holds, or else the index of the next new socket. */
static uint32_t find_free_socket(const struct sn_reuseport *reuseport)
{
	bool is_held[SN_QPN_BLOCKS + 1] = { true };
	uint32_t index = 0;

	for (uint32_t qpn_block = 0; qpn_block < SN_QPN_BLOCKS; qpn_block++)
		is_held[reuseport->host_shm->blocks[qpn_block].socket_index % SN_QPN_BLOCKS] = true;
	while (index < reuseport->socket_count && is_held[index])
		index++;
	return index;
}

/*
 * Return a free QPN block up to @last_block, or 0 if there is none. The choice is random, so that a
 * stale or foreign QP number rarely matches a live QP.
 */
static uint32_t find_free_block(const struct sn_reuseport *reuseport, uint32_t last_block)
{
	const uint32_t count = last_block - SN_FIRST_QPN_BLOCK + 1;
	uint32_t start = 0;

	(void)!getrandom(&start, sizeof(start), 0);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t qpn_block = SN_FIRST_QPN_BLOCK + (start % count + i) % count;

		if (!reuseport->host_shm->blocks[qpn_block].socket_index &&
		    !sn_host_shm_is_block_locked(reuseport->host_shm_fd, qpn_block))
			return qpn_block;
	}
	return 0;
}

static void discard_datagrams(int fd)
{
	for (int i = 0; i < DRAIN_LIMIT && recv(fd, NULL, 0, MSG_DONTWAIT) >= 0; i++)
		;
}

/* Prepare the socket @index for the device of @hello, and steer @qpn_block to it. */
static int assign_block(struct sn_reuseport *reuseport, uint32_t qpn_block, uint32_t index,
			const struct sn_hello *hello)
{
	struct sn_block_state *block = &reuseport->host_shm->blocks[qpn_block];
	int err = index < reuseport->socket_count ? 0 : add_socket(reuseport, reuseport->port);

	if (!err)
		err = sn_socket_filter_interface(reuseport->sockets[index], hello->netdev_index);
	if (err)
		return err;
	sn_membership_receive_all(reuseport->sockets[index], false);
	discard_datagrams(reuseport->sockets[index]);
	block->capture_identity = 0;
	block->device_index = hello->device_index;
	sn_backlog_clear(&block->backlog);
	block->lease_count++;
	block->socket_index = index;
	err = update_steering(reuseport);
	if (err)
		block->socket_index = 0;
	return err;
}

int sn_reuseport_grant(struct sn_reuseport *reuseport, const struct sn_hello *hello,
		       uint32_t *qpn_block, int *udp_fd, struct sn_why *why)
{
	uint32_t last_block = hello->needs_short_qpns ? SN_LAST_SHORT_QPN_BLOCK : SN_LAST_QPN_BLOCK;
	uint32_t index = find_free_socket(reuseport);

	*qpn_block = find_free_block(reuseport, last_block);
	if (!*qpn_block || index == SN_QPN_BLOCKS) {
		sn_why_set(why,
			   "%u processes have the device open, which is the limit for one port; "
			   "each further device of a process counts as one more",
			   last_block - SN_FIRST_QPN_BLOCK + 1);
		return EUSERS;
	}

	int err = assign_block(reuseport, *qpn_block, index, hello);

	if (err)
		sn_why_set(why,
			   "the host daemon cannot share UDP port %u with device number %u: %s",
			   reuseport->port, index, strerror(err));
	else
		*udp_fd = reuseport->sockets[index];
	return err;
}

void sn_reuseport_reclaim(struct sn_reuseport *reuseport, uint32_t qpn_block)
{
	uint32_t index = reuseport->host_shm->blocks[qpn_block].socket_index;

	if (index < reuseport->socket_count)
		sn_membership_receive_all(reuseport->sockets[index], false);
	reuseport->host_shm->blocks[qpn_block].socket_index = 0;
	reuseport->host_shm->blocks[qpn_block].ring_key = 0;
	reuseport->host_shm->blocks[qpn_block].control_key = 0;
	update_steering(reuseport);
}
