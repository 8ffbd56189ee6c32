#include "softnic/link/relay.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "softnic/os/valgrind.h"

/* How long data waits for room at its receiver before it goes through the daemon. */
#define ROOM_TIMEOUT_NS SN_SECOND_NS

enum {
	DAEMON_TIMEOUT_MS = 5000 /* Only a stopped daemon takes this long. */
};

static struct sn_relay_link *relay_of(struct sn_link *link)
{
	return sn_container_of(link, struct sn_relay_link, link);
}

/* Return the number of this device's last relayed packet that the holder of @qpn_block has read. */
static uint32_t last_read_number(const struct sn_relay_link *relay, uint32_t qpn_block)
{
	return sn_lease_own_block(relay->lease)->relays_read[qpn_block];
}

bool sn_relay_link_has_unread(struct sn_relay_link *relay, uint32_t qpn_block)
{
	struct sn_relay_peer *peer = &relay->peers[qpn_block];

	if (!peer->unread_number)
		return false;

	const struct sn_block_state *receiver = sn_lease_block(relay->lease, qpn_block);
	bool has_ended = qpn_block &&
			 (!receiver->socket_index || receiver->lease_count != peer->lease_count);
	uint32_t read_number = last_read_number(relay, qpn_block);

	if (has_ended || (int32_t)(read_number - peer->unread_number) >= 0)
		peer->unread_number = peer->unread_data_number = 0;
	else if ((int32_t)(read_number - peer->unread_data_number) >= 0)
		peer->unread_data_number = 0;
	return peer->unread_number;
}

static bool has_unread_data(struct sn_relay_link *relay, uint32_t qpn_block)
{
	return relay->peers[qpn_block].unread_data_number &&
	       sn_relay_link_has_unread(relay, qpn_block) &&
	       relay->peers[qpn_block].unread_data_number;
}

void sn_relay_link_mark_read(struct sn_relay_link *relay, const struct sn_relay *message)
{
	if (message->from_block)
		sn_host_shm_mark_relay_read(
			sn_lease_block(relay->lease, message->from_block % SN_QPN_BLOCKS),
			relay->lease->qpn_block, message->number);
}

void sn_relay_link_reset(struct sn_relay_link *relay)
{
	struct sn_block_state *self = sn_lease_own_block(relay->lease);

	self->relays_forwarded = self->relay_count;
	memset(relay->peers, 0, sizeof(relay->peers));
	relay->is_daemon_stuck = false;
}

static bool is_ack(const struct sn_packet *packet)
{
	return (packet->opcode & ~SN_SERVICE_MASK) == SN_OP_ACK;
}

static bool is_cm_message(const struct sn_packet *packet)
{
	return packet->dest_qpn == SN_CM_QPN && sn_packet_bytes(packet) == SN_CM_PACKET_BYTES;
}

static bool is_reliable(const struct sn_packet *packet)
{
	enum sn_service service = packet->opcode & SN_SERVICE_MASK;

	return service == SN_RC || service == SN_SRD;
}

static bool can_relay_data(const struct sn_relay_link *relay, uint32_t qpn_block)
{
	return relay->lease->daemon_fd >= 0 &&
	       sn_lease_block(relay->lease, qpn_block)->relay_queue_bytes < SN_RELAY_QUEUE_BYTES;
}

/*
 * Return whether the receiver @qpn_block has had no room for ROOM_TIMEOUT_NS. The time starts again
 * whenever the receiver reads relayed data, because it will then soon have room.
 */
static bool has_room_timed_out(struct sn_relay_link *relay, uint32_t qpn_block)
{
	struct sn_relay_peer *peer = &relay->peers[qpn_block];
	uint32_t read_number = last_read_number(relay, qpn_block);

	if (!peer->full_since_ns || (peer->unread_data_number && read_number != peer->read_number))
		peer->full_since_ns = relay->nic->now_ns;
	peer->read_number = read_number;
	return relay->nic->now_ns - peer->full_since_ns > ROOM_TIMEOUT_NS;
}

