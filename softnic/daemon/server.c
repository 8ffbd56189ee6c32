#include "softnic/daemon/server.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "softnic/host/host_counters.h"
#include "softnic/host/membership.h"
#include "softnic/host/sysfs_export.h"
#include "softnic/os/clock.h"

/* How long the daemon keeps an idle port, and how long it stays after its last event. */
#define LINGER_NS SN_SECOND_NS

/*
 * How often the locks of unconnected blocks are tested. The peers of such a block's device wait
 * this long to be told that it has gone.
 */
#define LOCK_TEST_INTERVAL_NS (5 * SN_MS_NS)

enum {
	MAX_RELAYS_PER_ROUND = 64,
	MAX_FOREIGN = SN_QPN_BLOCKS / 4
};

/* The indexes of the listening socket and the daemon's own UDP socket in the poll set. */
enum {
	LISTENER,
	UDP_SOCKET,
	FIRST_CLIENT
};

/* Clean up after the device that held @qpn_block, and free the block. */
static void reclaim_block(struct sn_server *server, uint32_t qpn_block)
{
	sn_host_counters_retire(server->reuseport.host_shm, qpn_block);
	/*
	 * The block is freed last, so that if this daemon is killed here the next one cleans up
	 * again.
	 */
	sn_forwarder_disconnect(&server->forwarder, qpn_block);
	sn_reuseport_reclaim(&server->reuseport, qpn_block);
}

/*
 * Reclaim each block whose device has gone without a connection to show it. That happens to a dead
 * daemon's clients which have not connected to this one, so only their locks tell.
 */
static void reclaim_unconnected_blocks(struct sn_server *server)
{
	struct sn_reuseport *reuseport = &server->reuseport;
	bool connected[SN_QPN_BLOCKS] = { false };

	for (size_t i = FIRST_CLIENT; i < server->polled_count; i++)
		connected[server->roles[i].qpn_block] = true;
	server->has_unconnected_blocks = false;
	for (uint32_t qpn_block = SN_FIRST_QPN_BLOCK; qpn_block <= SN_LAST_QPN_BLOCK; qpn_block++) {
		if (!reuseport->host_shm->blocks[qpn_block].socket_index || connected[qpn_block])
			continue;
		if (sn_host_shm_is_block_locked(reuseport->host_shm_fd, qpn_block))
			server->has_unconnected_blocks = true;
		else
			reclaim_block(server, qpn_block);
	}
}

static bool is_in_use(const struct sn_reuseport *reuseport)
{
	for (uint32_t qpn_block = SN_FIRST_QPN_BLOCK; qpn_block <= SN_LAST_QPN_BLOCK; qpn_block++)
		if (reuseport->host_shm->blocks[qpn_block].socket_index)
			return true;
	return false;
}

static struct sn_host_shm *host_shm_of(const struct sn_server *server)
{
	return server->reuseport.socket_count ? server->reuseport.host_shm : NULL;
}

static struct sn_lasting_state *lasting_state(struct sn_server *server)
{
	return host_shm_of(server) ? &host_shm_of(server)->lasting : &server->lasting;
}

static int create_reuseport(struct sn_server *server, const struct sn_hello *hello,
			    struct sn_why *why)
{
	int err = sn_reuseport_create(&server->reuseport, server->named_port,
				      !hello->needs_named_port, why);

	if (!err)
		memcpy(lasting_state(server), &server->lasting, sizeof(server->lasting));
	return err;
}

static void close_reuseport(struct sn_server *server)
{
	memcpy(&server->lasting, lasting_state(server), sizeof(server->lasting));
	server->forwarder.waiting_count = 0;
	sn_teardown_clear(&server->forwarder.teardown);
	sn_reuseport_close(&server->reuseport);
}

/* Grant a new lease, creating the reuseport group if necessary. Returns 0 or an errno. */
static int grant_new_block(struct sn_server *server, const struct sn_hello *hello,
			   struct sn_hello_reply *reply, int *udp_fd)
{
	struct sn_reuseport *reuseport = &server->reuseport;

