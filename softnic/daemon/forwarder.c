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

static struct sn_board_entry *entry_of(const struct sn_switchboard *switchboard, uint32_t range)
{
	return &switchboard->group->board->ranges[range];
}

void sn_switchboard_connect(struct sn_switchboard *switchboard, uint32_t range, int fd,
			    unsigned int netdev_index)
{
	struct sn_line *line = &switchboard->lines[range];

	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SN_RELAY_SOCKET_BYTES }, sizeof(int));
	line->queue.is_connected = true;
	line->queue.fd = fd;
	line->netdev_index = netdev_index;
	sn_switchboard_flush(switchboard, range);
}

void sn_switchboard_flush(struct sn_switchboard *switchboard, uint32_t range)
{
	sn_relay_queue_flush(&switchboard->lines[range].queue, entry_of(switchboard, range));
}

/* A dead daemon's client may not have connected again yet, and its packets wait for that. */
static bool pass_on(struct sn_switchboard *switchboard, uint32_t range,
		    const struct sn_relay *relay)
{
	struct sn_board_entry *receiver = entry_of(switchboard, range);

	return receiver->socket_index &&
	       sn_relay_queue_push(&switchboard->lines[range].queue, receiver, relay);
}

/*
 * What is for nobody still deserves its REJ or DREP. A process sends that, so that --netdev and
 * --pcap apply: one that serves the packet's interface, or else the sender, if it is one of ours.
 */
static void find_stand_in(struct sn_switchboard *switchboard, const struct sn_call *call)
{
	for (uint32_t range = 0; range < SN_RANGES; range++)
		if (switchboard->lines[range].netdev_index == call->relay.ifindex &&
		    pass_on(switchboard, range, &call->relay))
			return;
	if (!pass_on(switchboard, call->sender_range, &call->relay))
		switchboard->group->board->unclaimed_datagrams++;
}

/* Returns false if the call has to wait. */
static bool put_through(struct sn_switchboard *switchboard, const struct sn_call *call)
{
	uint32_t addressee = sn_registry_find_addressee(&switchboard->group->board->registry,
							&call->message, &call->relay.envelope.src);
	uint32_t range = sn_cm_id_range(addressee);

	if (entry_of(switchboard, range)->socket_index)
		pass_on(switchboard, range, &call->relay);
	else if (sn_clock_ns() < call->refuse_at_ns)
		return false;
	else
		find_stand_in(switchboard, call);
	return true;
}

/* A REJ, @last, ends the wait of the request that it takes back. */
static void try_early(struct sn_switchboard *switchboard, const struct sn_call *last)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < switchboard->early_count; i++) {
		const struct sn_call *call = &switchboard->early[i];
		bool withdrawn =
			last && last->message.local_id == call->message.local_id &&
			sn_addr_equal(&last->relay.envelope.src, &call->relay.envelope.src);

		if (withdrawn || put_through(switchboard, call))
			continue;
		if (kept != i)
			switchboard->early[kept] = *call;
		kept++;
	}
	switchboard->early_count = kept;
}

uint64_t sn_switchboard_retry(struct sn_switchboard *switchboard)
{
	uint64_t resend_at_ns = sn_teardown_run(&switchboard->teardown);

	try_early(switchboard, NULL);
	return switchboard->early_count ? sn_min(resend_at_ns, sn_clock_ns() + SN_MS_NS)
					: resend_at_ns;
}

/* Find the process for @call->relay. Returns false if that is no CM message. */
static bool route_call(struct sn_switchboard *switchboard, struct sn_call *call)
{
	struct sn_packet packet;

	if (call->relay.len_bytes != SN_CM_PACKET_BYTES ||
	    sn_packet_parse(&packet, call->relay.packet, call->relay.len_bytes) ||
	    packet.dest_qpn != SN_CM_QPN || sn_cm_parse(&call->message, &packet))
		return false;
	if (sn_teardown_take_answer(&switchboard->teardown, &call->message,
				    &call->relay.envelope.src))
		return true;
	call->sender_range = sn_qpn_range(packet.psn);
	try_early(switchboard, call);
	if (sn_cm_is_request(&call->message) && switchboard->early_count < SN_EARLY_REQUESTS)
		call->refuse_at_ns = sn_clock_ns() + GRACE_NS;
	if (!put_through(switchboard, call))
		switchboard->early[switchboard->early_count++] = *call;
	return true;
}

