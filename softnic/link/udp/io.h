/*
 * An I/O back end: how the UDP link sends, and how the background thread sleeps and receives.
 * A thread that polls reads the socket itself, unless the back end has a receive armed on it.
 */
#ifndef SOFTNIC_LINK_UDP_IO_H
#define SOFTNIC_LINK_UDP_IO_H

#include <netinet/in.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "softnic/util/util.h"

struct sn_fd_move;

enum {
	SN_IO_MAX_SENDS = 64,
	SN_IO_RECEIVES = 8,
	SN_IO_DATAGRAM_BYTES = 1 << 16,
	SN_IO_CONTROL_BYTES = 192,
};

/* Takes one datagram: @header has its sender, its control messages and one iovec. */
struct sn_io_sink {
	void (*take)(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes);
};

struct sn_io_events {
	unsigned int datagrams;
	bool readable; /* the socket has more, to be read directly */
	bool wakeup;
};

/* Under the NIC's lock, but for sleep(). Only the background thread calls more than send(). */
struct sn_io {
	const char *name;
	/* Like sendmmsg(): returns how many left before the first failure, or else -errno. */
	int (*send)(struct sn_io *io, struct mmsghdr *messages, unsigned int count);
	/* Whether a datagram ends the next sleep. The doorbell always does. */
	void (*watch)(struct sn_io *io, bool socket_too);
	/* Returns false if a descriptor has been closed under it. */
	bool (*sleep)(struct sn_io *io, uint64_t timeout_ns);
	struct sn_io_events (*collect)(struct sn_io *io, struct sn_io_sink *sink);
	/* Any thread may call this one too, while the background thread is not in sleep(). */
	void (*renumber)(struct sn_io *io, struct sn_fd_move *move);
	void (*close)(struct sn_io *io);
	/* While it is set, a direct read would overtake datagrams. May be read without the lock. */
	_Atomic bool owns_socket;
};

/* @wakeup_fd is anything that can be polled. These return NULL with errno set on failure. */
struct sn_io *sn_io_uring_open(int udp_fd, int wakeup_fd);
struct sn_io *sn_io_sockets_open(int udp_fd, int wakeup_fd);

/* struct sn_io's send, without a ring. */
int sn_io_send_directly(int udp_fd, struct mmsghdr *messages, unsigned int count);

/* Buffers for reading the socket directly. */
struct sn_rx_buffers {
	bool found_some; /* in the last read */
	struct mmsghdr messages[SN_IO_RECEIVES];
	struct sn_rx_slot {
		struct iovec data;
		struct sockaddr_in6 sender;
		_Alignas(struct cmsghdr) uint8_t control[SN_IO_CONTROL_BYTES];
	} slots[SN_IO_RECEIVES];
	_Alignas(64) uint8_t bytes[SN_IO_RECEIVES][SN_IO_DATAGRAM_BYTES];
};

void sn_rx_buffers_init(struct sn_rx_buffers *rx_buffers);

/* Never waits. Returns how many datagrams @sink got. */
unsigned int sn_rx_buffers_read(struct sn_rx_buffers *rx_buffers, int udp_fd,
				struct sn_io_sink *sink);

#endif
