/*
 * What a process and the host daemon say to each other, over a SEQPACKET socket in the abstract
 * namespace. That namespace belongs to the network namespace, as the UDP port does, and leaves no
 * file behind. Each side checks that the other is the same user.
 */
#ifndef SOFTNIC_DAEMON_PROTOCOL_H
#define SOFTNIC_DAEMON_PROTOCOL_H

#include <sys/socket.h>
#include <sys/un.h>

#include "softnic/daemon/descriptors.h"
#include "softnic/explain.h"
#include "wire/cm.h"

/* Raise it with any change to these messages or to the board. It stays each one's first field. */
enum {
	SN_PROTOCOL_VERSION = 6
};

/* The daemon finds its listening socket here. */
enum {
	SN_DAEMON_LISTENER_FD = 3
};

/* A client's first message. One that lost its daemon names its range, and sends the keeper. */
struct sn_hello {
	uint32_t version;
	uint32_t held_range;
	uint32_t netdev_index;
	uint32_t needs_named_port; /* a private port will not do */
	uint32_t wants_counters;   /* and no range: tally.h has the answer */
	uint32_t needs_short_qpns;
};

/* The answer. A new client also gets descriptors, in this order. */
enum {
	SN_FD_UDP,
	SN_FD_BOARD,
	SN_FD_KEEPER,
	SN_WELCOME_FDS
};

struct sn_welcome {
	uint32_t version;
	int32_t error; /* 0, or an errno that @why explains */
	uint32_t range;
	uint32_t port; /* the one that is really bound */
	struct sn_why why;
};

/* All that the daemon says after that: a packet to QP1 that the kernel could not steer. */
struct sn_relay {
	struct sn_envelope envelope;
	uint32_t ifindex;
	uint8_t packet[SN_CM_PACKET_BYTES];
};

struct sn_unix_name {
	struct sockaddr_un addr;
	socklen_t len;
};

struct sn_unix_name sn_abstract_name(const char *text);

/*
 * The name of the daemon of @port, or with a @suffix of another of its sockets. Each user and each
 * version has its own, and to the others is just a program that holds the port.
 */
struct sn_unix_name sn_daemon_name(uint16_t port, const char *suffix);

bool sn_is_same_user(int fd);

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
