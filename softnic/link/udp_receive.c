/* The UDP link's way in. */
#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <string.h>

#include "softnic/link/backlog.h"
#include "softnic/link/udp.h"
#include "softnic/transport/port.h"

static int int_of(const struct cmsghdr *control)
{
	int value;

	memcpy(&value, CMSG_DATA(control), sizeof(value));
	return value;
}

static void read_control(const struct cmsghdr *control, struct sn_envelope *envelope,
			 size_t *segment_bytes)
{
	const uint8_t *data = CMSG_DATA(control);
	int level = control->cmsg_level, type = control->cmsg_type;

	if (level == SOL_UDP && type == UDP_GRO)
		*segment_bytes = int_of(control);
	else if (level == SOL_IP && type == IP_PKTINFO)
		envelope->dst = sn_addr_from_ipv4(data + offsetof(struct in_pktinfo, ipi_addr));
	else if (level == SOL_IPV6 && type == IPV6_PKTINFO)
		memcpy(&envelope->dst, data, sizeof(envelope->dst));
	else if ((level == SOL_IP && type == IP_TTL) ||
		 (level == SOL_IPV6 && type == IPV6_HOPLIMIT))
		envelope->ttl = int_of(control);
	else if (level == SOL_IP && type == IP_TOS)
		envelope->tos = *data;
	else if (level == SOL_IPV6 && type == IPV6_TCLASS)
		envelope->tos = int_of(control);
}

static void read_sender(const struct msghdr *header, struct sn_envelope *envelope)
{
	const struct sockaddr_in6 *ipv6 = header->msg_name;
	const struct sockaddr_in *ipv4 = header->msg_name;

	envelope->src_port = ntohs(ipv4->sin_port);
	envelope->src =
		ipv4->sin_family == AF_INET ? sn_addr_from_ipv4(&ipv4->sin_addr) : ipv6->sin6_addr;
}

static struct sn_board_entry *own_entry(const struct sn_udp *udp)
{
	return &udp->lease->board->ranges[udp->lease->range];
}

static uint32_t kernel_drops(const struct sn_udp *udp)
{
	uint32_t info[SK_MEMINFO_VARS] = { 0 };
	socklen_t len = sizeof(info);

	getsockopt(udp->fd, SOL_SOCKET, SO_MEMINFO, info, &len);
	return info[SK_MEMINFO_DROPS];
}

/* A buffer that overflowed was full, so we read much from it afterwards. That is when to ask. */
static void audit(struct sn_udp *udp)
{
	uint32_t drops = kernel_drops(udp) - udp->known_drops;

	if (drops) {
		udp->known_drops += drops;
		udp->nic->counters.socket_overflows += drops;
		sn_backlog_take(own_entry(udp), UINT32_MAX);
		/* RC only slows down, which a correct program may cause. */
		sn_say(&udp->nic->subject, udp->unaudited_datagrams ? SN_NORMAL : SN_VERBOSE,
		       "the socket buffer of %u KiB overflowed, and %u packets or batches were "
		       "lost. RC sends them again, and UD does not; raise net.core.rmem_max",
		       udp->link.buffer_bytes >> 10, drops);
	}
	udp->unaudited_bytes = 0;
	udp->unaudited_datagrams = false;
}

static void take_packet(struct sn_udp *udp, struct sn_envelope envelope, const uint8_t *bytes,
			size_t len_bytes)
{
	uint32_t cost_bytes = len_bytes + SN_PACKET_COST_BYTES;

	if (len_bytes && (bytes[0] & SN_SERVICE_MASK) != SN_RC) {
		udp->unaudited_datagrams = true;
		if (envelope.src_port == udp->lease->port &&
		    sn_gids_include(udp->nic->gids, &envelope.src))
			sn_backlog_take(own_entry(udp), cost_bytes);
	}
	sn_port_receive(udp->nic, &envelope, bytes, len_bytes);
	udp->unaudited_bytes += cost_bytes;
	if (udp->unaudited_bytes >= udp->link.buffer_bytes / 4)
		audit(udp);
}

static void take_datagram(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes)
{
	struct sn_udp *udp = sn_container_of(sink, struct sn_udp, sink);
	struct sn_envelope envelope = { .dst_port = udp->lease->port };
	const uint8_t *bytes = header->msg_iov->iov_base;
	size_t segment_bytes = len_bytes;

	read_sender(header, &envelope);
	for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c; c = CMSG_NXTHDR(header, c))
		read_control(c, &envelope, &segment_bytes);

	/* The socket's filter empties what came by an interface that is not ours. */
	if (!len_bytes) {
		udp->nic->counters.foreign++;
		sn_explain(
			udp->nic,
			"dropped a packet from %s: it came by an interface that --netdev does not "
			"name",
			sn_addr_text(&envelope.src).text);
		return;
	}
	segment_bytes = sn_max(segment_bytes, 1);
	/* The IP ID is a guess, which is right for a batch of our own that stayed whole. */
	for (size_t at = 0; at < len_bytes; at += segment_bytes, envelope.ip_id++)
		take_packet(udp, envelope, bytes + at, sn_min(segment_bytes, len_bytes - at));
}

unsigned int sn_udp_receive(struct sn_udp *udp)
{
	if (!udp->io || udp->io->owns_socket)
		return 0;
	return sn_inbox_read(&udp->inbox, udp->fd, &udp->sink);
}

void sn_udp_init_receiving(struct sn_udp *udp)
{
	int doubled_bytes = 0;
	socklen_t len = sizeof(doubled_bytes);

	/* The kernel doubles what it grants, for the rounding of its own allocations. */
	getsockopt(udp->fd, SOL_SOCKET, SO_RCVBUF, &doubled_bytes, &len);
	udp->link.buffer_bytes = doubled_bytes / 2;
	udp->known_drops = kernel_drops(udp);
	udp->sink.take = take_datagram;
	sn_inbox_init(&udp->inbox);
}
