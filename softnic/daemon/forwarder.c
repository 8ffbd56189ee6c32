#include "softnic/daemon/forwarder.h"

#include <string.h>

#include "softnic/host/lab_captures.h"
#include "softnic/host/relay_packet.h"
#include "softnic/link/udp/cmsg.h"
#include "softnic/link/udp/io.h"
#include "softnic/os/clock.h"

/*
 * How long a request waits for its listener. Hardware takes milliseconds to set up a QP, and
 * programs such as perftest rely on that time to start listening. softnic sets one up faster than a
 * busy machine schedules the listener.
 */
#define LISTENER_TIMEOUT_NS (100 * SN_MS_NS)

enum {
	MAX_READS_PER_ROUND = 64
};

static struct sn_block_state *block_state(const struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	return &forwarder->reuseport->host_shm->blocks[qpn_block];
}

void sn_forwarder_connect(struct sn_forwarder *forwarder, uint32_t qpn_block, int fd,
			  unsigned int netdev_index)
{
	struct sn_forwarder_client *client = &forwarder->clients[qpn_block];
	struct sn_block_state *block = block_state(forwarder, qpn_block);

	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SN_RELAY_SOCKET_BYTES }, sizeof(int));
	client->queue.is_connected = true;
	client->queue.fd = fd;
	client->netdev_index = netdev_index;
	/* Packets that were relayed to a dead daemon, or by an earlier holder, will never come. */
	block->relays_forwarded = block->relay_count;
	sn_forwarder_flush(forwarder, qpn_block);
}

void sn_forwarder_flush(struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	sn_relay_queue_flush(&forwarder->clients[qpn_block].queue,
			     block_state(forwarder, qpn_block));
}

/*
 * Send @relay to the holder of @qpn_block, or queue it. Returns false if the block is free or its
 * queue is full. The packets for a dead daemon's client wait until it has connected again.
 */
static bool forward_to_block(struct sn_forwarder *forwarder, uint32_t qpn_block,
			     const struct sn_relay *relay)
{
	struct sn_block_state *receiver = block_state(forwarder, qpn_block);

	return receiver->socket_index &&
	       sn_relay_queue_push(&forwarder->clients[qpn_block].queue, receiver, relay);
}

/* Answer @mad from another host as a host's kernel does when no program has its port or its id. */
static void refuse_without_device(struct sn_forwarder *forwarder, const struct sn_parsed_mad *mad)
{
	const struct sn_cm_message *message = &mad->message;
	const struct sn_route route = { .src = mad->relay.ip_udp.dst,
					.dst = mad->relay.ip_udp.src,
					.ifindex = mad->relay.ifindex };
	struct sn_packet header = sn_cm_packet(SN_DAEMON_PSN);
	struct sn_cm_message reply;
	uint8_t bytes[SN_MAD_BYTES];
	struct sn_relay packet;

	if (message->kind == SN_CM_REQ)
		reply = sn_cm_stateless_reply(message, SN_CM_REJ, SN_REJ_NO_SERVICE);
	else if (message->kind == SN_CM_SIDR_REQ)
		reply = sn_cm_stateless_reply(message, SN_CM_SIDR_REP, SN_SIDR_NO_SERVICE);
	else if (message->kind == SN_CM_DREQ)
		reply = sn_cm_stateless_reply(message, SN_CM_DREP, 0);
	else
		return;
	sn_cm_encode(bytes, &reply);
	sn_relay_build(forwarder->reuseport->port, &route, &header, bytes, &packet);
	sn_teardown_send(forwarder->reuseport, &route, &packet);
}

/*
 * Forward a message that is for no rdma_cm id to some device, which answers it with a REJ or a
 * DREP, so that --netdev and --pcap apply to the answer. It chooses a device on the message's
 * interface, or else the sender if that is on this host.
 *
 * A lab's host has its NICs even while no program runs, so there the daemon answers if it must. It
 * cannot apply fault rules, and stays silent while the host has any.
 */
static void forward_for_refusal(struct sn_forwarder *forwarder, const struct sn_parsed_mad *mad)
{
	for (uint32_t qpn_block = 0; qpn_block < SN_QPN_BLOCKS; qpn_block++)
		if (forwarder->clients[qpn_block].netdev_index == mad->relay.ifindex &&
		    forward_to_block(forwarder, qpn_block, &mad->relay))
			return;
	if (forwarder->is_in_lab && mad->relay.ifindex != SN_LOOPBACK_IFINDEX &&
	    !forwarder->reuseport->host_shm->lasting.controls.lists[0].list.text[0])
		refuse_without_device(forwarder, mad);
	else if (!forward_to_block(forwarder, mad->sender_block, &mad->relay))
		forwarder->reuseport->host_shm->unclaimed_datagrams++;
}

/*
 * Forward @mad to the device that has its listener or its id. Returns false if there is none yet
 * and @mad is a request that may still wait.
 */
