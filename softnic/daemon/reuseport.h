/*
 * The UDP sockets that share the port. The kernel steers a packet by a socket's place in their
 * SO_REUSEPORT group, and the places shift when one closes. So none ever closes: a free socket
 * waits for the next client.
 *
 * That must hold even if the daemon is killed. Each socket, and the board, also lies unread in
 * the queue of the keeper, a Unix socket that every client holds. Traffic then goes on without a
 * daemon, and the next one peeks at that queue to get everything back.
 */
#ifndef SOFTNIC_DAEMON_REUSEPORT_H
#define SOFTNIC_DAEMON_REUSEPORT_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"
#include "softnic/util/log.h"

struct sn_reuseport {
	/* The first is the daemon's own, and gets whatever is for no client. */
	int sockets[SN_QPN_BLOCKS];
	uint32_t socket_count; /* 0 until the group is created or adopted */
	uint16_t port;
	int fd_store_fd;
	int fd_store_write_fd;
	int host_shm_fd;
	struct sn_host_shm *host_shm;
};

/*
 * Start a group on @port, or on a private port if that one is taken and @may_move. Returns 0,
 * EALREADY if the clients of a dead daemon still hold one, or another errno with the cause.
 */
int sn_reuseport_create(struct sn_reuseport *reuseport, uint16_t port, bool may_move,
			struct sn_why *why);

/* Take over the group in a dead daemon's keeper. Returns false, with it closed, if that fails. */
bool sn_reuseport_adopt(struct sn_reuseport *reuseport, int fd_store_fd);

void sn_reuseport_close(struct sn_reuseport *reuseport);

/*
 * Give a new client a random free range and a socket that takes packets from loopback and
 * the interface in its @hello alone. Returns 0, or an errno with the cause.
 */
int sn_reuseport_grant(struct sn_reuseport *reuseport, const struct sn_hello *hello,
		       uint32_t *qpn_block, int *udp_fd, struct sn_why *why);
void sn_reuseport_reclaim(struct sn_reuseport *reuseport, uint32_t qpn_block);

#endif
