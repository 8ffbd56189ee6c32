#include "softnic/device/heartbeat.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "softnic/core/objects/qp.h"
#include "softnic/device/device.h"

static struct sn_engine *engine_of(struct sn_nic *nic)
{
	return sn_container_of(nic, struct sn_engine, nic);
}

static struct sn_board_entry *entry_of(const struct sn_engine *engine, uint32_t range)
{
	return &engine->lease.board->ranges[range];
}

static struct sn_board_entry *own_entry(const struct sn_engine *engine)
{
	return entry_of(engine, engine->lease.range);
}

uint64_t sn_engine_request_heartbeat(struct sn_nic *nic, uint32_t range)
{
	struct sn_board_entry *entry = entry_of(engine_of(nic), range);
	uint64_t ticket = ++entry->heartbeat_requests;

	/* A process that owes an earlier heartbeat looks for new requests after it has given that.
	 */
	if (entry->heartbeat == ticket - 1)
		sn_shm_wake(&engine_of(nic)->shm, range);
	return ticket;
}

struct sn_heartbeat sn_engine_read_heartbeat(struct sn_nic *nic, uint32_t range)
{
	struct sn_engine *engine = engine_of(nic);
	const struct sn_board_entry *entry = entry_of(engine, range);

	if (range != nic->range && entry->heartbeat != entry->heartbeat_requests)
		engine->progress.late_peers[range / 64] |= UINT64_C(1) << range % 64;
	/* A heartbeat does not cover the packets that are still on their way to the daemon. */
	return (struct sn_heartbeat){ .is_lent = entry->socket_index,
				      .ticket = sn_relay_link_has_unread(&engine->relay, range)
							? 0
							: entry->heartbeat };
}

uint32_t sn_engine_count_overloads(struct sn_nic *nic, uint32_t qpn, uint32_t range)
{
	const struct sn_board_entry *self = own_entry(engine_of(nic));

	return self->delayed_answers[qpn % SN_DELAY_COUNTERS] + self->socket_overflows +
	       entry_of(engine_of(nic), range)->socket_overflows;
}

bool sn_heartbeat_is_requested(const struct sn_engine *engine)
{
	return own_entry(engine)->heartbeat != own_entry(engine)->heartbeat_requests;
}

/* Senders may keep the socket from ever being empty, so it is enough to read all that it can hold.
 */
static void drain_socket(struct sn_engine *engine)
{
	struct sn_udp *udp = &engine->udp;
	uint64_t kernel_bytes = 2 * (uint64_t)udp->link.buffer_bytes;
	uint64_t end_bytes = udp->read_cost_bytes + 2 * kernel_bytes;
	uint32_t sent_bytes = sn_backlog_sent_bytes(&own_entry(engine)->backlog);
	bool has_more = true;

	for (uint64_t round = 0; has_more && round < kernel_bytes / SN_PACKET_COST_BYTES &&
				 udp->read_cost_bytes < end_bytes;
	     round++) {
		/* io_uring moves datagrams to its own queue during a system call, so ask first. */
		has_more = poll(&(struct pollfd){ udp->fd, POLLIN, 0 }, 1, 0) > 0;
		udp->io->collect(udp->io, &udp->sink);
		if (has_more)
			sn_udp_receive(udp);
		sn_progress_transmit(engine, false);
	}
	sn_backlog_settle(&own_entry(engine)->backlog, sent_bytes);
	sn_udp_audit(udp);
}

static void take_relayed(struct sn_engine *engine, const struct sn_relay *relay)
{
	engine->capture.is_from_daemon = relay->is_from_daemon;
	sn_udp_take_relayed(&engine->udp, relay);
	engine->capture.is_from_daemon = false;
	sn_progress_transmit(engine, false);
}

/* Whether @ack, which the process of @range owes, acknowledges anything new to a QP of ours. */
static bool is_awaited(struct sn_nic *nic, uint32_t range, const struct sn_packet *ack)
{
	const struct sn_qp *qp = sn_map_get(&nic->qps, ack->dest_qpn);

	return qp && sn_qpn_range(qp->attr.dest_qp_num) == range &&
	       sn_psn_diff(ack->psn, qp->requester.acked_seq & SN_24_BITS) >= 0;
}

static void take_owed_acks(struct sn_engine *engine, uint32_t range)
{
	const struct sn_owed_ack *records = entry_of(engine, range)->owed_acks;
	struct sn_relay relay;
	struct sn_packet ack;
	struct sn_route route;

	for (const struct sn_owed_ack *record = records; record < records + SN_OWED_ACKS;
	     record++) {
		if (!sn_owed_ack_read(record, &ack, &route) || !route.local ||
		    !is_awaited(&engine->nic, range, &ack))
			continue;
		/* It may overtake a READ's response, which must then cost no retry. */
		own_entry(engine)->delayed_answers[ack.dest_qpn % SN_DELAY_COUNTERS]++;
		sn_relay_build(engine->lease.port, &route, &ack, NULL, &relay);
		take_relayed(engine, &relay);
	}
}

void sn_heartbeat_take_late_acks(struct sn_engine *engine)
{
	uint64_t *words = engine->progress.late_peers;

	for (uint32_t i = 0; i < SN_ARRAY_SIZE(engine->progress.late_peers); i++) {
		while (words[i]) {
			uint32_t range = 64 * i + __builtin_ctzll(words[i]);

			words[i] &= words[i] - 1;
			take_owed_acks(engine, range);
		}
	}
}

/* Take in relayed packets of @len_bytes in all. Returns false if the daemon has died. */
static bool read_relayed(struct sn_engine *engine, int len_bytes)
{
	struct pollfd hang_up = { engine->lease.daemon_fd, 0, 0 };
	struct sn_relay relay;

	for (; len_bytes > 0; len_bytes -= (int)sn_relay_bytes(&relay)) {
		if (sn_relay_receive(hang_up.fd, &relay))
			return false;
		take_relayed(engine, &relay);
		sn_relay_link_mark_read(&engine->relay, &relay);
	}
	return poll(&hang_up, 1, 0) <= 0 || (!ioctl(hang_up.fd, FIONREAD, &len_bytes) && len_bytes);
}

bool sn_heartbeat_give(struct sn_engine *engine)
{
	struct sn_board_entry *self = own_entry(engine);
	uint64_t ticket = self->heartbeat_requests;
	bool daemon_has_more = engine->lease.daemon_fd >= 0 && self->relay_queue_bytes;
	int relayed_bytes = 0;

	/* Measured first, so that each of these packets comes after all that was sent before it. */
	ioctl(engine->lease.daemon_fd, FIONREAD, &relayed_bytes);
	sn_shm_catch_up(&engine->shm);
	drain_socket(engine);

	bool has_daemon = read_relayed(engine, relayed_bytes);

	if (has_daemon && !daemon_has_more)
		self->heartbeat = ticket;
	return has_daemon;
}

void sn_heartbeat_settle_backlog(struct sn_engine *engine)
{
	struct sn_backlog *backlog = &own_entry(engine)->backlog;

	sn_backlog_expire(backlog, &engine->progress.last_backlog);
	if (sn_backlog_sent_bytes(backlog) != backlog->taken_bytes)
		drain_socket(engine);
}