	if (reuseport->socket_count) {
		reclaim_unconnected_blocks(server);
		/* Give up an unused private port, because the named one may have become free. */
		if (reuseport->port != server->named_port && !is_in_use(reuseport))
			close_reuseport(server);
	}

	int err = reuseport->socket_count ? 0 : create_reuseport(server, hello, &reply->why);

	if (err)
		return err;
	if (hello->needs_named_port && reuseport->port != server->named_port) {
		sn_why_set(&reply->why,
			   "UDP port %u was taken when your other softnic programs started, so "
			   "they are on a private one; free the port and let those programs end, "
			   "or choose another --port for every peer",
			   server->named_port);
		return EADDRINUSE;
	}
	return sn_reuseport_grant(reuseport, hello, &reply->qpn_block, udp_fd, &reply->why);
}

/* Confirm the lease that a device has from a dead daemon. Returns 0 or an errno. */
static int confirm_held_block(struct sn_server *server, const struct sn_hello *hello,
			      struct sn_hello_reply *reply)
{
	struct sn_reuseport *reuseport = &server->reuseport;

	if (!reuseport->socket_count || hello->held_block > SN_LAST_QPN_BLOCK ||
	    !reuseport->host_shm->blocks[hello->held_block].socket_index ||
	    !sn_host_shm_is_block_locked(reuseport->host_shm_fd, hello->held_block)) {
		sn_why_set(&reply->why, "the new host daemon does not know this process");
		return EINVAL;
	}
	reply->qpn_block = hello->held_block;
	server->has_unconnected_blocks = true;
	/* A dead daemon's clients bring the secrets of their runs back. */
	sn_runs_add(&server->runs, hello->run_secret);
	server->has_had_run |= hello->run_secret != 0;
	return 0;
}

static void add_polled(struct sn_server *server, int fd, struct sn_polled_role role)
{
	server->roles[server->polled_count] = role;
	server->polled[server->polled_count++] = (struct pollfd){ fd, POLLIN, 0 };
	server->kind_counts[role.kind]++;
}

/* Take a descriptor out of the poll set, and return it. The last one takes its place. */
static int remove_polled(struct sn_server *server, size_t at)
{
	int fd = server->polled[at].fd;

	server->kind_counts[server->roles[at].kind]--;
	server->polled_count--;
	server->polled[at] = server->polled[server->polled_count];
	server->roles[at] = server->roles[server->polled_count];
	return fd;
}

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
	reply.error = hello->held_block ? confirm_held_block(server, hello, &reply)
					: grant_new_block(server, hello, &reply, &fds[SN_FD_UDP]);
	reply.port = server->reuseport.port;
	fds[SN_FD_HOST_SHM] = server->reuseport.host_shm_fd;
	fds[SN_FD_STORE] = server->reuseport.fd_store_fd;
	server->busy_ns = sn_clock_ns();

	/*
	 * If the send fails, the block is never locked, and reclaim_unconnected_blocks() frees it.
	 */
	if (sn_message_send(fd, &reply, sizeof(reply), fds, fds[SN_FD_UDP] < 0 ? 0 : fd_count) ||
	    reply.error)
		return false;
	sn_forwarder_connect(&server->forwarder, reply.qpn_block, fd, hello->netdev_index);
	add_polled(server, fd, (struct sn_polled_role){ SN_POLLED_CLIENT, reply.qpn_block });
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
		add_polled(server, *pidfd, (struct sn_polled_role){ .kind = SN_POLLED_RUN });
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
	return sn_controls_apply(&lasting_state(server)->controls, &change);
}

/* Answer the first message of the connection @fd, and close @fd unless it is granted a lease. */
static void handle_hello(struct sn_server *server, int fd)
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
		sn_host_counters_answer(host_shm_of(server), lasting_state(server), fd);
	else if (hello.purpose == SN_FOR_CONTROLS)
		sn_message_send(fd, &lasting_state(server)->controls, sizeof(struct sn_controls),
				NULL, 0);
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