/* Reserve room for @packet in @relay->message, instead of in the inner link. */
static uint8_t *reserve_in_message(struct sn_relay_link *relay, const struct sn_route *route,
				   const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	ip_udp->src_port = ip_udp->dst_port = relay->lease->port;
	ip_udp->ip_id = 0;
	ip_udp->lacks_icrc = false;
	relay->is_reserved = true;
	relay->route = *route;
	relay->packet = *packet;
	relay->message.ip_udp = *ip_udp;
	relay->message.len_bytes = sn_packet_bytes(packet);
	relay->message.to_block = sn_qpn_block(packet->dest_qpn);
	return relay->message.packet;
}

/*
 * Return whether the connection to the daemon is less than a quarter full, which is what POLLOUT
 * means on a Unix socket. Data leaves the rest to the packets whose sender may be about to exit.
 */
static bool has_room_for_data(const struct sn_relay_link *relay)
{
	return poll(&(struct pollfd){ relay->lease->daemon_fd, POLLOUT, 0 }, 1, 0) > 0;
}

/* Return whether @packet, which found no room, should stop waiting and be relayed or dropped. */
static bool should_stop_waiting(struct sn_relay_link *relay, const struct sn_packet *packet,
				uint32_t qpn_block)
{
	if (is_ack(packet) && relay->lease->daemon_fd >= 0)
		return true;
	if (packet->opcode == SN_OP_CNP)
		return false;

	bool is_overdue = has_room_timed_out(relay, qpn_block);

	if (can_relay_data(relay, qpn_block))
		return relay->nic->is_urgent || packet->opcode == SN_OP_ATOMIC_ACK ||
		       (is_overdue && has_room_for_data(relay));
	/*
	 * The packet cannot be relayed. An unreliable one is dropped after the timeout. So is one
	 * to a device that has gone, whose ring or socket only a daemon would free.
	 */
	return is_overdue &&
	       (!is_reliable(packet) || !sn_lease_is_block_held(relay->lease, qpn_block));
}

static SN_COLD uint8_t *reserve_when_full(struct sn_relay_link *relay, const struct sn_route *route,
					  const struct sn_packet *packet,
					  struct sn_ip_udp_info *ip_udp)
{
	uint32_t qpn_block = sn_qpn_block(packet->dest_qpn);

	/* Count the delay, so that the requester does not mistake it for a loss. */
	if (sn_packet_flags(packet) & SN_IS_RESPONSE)
		sn_host_shm_count_delayed_response(sn_lease_block(relay->lease, qpn_block),
						   packet->dest_qpn);
	return should_stop_waiting(relay, packet, qpn_block)
		       ? reserve_in_message(relay, route, packet, ip_udp)
		       : NULL;
}

static uint8_t *relay_reserve(struct sn_link *link, const struct sn_route *route,
			      const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_relay_link *relay = relay_of(link);
	uint32_t qpn_block = sn_qpn_block(packet->dest_qpn);

	relay->is_reserved = false;
	if (!route->is_on_host || !relay->lease->host_shm)
		return relay->inner->reserve(relay->inner, route, packet, ip_udp);
	/*
	 * Only its payload tells which device a CM message is for, so its path is chosen at commit.
	 */
	if (is_cm_message(packet))
		return reserve_in_message(relay, route, packet, ip_udp);

	uint8_t *bytes = has_unread_data(relay, qpn_block)
				 ? NULL
				 : relay->inner->reserve(relay->inner, route, packet, ip_udp);

	if (!bytes)
		return packet->burst_mtu_bytes ? NULL
					       : reserve_when_full(relay, route, packet, ip_udp);
	relay->peers[qpn_block].full_since_ns = 0;
	return bytes;
}

/* Send @relay->message to the daemon. Returns false if the daemon is dead or does not read. */
static bool send_to_daemon(struct sn_relay_link *relay)
{
	struct pollfd writable = { relay->lease->daemon_fd, POLLOUT, 0 };
	const struct sn_relay *message = &relay->message;
	int err = sn_message_send(writable.fd, message, sn_relay_bytes(message), NULL, 0);

	if (err == EAGAIN && !relay->is_daemon_stuck &&
	    TEMP_FAILURE_RETRY(poll(&writable, 1, DAEMON_TIMEOUT_MS)) > 0)
		err = sn_message_send(writable.fd, message, sn_relay_bytes(message), NULL, 0);
	relay->is_daemon_stuck = err;
	return !err;
}

