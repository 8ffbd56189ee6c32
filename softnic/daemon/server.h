/* The daemon's work: it greets clients, lends them sockets, and takes those back. */
#ifndef SOFTNIC_DAEMON_SERVER_H
#define SOFTNIC_DAEMON_SERVER_H

#include <poll.h>

#include "softnic/daemon/switchboard.h"

/* Its two own sockets, and room for as many who wait for an answer as there are clients. */
enum {
	SN_SERVER_SOCKETS = 2 + 2 * SN_RANGES
};

struct sn_server {
	uint16_t named_port;
	struct sn_group group;
	struct sn_switchboard switchboard;
	struct pollfd polled[SN_SERVER_SOCKETS];
	uint32_t range_of[SN_SERVER_SOCKETS]; /* 0 until the client's hello */
	size_t polled_count;
	bool has_orphans; /* whose end no connection will show */
};

/* @server must be zeroed. */
void sn_server_init(struct sn_server *server, int listener_fd, uint16_t named_port);

/* Do one round of what there is to do. Returns false when it is time to leave. */
bool sn_server_serve(struct sn_server *server, bool may_wait);

#endif
