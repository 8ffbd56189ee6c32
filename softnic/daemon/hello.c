#include "softnic/daemon/hello.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "softnic/daemon/leases.h"
#include "softnic/host/host_counters.h"
#include "softnic/host/membership.h"
#include "softnic/host/sysfs_export.h"
#include "softnic/os/clock.h"
#include "softnic/os/credentials.h"

/*
 * Return whether @fd is an fd store of this user's daemons, which only a client can have. It must
 * have the store's name, and a peer that this user created and that has no name. Anybody can
 * connect to a listener of this user's, but the peer then has a name.
 */
static bool is_our_fd_store(const struct sn_server *server, int fd)
{
	struct sn_unix_name wanted =
		sn_daemon_name(sn_outer_uid(geteuid()), server->named_port, SN_FD_STORE_SUFFIX);
	struct sn_unix_name own = { .len = sizeof(own.addr) }, other = own;

	return !getsockname(fd, (struct sockaddr *)&own.addr, &own.len) && own.len == wanted.len &&
	       !memcmp(&own.addr, &wanted.addr, own.len) &&
	       !getpeername(fd, (struct sockaddr *)&other.addr, &other.len) &&
	       other.len == sizeof(sa_family_t) && sn_peer_uid(fd) == geteuid();
}

static bool is_permitted(const struct sn_server *server, int fd, const struct sn_hello *hello,
			 int sent_fd)
{
	return sn_peer_uid(fd) == geteuid() || sn_runs_include(&server->runs, hello->run_secret) ||
	       (hello->purpose == SN_FOR_LEASE && hello->has_lease &&
		is_our_fd_store(server, sent_fd));
}

/*
 * Answer a request for a lease. Returns true if it is granted, and @fd is then in the poll set as a
 * client. If the daemon adopts *@fd_store_fd, it sets that to -1.
 */
static bool handle_lease_request(struct sn_server *server, int fd, const struct sn_hello *hello,
				 int *fd_store_fd)
{
	struct sn_hello_reply reply = { .version = SN_PROTOCOL_VERSION,
					.seccomp_filters = server->seccomp_filters };
	int fds[SN_LEASE_FDS] = { -1 }, fd_count = hello->has_lease ? 1 : SN_LEASE_FDS;

	/*
	 * The first of a dead daemon's clients to arrive brings the reuseport group in the fd
	 * store.
	 */
	if (hello->has_lease && !server->reuseport.socket_count && *fd_store_fd >= 0) {
		sn_reuseport_adopt(&server->reuseport, *fd_store_fd);
		*fd_store_fd = -1;
	}
	reply.error = hello->held_block ? sn_leases_confirm(server, hello, &reply)
					: sn_leases_grant(server, hello, &reply, &fds[SN_FD_UDP]);
	reply.port = server->reuseport.port;
	fds[SN_FD_HOST_SHM] = server->reuseport.host_shm_fd;
	fds[SN_FD_STORE] = server->reuseport.fd_store_fd;
	server->busy_ns = sn_clock_ns();

	/*
	 * If the send fails, the block is never locked, and sn_leases_reclaim_unconnected() frees
	 * it.
	 */
	if (sn_message_send(fd, &reply, sizeof(reply), fds, fds[SN_FD_UDP] < 0 ? 0 : fd_count) ||
	    reply.error)
		return false;
	sn_forwarder_connect(&server->forwarder, reply.qpn_block, fd, hello->netdev_index);
	sn_server_add_polled(server, fd,
			     (struct sn_polled_role){ SN_POLLED_CLIENT, reply.qpn_block });
	if (server->forwarder.is_in_lab)
		sn_sysfs_export_notify();
	return true;
}

/* Send a reply that grants no lease, and attach @result_fd unless it is negative. */
static void send_reply(int fd, int err, int result_fd)
{
	struct sn_hello_reply reply = { .version = SN_PROTOCOL_VERSION, .error = err };

	sn_message_send(fd, &reply, sizeof(reply), &result_fd, result_fd >= 0);
}

/* If the poll set has no room for the pidfd, sn_runs_find_process() finds the run later. */
static void add_run(struct sn_server *server, int fd, const struct sn_hello *hello, int *pidfd)
{
	sn_runs_add(&server->runs, hello->run_secret);
	server->has_had_run = true;
	if (*pidfd >= 0 && server->kind_counts[SN_POLLED_RUN] < SN_QPN_BLOCKS) {
		sn_server_add_polled(server, *pidfd,
				     (struct sn_polled_role){ .kind = SN_POLLED_RUN });
		*pidfd = -1;
	}
	send_reply(fd, 0, -1);
}

static void join_mcast(const struct sn_server *server, int fd, const struct sn_hello *hello)
{
	int member_fd = server->reuseport.socket_count && sn_addr_is_multicast(&hello->group)
				? sn_membership_open(&hello->group, server->reuseport.port,
						     hello->netdev_index)
				: -EINVAL;

	send_reply(fd, member_fd < 0 ? -member_fd : 0, member_fd);
	sn_close(&member_fd);
}

static int change_controls(struct sn_server *server, const struct sn_request_message *message)
{
	struct sn_control_change change;

	_Static_assert(sizeof(change) <= sizeof(message->body), "a change must fit in a message");
	memcpy(&change, message->body, sizeof(change));
	return sn_controls_apply(&sn_server_lasting_state(server)->controls, &change);
}

void sn_hello_answer(struct sn_server *server, int fd)
{
	struct sn_request_message message = { 0 };
	int sent_fd;
	ssize_t len = sn_message_receive(fd, &message, sizeof(message), &sent_fd, 1, MSG_DONTWAIT);
	const struct sn_hello hello = message.hello;
	size_t body_bytes =
		hello.purpose == SN_FOR_CONTROL_CHANGE ? sizeof(struct sn_control_change) : 0;

	if ((size_t)len != sizeof(hello) + body_bytes || hello.version != SN_PROTOCOL_VERSION)
		send_reply(fd, EPROTO, -1);
	else if (!is_permitted(server, fd, &hello, sent_fd))
		send_reply(fd, EACCES, -1);
	else if (hello.purpose == SN_FOR_COUNTERS)
		sn_host_counters_answer(sn_server_host_shm(server), sn_server_lasting_state(server),
					fd);
	else if (hello.purpose == SN_FOR_CONTROLS)
		sn_message_send(fd, &sn_server_lasting_state(server)->controls,
				sizeof(struct sn_controls), NULL, 0);
	else if (hello.purpose == SN_FOR_CONTROL_CHANGE)
		send_reply(fd, change_controls(server, &message), -1);
	else if (hello.purpose == SN_FOR_RUN)
		add_run(server, fd, &hello, &sent_fd);
	else if (hello.purpose == SN_FOR_MEMBERSHIP)
		join_mcast(server, fd, &hello);
	else if (hello.purpose == SN_FOR_LEASE &&
		 handle_lease_request(server, fd, &hello, &sent_fd))
		fd = -1;
	sn_close(&sent_fd);
	sn_close(&fd);
}
