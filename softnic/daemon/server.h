/* The daemon's work: it greets clients, lends them sockets, and takes those back. */
#ifndef SOFTNIC_DAEMON_SERVER_H
#define SOFTNIC_DAEMON_SERVER_H

#include <poll.h>

#include "softnic/daemon/forwarder.h"
#include "softnic/daemon/runs.h"

/* Its two own sockets, the clients, and as many again of runs and of those who wait for an answer.
 */
enum {
	SN_SERVER_SOCKETS = 2 + 3 * SN_QPN_BLOCKS
};

/* What a descriptor in the poll set is. */
enum sn_polled_kind {
	SN_POLLED_NEW,	   /* a connection of our user's, before its hello */
	SN_POLLED_FOREIGN, /* the same of another user's */
	SN_POLLED_CLIENT,
	SN_POLLED_RUN, /* a pidfd */
	SN_POLLED_KINDS
};

struct sn_server {
	uint16_t named_port;
	struct sn_reuseport reuseport;
	struct sn_forwarder forwarder;
	struct pollfd polled[SN_SERVER_SOCKETS];
	struct sn_polled_role {
		enum sn_polled_kind kind;
		uint32_t qpn_block; /* of a client, or 0 */
	} roles[SN_SERVER_SOCKETS];
	size_t kind_counts[SN_POLLED_KINDS];
	size_t polled_count;
	bool has_orphans; /* whose end no connection will show */
	bool has_had_run;
	uint64_t busy_ns;  /* when the port was last in use */
	uint64_t event_ns; /* when a connection or a run last had news */
	uint32_t seccomp_filters;
	struct sn_runs runs;
};

/* @server must be zeroed. */
void sn_server_init(struct sn_server *server, int listener_fd, uint16_t named_port);

/* Do one round of what there is to do. Returns false when it is time to leave. */
bool sn_server_serve(struct sn_server *server, bool may_wait);

#endif
