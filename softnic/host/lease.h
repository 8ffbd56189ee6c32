/*
 * A lease is what the host daemon grants to each device: a block of QP numbers, and the UDP socket
 * to which the kernel steers the packets for that block. It lasts until the device's connection to
 * the daemon closes.
 */
#ifndef SOFTNIC_HOST_LEASE_H
#define SOFTNIC_HOST_LEASE_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"

/*
 * What all the leases of one process share. A POSIX lock belongs to a process, and ends when the
 * process closes any descriptor of the file, so a process must have the shared memory open only
 * once. A zeroed set has no lease. The caller must not acquire or release two leases of a set at
 * the same time.
 */
struct sn_lease_set {
	unsigned int count; /* The other members are valid only while this is not 0. */
	int host_shm_fd;
	int fd_store_fd; /* It keeps the sockets open if the daemon dies (daemon/reuseport.h). */
	ino_t fd_store_inode; /* tells the fd store from a file that has taken its number */
	struct sn_host_shm *host_shm;
	uint32_t daemon_uid;		 /* As seen from outside the user namespace. */
	uint32_t daemon_seccomp_filters; /* How many filters the daemon was started under. */
	/* Each device's QPN block, or 0. F_GETLK does not show a process its own locks. */
	_Atomic uint32_t qpn_blocks[SN_MAX_DEVICES];
};

struct sn_lease {
	/* The caller of sn_lease_acquire() sets these. */
	struct sn_lease_set *set;
	unsigned int device_index;
	const char *daemon_path;
	uint16_t named_port;	   /* The port that the settings name, by default 4791. */
	bool needs_named_port;	   /* If false, a private port will do when that one is taken. */
	bool needs_short_qpns;	   /* The QP numbers must fit in 16 bits. */
	unsigned int netdev_index; /* The device's interface to other hosts, or 0. */
	struct sn_run_key run_key;

	int daemon_fd; /* It becomes readable when the daemon forwards a packet, or dies. */
	int udp_fd;
	struct sn_host_shm *host_shm; /* It is NULL unless the lease is held. */
	uint32_t qpn_block;
	uint16_t port;	     /* The port that @udp_fd is bound to. */
	uint32_t daemon_uid; /* As seen from outside the user namespace. */
};

/*
 * Get @lease from the daemon, starting one if none runs, and add it to its set. The caller has
 * filled in the first group of members. This may block for 10 s if the daemon is stopped. Returns
 * 0, or an errno with the cause in @why.
 */
int sn_lease_acquire(struct sn_lease *lease, struct sn_why *why);

/*
 * Connect the held @lease to a new daemon after its own has died, starting one if necessary. The
 * lease keeps its QPN block and its socket, and only @lease->daemon_fd changes.
 *
 * Returns 0, or an errno with the cause in @why and @lease->daemon_fd set to -1. ECONNREFUSED means
 * that no daemon runs yet and this process may not start one.
 */
int sn_lease_renew(struct sn_lease *lease, struct sn_why *why);

/*
 * Unlock the QPN block of @lease and close its descriptors. Releasing the last lease of a set also
 * unmaps the host's shared memory. In a forked child this affects only the child's copies.
 */
void sn_lease_release(struct sn_lease *lease);

/*
 * Have the daemon call sn_membership_open() for the multicast @group. That is needed if the process
 * has changed its user, because only the user who bound the port may bind it again. Returns a
 * descriptor that the caller closes to leave the group, or -errno.
 */
int sn_lease_join_mcast(const struct sn_lease *lease, const struct in6_addr *group);

/*
 * Take or drop the lock that keeps other processes from binding rdma_cm ports. The lock belongs to
 * the process, so the caller must exclude the process's other threads, whichever device they use.
 * Returns false if another process keeps the lock for 10 s.
 */
bool sn_lease_lock_registry(const struct sn_lease *lease, bool lock);

/*
 * Return whether a device of this host, in this process or another, holds @qpn_block. If @lease has
 * been released, as in a forked child, only its own block counts as held.
 */
bool sn_lease_is_block_held(const struct sn_lease *lease, uint32_t qpn_block);

/* Copy the QPN blocks that the leases of @set hold to @qpn_blocks. Returns how many there are. */
unsigned int sn_lease_set_list_blocks(const struct sn_lease_set *set,
				      uint32_t qpn_blocks[SN_MAX_DEVICES]);

/* Return the shared state of @qpn_block, which is below SN_QPN_BLOCKS. @lease must be held. */
static inline struct sn_block_state *sn_lease_block(const struct sn_lease *lease,
						    uint32_t qpn_block)
{
	return &lease->host_shm->blocks[qpn_block];
}

/* Return the shared state of the QPN block of @lease, which must be held. */
static inline struct sn_block_state *sn_lease_own_block(const struct sn_lease *lease)
{
	return sn_lease_block(lease, lease->qpn_block);
}

#endif
