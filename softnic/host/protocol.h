/*
 * What a process and the host daemon say to each other, over a SEQPACKET socket in the abstract
 * namespace. That namespace belongs to the network namespace, as the UDP port does, and leaves no
 * file behind. The client checks whose daemon it has reached, and the daemon admits only its own
 * user and the holders of a run_key.h.
 */
#ifndef SOFTNIC_HOST_PROTOCOL_H
#define SOFTNIC_HOST_PROTOCOL_H

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "softnic/core/gids.h"
#include "softnic/host/run_key.h"
#include "softnic/os/descriptors.h"
#include "softnic/util/log.h"
#include "wire/cm.h"

/* Raise it with any change to these messages or to the board. It stays each one's first field. */
enum {
	SN_PROTOCOL_VERSION = 7
};

#define SN_FD_STORE_SUFFIX ".fds"

/* The daemon finds its listening socket here. */
enum {
	SN_DAEMON_LISTENER_FD = 3
};

enum sn_purpose {
	SN_FOR_LEASE,	   /* the answer is a struct sn_hello_reply */
	SN_FOR_COUNTERS,   /* tally.h has the answer */
	SN_FOR_RUN,	   /* with a pidfd: stay while that process runs, and accept the secret */
	SN_FOR_MEMBERSHIP, /* the answer has a socket that is in the multicast group */
};

/* A client's first message. A device that has lost its daemon names the QPN block that it holds. */
struct sn_hello {
	uint32_t version;
	uint32_t purpose;
	uint32_t held_block;
	uint32_t has_lease; /* for any device, so the fd store comes with this message */
	uint32_t device_index;
	uint32_t netdev_index;
	uint32_t needs_named_port; /* a private port will not do */
	uint32_t needs_short_qpns;
	uint64_t run_secret;
	struct in6_addr group;
};

/*
 * The descriptors that come with a new lease, in this order. A process that has a lease already
 * gets only the first, because closing a second descriptor of the shared memory would drop its
 * locks.
 */
enum {
	SN_FD_UDP,
	SN_FD_HOST_SHM,
	SN_FD_STORE,
	SN_LEASE_FDS
};

struct sn_hello_reply {
	uint32_t version;
	int32_t error; /* 0, or an errno that @why explains */
	uint32_t qpn_block;
	uint32_t port;		  /* the one that is really bound */
	uint32_t seccomp_filters; /* how many the daemon was started under */
	struct sn_why why;
};

/*
 * All that either side says after that: a packet that the daemon passes on. It is a packet to QP1
 * that the kernel could not steer, one of link/relay.h, or one that an ended process owed. The
 * message ends with the packet.
 */
struct sn_relay {
	struct sn_ip_udp_info ip_udp;
	uint32_t ifindex;
	uint32_t len_bytes;
	uint32_t is_from_daemon;
	/* Of a packet from link/relay.h. For any other, @from_block is 0. */
	uint32_t from_block;
	uint32_t to_block;
	uint32_t number;
	uint8_t packet[SN_MAX_PACKET_BYTES];
};

enum {
	/* Senders stop relaying data to a process while the daemon holds this much for it. */
	SN_RELAY_QUEUE_BYTES = 64 << 20,
	SN_RELAY_SOCKET_BYTES = 4 << 20
};

static inline size_t sn_relay_bytes(const struct sn_relay *relay)
{
	return offsetof(struct sn_relay, packet) + relay->len_bytes;
}

/*
 * Fill @out with a packet that an ended process owed, as it travels @route between two ends on
 * @port. @payload has SN_TEARDOWN_MAD_BYTES, or is NULL.
 */
void sn_relay_build(uint16_t port, const struct sn_route *route, const struct sn_packet *packet,
		    const uint8_t *payload, struct sn_relay *out);

/* Read one relayed packet from @fd without waiting. Returns 0, EAGAIN, or EPIPE at the end. */
int sn_relay_receive(int fd, struct sn_relay *relay);

struct sn_unix_name {
	struct sockaddr_un addr;
	socklen_t len;
};

struct sn_unix_name sn_abstract_name(const char *text);

/*
 * The name of user @uid's daemon of @port, or with a @suffix of another of its sockets. Each user
 * and each version has its own, and to the others is just a program that holds the port.
 */
struct sn_unix_name sn_daemon_name(uint32_t uid, uint16_t port, const char *suffix);

/* Who @uid is outside the user namespace. Under `unshare -r` everybody is 0 inside. */
uint32_t sn_outer_uid(uid_t uid);

/* The user who made the other end of the Unix socket @fd, or -1. */
uid_t sn_peer_uid(int fd);

/* Whether a user other than @uid has the device open on @port. If so, sets @other_uid. */
bool sn_find_other_daemon(uint32_t uid, uint16_t port, uint32_t *other_uid);

/* How many seccomp filters this process runs under. It is 0 if /proc does not tell. */
uint32_t sn_count_seccomp_filters(void);

/* These return 0 or an errno. @to is NULL for a connected socket. */
int sn_message_send_to(int fd, const struct sn_unix_name *to, const void *message, size_t len_bytes,
		       const int *fds, int fd_count);

static inline int sn_message_send(int fd, const void *message, size_t len_bytes, const int *fds,
				  int fd_count)
{
	return sn_message_send_to(fd, NULL, message, len_bytes, fds, fd_count);
}

/*
 * Returns the message's length, 0 at the end, or -1. Each of the @fd_count places in @fds gets a
 * descriptor or -1; any more that came are closed.
 */
ssize_t sn_message_receive(int fd, void *message, size_t len_bytes, int *fds, int fd_count,
			   int flags);

#endif
