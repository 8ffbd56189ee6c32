/* A device's lease from the host daemon: a block of QP numbers, and the socket that they reach. */
#ifndef SOFTNIC_HOST_LEASE_H
#define SOFTNIC_HOST_LEASE_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"

/*
 * What all the leases of one process share. A POSIX lock belongs to a process, and ends when the
 * process closes any descriptor of the file, so a process must have the shared memory open only
 * once. Zeroed, it has no lease. Leases are taken and dropped one at a time.
 */
struct sn_lease_set {
	unsigned int count; /* the other members are valid while this is not 0 */
	int host_shm_fd;
	int fd_store_fd;
	struct sn_host_shm *host_shm;
	uint32_t daemon_uid; /* outside the user namespace */
	uint32_t daemon_seccomp_filters;
	/* Each device's QPN block, or 0. F_GETLK does not show a process its own locks. */
	_Atomic uint32_t qpn_blocks[SN_MAX_DEVICES];
};

struct sn_lease {
	/* The caller of sn_lease_take() sets these. */
	struct sn_lease_set *set;
	unsigned int device_index;
	const char *daemon_path;
	uint16_t named_port;
	bool needs_named_port;
	bool needs_short_qpns;
	unsigned int netdev_index;
	struct sn_run_key run_key;

	int daemon_fd; /* readable when the daemon relays a packet, or dies */
	int udp_fd;
	struct sn_host_shm *host_shm; /* NULL unless the lease is held */
	uint32_t qpn_block;
	uint16_t port;
	uint32_t daemon_uid; /* outside the user namespace */
};

/* Get @lease from the daemon, which is started if none runs. Returns 0, or an errno with @why. */
int sn_lease_take(struct sn_lease *lease, struct sn_why *why);

/*
 * Join or start a daemon in place of one that has died, and keep the QPN block. Returns 0, or an
 * errno with @why. It is ECONNREFUSED if no daemon runs yet and this process may not start one.
 */
int sn_lease_renew(struct sn_lease *lease, struct sn_why *why);

/* Give @lease up. In a forked child this closes only the child's copies of the descriptors. */
void sn_lease_drop(struct sn_lease *lease);

/*
 * Have the daemon do sn_membership_open() for @group. Only the user who bound the port may bind it
 * again, and the process may have become another. Returns a descriptor, or -errno.
 */
int sn_lease_join_mcast(const struct sn_lease *lease, const struct in6_addr *group);

/*
 * Take or drop the lock that keeps other processes from binding rdma_cm ports. It does not exclude
 * this process's own threads. Returns false if a stopped process keeps the lock for 10 s.
 */
bool sn_lease_lock_registry(const struct sn_lease *lease, bool lock);

/* Whether any device on this host, in this process or another, holds @qpn_block. */
bool sn_lease_is_block_held(const struct sn_lease *lease, uint32_t qpn_block);

/* Copy the QPN blocks that the leases of @set hold to @qpn_blocks. Returns how many there are. */
unsigned int sn_lease_set_list_blocks(const struct sn_lease_set *set,
				      uint32_t qpn_blocks[SN_MAX_DEVICES]);

/* What the host's shared memory says of @qpn_block, which is below SN_QPN_BLOCKS. */
static inline struct sn_block_state *sn_lease_block(const struct sn_lease *lease,
						    uint32_t qpn_block)
{
	return &lease->host_shm->blocks[qpn_block];
}

/* What the host's shared memory says of the block that @lease holds. */
static inline struct sn_block_state *sn_lease_own_block(const struct sn_lease *lease)
{
	return sn_lease_block(lease, lease->qpn_block);
}

#endif
