#include "softnic/host/lease.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "softnic/host/connect.h"
#include "softnic/os/clock.h"
#include "softnic/os/credentials.h"

/*
 * How long to wait for a lease or for the registry's lock. Only a stopped process, be it the daemon
 * or a client, makes the wait this long.
 */
#define TIMEOUT_NS (10 * SN_SECOND_NS)

enum {
	MAX_ATTEMPTS = 8,
	PAUSE_MS = 2,
	POLL_MS = 100
};

/*
 * Send the hello for @lease, and receive the reply and its descriptors. Returns 0, EAGAIN if
 * another attempt may succeed, or another errno with the cause in @why.
 */
static int exchange_hello(struct sn_lease *lease, uint64_t until_ns, struct sn_hello_reply *reply,
			  struct sn_why *why)
{
	struct sn_lease_set *set = lease->set;
	struct sn_hello hello = { .version = SN_PROTOCOL_VERSION,
				  .held_block = lease->qpn_block,
				  .has_lease = lease->qpn_block || set->count,
				  .device_index = lease->device_index,
				  .netdev_index = lease->netdev_index,
				  .needs_named_port = lease->needs_named_port,
				  .needs_short_qpns = lease->needs_short_qpns,
				  .run_secret = lease->run_key.secret };
	struct pollfd answer = { lease->daemon_fd, POLLIN, 0 };

	if (sn_message_send(lease->daemon_fd, &hello, sizeof(hello), &set->fd_store_fd,
			    (int)hello.has_lease))
		return EAGAIN;
	while (poll(&answer, 1, POLL_MS) <= 0 && sn_clock_ns() < until_ns)
		;

	int fds[SN_LEASE_FDS], fd_count = hello.has_lease ? !hello.held_block : SN_LEASE_FDS;
	ssize_t len = sn_message_receive(lease->daemon_fd, reply, sizeof(*reply), fds, fd_count, 0);

	/*
	 * sn_fd_keep() closes the descriptor that it is given, which would drop the process's locks
	 * on that file. Only the first lease gets the shared memory, and it has no lock yet.
	 */
	if (fd_count > SN_FD_UDP)
		lease->udp_fd = sn_fd_keep(fds[SN_FD_UDP]);
	if (fd_count == SN_LEASE_FDS) {
		set->host_shm_fd = sn_fd_keep(fds[SN_FD_HOST_SHM]);
		set->fd_store_fd = sn_fd_keep(fds[SN_FD_STORE]);
	}
	if (len <= 0)
		return EAGAIN;
	if (len != sizeof(*reply) || reply->version != SN_PROTOCOL_VERSION) {
		sn_why_set(why,
			   "another version of softnic is using port %u; let its programs end, or "
			   "use another --port",
			   lease->named_port);
		return EPROTO;
	}
	/* The clients of a dead daemon still hold its sockets, and will bring them to this one. */
	if (reply->error == EALREADY)
		return EAGAIN;
	if (reply->error)
		sn_why_set(why, "%.*s", (int)sizeof(why->text) - 1, reply->why.text);
	return reply->error;
}

/* Connect to the daemon of @lease->daemon_uid and request the lease, retrying until the timeout. */
static int request_lease(struct sn_lease *lease, bool may_start, struct sn_hello_reply *reply,
			 struct sn_why *why)
{
	struct sn_daemon_address address = { .uid = lease->daemon_uid,
					     .port = lease->named_port,
					     .program = may_start ? lease->daemon_path : NULL };
	uint64_t until_ns = sn_clock_ns() + TIMEOUT_NS;