static bool deliver_cm_message(struct sn_forwarder *forwarder, const struct sn_parsed_mad *mad)
{
	unsigned int ifindex = mad->relay.ifindex == SN_LOOPBACK_IFINDEX ? 0 : mad->relay.ifindex;
	uint32_t addressee =
		sn_registry_find_addressee(&forwarder->reuseport->host_shm->registry, &mad->message,
					   &mad->relay.ip_udp.src, ifindex);
	uint32_t qpn_block = sn_cm_id_block(addressee);

	if (block_state(forwarder, qpn_block)->socket_index)
		forward_to_block(forwarder, qpn_block, &mad->relay);
	else if (sn_clock_ns() < mad->refuse_at_ns)
		return false;
	else
		forward_for_refusal(forwarder, mad);
	return true;
}

/*
 * Try to deliver each waiting request. If @newest is not NULL, drop the request that has the same
 * sender and communication ID, because @newest either repeats it or is the REJ that withdraws it.
 */
static void retry_waiting_requests(struct sn_forwarder *forwarder,
				   const struct sn_parsed_mad *newest)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < forwarder->waiting_count; i++) {
		const struct sn_parsed_mad *mad = &forwarder->waiting[i];
		bool withdrawn = newest && newest->message.local_id == mad->message.local_id &&
				 sn_addr_equal(&newest->relay.ip_udp.src, &mad->relay.ip_udp.src);

		if (withdrawn || deliver_cm_message(forwarder, mad))
			continue;
		if (kept != i)
			forwarder->waiting[kept] = *mad;
		kept++;
	}
	forwarder->waiting_count = kept;
}

uint64_t sn_forwarder_run_timers(struct sn_forwarder *forwarder)
{
	uint64_t resend_at_ns = sn_teardown_send_due(&forwarder->teardown);

	retry_waiting_requests(forwarder, NULL);
	return forwarder->waiting_count ? sn_min(resend_at_ns, sn_clock_ns() + SN_MS_NS)
					: resend_at_ns;
}

/* Parse @mad->relay, and deliver it or let it wait. Returns false if it is not a CM message. */
static bool route_cm_message(struct sn_forwarder *forwarder, struct sn_parsed_mad *mad)
{
	struct sn_packet packet;

	if (mad->relay.len_bytes != SN_CM_PACKET_BYTES ||
	    sn_packet_parse(&packet, mad->relay.packet, mad->relay.len_bytes) ||
	    packet.dest_qpn != SN_CM_QPN || sn_cm_parse(&mad->message, &packet))
		return false;
	if (sn_teardown_handle_drep(&forwarder->teardown, &mad->message, &mad->relay.ip_udp.src))
		return true;
	mad->sender_block = sn_qpn_block(packet.psn);
	retry_waiting_requests(forwarder, mad);
	if (sn_cm_is_request(&mad->message) && forwarder->waiting_count < SN_MAX_WAITING_REQUESTS)
		mad->refuse_at_ns = sn_clock_ns() + LISTENER_TIMEOUT_NS;
	if (!deliver_cm_message(forwarder, mad))
		forwarder->waiting[forwarder->waiting_count++] = *mad;
	return true;
}

/* Handle @relay, which the holder of @qpn_block has sent to a block that cannot take it. */
static void forward_unclaimed(struct sn_forwarder *forwarder, uint32_t qpn_block,
			      struct sn_relay *relay)
{
	/*
	 * No device will mark this packet as read, so do that here, or its sender would wait for
	 * ever.
	 */
	relay->from_block = 0;
	if (!route_cm_message(forwarder, &(struct sn_parsed_mad){ .relay = *relay }))
		forwarder->reuseport->host_shm->unclaimed_datagrams++;
	sn_host_shm_mark_relay_read(block_state(forwarder, qpn_block), relay->to_block,
				    relay->number);
}

void sn_forwarder_forward(struct sn_forwarder *forwarder, uint32_t qpn_block,
			  struct sn_relay *relay)
{
	relay->from_block = qpn_block;
	relay->to_block %= SN_QPN_BLOCKS;
	if (!forward_to_block(forwarder, relay->to_block, relay))
		forward_unclaimed(forwarder, qpn_block, relay);
	block_state(forwarder, qpn_block)->relays_forwarded = relay->number >> 1;
}

