/*
 * The reuseport group: the UDP sockets that share the port through SO_REUSEPORT, one for each
 * device and one for the daemon. The kernel steers a packet by a socket's index in the group, and
 * the indexes shift when a socket closes. So no socket closes while the group is in use, and a free
 * one waits for the next device.
 *
 * That must hold even if the daemon is killed. The fd store is a Unix socket that every client
 * process keeps open. A descriptor of each UDP socket and of the host's shared memory lies unread
 * in its receive queue. Traffic therefore goes on without a daemon, and the next daemon peeks at
 * that queue to get the descriptors back.
 */
#ifndef SOFTNIC_DAEMON_REUSEPORT_H
#define SOFTNIC_DAEMON_REUSEPORT_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"
#include "softnic/util/log.h"

struct sn_reuseport {
	/*
	 * The first socket is the daemon's own. It gets CM requests and whatever is for no device.
	 */
	int sockets[SN_QPN_BLOCKS];
	uint32_t socket_count; /* It is 0 until the group is created or adopted. */
	uint16_t port;
	int fd_store_fd;
	int fd_store_write_fd;
	int host_shm_fd;
	struct sn_host_shm *host_shm;
};

/*
 * Create a group on @port, with its fd store and the host's shared memory. If that port is taken
 * and @may_use_private_port, let the kernel choose another.
 *
 * Returns 0, or an errno with the cause in @why. EALREADY means that the clients of a dead daemon
 * still hold a group.
 */
int sn_reuseport_create(struct sn_reuseport *reuseport, uint16_t port, bool may_use_private_port,
			struct sn_why *why);

/*
 * Take over the group in @fd_store_fd, which is the fd store of a dead daemon. @reuseport owns that
 * descriptor from now on. If the store holds no group, @reuseport is left closed.
 */
void sn_reuseport_adopt(struct sn_reuseport *reuseport, int fd_store_fd);

/* Close the daemon's descriptors of a created or adopted group, and unmap the shared memory. */
void sn_reuseport_close(struct sn_reuseport *reuseport);

/*
 * Choose a random free QPN block and a socket for the device that has sent @hello, and store them
 * in *@qpn_block and *@udp_fd. The socket accepts packets only from loopback and the device's
 * interface, and still belongs to @reuseport.
 *
 * Returns 0, or an errno with the cause in @why. EUSERS means that no block is free.
 */
int sn_reuseport_grant(struct sn_reuseport *reuseport, const struct sn_hello *hello,
		       uint32_t *qpn_block, int *udp_fd, struct sn_why *why);

/* Free @qpn_block and its socket, whose device has gone. Its packets then go to the daemon. */
void sn_reuseport_reclaim(struct sn_reuseport *reuseport, uint32_t qpn_block);

#endif