/* Exchange packets with the device at index @at of the poll set, and notice if it has gone. */
static void handle_client(struct sn_server *server, size_t at)
{
	uint32_t qpn_block = server->roles[at].qpn_block;
	struct sn_relay relay;
	int err = 0;

	if (server->polled[at].revents & POLLOUT)
		sn_forwarder_flush(&server->forwarder, qpn_block);
	for (int i = 0;
	     i < MAX_RELAYS_PER_ROUND && !(err = sn_relay_receive(server->polled[at].fd, &relay));
	     i++)
		sn_forwarder_forward(&server->forwarder, qpn_block, &relay);
	if (err != EPIPE)
		return;
	close(remove_polled(server, at));
	reclaim_block(server, qpn_block);
	if (server->forwarder.is_in_lab)
		sn_sysfs_export_notify();
	server->busy_ns = sn_clock_ns();
}

static void handle_polled(struct sn_server *server, size_t at)
{
	if (server->roles[at].kind == SN_POLLED_CLIENT)
		handle_client(server, at);
	else if (server->roles[at].kind == SN_POLLED_RUN ||
		 server->roles[at].kind == SN_POLLED_NEIGHBOUR)
		close(remove_polled(server, at));
	else
		handle_hello(server, remove_polled(server, at));
	server->event_ns = sn_clock_ns();
}

/*
 * Other users may have only MAX_FOREIGN connections that have sent no hello. A new one displaces
 * another, so that they cannot lock anybody out.
 */
static void make_room_for_foreign(struct sn_server *server)
{
	for (size_t at = FIRST_CLIENT; server->kind_counts[SN_POLLED_FOREIGN] == MAX_FOREIGN; at++)
		if (server->roles[at].kind == SN_POLLED_FOREIGN)
			close(remove_polled(server, at));
}

