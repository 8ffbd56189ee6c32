/* Sending on the UDP link: building batches, flow control within the host, and flushing. */
#include <errno.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>

#include "softnic/host/backlog.h"
#include "softnic/link/udp/udp.h"
#include "softnic/os/valgrind.h"

#define STALL_NS (200 * SN_US_NS)

enum {
	/* This many senders may each exceed a backlog's limit by one step. */
	STEPS_PER_BUFFER = 128,
	MAX_SEGMENTS = 64, /* Every kernel with GSO accepts this many. */
	MAX_BATCH_BYTES = UINT16_MAX - SN_MAX_FRAMING_BYTES,
	/* A full send buffer drains at the interface's speed. */
	SEND_WAIT_MS = 50,
};

static void fill_msghdr(struct sn_udp *udp, uint32_t i)
{
	const struct sn_udp_batch *batch = &udp->batches[i];

	udp->tx_msghdr[i].data =
		(struct iovec){ udp->tx_buffer + batch->start_bytes, batch->len_bytes };
	sn_tx_msghdr_fill(&udp->tx_msghdr[i], &udp->messages[i].msg_hdr, &batch->route,
			  udp->lease->port, batch->segments > 1 ? batch->segment_bytes : 0);
}

/* Count and explain a @batch that could not be sent. Its packets are lost, as on a wire. */
static void account_failure(struct sn_udp *udp, const struct sn_udp_batch *batch, int err)
{
	struct sn_nic *nic = udp->nic;
	struct sn_addr_text to = sn_addr_text(&batch->route.dst);

	nic->counters.send_errors += batch->segments;
	if (err == EIO && batch->segments > 1) {
		udp->max_segments = 1;
		sn_log_verbose(nic, "the route to %s cannot segment batches, so GSO is now off",
			       to.text);
	} else if (err == EMSGSIZE || (err == EINVAL && batch->segments > 1)) {
		sn_log_warn(
			nic,
			"packets of %u bytes are lost, as the link to %s is too narrow for them; "
			"path_mtu must not exceed the port's active MTU, %u",
			batch->segment_bytes, to.text, nic->gids->active_mtu_bytes);
	} else if (err == EAGAIN || err == ENOBUFS || err == EPERM) {
		sn_log_verbose(nic, "a queue or a firewall dropped packets to %s: %s", to.text,
			       strerror(err));
	} else {
		sn_log_warn(nic, "packets from %s to %s are lost: %s",
			    sn_addr_text(&batch->route.src).text, to.text, strerror(err));
	}
}

/* Return the socket by which packets on @route leave. */
static int socket_for(const struct sn_udp *udp, const struct sn_route *route)
{
	return udp->ipv6_fd < 0 || route->is_on_host || sn_addr_is_ipv4(&route->dst) ||
			       sn_addr_is_multicast(&route->dst)
		       ? udp->fd
		       : udp->ipv6_fd;
}

/*
 * Send the batch @first, and those after it that leave by the same socket. Returns how many left,
 * or -errno.
 */
static int send_batches_from(struct sn_udp *udp, uint32_t first)
{
	int fd = socket_for(udp, &udp->batches[first].route);
	uint32_t end = first + 1;

	while (end < udp->batch_count && socket_for(udp, &udp->batches[end].route) == fd)
		end++;
	/* A single datagram gains nothing from a batched submission, and is being waited for. */
	if (end == first + 1)
		return sendmsg(fd, &udp->messages[first].msg_hdr, MSG_DONTWAIT) < 0 ? -errno : 1;
	if (fd != udp->fd)
		return sn_io_send_directly(fd, udp->messages + first, end - first);
	return udp->io->send(udp->io, udp->messages + first, end - first);
}

/* Add the cost of the packets that are not counted yet to their receiver's backlog. */
static void count_in_backlog(struct sn_udp *udp)
{
	if (udp->uncounted_backlog && udp->io)
		sn_backlog_add(udp->uncounted_backlog, udp->uncounted_bytes);
	udp->uncounted_backlog = NULL;
	udp->uncounted_bytes = 0;
}

