#include "softnic/daemon/server.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "softnic/daemon/hello.h"
#include "softnic/daemon/leases.h"
#include "softnic/host/sysfs_export.h"
#include "softnic/os/clock.h"
#include "softnic/os/credentials.h"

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
	sn_leases_reclaim(server, qpn_block);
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
		sn_hello_answer(server, remove_polled(server, at));
	server->event_ns = sn_clock_ns();
}

/*
 * Other users may have only MAX_FOREIGN connections that have sent no hello. A new one displaces
 * another, so that they cannot lock anybody out.
 */
static void make_room_for_foreign(struct sn_server *server)
{
	for (size_t at = SN_FIRST_CLIENT_AT; server->kind_counts[SN_POLLED_FOREIGN] == MAX_FOREIGN;
	     at++)
		if (server->roles[at].kind == SN_POLLED_FOREIGN)
			close(remove_polled(server, at));
}

static void accept_client(struct sn_server *server)
{
	const int pause_us = 10000;
	int fd = accept4(server->polled[SN_LISTENER_AT].fd, NULL, NULL, SOCK_CLOEXEC);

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
		sn_server_add_polled(server, fd,
				     (struct sn_polled_role){ .kind = is_foreign ? SN_POLLED_FOREIGN
										 : SN_POLLED_NEW });
}

void sn_server_init(struct sn_server *server, int listener_fd, uint16_t named_port)
{
	server->named_port = named_port;
	server->polled[SN_LISTENER_AT] = (struct pollfd){ listener_fd, POLLIN, 0 };
	server->polled_count = SN_FIRST_CLIENT_AT;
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
	sn_leases_open_port(server, &(struct sn_hello){ .needs_named_port = true }, &why);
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
	sn_leases_close_port(server);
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
	sn_server_add_polled(server, pidfd,
			     (struct sn_polled_role){ .kind = keeps_controls ? SN_POLLED_NEIGHBOUR
									     : SN_POLLED_RUN });
	return SN_NEVER;
}

/* Returns when to call this again, or 0 if the daemon should exit. */
static uint64_t run_timers(struct sn_server *server)
{
	if (server->has_unconnected_blocks)
		sn_leases_reclaim_unconnected(server);

	uint64_t wake_ns = sn_forwarder_run_timers(&server->forwarder);

	if (server->has_unconnected_blocks)
		wake_ns = sn_min(wake_ns, sn_clock_ns() + LOCK_TEST_INTERVAL_NS);
	wake_ns = sn_min(wake_ns, release_idle_port(server));
	return sn_min(wake_ns, decide_exit(server));
}

static void update_poll_events(struct sn_server *server)
{
	const struct sn_reuseport *reuseport = &server->reuseport;

	server->polled[SN_UDP_SOCKET_AT] =
		(struct pollfd){ reuseport->socket_count ? reuseport->sockets[0] : -1, POLLIN, 0 };
	for (size_t at = SN_FIRST_CLIENT_AT; at < server->polled_count; at++) {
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
	if (server->polled[SN_UDP_SOCKET_AT].revents)
		sn_forwarder_read_socket(&server->forwarder);
	for (size_t at = server->polled_count; at-- > SN_FIRST_CLIENT_AT;)
		if (server->polled[at].revents)
			handle_polled(server, at);
	if (server->polled[SN_LISTENER_AT].revents)
		accept_client(server);
	return true;
}