static void accept_client(struct sn_server *server)
{
	const int pause_us = 10000;
	int fd = accept4(server->polled[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0) {
		/*
		 * Without a free descriptor the listener stays readable, so pause instead of
		 * spinning.
		 */
		usleep(pause_us);
		return;
	}

	bool is_foreign = sn_peer_uid(fd) != geteuid();

	if (is_foreign)
		make_room_for_foreign(server);
	if (server->polled_count == SN_ARRAY_SIZE(server->polled))
		close(fd);
	else
		add_polled(server, fd,
			   (struct sn_polled_role){ .kind = is_foreign ? SN_POLLED_FOREIGN
								       : SN_POLLED_NEW });
}

void sn_server_init(struct sn_server *server, int listener_fd, uint16_t named_port)
{
	server->named_port = named_port;
	server->polled[LISTENER] = (struct pollfd){ listener_fd, POLLIN, 0 };
	server->polled_count = FIRST_CLIENT;
	server->forwarder.reuseport = &server->reuseport;
	sn_teardown_init(&server->forwarder.teardown, &server->reuseport);
	server->seccomp_filters = sn_count_seccomp_filters();
	server->event_ns = sn_clock_ns();
}

void sn_server_inherit_controls(struct sn_server *server)
{
	struct sn_controls *controls = &server->lasting.controls;

	if (server->named_port == SN_ROCE_PORT)
		return;
	if (sn_controls_fetch(SN_ROCE_PORT, &(struct sn_run_key){ 0 }, controls))
		memset(controls, 0, sizeof(*controls));
	for (int i = 0; i < SN_LIVE_RULE_LISTS; i++)
		memset(controls->lists[i].list.hits, 0, sizeof(controls->lists[i].list.hits));
}

void sn_server_serve_lab(struct sn_server *server)
{
	struct sn_why why;

	server->forwarder.is_in_lab = true;
	/* If this fails, the first device meets the same failure, and explains it. */
	create_reuseport(server, &(struct sn_hello){ .needs_named_port = true }, &why);
}

/*
 * Free the port a second after its last device has gone. A dead daemon's client that may not start
 * a daemon can take that long to connect again. Returns when to call this again, or SN_NEVER.
 */
static uint64_t release_idle_port(struct sn_server *server)
{
	uint64_t now_ns = sn_clock_ns();

	if (!server->reuseport.socket_count || server->kind_counts[SN_POLLED_CLIENT] ||
	    server->forwarder.is_in_lab)
		return SN_NEVER;
	if (server->has_unconnected_blocks || server->forwarder.teardown.paced_count)
		server->busy_ns = now_ns;
	if (now_ns < server->busy_ns + LINGER_NS)
		return server->busy_ns + LINGER_NS;
	close_reuseport(server);
	return SN_NEVER;
}

/* Returns when to call this again, SN_NEVER while the daemon is needed, or 0 if it should exit. */
static uint64_t decide_exit(struct sn_server *server)
{
	/* The controls are for programs that start later, which any process here may start. */
	bool keeps_controls = server->named_port == SN_ROCE_PORT &&
			      sn_controls_affect_host(&server->lasting.controls);

	if (server->reuseport.socket_count || server->kind_counts[SN_POLLED_RUN] ||
	    server->kind_counts[SN_POLLED_NEW] ||
	    (keeps_controls && server->kind_counts[SN_POLLED_NEIGHBOUR]))
		return SN_NEVER;
	if (sn_clock_ns() < server->event_ns + LINGER_NS)
		return server->event_ns + LINGER_NS;

	int pidfd =
		server->has_had_run || keeps_controls ? sn_runs_find_process(!keeps_controls) : -1;

	if (pidfd < 0)
		return 0;
	add_polled(server, pidfd,
		   (struct sn_polled_role){ .kind = keeps_controls ? SN_POLLED_NEIGHBOUR
								   : SN_POLLED_RUN });
	return SN_NEVER;
}

/* Returns when to call this again, or 0 if the daemon should exit. */
static uint64_t run_timers(struct sn_server *server)
{
	if (server->has_unconnected_blocks)
		reclaim_unconnected_blocks(server);

	uint64_t wake_ns = sn_forwarder_run_timers(&server->forwarder);

	if (server->has_unconnected_blocks)
		wake_ns = sn_min(wake_ns, sn_clock_ns() + LOCK_TEST_INTERVAL_NS);
	wake_ns = sn_min(wake_ns, release_idle_port(server));
	return sn_min(wake_ns, decide_exit(server));
}

static void update_poll_events(struct sn_server *server)
{
	const struct sn_reuseport *reuseport = &server->reuseport;

	server->polled[UDP_SOCKET] =
		(struct pollfd){ reuseport->socket_count ? reuseport->sockets[0] : -1, POLLIN, 0 };
	for (size_t at = FIRST_CLIENT; at < server->polled_count; at++) {
		bool has_queue = server->forwarder.clients[server->roles[at].qpn_block].queue.first;

		server->polled[at].events = has_queue ? POLLIN | POLLOUT : POLLIN;
	}
}

bool sn_server_run_once(struct sn_server *server, bool may_wait)
{
	uint64_t wake_ns = run_timers(server), now_ns = sn_clock_ns();
	struct timespec timeout = sn_timespec(may_wait ? sn_max(wake_ns, now_ns) - now_ns : 0);

	update_poll_events(server);
	if (ppoll(server->polled, server->polled_count, &timeout, NULL) <= 0)
		return wake_ns;
	/* Read this first, so that a relayed request does not overtake one that came by UDP. */
	if (server->polled[UDP_SOCKET].revents)
		sn_forwarder_read_socket(&server->forwarder);
	for (size_t at = server->polled_count; at-- > FIRST_CLIENT;)
		if (server->polled[at].revents)
			handle_polled(server, at);
	if (server->polled[LISTENER].revents)
		accept_client(server);
	return true;
}
