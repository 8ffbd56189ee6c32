/*
 * An I/O back end is how the UDP link sends, and how a device's background thread sleeps and
 * receives. There is one for io_uring and one for plain sockets. A thread that polls reads the
 * socket directly, unless the back end has a receive armed on it.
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

/* Where received datagrams are delivered. */
struct sn_io_sink {
	/* Handle one datagram. @header has its sender, its control messages and one iovec. */
	void (*receive)(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes);
};

/* What has happened since the last collect(). */
struct sn_io_events {
	unsigned int datagrams; /* How many datagrams the sink was given. */
	bool readable;		/* The socket has datagrams, which the caller must read directly. */
	bool wakeup;		/* The wakeup descriptor is readable. */
};

/*
 * The caller of each operation but sleep() holds the device's lock. Only the background thread
 * calls arm(), sleep() and collect().
 */
struct sn_io {
	const char *name;
	/*
	 * Send up to SN_IO_MAX_SENDS @messages in order, without waiting for room. Returns how many
	 * left before the first failure, or -errno if none did.
	 */
	int (*send)(struct sn_io *io, struct mmsghdr *messages, unsigned int count);
	/*
	 * Prepare the next sleep. The wakeup descriptor always ends it, and with @socket_too a
	 * datagram does as well.
	 */
	void (*arm)(struct sn_io *io, bool socket_too);
	/* Wait up to @timeout_ns for an event. Returns false if a descriptor has been closed. */
	bool (*sleep)(struct sn_io *io, uint64_t timeout_ns);
	/* Give @sink the datagrams that the back end has received, and return the events. */
	struct sn_io_events (*collect)(struct sn_io *io, struct sn_io_sink *sink);
	/* Return whether collect() has anything to give. It is needed only while @owns_socket. */
	bool (*has_completions)(struct sn_io *io);
	/* Update the descriptors for @move. The background thread must not be in sleep(). */
	void (*renumber)(struct sn_io *io, struct sn_fd_move *move);
	/* Free the back end. It closes neither the socket nor the wakeup descriptor. */
	void (*close)(struct sn_io *io);
	/*
	 * A receive is armed, so a direct read would overtake the datagrams that it has taken. This
	 * may be read without the lock.
	 */
	_Atomic bool owns_socket;
};

/*
 * Create the io_uring back end for the socket @udp_fd and the pollable @wakeup_fd. Only the
 * background thread may call this. Returns NULL with errno set if io_uring is refused or too old.
 */
struct sn_io *sn_io_uring_open(int udp_fd, int wakeup_fd);

/*
 * Create the back end that uses plain system calls, for the socket @udp_fd and the pollable
 * @wakeup_fd. Returns NULL with errno set if memory has run out.
 */
struct sn_io *sn_io_sockets_open(int udp_fd, int wakeup_fd);

/*
 * Send @count @messages on @udp_fd with sendmmsg(), without waiting. Returns how many left before
 * the first failure, or -errno if none did.
 */
int sn_io_send_directly(int udp_fd, struct mmsghdr *messages, unsigned int count);

/* Buffers for reading the socket directly. */
struct sn_rx_buffers {
	bool was_readable; /* The last read found a datagram. */
	struct mmsghdr messages[SN_IO_RECEIVES];
	struct sn_rx_slot {
		struct iovec data;
		struct sockaddr_in6 sender;
		_Alignas(struct cmsghdr) uint8_t control[SN_IO_CONTROL_BYTES];
	} slots[SN_IO_RECEIVES];
	_Alignas(64) uint8_t bytes[SN_IO_RECEIVES][SN_IO_DATAGRAM_BYTES];
};

/* Prepare @rx_buffers for reading. It points into itself afterwards, so it must not be moved. */
void sn_rx_buffers_init(struct sn_rx_buffers *rx_buffers);

/*
 * Read up to SN_IO_RECEIVES datagrams from @udp_fd without waiting, and give them to @sink. Returns
 * how many there were. The socket may hold more even if that is fewer than the limit.
 */
unsigned int sn_rx_buffers_read(struct sn_rx_buffers *rx_buffers, int udp_fd,
				struct sn_io_sink *sink);

#endif
