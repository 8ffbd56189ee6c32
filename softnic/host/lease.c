#include "softnic/host/lease.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "softnic/host/connect.h"
#include "softnic/os/clock.h"

/* How long to try, which only a stopped daemon or a stopped client of a dead one uses up. */
#define TIMEOUT_NS (10 * SN_SECOND_NS)

enum {
	MAX_TAKES = 8,
	PAUSE_MS = 2,
	POLL_MS = 100
};

/* Returns EAGAIN for what another try may cure. */
static int exchange(struct sn_lease *lease, uint64_t until_ns, struct sn_hello_reply *reply,
		    struct sn_why *why)
{
	struct sn_hello hello = { .version = SN_PROTOCOL_VERSION,
				  .held_block = lease->qpn_block,
				  .netdev_index = lease->netdev_index,
				  .needs_named_port = lease->needs_named_port,
				  .needs_short_qpns = lease->needs_short_qpns,
				  .run_secret = lease->run_key.secret };
	struct pollfd answer = { lease->daemon_fd, POLLIN, 0 };
	bool renewing = lease->qpn_block;

	if (sn_message_send(lease->daemon_fd, &hello, sizeof(hello), &lease->fds[SN_FD_FD_STORE],
			    renewing))
		return EAGAIN;
	while (poll(&answer, 1, POLL_MS) <= 0 && sn_clock_ns() < until_ns)
		;

	ssize_t len = sn_message_receive(lease->daemon_fd, reply, sizeof(*reply), lease->fds,
					 renewing ? 0 : SN_LEASE_FDS, 0);

	if (len <= 0)
		return EAGAIN;
	if (len != sizeof(*reply) || reply->version != SN_PROTOCOL_VERSION) {
		sn_why_set(why,
			   "another version of softnic is using port %u; let its programs end, or "
			   "use another --port",
			   lease->named_port);
		return EPROTO;
	}
	/* The clients of a dead daemon are about to bring the new one the sockets. */
	if (reply->error == EALREADY)
		return EAGAIN;
	if (reply->error)
		sn_why_set(why, "%.*s", (int)sizeof(why->text) - 1, reply->why.text);
	return reply->error;
}

static int join(struct sn_lease *lease, bool may_start, struct sn_hello_reply *reply,
		struct sn_why *why)
{
	struct sn_daemon_address address = { .uid = lease->daemon_uid,
					     .port = lease->named_port,
					     .program = may_start ? lease->daemon_path : NULL };
	uint64_t until_ns = sn_clock_ns() + TIMEOUT_NS;

	do {
		int err = sn_daemon_connect(&address, &lease->daemon_fd, why);

		if (!err)
			err = exchange(lease, until_ns, reply, why);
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

static int settle(struct sn_lease *lease, const struct sn_hello_reply *reply, struct sn_why *why)
{
	lease->qpn_block = reply->qpn_block % SN_QPN_BLOCKS;
	lease->port = reply->port;
	lease->daemon_seccomp_filters = reply->seccomp_filters;
	/* Before the lock is taken, which closing any copy of the board would drop. */
	for (int i = 0; i < SN_LEASE_FDS; i++)
		lease->fds[i] = sn_fd_keep(lease->fds[i]);
	/* The kernel drops, from the last one back, the descriptors that we have no room for. */
	errno = EMFILE;
	if (lease->fds[SN_LEASE_FDS - 1] >= 0)
		lease->host_shm = sn_host_shm_map(lease->fds[SN_FD_HOST_SHM]);
	if (lease->host_shm &&
	    !sn_host_shm_lock_block(lease->fds[SN_FD_HOST_SHM], lease->qpn_block))
		return 0;

	int err = errno;

	sn_why_set(why, "cannot take over a socket from the host daemon: %m");
	return err;
}

/* A process that has changed its user belongs with its run, if that run's daemon admits it. */
static int join_first(struct sn_lease *lease, struct sn_hello_reply *reply, struct sn_why *why)
{
	if (sn_has_changed_user(&lease->run_key)) {
		lease->daemon_uid = lease->run_key.uid;

		int err = join(lease, false, reply, why);

		if (err != ECONNREFUSED && err != EACCES)
			return err;
	}
	lease->daemon_uid = sn_outer_uid(geteuid());
	return join(lease, true, reply, why);
}

static int take_once(struct sn_lease *lease, struct sn_why *why)
{
	struct sn_hello_reply reply = { 0 };

	lease->qpn_block = 0;
	lease->host_shm = NULL;
	for (int i = 0; i < SN_LEASE_FDS; i++)
		lease->fds[i] = -1;

	int err = join_first(lease, &reply, why);

	if (!err)
		err = settle(lease, &reply, why);
	if (err)
		sn_lease_drop(lease);
	return err;
}

/* If the daemon died before we had locked our range, the next one may have taken that back. */
static bool is_sound(const struct sn_lease *lease)
{
	struct pollfd hang_up = { lease->daemon_fd, 0, 0 };

	return poll(&hang_up, 1, 0) <= 0 && lease->host_shm->blocks[lease->qpn_block].socket_index;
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
	struct sn_hello_reply reply;
	/* A seccomp filter that the last daemon did not start under may kill us for a new process.
	 */
	bool may_start = lease->daemon_uid == sn_outer_uid(geteuid()) &&
			 sn_count_seccomp_filters() <= lease->daemon_seccomp_filters;

	sn_close(&lease->daemon_fd);
	return join(lease, may_start, &reply, why);
}

void sn_lease_drop(struct sn_lease *lease)
{
	sn_host_shm_unmap(lease->host_shm);
	lease->host_shm = NULL;
	for (int i = 0; i < SN_LEASE_FDS; i++)
		sn_close(&lease->fds[i]);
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

	while (sn_host_shm_lock_registry(lease->fds[SN_FD_HOST_SHM], lock)) {
		if (sn_clock_ns() >= until_ns)
			return false;
		nanosleep(&pause, NULL);
	}
	return true;
}

bool sn_lease_is_block_held(const struct sn_lease *lease, uint32_t qpn_block)
{
	return qpn_block == lease->qpn_block ||
	       sn_host_shm_is_block_locked(lease->fds[SN_FD_HOST_SHM], qpn_block);
}