void sn_udp_flush(struct sn_udp *udp)
{
	bool may_wait = true;

	if (udp->nic->ops->flush_tap)
		udp->nic->ops->flush_tap(udp->nic);
	count_in_backlog(udp);
	/* A program may send bytes that it never set, and on hardware memcheck says nothing. */
	(void)VALGRIND_MAKE_MEM_DEFINED(udp->tx_buffer, udp->tx_bytes);
	for (uint32_t i = 0; i < udp->batch_count; i++)
		fill_msghdr(udp, i);
	for (uint32_t done = 0; udp->io && done < udp->batch_count;) {
		int sent = send_batches_from(udp, done);

		if (sent == -EAGAIN && may_wait) {
			struct pollfd writable = { socket_for(udp, &udp->batches[done].route),
						   POLLOUT, 0 };

			may_wait = poll(&writable, 1, SEND_WAIT_MS) > 0;
			sent = send_batches_from(udp, done);
		}
		if (sent <= 0)
			account_failure(udp, &udp->batches[done], -sent);
		done += sent > 0 ? sent : 1;
	}
	for (struct sn_udp_batch *batch = udp->batches;
	     udp->io && batch < udp->batches + udp->batch_count; batch++)
		if (batch->backlog)
			sn_backlog_mark_sent(batch->backlog,
					     batch->len_bytes +
						     batch->segments * SN_PACKET_COST_BYTES);
	udp->batch_count = udp->tx_bytes = 0;
}

/* Return the batch that the reserved packet can join as its next segment, or NULL. */
static struct sn_udp_batch *joinable_batch(struct sn_udp *udp)
{
	if (!udp->batch_count)
		return NULL;

	struct sn_udp_batch *batch = &udp->batches[udp->batch_count - 1];
	const struct sn_udp_batch *next = &udp->reserved;
	/*
	 * Packets to QP1 all have block 0 but may be for different devices, so they are not
	 * batched.
	 */
	bool fits = next->qpn_block && batch->segments < udp->max_segments &&
		    next->len_bytes <= batch->segment_bytes &&
		    batch->len_bytes == batch->segments * batch->segment_bytes &&
		    batch->len_bytes + next->len_bytes <= MAX_BATCH_BYTES;

	return fits && batch->qpn_block == next->qpn_block && batch->backlog == next->backlog &&
			       batch->route.tos == next->route.tos &&
			       batch->route.ttl == next->route.ttl &&
			       sn_addr_equal(&batch->route.dst, &next->route.dst) &&
			       sn_addr_equal(&batch->route.src, &next->route.src)
		       ? batch
		       : NULL;
}

static SN_COLD void explain_unknown_qp(struct sn_udp *udp, const struct sn_route *route,
				       uint32_t qpn)
{
	sn_log_warn(
		udp->nic,
		"packets to QP %#08x at %s are lost, as this host and port never had that QP: its "
		"number is wrong, or it is on another host and both sides need --netdev%s",
		qpn, sn_addr_text(&route->dst).text, sn_nic_other_user_hint(udp->nic).text);
}

/*
 * Return how large a receiver's backlog may be for @packet to be sent. The kernel charges a packet
 * up to twice its cost against twice the buffer's size, and frees a quarter of that late, so 6/8 of
 * the buffer are safe. RC data stops at 5/8, which leaves room for ACKs and datagrams.
 */
static uint32_t backlog_limit_bytes(const struct sn_udp *udp, const struct sn_packet *packet)
{
	bool is_rc_data =
		(packet->opcode & SN_SERVICE_MASK) == SN_RC && packet->opcode != SN_OP_ACK;

	return udp->link.buffer_bytes / 8 * (is_rc_data ? 5 : 6);
}

/*
 * Request a heartbeat from a receiver whose backlog is full and has not moved for STALL_NS. The
 * backlog may consist of lost packets, which the receiver writes off at a heartbeat.
 */
static SN_COLD void handle_full_backlog(struct sn_udp *udp, uint32_t qpn_block)
{
	struct sn_udp_stall *stall = &udp->stalls[qpn_block];
	uint32_t read_bytes = sn_lease_block(udp->lease, qpn_block)->backlog.read_bytes;
	bool has_moved = stall->read_bytes != read_bytes;

	if (!has_moved && udp->nic->now_ns - stall->since_ns < STALL_NS)
		return;
	*stall = (struct sn_udp_stall){ read_bytes, udp->nic->now_ns };
	if (!has_moved)
		udp->nic->ops->request_heartbeat(udp->nic, qpn_block);
}

