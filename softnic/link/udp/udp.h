/*
 * The UDP link: RoCEv2 through an ordinary socket. Packets are built side by side in one buffer,
 * and leave as GSO batches. What arrives may be a GRO batch, and is split again.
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

/* Packets that leave as one datagram. All have one size, but the last may be shorter. */
struct sn_udp_batch {
	struct sn_route route;
	uint32_t qpn_block; /* a batch is steered as a whole, so it is for one process */
	uint32_t start_bytes;
	uint32_t len_bytes;
	uint32_t segment_bytes;
	uint32_t segments;
	struct sn_backlog *backlog; /* of a local receiver; or NULL */
};

/* Under the NIC's lock. */
struct sn_udp {
	struct sn_link link;
	struct sn_io_sink sink;
	struct sn_nic *nic;
	struct sn_shm *shm; /* whose packets those to QP1 must not overtake */
	const struct sn_lease *lease;
	struct sn_io *io; /* NULL once closed: nothing leaves or arrives then */
	int fd;
	/*
	 * Linux takes the interface of an IPv6 packet that has a source address only as a
	 * preference, unless the socket is bound to it. So IPv6 packets to other hosts leave by
	 * this socket, which is. It is -1 if the device has no routable IPv6 address on an
	 * interface.
	 */
	int ipv6_fd;
	uint16_t ipv6_port;
	uint32_t max_segments; /* 1 without GSO */

	struct sn_udp_batch reserved; /* the one packet between reserve() and commit() */
	struct sn_udp_batch batches[SN_IO_MAX_SENDS];
	uint32_t batch_count;
	uint32_t tx_bytes;
	struct sn_tx_msghdr tx_msghdr[SN_IO_MAX_SENDS];
	struct mmsghdr messages[SN_IO_MAX_SENDS];

	/* The last packets' cost is added to their receiver's backlog in one step, which is
	 * cheaper. */
	struct sn_backlog *uncounted_for;
	uint32_t uncounted_bytes;

	/* For each local receiver whose socket was full: what it had taken, and when. */
	struct sn_udp_stall {
		uint32_t taken_bytes;
		uint64_t since_ns;
	} stalls[SN_QPN_BLOCKS];

	uint64_t read_cost_bytes; /* of every packet that the socket has given */

	/* Since the kernel's count of drops was last read. */
	uint32_t unaudited_bytes;
	bool unaudited_datagrams;
	uint32_t known_drops;

	struct sn_rx_buffers rx_buffers;
	_Alignas(64) uint8_t tx_buffer[SN_UDP_TX_BUFFER_BYTES];
};

/* Update the link's descriptors for @move. The background thread must not be asleep on them. */
void sn_udp_renumber(struct sn_udp *udp, struct sn_fd_move *move);

/* @udp must be zeroed. Its owner then sets @udp->io, which the link takes over. */
void sn_udp_init(struct sn_udp *udp, struct sn_nic *nic, const struct sn_lease *lease);
void sn_udp_close(struct sn_udp *udp);

/* Send all that was committed. */
void sn_udp_flush(struct sn_udp *udp);

/* Read the socket once, unless the back end owns it. Returns the number of datagrams. */
unsigned int sn_udp_receive(struct sn_udp *udp);

/* Count and explain the datagrams that the kernel has dropped since the last call. */
void sn_udp_audit(struct sn_udp *udp);

/* Take in a packet that the daemon has passed on. */
void sn_udp_take_relayed(struct sn_udp *udp, const struct sn_relay *relay);

/* The halves of sn_udp_init(). */
void sn_udp_init_sending(struct sn_udp *udp);
void sn_udp_init_receiving(struct sn_udp *udp);

#endif
