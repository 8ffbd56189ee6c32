/*
 * The messages between the host daemon and its clients.
 *
 * They travel over a SEQPACKET socket in the abstract namespace, which belongs to the network
 * namespace as the UDP port does, and leaves no file behind. A client sends a struct sn_hello and
 * gets one answer. If that grants a lease, the connection stays open and carries struct sn_relay in
 * both directions. Each device has a connection of its own.
 *
 * The client checks which user's daemon it has reached. The daemon accepts only its own user,
 * processes that show a run's key (run_key.h), and processes that hold its fd store.
 */
#ifndef SOFTNIC_HOST_PROTOCOL_H
#define SOFTNIC_HOST_PROTOCOL_H

#include <stddef.h>

#include "softnic/core/gids.h"
#include "softnic/host/run_key.h"
#include "softnic/host/unix_socket.h"
#include "softnic/os/descriptors.h"
#include "softnic/util/log.h"
#include "wire/cm.h"

/*
 * Raise the version with any change to these messages or to struct sn_host_shm. It must stay the
 * first member of a hello and of each answer.
 */
enum {
	SN_PROTOCOL_VERSION = 11
};

#define SN_FD_STORE_SUFFIX ".fds"

/* The daemon inherits its listening socket as this descriptor. */
enum {
	SN_DAEMON_LISTENER_FD = 3
};

/* What a hello asks for. */
enum sn_purpose {
	SN_FOR_LEASE,	 /* A lease. The answer is a struct sn_hello_reply. */
	SN_FOR_COUNTERS, /* The host's counters. See host_counters.h. */
	SN_FOR_RUN, /* Accept the run's secret, and stay while the attached pidfd's process runs. */
	SN_FOR_MEMBERSHIP,     /* A socket that is a member of the multicast group. */
	SN_FOR_CONTROLS,       /* A copy of the host's struct sn_controls. */
	SN_FOR_CONTROL_CHANGE, /* Apply the struct sn_control_change that is the message's body. */
};

/*
 * The start of a client's first message. The members that struct sn_lease also has mean the same
 * there.
 */
struct sn_hello {
	uint32_t version;
	uint32_t purpose;
	uint32_t held_block; /* The QPN block of a device whose daemon has died, or 0. */
	/* The process has a lease for some device, and attaches the fd store. */
	uint32_t has_lease;
	uint32_t device_index;
	uint32_t netdev_index;
	uint32_t needs_named_port;
	uint32_t needs_short_qpns;
	uint64_t run_secret;
	struct in6_addr group; /* The multicast group, for SN_FOR_MEMBERSHIP. */
};

enum {
	SN_MAX_BODY_BYTES = 2560
};

/* A client's first message at its longest. Most purposes have no body. */
struct sn_request_message {
	struct sn_hello hello;
	uint8_t body[SN_MAX_BODY_BYTES];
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

_Static_assert((int)SN_LEASE_FDS <= SN_MAX_MESSAGE_FDS, "a lease must fit in one message");

struct sn_hello_reply {
	uint32_t version;
	int32_t error; /* 0, or an errno that @why explains */
	uint32_t qpn_block;
	uint32_t port;		  /* The UDP port that is really bound. */
	uint32_t seccomp_filters; /* How many filters the daemon was started under. */
	struct sn_why why;
};

/*
 * A packet that travels through the daemon. It is a CM message that the kernel could not steer to a
 * device, a packet that a device has relayed (link/relay.h), or an ACK or a teardown MAD that the
 * daemon sends for a device that has gone. Only sn_relay_bytes() of the struct are sent.
 */
struct sn_relay {
	struct sn_ip_udp_info ip_udp;
	uint32_t ifindex; /* The interface by which the packet arrived. */
	uint32_t len_bytes;
	uint32_t is_from_daemon; /* The daemon built the packet, so no sender has captured it. */
	/* These describe a packet that a device has relayed. For any other, @from_block is 0. */
	uint32_t from_block;
	uint32_t to_block;
	uint32_t number;
	uint8_t packet[SN_MAX_PACKET_BYTES];
};

enum {
	/* Senders stop relaying data to a device while the daemon holds this much for it. */
	SN_RELAY_QUEUE_BYTES = 64 << 20,
	/* Each end of a device's connection asks for a send buffer of this size. */
	SN_RELAY_SOCKET_BYTES = 4 << 20
};

/* Return the length of the message @relay, which ends with the last byte of its packet. */
static inline size_t sn_relay_bytes(const struct sn_relay *relay)
{
	return offsetof(struct sn_relay, packet) + relay->len_bytes;
}

/*
 * Read one packet from the connection @fd into @relay, without waiting. Returns 0, EAGAIN if none
 * is waiting, or EPIPE if the connection has ended or the message is malformed.
 */
int sn_relay_receive(int fd, struct sn_relay *relay);

/*
 * Return the address of the daemon of user @uid and UDP port @port. @suffix is "" for its listening
 * socket, or SN_FD_STORE_SUFFIX. Each user and each protocol version has its own daemon, which to
 * the others is just a program that holds the port.
 */
struct sn_unix_name sn_daemon_name(uint32_t uid, uint16_t port, const char *suffix);

/*
 * Return whether a user other than @uid has a device open on @port. If so, *@other_uid is that
 * user.
 */
bool sn_find_other_daemon(uint32_t uid, uint16_t port, uint32_t *other_uid);

#endif