/*
 * Return whether the receiver of @packet, which is on this host, has room for it. Set *@backlog to
 * the receiver's backlog, unless nobody will read the packet.
 */
static bool has_local_room(struct sn_udp *udp, const struct sn_route *route,
			   const struct sn_packet *packet, struct sn_backlog **backlog)
{
	bool is_cm = packet->dest_qpn == SN_CM_QPN && packet->payload;
	uint32_t qpn_block =
		is_cm ? sn_cm_steering_block(packet->payload) : sn_qpn_block(packet->dest_qpn);
	struct sn_block_state *receiver = sn_lease_block(udp->lease, qpn_block);

	/*
	 * The daemon reads CM requests and the CM messages for no device. Its backlog is block 0's.
	 */
	if (is_cm && !receiver->socket_index) {
		*backlog = &sn_lease_block(udp->lease, 0)->backlog;
		return sn_backlog_has_room(*backlog, backlog_limit_bytes(udp, packet)) ||
		       udp->lease->daemon_fd < 0;
	}
	if (!receiver->socket_index) {
		if (!receiver->lease_count && qpn_block && qpn_block <= SN_LAST_QPN_BLOCK &&
		    (packet->opcode & SN_SERVICE_MASK) != SN_RC)
			explain_unknown_qp(udp, route, packet->dest_qpn);
		return true;
	}
	*backlog = &receiver->backlog;
	if (*backlog == udp->uncounted_backlog ||
	    sn_backlog_has_room(*backlog, backlog_limit_bytes(udp, packet)))
		return true;
	handle_full_backlog(udp, qpn_block);
	return false;
}

static uint8_t *udp_reserve(struct sn_link *link, const struct sn_route *route,
			    const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_udp *udp = sn_container_of(link, struct sn_udp, link);
	uint32_t len_bytes = sn_packet_bytes(packet);
	uint32_t qpn_block = sn_qpn_block(packet->dest_qpn);
	struct sn_backlog *backlog = NULL;

	if (route->is_on_host && udp->io && !has_local_room(udp, route, packet, &backlog))
		return NULL;
	udp->reserved = (struct sn_udp_batch){ .route = *route,
					       .qpn_block = qpn_block,
					       .len_bytes = len_bytes,
					       .segment_bytes = len_bytes,
					       .segments = 1,
					       .backlog = backlog };

	const struct sn_udp_batch *batch = joinable_batch(udp);

	/* Flush between batches only, so that each can grow to its full size. */
	if (!batch && (udp->batch_count == SN_IO_MAX_SENDS ||
		       udp->tx_bytes + MAX_BATCH_BYTES > SN_UDP_TX_BUFFER_BYTES))
		sn_udp_flush(udp);
	udp->reserved.start_bytes = udp->tx_bytes;
	ip_udp->dst_port = udp->lease->port;
	ip_udp->src_port = socket_for(udp, route) == udp->fd ? udp->lease->port : udp->ipv6_port;
	/* The kernel numbers the segments of a batch from 0. */
	ip_udp->ip_id = batch ? batch->segments : 0;
	return udp->tx_buffer + udp->tx_bytes;
}

static void udp_commit(struct sn_link *link)
{
	struct sn_udp *udp = sn_container_of(link, struct sn_udp, link);
	struct sn_udp_batch *batch = joinable_batch(udp);
	uint32_t len_bytes = udp->reserved.len_bytes;

	if (batch) {
		batch->len_bytes += len_bytes;
		batch->segments++;
	} else {
		udp->batches[udp->batch_count++] = udp->reserved;
	}
	udp->tx_bytes += len_bytes;
	if (udp->reserved.backlog != udp->uncounted_backlog)
		count_in_backlog(udp);
	udp->uncounted_backlog = udp->reserved.backlog;
	udp->uncounted_bytes += len_bytes + SN_PACKET_COST_BYTES;
	if (udp->uncounted_bytes >= udp->link.buffer_bytes / STEPS_PER_BUFFER)
		count_in_backlog(udp);
}

void sn_udp_init_sending(struct sn_udp *udp)
{
	int none = 0;
	bool has_gso = !setsockopt(udp->fd, SOL_UDP, UDP_SEGMENT, &none, sizeof(none));

	udp->max_segments = has_gso ? MAX_SEGMENTS : 1;
	udp->link.reserve = udp_reserve;
	udp->link.commit = udp_commit;
}
