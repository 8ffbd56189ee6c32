#include "softnic/daemon/forwarder.h"

#include <string.h>

#include "softnic/link/udp/cmsg.h"
#include "softnic/link/udp/io.h"
#include "softnic/os/clock.h"

/*
 * Hardware takes milliseconds to set up a QP, and programs such as perftest count on that to start
 * listening. Ours is faster than a busy machine's scheduler, so a request waits for its listener.
 */
#define GRACE_NS (100 * SN_MS_NS)

enum {
	READS_AT_ONCE = 64
};

static struct sn_block_state *entry_of(const struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	return &forwarder->reuseport->host_shm->blocks[qpn_block];
}

void sn_forwarder_connect(struct sn_forwarder *forwarder, uint32_t qpn_block, int fd,
			  unsigned int netdev_index)
{
	struct sn_forward_client *client = &forwarder->clients[qpn_block];

	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SN_RELAY_SOCKET_BYTES }, sizeof(int));
	client->queue.is_connected = true;
	client->queue.fd = fd;
	client->netdev_index = netdev_index;
	sn_forwarder_flush(forwarder, qpn_block);
}

void sn_forwarder_flush(struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	sn_relay_queue_flush(&forwarder->clients[qpn_block].queue, entry_of(forwarder, qpn_block));
}

/* A dead daemon's client may not have connected again yet, and its packets wait for that. */
static bool pass_on(struct sn_forwarder *forwarder, uint32_t qpn_block,
		    const struct sn_relay *relay)
{
	struct sn_block_state *receiver = entry_of(forwarder, qpn_block);

	return receiver->socket_index &&
	       sn_relay_queue_push(&forwarder->clients[qpn_block].queue, receiver, relay);
}

/*
 * What is for nobody still deserves its REJ or DREP. A process sends that, so that --netdev and
 * --pcap apply: one that serves the packet's interface, or else the sender, if it is one of ours.
 */
static void find_stand_in(struct sn_forwarder *forwarder, const struct sn_cm_forward *cm)
{
	for (uint32_t qpn_block = 0; qpn_block < SN_QPN_BLOCKS; qpn_block++)
		if (forwarder->clients[qpn_block].netdev_index == cm->relay.ifindex &&
		    pass_on(forwarder, qpn_block, &cm->relay))
			return;
	if (!pass_on(forwarder, cm->sender_block, &cm->relay))
		forwarder->reuseport->host_shm->unclaimed_datagrams++;
}

/* Returns false if the call has to wait. */
static bool deliver_cm_message(struct sn_forwarder *forwarder, const struct sn_cm_forward *cm)
{
	uint32_t addressee = sn_registry_find_addressee(&forwarder->reuseport->host_shm->registry,
							&cm->message, &cm->relay.ip_udp.src);
	uint32_t qpn_block = sn_cm_id_block(addressee);

	if (entry_of(forwarder, qpn_block)->socket_index)
		pass_on(forwarder, qpn_block, &cm->relay);
	else if (sn_clock_ns() < cm->refuse_at_ns)
		return false;
	else
		find_stand_in(forwarder, cm);
	return true;
}

/* A REJ, @last, ends the wait of the request that it takes back. */
static void try_early(struct sn_forwarder *forwarder, const struct sn_cm_forward *last)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < forwarder->early_count; i++) {
		const struct sn_cm_forward *cm = &forwarder->early[i];
		bool withdrawn = last && last->message.local_id == cm->message.local_id &&
				 sn_addr_equal(&last->relay.ip_udp.src, &cm->relay.ip_udp.src);

		if (withdrawn || deliver_cm_message(forwarder, cm))
			continue;
		if (kept != i)
			forwarder->early[kept] = *cm;
		kept++;
	}
	forwarder->early_count = kept;
}

uint64_t sn_forwarder_retry(struct sn_forwarder *forwarder)
{
	uint64_t resend_at_ns = sn_teardown_run(&forwarder->teardown);

	try_early(forwarder, NULL);
	return forwarder->early_count ? sn_min(resend_at_ns, sn_clock_ns() + SN_MS_NS)
				      : resend_at_ns;
}

/* Find the process for @cm->relay. Returns false if that is no CM message. */
static bool route_cm_message(struct sn_forwarder *forwarder, struct sn_cm_forward *cm)
{
	struct sn_packet packet;

	if (cm->relay.len_bytes != SN_CM_PACKET_BYTES ||
	    sn_packet_parse(&packet, cm->relay.packet, cm->relay.len_bytes) ||
	    packet.dest_qpn != SN_CM_QPN || sn_cm_parse(&cm->message, &packet))
		return false;
	if (sn_teardown_take_answer(&forwarder->teardown, &cm->message, &cm->relay.ip_udp.src))
		return true;
	cm->sender_block = sn_qpn_block(packet.psn);
	try_early(forwarder, cm);
	if (sn_cm_is_request(&cm->message) && forwarder->early_count < SN_EARLY_REQUESTS)
		cm->refuse_at_ns = sn_clock_ns() + GRACE_NS;
	if (!deliver_cm_message(forwarder, cm))
		forwarder->early[forwarder->early_count++] = *cm;
	return true;
}

