/*
 * The daemon's event loop. It accepts connections, passes their messages on, and decides when the
 * daemon exits. A client is a connection that holds a lease.
 */
#ifndef SOFTNIC_DAEMON_SERVER_H
#define SOFTNIC_DAEMON_SERVER_H

#include <poll.h>

#include "softnic/daemon/forwarder.h"
#include "softnic/daemon/runs.h"

/*
 * The poll set has room for the daemon's two sockets, for one neighbour, and for SN_QPN_BLOCKS each
 * of clients, runs and connections that have not sent a hello yet.
 */
enum {
	SN_SERVER_SOCKETS = 3 + 3 * SN_QPN_BLOCKS
};

/* The indexes of the listening socket and the daemon's own UDP socket in the poll set. */
enum {
	SN_LISTENER_AT,
	SN_UDP_SOCKET_AT,
	SN_FIRST_CLIENT_AT
};

/* What a descriptor in the poll set is. */
enum sn_polled_kind {
	SN_POLLED_NEW,	   /* A connection of the daemon's user, before its hello. */
	SN_POLLED_FOREIGN, /* A connection of another user, before its hello. */
	SN_POLLED_CLIENT,
	SN_POLLED_RUN,	     /* The pidfd of a run's process. */
	SN_POLLED_NEIGHBOUR, /* The pidfd of a process that keeps the daemon while it has controls.
			      */
	SN_POLLED_KINDS
};

struct sn_server {
	uint16_t named_port;
	struct sn_reuseport reuseport;
	struct sn_forwarder forwarder;
	struct pollfd polled[SN_SERVER_SOCKETS];
	struct sn_polled_role {
		enum sn_polled_kind kind;
		uint32_t qpn_block; /* A client's block, or 0. */
	} roles[SN_SERVER_SOCKETS];
	size_t kind_counts[SN_POLLED_KINDS];
	size_t polled_count;
	/* Some blocks may be held by devices that have no connection to this daemon. */
	bool has_unconnected_blocks;
	bool has_had_run;
	uint64_t busy_ns;  /* When the port was last in use. */
	uint64_t event_ns; /* When a connection or a run last had an event. */
	uint32_t seccomp_filters;
	struct sn_runs runs;
	struct sn_lasting_state lasting; /* It counts only while there is no shared memory. */
};

/* Return the host's shared memory, or NULL while the port is closed. */
static inline struct sn_host_shm *sn_server_host_shm(const struct sn_server *server)
{
	return server->reuseport.socket_count ? server->reuseport.host_shm : NULL;
}

/* Return the state that outlasts the port, which is in the shared memory while there is one. */
static inline struct sn_lasting_state *sn_server_lasting_state(struct sn_server *server)
{
	return sn_server_host_shm(server) ? &sn_server_host_shm(server)->lasting : &server->lasting;
}

/* Add @fd to the poll set, which must have room for it. */
static inline void sn_server_add_polled(struct sn_server *server, int fd,
					struct sn_polled_role role)
{
	server->roles[server->polled_count] = role;
	server->polled[server->polled_count++] = (struct pollfd){ fd, POLLIN, 0 };
	server->kind_counts[role.kind]++;
}

/*
 * Set up the zeroed @server to accept connections on @listener_fd, for the UDP port @named_port.
 * The port is bound only when the first device asks for a lease.
 */
void sn_server_init(struct sn_server *server, int listener_fd, uint16_t named_port);

/*
 * Copy the controls of the default port's daemon to the new @server, if that is for another port.
 * `softnic fault` and `softnic link` always tell the default port's daemon.
 */
void sn_server_inherit_controls(struct sn_server *server);

/*
 * Bind the port now and keep it until the lab ends, so that the host rejects connections while it
 * runs no program.
 */
void sn_server_serve_lab(struct sn_server *server);

/*
 * Run the timers, poll once and handle the events. With @may_wait the poll blocks until an event or
 * the next timer. Returns false when the daemon is no longer needed and should exit.
 */
bool sn_server_run_once(struct sn_server *server, bool may_wait);

#endif
