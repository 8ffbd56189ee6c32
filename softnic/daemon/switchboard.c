#include "softnic/daemon/switchboard.h"

#include <string.h>

#include "softnic/host/clock.h"
#include "softnic/link/io.h"
#include "softnic/link/postage.h"
#include "wire/icrc.h"

/*
 * Hardware takes milliseconds to set up a QP, and programs such as perftest count on that to start
 * listening. Ours is faster than a busy machine's scheduler, so a request waits for its listener.
 */
#define GRACE_NS (100 * SN_MS_NS)

enum {
	LINE_BUFFER_BYTES = 4 << 20
};

void sn_switchboard_connect(struct sn_switchboard *switchboard, uint32_t range, int fd,
			    unsigned int netdev_index)
{
	int buffer_bytes = LINE_BUFFER_BYTES;

	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
	switchboard->lines[range] = (struct sn_line){ true, fd, netdev_index };
}

/* Like the kernel for a process that has ended, it sends once. */
static void send_farewell(const struct sn_group *group, const struct sn_record *record,
			  const uint8_t message[SN_FAREWELL_BYTES])
{
	uint8_t bytes[SN_CM_PACKET_BYTES] = { 0 };
	struct sn_route route = record->route;
	struct sn_packet packet = sn_cm_packet(1); /* of the range 0, which no process has */
	struct sn_postage postage = { .data = { bytes, sizeof(bytes) } };
	struct sn_envelope envelope = {
		.src = route.src, .dst = route.dst, .src_port = group->port, .dst_port = group->port
	};
	struct msghdr header;

	memcpy(sn_packet_encode(bytes, &packet), message, SN_FAREWELL_BYTES);
	sn_icrc_seal(&envelope, bytes, sizeof(bytes));
	sn_postage_stamp(&postage, &header, &route, group->port, 0);
	sendmsg(group->sockets[0], &header, MSG_DONTWAIT);
}

void sn_switchboard_hang_up(struct sn_switchboard *switchboard, uint32_t range)
{
	const struct sn_group *group = switchboard->group;

	switchboard->lines[range].connected = false;
	sn_registry_for_each(record, &group->board->registry) {
		if (sn_cm_id_range(record->local_id) != range)
			continue;

		const struct sn_will *will = sn_record_will(record);

		for (size_t i = 0; i < sn_min(will->count, SN_ARRAY_SIZE(will->messages)); i++)
			send_farewell(group, record, will->messages[i]);
		sn_registry_release(&group->board->registry, record);
	}
}

static bool pass_on(const struct sn_line *line, const struct sn_relay *relay)
{
	return line->connected && !sn_message_send(line->fd, relay, sizeof(*relay), NULL, 0);
}

/*
 * What is for nobody still deserves its REJ or DREP. A process sends that, so that --netdev and
 * --pcap apply: one that serves the packet's interface, or else the sender, if it is one of ours.
 */
static void find_stand_in(const struct sn_switchboard *switchboard, const struct sn_call *call)
{
	const struct sn_line *lines = switchboard->lines;

	for (const struct sn_line *line = lines; line < lines + SN_RANGES; line++)
		if (line->netdev_index == call->relay.ifindex && pass_on(line, &call->relay))
			return;
	if (!pass_on(&lines[call->sender_range], &call->relay))
		switchboard->group->board->unclaimed_datagrams++;
}

/* Returns false if the call has to wait. */
static bool put_through(const struct sn_switchboard *switchboard, const struct sn_call *call)
{
	uint32_t addressee = sn_registry_find_addressee(&switchboard->group->board->registry,
							&call->message, &call->relay.envelope.src);
	const struct sn_line *line = &switchboard->lines[sn_cm_id_range(addressee)];

	if (line->connected)
		pass_on(line, &call->relay);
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

		if (!withdrawn && !put_through(switchboard, call))
			switchboard->early[kept++] = *call;
	}
	switchboard->early_count = kept;
}

void sn_switchboard_retry(struct sn_switchboard *switchboard)
{
	try_early(switchboard, NULL);
}

static bool relay_packet(struct sn_switchboard *switchboard, const struct sn_postmark *mark,
			 const uint8_t *bytes, size_t len_bytes)
{
	struct sn_call call = { .relay = { .envelope = mark->envelope, .ifindex = mark->ifindex } };
	struct sn_packet packet;

	if (len_bytes != sizeof(call.relay.packet) || sn_packet_parse(&packet, bytes, len_bytes) ||
	    packet.dest_qpn != SN_CM_QPN || sn_cm_parse(&call.message, &packet))
		return false;
	memcpy(call.relay.packet, bytes, len_bytes);
	call.sender_range = sn_qpn_range(packet.psn);
	try_early(switchboard, &call);
	if (sn_cm_is_request(&call.message) && switchboard->early_count < SN_EARLY_REQUESTS)
		call.refuse_at_ns = sn_clock_ns() + GRACE_NS;
	if (!put_through(switchboard, &call))
		switchboard->early[switchboard->early_count++] = call;
	return true;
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

	sn_inbox_init(&inbox);
	sn_inbox_read(&inbox, switchboard->group->sockets[0], &reading.sink);
}