	do {
		int err = sn_daemon_connect(&address, &lease->daemon_fd, why);

		if (!err)
			err = exchange_hello(lease, until_ns, reply, why);
		if (err)
			sn_close(&lease->daemon_fd);
		else
			setsockopt(lease->daemon_fd, SOL_SOCKET, SO_SNDBUF,
				   &(int){ SN_RELAY_SOCKET_BYTES }, sizeof(int));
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

/* Map the shared memory if this is the process's first lease, and lock the QPN block. */
static int accept_lease(struct sn_lease *lease, const struct sn_hello_reply *reply,
			struct sn_why *why)
{
	struct sn_lease_set *set = lease->set;

	lease->qpn_block = reply->qpn_block % SN_QPN_BLOCKS;
	lease->port = reply->port;
	/* If the process is short of descriptors, the kernel drops the last ones of a message. */
	errno = EMFILE;
	if (!set->count && set->fd_store_fd >= 0) {
		set->host_shm = sn_host_shm_map(set->host_shm_fd);
		set->fd_store_inode = sn_socket_inode(set->fd_store_fd);
		set->daemon_uid = lease->daemon_uid;
		set->daemon_seccomp_filters = reply->seccomp_filters;
	}
	if (lease->udp_fd < 0 || !set->host_shm ||
	    sn_host_shm_lock_block(set->host_shm_fd, lease->qpn_block, true)) {
		int err = errno;

		sn_why_set(why, "cannot take over a socket from the host daemon: %m");
		return err;
	}
	lease->host_shm = set->host_shm;
	set->qpn_blocks[lease->device_index] = lease->qpn_block;
	set->count++;
	return 0;
}

/* Ask the daemon that the process already has a lease from, or the one that has replaced it. */
static int request_from_known_daemon(struct sn_lease *lease, struct sn_hello_reply *reply,
				     struct sn_why *why)
{
	const struct sn_lease_set *set = lease->set;
	/*
	 * A seccomp filter that the last daemon did not start under may kill this process for
	 * creating another.
	 */
	bool may_start = set->daemon_uid == sn_outer_uid(geteuid()) &&
			 sn_count_seccomp_filters() <= set->daemon_seccomp_filters;

	lease->daemon_uid = set->daemon_uid;
	return request_lease(lease, may_start, reply, why);
}

/*
 * A process that has changed its user asks its run's daemon first, and its own user's only if that
 * one is absent or refuses.
 */
static int request_first_lease(struct sn_lease *lease, struct sn_hello_reply *reply,
			       struct sn_why *why)
{
	if (sn_has_changed_user(&lease->run_key)) {
		lease->daemon_uid = lease->run_key.uid;

		int err = request_lease(lease, false, reply, why);

		if (err != ECONNREFUSED && err != EACCES)
			return err;
	}
	lease->daemon_uid = sn_outer_uid(geteuid());
	return request_lease(lease, true, reply, why);
}

static int try_acquire(struct sn_lease *lease, struct sn_why *why)
{
	struct sn_hello_reply reply = { 0 };

	lease->qpn_block = 0;
	lease->host_shm = NULL;
	lease->udp_fd = -1;
	if (!lease->set->count)
		lease->set->host_shm_fd = lease->set->fd_store_fd = -1;

	int err = (lease->set->count ? request_from_known_daemon
				     : request_first_lease)(lease, &reply, why);

	if (!err)
		err = accept_lease(lease, &reply, why);
	if (err)
		sn_lease_release(lease);
	return err;
}

/*
 * Return whether @lease is still valid. If the daemon died before the QPN block was locked, the
 * next daemon may have reclaimed the block.
 */
static bool is_still_valid(const struct sn_lease *lease)
{
	struct pollfd hang_up = { lease->daemon_fd, 0, 0 };

	return poll(&hang_up, 1, 0) <= 0 && lease->host_shm->blocks[lease->qpn_block].socket_index;
}

int sn_lease_acquire(struct sn_lease *lease, struct sn_why *why)
{
	const struct sn_lease_set *set = lease->set;

	if (set->count && sn_socket_inode(set->fd_store_fd) != set->fd_store_inode) {
		sn_why_set(why,
			   "the program has closed the descriptors of an open device by a bare "
			   "system call, so no other device opens until that one is closed");
		return EBADF;
	}
	for (int tries = 0; tries < MAX_ATTEMPTS; tries++) {
		int err = try_acquire(lease, why);

		if (err || is_still_valid(lease))
			return err;
		sn_lease_release(lease);
	}
	sn_why_set(why, "the host daemon of port %u keeps dying", lease->named_port);
	return ECONNRESET;
}

int sn_lease_renew(struct sn_lease *lease, struct sn_why *why)
{
	struct sn_hello_reply reply;

	sn_close(&lease->daemon_fd);
	return request_from_known_daemon(lease, &reply, why);
}

void sn_lease_release(struct sn_lease *lease)
{
	struct sn_lease_set *set = lease->set;

	if (lease->host_shm) {
		sn_host_shm_lock_block(set->host_shm_fd, lease->qpn_block, false);
		set->qpn_blocks[lease->device_index] = 0;
		set->count--;
		lease->host_shm = NULL;
	}
	if (!set->count) {
		sn_host_shm_unmap(set->host_shm);
		set->host_shm = NULL;
		sn_close(&set->host_shm_fd);
		sn_close(&set->fd_store_fd);
	}
	sn_close(&lease->udp_fd);
	sn_close(&lease->daemon_fd);
}

int sn_lease_join_mcast(const struct sn_lease *lease, const struct in6_addr *group)
{
	struct sn_hello_reply reply;
	struct sn_daemon_address address = { .uid = lease->daemon_uid, .port = lease->named_port };
	struct sn_daemon_request request = { .hello = { .purpose = SN_FOR_MEMBERSHIP,
							.netdev_index = lease->netdev_index,
							.run_secret = lease->run_key.secret,
							.group = *group },
					     .sent_fd = -1,
					     .answer = &reply,
					     .answer_bytes = sizeof(reply) };
	int err = sn_daemon_request(&address, &request);

	if (!err && request.received_fd < 0)
		err = reply.error ? reply.error : EMFILE;
	return err ? -err : request.received_fd;
}

bool sn_lease_lock_registry(const struct sn_lease *lease, bool lock)
{
	const struct timespec pause = sn_timespec(100 * SN_US_NS);
	uint64_t until_ns = sn_clock_ns() + TIMEOUT_NS;

	while (sn_host_shm_lock_registry(lease->set->host_shm_fd, lock)) {
		if (sn_clock_ns() >= until_ns)
			return false;
		nanosleep(&pause, NULL);
	}
	return true;
}

bool sn_lease_is_block_held(const struct sn_lease *lease, uint32_t qpn_block)
{
	if (!lease->host_shm)
		return qpn_block == lease->qpn_block;
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (qpn_block && lease->set->qpn_blocks[i] == qpn_block)
			return true;
	return sn_host_shm_is_block_locked(lease->set->host_shm_fd, qpn_block);
}

unsigned int sn_lease_set_list_blocks(const struct sn_lease_set *set,
				      uint32_t qpn_blocks[SN_MAX_DEVICES])
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (set->qpn_blocks[i])
			qpn_blocks[count++] = set->qpn_blocks[i];
	return count;
}
