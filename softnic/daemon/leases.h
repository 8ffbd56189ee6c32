/* Granting and reclaiming the leases of QPN blocks, and opening the port that they share. */
#ifndef SOFTNIC_DAEMON_LEASES_H
#define SOFTNIC_DAEMON_LEASES_H

#include "softnic/daemon/server.h"

/* Clean up after the device that held @qpn_block, and free the block. */
void sn_leases_reclaim(struct sn_server *server, uint32_t qpn_block);

/*
 * Reclaim each block whose device has gone without a connection to show it. That happens to a dead
 * daemon's clients which have not connected to this one, so only their locks tell.
 */
void sn_leases_reclaim_unconnected(struct sn_server *server);

/*
 * Create the reuseport group for @hello, and move the lasting state to its shared memory. Returns
 * 0, or an errno with the cause in @why.
 */
int sn_leases_open_port(struct sn_server *server, const struct sn_hello *hello, struct sn_why *why);

/* Close the reuseport group, and take the lasting state back from its shared memory. */
void sn_leases_close_port(struct sn_server *server);

/* Grant a new lease, creating the reuseport group if necessary. Returns 0 or an errno. */
int sn_leases_grant(struct sn_server *server, const struct sn_hello *hello,
		    struct sn_hello_reply *reply, int *udp_fd);

/* Confirm the lease that a device has from a dead daemon. Returns 0 or an errno. */
int sn_leases_confirm(struct sn_server *server, const struct sn_hello *hello,
		      struct sn_hello_reply *reply);

#endif
