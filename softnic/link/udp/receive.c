/*
 * Receiving on the UDP link: splitting datagrams into packets, and counting what the socket lost.
 */
#include <linux/sock_diag.h>

#include "softnic/core/port/port.h"
#include "softnic/host/backlog.h"
#include "softnic/link/udp/udp.h"
#include "wire/bytes.h"

static uint32_t kernel_drops(const struct sn_udp *udp)
{
	uint32_t info[SK_MEMINFO_VARS] = { 0 };
	socklen_t len = sizeof(info);

	getsockopt(udp->fd, SOL_SOCKET, SO_MEMINFO, info, &len);
	return info[SK_MEMINFO_DROPS];
}

void sn_udp_count_overflows(struct sn_udp *udp)
{
	uint32_t drops = kernel_drops(udp) - udp->known_drops;

	if (drops) {
		udp->known_drops += drops;
		udp->nic->counters.socket_overflows += drops;
		sn_lease_own_block(udp->lease)->socket_overflows += drops;
		/*
		 * A loss only slows RC down, and a correct program may cause one, so warn only if
		 * other traffic has arrived.
		 */
		sn_log_at(&udp->nic->subject, udp->has_unchecked_non_rc ? SN_NORMAL : SN_VERBOSE,
			  "the socket buffer of %u KiB overflowed, and %u %s lost. RC sends lost "
			  "packets again, and UC and UD do not; raise net.core.rmem_max",
			  udp->link.buffer_bytes >> 10, drops,
			  sn_plural(drops, "packet or batch was", "packets or batches were"));
	}
	udp->unchecked_bytes = 0;
	udp->has_unchecked_non_rc = false;
}

static void udp_receive_packet(struct sn_udp *udp, struct sn_ip_udp_info ip_udp,
			       const uint8_t *bytes, size_t len_bytes)
{
	uint32_t cost_bytes = len_bytes + SN_PACKET_COST_BYTES;

	/* A CM message such as a DREQ must not overtake the packets in the rings. */
	if (len_bytes == SN_CM_PACKET_BYTES && sn_get24(bytes + SN_DEST_QPN_AT) == SN_CM_QPN)
		sn_shm_drain(udp->shm);
	else if ((bytes[0] & SN_SERVICE_MASK) != SN_RC)
		udp->has_unchecked_non_rc = true;
	sn_link_hand_in(udp->nic, &ip_udp, bytes, len_bytes);
	udp->read_cost_bytes += cost_bytes;
	udp->unchecked_bytes += cost_bytes;
	/*
	 * A buffer that has overflowed was full, so a check after each quarter of it finds the
	 * loss.
	 */
	if (udp->unchecked_bytes >= udp->link.buffer_bytes / 4)
		sn_udp_count_overflows(udp);
}

/* Count and explain a packet that arrived by an interface which is not the device's. */
static void drop_foreign(struct sn_udp *udp, const struct sn_ip_udp_info *ip_udp)
{
	/* Each interface that is in a multicast group delivers its copy to every device. */
	if (udp->nic->gids->netdev_index && sn_addr_is_multicast(&ip_udp->dst))
		return;
	udp->nic->counters.foreign++;
	sn_log_warn(udp->nic, "dropped a packet from %s: %s", sn_addr_text(&ip_udp->src).text,
		    udp->nic->gids->netdev_index
			    ? "it came by another interface than --netdev names for this device"
			    : "to hear other hosts, give softnic run --netdev "
			      "INTERFACE, or --netdev auto");
}

/* Return whether the sender of a datagram has counted it in this device's backlog. */
static bool is_in_backlog(const struct sn_udp *udp, const struct sn_ip_udp_info *ip_udp)
{
	return ip_udp->src_port == udp->lease->port && !sn_addr_is_multicast(&ip_udp->dst) &&
	       sn_is_host_address(udp->nic->gids, &ip_udp->src);
}

static void udp_receive_datagram(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes)
{
	struct sn_udp *udp = sn_container_of(sink, struct sn_udp, sink);
	struct sn_rx_info rx_info = sn_rx_info_read(header, len_bytes, udp->lease->port);
	const uint8_t *bytes = header->msg_iov->iov_base;

	/* The socket's filter truncates a datagram that arrived by another interface to 0 bytes. */
	if (!len_bytes)
		drop_foreign(udp, &rx_info.ip_udp);
	else if (is_in_backlog(udp, &rx_info.ip_udp))
		sn_backlog_mark_read(&sn_lease_own_block(udp->lease)->backlog,
				     len_bytes + ((len_bytes - 1) / rx_info.segment_bytes + 1) *
							 SN_PACKET_COST_BYTES);
	/* The IP ID is a guess, which is right for a batch from softnic that has stayed whole. */
	for (size_t at = 0; at < len_bytes; at += rx_info.segment_bytes, rx_info.ip_udp.ip_id++)
		udp_receive_packet(udp, rx_info.ip_udp, bytes + at,
				   sn_min(rx_info.segment_bytes, len_bytes - at));
}

void sn_udp_receive_relayed(struct sn_udp *udp, const struct sn_relay *relay)
{
	const struct sn_gid_table *gids = udp->nic->gids;
	struct sn_ip_udp_info ip_udp = relay->ip_udp;

	if (relay->ifindex == gids->netdev_index || sn_is_host_address(gids, &ip_udp.src))
		sn_link_hand_in(udp->nic, &ip_udp, relay->packet, relay->len_bytes);
	else
		drop_foreign(udp, &ip_udp);
}

unsigned int sn_udp_receive(struct sn_udp *udp)
{
	if (!udp->io || udp->io->owns_socket)
		return 0;
	return sn_rx_buffers_read(&udp->rx_buffers, udp->fd, &udp->sink);
}

void sn_udp_init_receiving(struct sn_udp *udp)
{
	int doubled_bytes = 0;
	socklen_t len = sizeof(doubled_bytes);

	/* The kernel doubles what it grants, for the rounding of its own allocations. */
	getsockopt(udp->fd, SOL_SOCKET, SO_RCVBUF, &doubled_bytes, &len);
	udp->link.buffer_bytes = doubled_bytes / 2;
	udp->known_drops = kernel_drops(udp);
	udp->sink.receive = udp_receive_datagram;
	sn_rx_buffers_init(&udp->rx_buffers);
}