void sn_forwarder_forward(struct sn_forwarder *forwarder, uint32_t qpn_block,
			  struct sn_relay *relay)
{
	relay->from_block = qpn_block;
	relay->to_block %= SN_QPN_BLOCKS;
	if (pass_on(forwarder, relay->to_block, relay))
		return;
	/* No process will read it as it is, so its sender must not wait for that. */
	relay->from_block = 0;
	if (!route_cm_message(forwarder, &(struct sn_cm_forward){ .relay = *relay }))
		forwarder->reuseport->host_shm->unclaimed_datagrams++;
	sn_host_shm_mark_relay_read(entry_of(forwarder, qpn_block), relay->to_block, relay->number);
}

static void send_owed_acks(struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	struct sn_owed_ack *records = entry_of(forwarder, qpn_block)->owed_acks;
	struct sn_relay relay;
	struct sn_packet ack;
	struct sn_route route;

	for (struct sn_owed_ack *record = records; record < records + SN_OWED_ACKS; record++) {
		if (!sn_owed_ack_read(record, &ack, &route))
			continue;
		sn_relay_build(forwarder->reuseport->port, &route, &ack, NULL, &relay);
		if (route.is_on_host)
			pass_on(forwarder, sn_qpn_block(ack.dest_qpn), &relay);
		else
			sn_teardown_send(forwarder->reuseport, &route, &relay);
		record->numbers = 0;
	}
}

static void forward_teardown_mads(struct sn_forwarder *forwarder, const struct sn_record *record)
{
	const struct sn_teardown_mads *teardown_mads = sn_record_teardown(record);
	struct sn_packet header = sn_cm_packet(SN_DAEMON_PSN);

	for (size_t i = 0; i < sn_min(teardown_mads->count, SN_ARRAY_SIZE(teardown_mads->messages));
	     i++) {
		struct sn_cm_forward cm = { 0 };

		sn_relay_build(forwarder->reuseport->port, &record->route, &header,
			       teardown_mads->messages[i], &cm.relay);
		route_cm_message(forwarder, &cm);
	}
}

/* The ACKs go first, or a peer would flush on the DREQ a request that had arrived. */
void sn_forwarder_disconnect(struct sn_forwarder *forwarder, uint32_t qpn_block)
{
	struct sn_registry *registry = &forwarder->reuseport->host_shm->registry;
	struct sn_forward_client *client = &forwarder->clients[qpn_block];

	client->queue.is_connected = false;
	client->netdev_index = 0;
	send_owed_acks(forwarder, qpn_block);
	sn_registry_for_each(record, registry) {
		if (sn_cm_id_block(record->local_id) != qpn_block)
			continue;
		if (record->route.is_on_host)
			forward_teardown_mads(forwarder, record);
		else
			sn_teardown_add(&forwarder->teardown, record);
		sn_registry_release(registry, record);
	}
	sn_relay_queue_clear(&client->queue, entry_of(forwarder, qpn_block));
}

static bool relay_packet(struct sn_forwarder *forwarder, const struct sn_rx_info *mark,
			 const uint8_t *bytes, size_t len_bytes)
{
	if (len_bytes != SN_CM_PACKET_BYTES)
		return false;

	struct sn_cm_forward cm = { .relay = { .ip_udp = mark->ip_udp,
					       .ifindex = mark->ifindex,
					       .len_bytes = len_bytes } };

	memcpy(cm.relay.packet, bytes, len_bytes);
	return route_cm_message(forwarder, &cm);
}

struct reading {
	struct sn_io_sink sink;
	struct sn_forwarder *forwarder;
};

static void take_datagram(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes)
{
	struct sn_forwarder *forwarder = sn_container_of(sink, struct reading, sink)->forwarder;
	struct sn_rx_info mark = sn_rx_info_read(header, len_bytes, forwarder->reuseport->port);
	const uint8_t *bytes = header->msg_iov->iov_base;
	bool claimed = false;

	for (size_t at = 0; at < len_bytes; at += mark.segment_bytes)
		claimed |= relay_packet(forwarder, &mark, bytes + at,
					sn_min(mark.segment_bytes, len_bytes - at));
	forwarder->reuseport->host_shm->unclaimed_datagrams += !claimed;
}

void sn_forwarder_read_socket(struct sn_forwarder *forwarder)
{
	static struct sn_rx_buffers rx_buffers;
	struct reading reading = { { take_datagram }, forwarder };
	struct sn_backlog *backlog = &entry_of(forwarder, 0)->backlog;
	uint32_t sent_bytes = sn_backlog_sent_bytes(backlog);

	sn_rx_buffers_init(&rx_buffers);
	for (int i = 0; i < READS_AT_ONCE; i++) {
		if (!sn_rx_buffers_read(&rx_buffers, forwarder->reuseport->sockets[0],
					&reading.sink)) {
			sn_backlog_write_off(backlog, sent_bytes);
			return;
		}
	}
}
