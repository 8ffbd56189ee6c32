/* Finding the devices that are open on this host, and asking them for snapshots. */
#ifndef SOFTNIC_HOST_STATUS_CLIENT_H
#define SOFTNIC_HOST_STATUS_CLIENT_H

#include "softnic/core/snapshot.h"
#include "softnic/host/protocol.h"

/* After one device has timed out, the others get the short timeout, which bounds the total wait. */
enum {
	SN_STATUS_TIMEOUT_MS = 2000,
	SN_STATUS_SHORT_TIMEOUT_MS = 100
};

/* The socket at which one open device of one process answers, and what its name says. */
struct sn_status_socket {
	struct sn_unix_name name;
	uid_t uid;
	uint32_t port;
	uint32_t qpn_block;
	unsigned int device_index;
};

/*
 * List the sockets in the caller's network namespace that this user may ask, each once. The caller
 * frees *@sockets. Returns 0 or an errno.
 */
int sn_status_find_sockets(struct sn_status_socket **sockets, size_t *count);

/*
 * Connect @fd, a new non-blocking Unix socket of the type SOCK_SEQPACKET, to the device at @name of
 * the user @uid. This asks it for a snapshot. *@pid is set to its process, or to 0 if that is in a
 * PID namespace that the caller cannot see. Returns 0, ETIMEDOUT if the device has too many
 * unanswered requests, or ECONNRESET if it has closed.
 */
int sn_status_connect(int fd, const struct sn_unix_name *name, uid_t uid, pid_t *pid);

/*
 * Wait up to *@timeout_ms for the snapshot on the connected @fd, and store it in *@status, which
 * the caller frees. A timeout shortens *@timeout_ms. Returns 0, ETIMEDOUT if the device did not
 * answer, ECONNRESET if it has closed, EPROTO if it has another version, or ENOMEM.
 */
int sn_status_receive(int fd, int *timeout_ms, struct sn_process_status **status);

#endif