/* Send the ACKs that the holder of @qpn_block had held back when it went. */
static void send_pending_acks(struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	struct sn_pending_ack *records = block_state(forwarder, qpn_block)->pending_acks;
	struct sn_lab_captures *lab_captures = sn_lab_captures_map();
	struct sn_relay relay;
	struct sn_packet ack;
	struct sn_route route;

	for (struct sn_pending_ack *record = records; record < records + SN_PENDING_ACKS;
	     record++) {
		if (!sn_pending_ack_read(record, &ack, &route))
			continue;
		sn_relay_build(forwarder->reuseport->port, &route, &ack, NULL, &relay);
		if (route.is_on_host) {
			forward_to_block(forwarder, sn_qpn_block(ack.dest_qpn), &relay);
		} else {
			sn_lab_captures_add_daemon_ack(lab_captures, &route.src, &ack);
			sn_teardown_send(forwarder->reuseport, &route, &relay);
		}
		record->numbers = 0;
	}
	sn_lab_captures_unmap(lab_captures);
}

/* Forward the teardown MADs of @record to its peer, which is on this host. */
static void forward_teardown_mads(struct sn_forwarder *forwarder, const struct sn_record *record)
{
	const struct sn_teardown_mads *teardown_mads = sn_record_teardown(record);
	struct sn_packet header = sn_cm_packet(SN_DAEMON_PSN);

	for (size_t i = 0; i < sn_teardown_mad_count(teardown_mads); i++) {
		struct sn_parsed_mad mad = { 0 };

		sn_relay_build(forwarder->reuseport->port, &record->route, &header,
			       teardown_mads->messages[i], &mad.relay);
		route_cm_message(forwarder, &mad);
	}
}

static void send_teardown_mads(struct sn_forwarder *forwarder, const struct sn_record *record)
{
	if (record->route.is_on_host)
		forward_teardown_mads(forwarder, record);
	else
		sn_teardown_add(&forwarder->teardown, record);
}

/* The holder of @qpn_block may have been stopped, and then has not followed its cable. */
static bool is_cut_off(const struct sn_forwarder *forwarder, uint32_t qpn_block,
		       const struct in6_addr *peer)
{
	const struct sn_block_state *block = block_state(forwarder, qpn_block);

	return sn_controls_is_pulled(&forwarder->reuseport->host_shm->lasting.controls,
				     block->device_index % SN_MAX_DEVICES) ||
	       sn_partition_blocks(&block->partition, peer, sn_clock_ns());
}

/* The ACKs go first. Otherwise the DREQ would make a peer flush a request that had arrived. */
void sn_forwarder_disconnect(struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	struct sn_registry *registry = &forwarder->reuseport->host_shm->registry;
	struct sn_forwarder_client *client = &forwarder->clients[qpn_block];

	client->queue.is_connected = false;
	client->netdev_index = 0;
	send_pending_acks(forwarder, qpn_block);
	sn_registry_for_each(record, registry) {
		if (sn_cm_id_block(record->local_id) != qpn_block)
			continue;
		if (!is_cut_off(forwarder, qpn_block, &record->route.dst))
			send_teardown_mads(forwarder, record);
		sn_registry_release(registry, record);
	}
	sn_relay_queue_clear(&client->queue, block_state(forwarder, qpn_block));
}

static bool route_udp_packet(struct sn_forwarder *forwarder, const struct sn_rx_info *rx_info,
			     const uint8_t *bytes, size_t len_bytes)
{
	if (len_bytes != SN_CM_PACKET_BYTES)
		return false;

	struct sn_parsed_mad mad = { .relay = { .ip_udp = rx_info->ip_udp,
						.ifindex = rx_info->ifindex,
						.len_bytes = len_bytes } };

	memcpy(mad.relay.packet, bytes, len_bytes);
	return route_cm_message(forwarder, &mad);
}

struct socket_reader {
	struct sn_io_sink sink;
	struct sn_forwarder *forwarder;
};

static void route_datagram(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes)
{
	struct sn_forwarder *forwarder =
		sn_container_of(sink, struct socket_reader, sink)->forwarder;
	struct sn_rx_info rx_info = sn_rx_info_read(header, len_bytes, forwarder->reuseport->port);
	const uint8_t *bytes = header->msg_iov->iov_base;
	bool claimed = false;

	for (size_t at = 0; at < len_bytes; at += rx_info.segment_bytes)
		claimed |= route_udp_packet(forwarder, &rx_info, bytes + at,
					    sn_min(rx_info.segment_bytes, len_bytes - at));
	forwarder->reuseport->host_shm->unclaimed_datagrams += !claimed;
}

void sn_forwarder_read_socket(struct sn_forwarder *forwarder)
{
	static struct sn_rx_buffers rx_buffers;
	struct socket_reader reader = { { route_datagram }, forwarder };
	struct sn_backlog *backlog = &block_state(forwarder, 0)->backlog;
	uint32_t sent_bytes = sn_backlog_sent_bytes(backlog);

	sn_rx_buffers_init(&rx_buffers);
	for (int i = 0; i < MAX_READS_PER_ROUND; i++) {
		if (!sn_rx_buffers_read(&rx_buffers, forwarder->reuseport->sockets[0],
					&reader.sink)) {
			sn_backlog_write_off(backlog, sent_bytes);
			return;
		}
	}
}