void sn_switchboard_forward(struct sn_switchboard *switchboard, uint32_t range,
			    struct sn_relay *relay)
{
	relay->from_range = range;
	relay->to_range %= SN_RANGES;
	if (pass_on(switchboard, relay->to_range, relay))
		return;
	/* No process will read it as it is, so its sender must not wait for that. */
	relay->from_range = 0;
	if (!route_call(switchboard, &(struct sn_call){ .relay = *relay }))
		switchboard->group->board->unclaimed_datagrams++;
	sn_board_mark_relay_read(entry_of(switchboard, range), relay->to_range, relay->number);
}

static void send_owed_acks(struct sn_switchboard *switchboard, uint32_t range)
{
	struct sn_owed_ack *records = entry_of(switchboard, range)->owed_acks;
	struct sn_relay relay;
	struct sn_packet ack;
	struct sn_route route;

	for (struct sn_owed_ack *record = records; record < records + SN_OWED_ACKS; record++) {
		if (!sn_owed_ack_read(record, &ack, &route))
			continue;
		sn_relay_build(switchboard->group->port, &route, &ack, NULL, &relay);
		if (route.local)
			pass_on(switchboard, sn_qpn_range(ack.dest_qpn), &relay);
		else
			sn_teardown_send(switchboard->group, &route, &relay);
		record->numbers = 0;
	}
}

static void send_will_locally(struct sn_switchboard *switchboard, const struct sn_record *record)
{
	const struct sn_will *will = sn_record_will(record);
	struct sn_packet header = sn_cm_packet(SN_DAEMON_PSN);

	for (size_t i = 0; i < sn_min(will->count, SN_ARRAY_SIZE(will->messages)); i++) {
		struct sn_call call = { 0 };

		sn_relay_build(switchboard->group->port, &record->route, &header, will->messages[i],
			       &call.relay);
		route_call(switchboard, &call);
	}
}

/* The ACKs go first, or a peer would flush on the DREQ a request that had arrived. */
void sn_switchboard_hang_up(struct sn_switchboard *switchboard, uint32_t range)
{
	struct sn_registry *registry = &switchboard->group->board->registry;
	struct sn_line *line = &switchboard->lines[range];

	line->queue.is_connected = false;
	line->netdev_index = 0;
	send_owed_acks(switchboard, range);
	sn_registry_for_each(record, registry) {
		if (sn_cm_id_range(record->local_id) != range)
			continue;
		if (record->route.local)
			send_will_locally(switchboard, record);
		else
			sn_teardown_add(&switchboard->teardown, record);
		sn_registry_release(registry, record);
	}
	sn_relay_queue_clear(&line->queue, entry_of(switchboard, range));
}

static bool relay_packet(struct sn_switchboard *switchboard, const struct sn_postmark *mark,
			 const uint8_t *bytes, size_t len_bytes)
{
	if (len_bytes != SN_CM_PACKET_BYTES)
		return false;

	struct sn_call call = { .relay = { .envelope = mark->envelope,
					   .ifindex = mark->ifindex,
					   .len_bytes = len_bytes } };

	memcpy(call.relay.packet, bytes, len_bytes);
	return route_call(switchboard, &call);
}

struct reading {
	struct sn_io_sink sink;
	struct sn_switchboard *switchboard;
};

static void take_datagram(struct sn_io_sink *sink, struct msghdr *header, size_t len_bytes)
{
	struct sn_switchboard *switchboard =
		sn_container_of(sink, struct reading, sink)->switchboard;
	struct sn_postmark mark = sn_postmark_read(header, len_bytes, switchboard->group->port);
	const uint8_t *bytes = header->msg_iov->iov_base;
	bool claimed = false;

	for (size_t at = 0; at < len_bytes; at += mark.segment_bytes)
		claimed |= relay_packet(switchboard, &mark, bytes + at,
					sn_min(mark.segment_bytes, len_bytes - at));
	switchboard->group->board->unclaimed_datagrams += !claimed;
}

void sn_switchboard_relay(struct sn_switchboard *switchboard)
{
	static struct sn_inbox inbox;
	struct reading reading = { { take_datagram }, switchboard };
	struct sn_backlog *backlog = &entry_of(switchboard, 0)->backlog;
	uint32_t sent_bytes = sn_backlog_sent_bytes(backlog);

	sn_inbox_init(&inbox);
	for (int i = 0; i < READS_AT_ONCE; i++) {
		if (!sn_inbox_read(&inbox, switchboard->group->sockets[0], &reading.sink)) {
			sn_backlog_settle(backlog, sent_bytes);
			return;
		}
	}
}
