/*
 * The UDP link sends and receives RoCEv2 through an ordinary socket. Packets are built side by side
 * in one buffer, and leave as GSO batches when the link is flushed. A received datagram may be a
 * GRO batch, which is split into packets again.
 */
#ifndef SOFTNIC_LINK_UDP_UDP_H
#define SOFTNIC_LINK_UDP_UDP_H

#include "softnic/core/nic.h"
#include "softnic/host/lease.h"
#include "softnic/link/shm/shm.h"
#include "softnic/link/udp/cmsg.h"
#include "softnic/link/udp/io.h"

enum {
	SN_UDP_TX_BUFFER_BYTES = 128 << 10
};

/*
 * Packets that leave as one datagram. All have the same size, except that the last may be shorter.
 */
struct sn_udp_batch {
	struct sn_route route;
	uint32_t qpn_block; /* The kernel steers a batch as a whole, so it is for one device. */
	uint32_t start_bytes;
	uint32_t len_bytes;
	uint32_t segment_bytes;
	uint32_t segments;
	struct sn_backlog *backlog; /* The backlog of a receiver on this host, or NULL. */
};

/*
 * The device's lock guards this struct. Once the device has started, the caller of each function
 * below holds that lock.
 */
struct sn_udp {
	struct sn_link link;
	struct sn_io_sink sink;
	struct sn_nic *nic;
	struct sn_shm *shm; /* Its rings are drained before a CM message is handled. */
	const struct sn_lease *lease;
	/* It is NULL once the link is closed, and nothing leaves or arrives then. */
	struct sn_io *io;
	int fd;
	/*
	 * Linux treats the interface of an IPv6 packet that has a source address only as a
	 * preference, unless the socket is bound to that interface. So IPv6 packets to other hosts
	 * leave by this second socket, which is bound to it. It is -1 if the device's interface has
	 * no routable IPv6 address.
	 */
	int ipv6_fd;
	uint16_t ipv6_port;
	uint32_t max_segments; /* It is 1 without GSO. */

	struct sn_udp_batch reserved; /* The packet between reserve() and commit(). */
	struct sn_udp_batch batches[SN_IO_MAX_SENDS];
	uint32_t batch_count;
	uint32_t tx_bytes;
	struct sn_tx_msghdr tx_msghdr[SN_IO_MAX_SENDS];
	struct mmsghdr messages[SN_IO_MAX_SENDS];

	/*
	 * The cost of the latest packets, which is added to their receiver's backlog in one step to
	 * save atomic operations.
	 */
	struct sn_backlog *uncounted_backlog;
	uint32_t uncounted_bytes;

	/* For each receiver on this host whose backlog was full: how much it had read, and when. */
	struct sn_udp_stall {
		uint32_t read_bytes;
		uint64_t since_ns;
	} stalls[SN_QPN_BLOCKS];

	uint64_t read_cost_bytes; /* The cost of all packets that were ever read from the socket. */

	/* What has arrived since the kernel's count of drops was last read, and that count. */
	uint32_t unchecked_bytes;
	bool has_unchecked_non_rc;
	uint32_t known_drops;

	struct sn_rx_buffers rx_buffers;
	_Alignas(64) uint8_t tx_buffer[SN_UDP_TX_BUFFER_BYTES];
};

/* Update the link's descriptors for @move. The background thread must not be asleep on them. */
void sn_udp_renumber(struct sn_udp *udp, struct sn_fd_move *move);

/*
 * Set up the zeroed @udp for @nic, on the socket of the held @lease. Before any packet moves, the
 * caller sets @udp->shm and @udp->io. The link then owns @udp->io.
 */
void sn_udp_init(struct sn_udp *udp, struct sn_nic *nic, const struct sn_lease *lease);

/*
 * Close the back end and the IPv6 socket, but not the lease's socket. @udp may be zeroed, or closed
 * already.
 */
void sn_udp_close(struct sn_udp *udp);

/*
 * Send every committed packet. If the socket's send buffer is full, this waits up to 50 ms at a
 * time for room. A packet that cannot be sent is counted, explained and lost.
 */
void sn_udp_flush(struct sn_udp *udp);

/*
 * Read the socket once without waiting, and give the packets to the NIC. Returns the number of
 * datagrams, which is 0 if the link is closed or the back end has a receive armed.
 */
unsigned int sn_udp_receive(struct sn_udp *udp);

/* Count and explain the datagrams that the kernel has dropped since the last call. */
void sn_udp_count_overflows(struct sn_udp *udp);

/*
 * Give the NIC the packet in @relay, which the daemon has forwarded. A packet from another host is
 * dropped unless it arrived by the device's interface.
 */
void sn_udp_receive_relayed(struct sn_udp *udp, const struct sn_relay *relay);

/* Set up the sending half of @udp, whose @fd is set. Only sn_udp_init() calls this. */
void sn_udp_init_sending(struct sn_udp *udp);

/* Set up the receiving half of @udp, whose @fd is set. Only sn_udp_init() calls this. */
void sn_udp_init_receiving(struct sn_udp *udp);

/*
 * Open the socket by which IPv6 packets leave for other hosts, if the device has an address that
 * needs it and it is not open yet.
 */
void sn_udp_open_ipv6_socket(struct sn_udp *udp);

#endif