/* Number the reserved packet and send it through the daemon. Returns false if that fails. */
static bool send_through_daemon(struct sn_relay_link *relay, bool is_data)
{
	struct sn_block_state *self = sn_lease_own_block(relay->lease);
	struct sn_relay *message = &relay->message;
	struct sn_relay_peer *peer = &relay->peers[message->to_block];
	uint32_t lease_count = sn_lease_block(relay->lease, message->to_block)->lease_count;

	/* The packets that were committed to the other links must reach the receiver first. */
	sn_shm_flush(relay->udp->shm);
	sn_udp_flush(relay->udp);
	/* The program need not have set the bytes that it sends. */
	(void)VALGRIND_MAKE_MEM_DEFINED(message->packet, message->len_bytes);
	message->ifindex = SN_LOOPBACK_IFINDEX;
	/* The lowest bit keeps the number from ever being 0. */
	message->number = ++self->relay_count << 1 | 1;
	if (!send_to_daemon(relay)) {
		self->relay_count--;
		return false;
	}
	peer->unread_number = message->number;
	if (is_data)
		peer->unread_data_number = message->number;
	peer->lease_count = lease_count;
	return true;
}

/*
 * Send the reserved CM message by UDP. Returns false if the receiver's socket is full, or if the
 * receiver has yet to read a packet that this device has relayed.
 */
static bool send_cm_by_udp(struct sn_relay_link *relay)
{
	struct sn_relay *message = &relay->message;
	struct sn_link *udp = &relay->udp->link;

	relay->packet.payload = message->packet + SN_BTH_BYTES + SN_DETH_BYTES;
	message->to_block = sn_cm_steering_block(relay->packet.payload);

	uint8_t *bytes =
		sn_relay_link_has_unread(relay, message->to_block)
			? NULL
			: udp->reserve(udp, &relay->route, &relay->packet, &message->ip_udp);

	if (!bytes)
		return false;
	memcpy(bytes, message->packet, message->len_bytes);
	udp->commit(udp);
	return true;
}

static SN_COLD void commit_message(struct sn_relay_link *relay)
{
	const struct sn_packet *packet = &relay->packet;
	bool is_cm = is_cm_message(packet);
	bool is_resent = is_cm || is_reliable(packet);

	if (is_cm && send_cm_by_udp(relay))
		return;
	if ((is_resent || can_relay_data(relay, relay->message.to_block)) &&
	    send_through_daemon(relay, !is_cm && !is_ack(packet)))
		return;
	/* No link will flush the record of this packet. */
	if (relay->nic->ops->flush_tap)
		relay->nic->ops->flush_tap(relay->nic);
	relay->nic->counters.ring_overflows++;
	sn_log_at(
		&relay->nic->subject, is_resent ? SN_VERBOSE : SN_NORMAL,
		"the process of QP %#08x has read nothing for a second, and the host daemon can "
		"hold "
		"no more for it, so packets to it are lost. RC and SRD send them again, and UC and "
		"UD do not",
		packet->dest_qpn);
}

static void relay_commit(struct sn_link *link)
{
	struct sn_relay_link *relay = relay_of(link);

	if (relay->is_reserved)
		commit_message(relay);
	else
		relay->inner->commit(relay->inner);
}

static uint32_t relay_buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
				      uint32_t qpn_block)
{
	return sn_link_buffer_bytes_to(relay_of(link)->inner, route, qpn_block);
}

static uint32_t relay_burst_bytes_to(struct sn_link *link, const struct sn_route *route,
				     uint32_t qpn_block)
{
	struct sn_link *inner = relay_of(link)->inner;

	return inner->burst_bytes_to(inner, route, qpn_block);
}

void sn_relay_link_init(struct sn_relay_link *relay, struct sn_link *inner, struct sn_udp *udp)
{
	relay->link = (struct sn_link){ .reserve = relay_reserve,
					.burst_bytes_to =
						inner->burst_bytes_to ? relay_burst_bytes_to : NULL,
					.commit = relay_commit,
					.buffer_bytes = inner->buffer_bytes,
					.buffer_bytes_to = relay_buffer_bytes_to };
	relay->inner = inner;
	relay->udp = udp;
	relay->nic = udp->nic;
	relay->lease = udp->lease;
}
