/* A process's lease from the host daemon: a range of QP numbers, and the socket that they reach. */
#ifndef SOFTNIC_HOST_LEASE_H
#define SOFTNIC_HOST_LEASE_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"

struct sn_lease {
	/* Set by the caller of sn_lease_take(). */
	const char *daemon_path;
	uint16_t named_port;
	bool needs_named_port;
	bool needs_short_qpns;
	unsigned int netdev_index;
	struct sn_run_key run_key;

	int daemon_fd; /* readable when the daemon relays a packet, or dies */
	int fds[SN_LEASE_FDS];
	struct sn_host_shm *host_shm;
	uint32_t qpn_block;
	uint16_t port;
	uint32_t daemon_uid; /* outside the user namespace */
	uint32_t daemon_seccomp_filters;
};

/* Starts the daemon if none runs. Returns 0, or an errno with the cause. */
int sn_lease_take(struct sn_lease *lease, struct sn_why *why);

/*
 * The daemon has died: join or start another, and keep the range. Returns the same, or
 * ECONNREFUSED if there is none yet and this process may not start one.
 */
int sn_lease_renew(struct sn_lease *lease, struct sn_why *why);

/* Give the lease up; in a forked child, only the child's copies of its descriptors. */
void sn_lease_drop(struct sn_lease *lease);

/*
 * sn_membership_open(), done by the daemon. Only the user who bound the port may bind it again,
 * and the process may have become another. Returns a descriptor, or -errno.
 */
int sn_lease_join_mcast(const struct sn_lease *lease, const struct in6_addr *group);

/* Returns false if another process keeps the lock for seconds, which only a stopped one does. */
bool sn_lease_lock_registry(const struct sn_lease *lease, bool lock);

/* Whether any process on this host holds @qpn_block. */
bool sn_lease_is_block_held(const struct sn_lease *lease, uint32_t qpn_block);

#endif
