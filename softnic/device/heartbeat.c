#include "softnic/device/heartbeat.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "softnic/core/objects/qp.h"
#include "softnic/device/device.h"
#include "softnic/host/relay_packet.h"
#include "softnic/os/clock.h"

#define ARRIVAL_STEP_NS (10 * SN_US_NS)
#define ARRIVAL_TIMEOUT_NS (100 * SN_MS_NS)
#define MIN_ARRIVAL_STEPS 1000

uint64_t sn_device_request_heartbeat(struct sn_nic *nic, uint32_t qpn_block)
{
	struct sn_block_state *entry = sn_lease_block(&sn_device_of_nic(nic)->lease, qpn_block);
	uint64_t ticket = ++entry->heartbeat_requests;

	/* A device that owes an earlier heartbeat checks for new requests after giving that. */
	if (entry->heartbeat == ticket - 1)
		sn_shm_wake(&sn_device_of_nic(nic)->shm, qpn_block);
	return ticket;
}

static void mark_if_late(struct sn_device *device, uint32_t qpn_block)
{
	const struct sn_block_state *entry = sn_lease_block(&device->lease, qpn_block);

	if (qpn_block != device->nic.qpn_block && entry->heartbeat != entry->heartbeat_requests)
		device->progress.late_peers[qpn_block / 64] |= UINT64_C(1) << qpn_block % 64;
}

struct sn_heartbeat sn_device_read_heartbeat_and_mark_late(struct sn_nic *nic, uint32_t qpn_block)
{
	struct sn_device *device = sn_device_of_nic(nic);
	const struct sn_block_state *entry = sn_lease_block(&device->lease, qpn_block);
	struct sn_heartbeat heartbeat = { .is_leased = entry->socket_index,
					  .ticket = entry->heartbeat };

	mark_if_late(device, qpn_block);
	/* A heartbeat does not cover our packets that are still on their way through the daemon. */
	if (sn_relay_link_has_unread(&device->relay, qpn_block))
		heartbeat.ticket = 0;
	/* This is read after the ticket, so it covers every response that came before that. */
	heartbeat.is_relaying = qpn_block != nic->qpn_block && device->lease.daemon_fd >= 0 &&
				entry->relays_forwarded << 1 != entry->relay_count << 1;
	return heartbeat;
}

uint32_t sn_device_count_overloads(struct sn_nic *nic, uint32_t qpn, uint32_t qpn_block)
{
	const struct sn_block_state *self = sn_lease_own_block(&sn_device_of_nic(nic)->lease);

	return self->delayed_responses[qpn % SN_DELAY_COUNTERS] + self->socket_overflows +
	       (uint32_t)nic->counters.ring_overflows +
	       sn_lease_block(&sn_device_of_nic(nic)->lease, qpn_block)->socket_overflows;
}

bool sn_heartbeat_is_requested(const struct sn_device *device)
{
	return sn_lease_own_block(&device->lease)->heartbeat !=
	       sn_lease_own_block(&device->lease)->heartbeat_requests;
}

static bool is_socket_readable(const struct sn_udp *udp)
{
	return poll(&(struct pollfd){ udp->fd, POLLIN, 0 }, 1, 0) > 0;
}

/*
 * Receive every datagram that the socket holds now. Senders may keep it from ever being empty, so
 * this also stops once it has read more than the socket can hold.
 */
static void drain_socket(struct sn_device *device)
{
	struct sn_udp *udp = &device->udp;
	uint64_t kernel_bytes = 2 * (uint64_t)udp->link.buffer_bytes;
	uint64_t end_bytes = udp->read_cost_bytes + 2 * kernel_bytes;
	uint32_t sent_bytes = sn_backlog_sent_bytes(&sn_lease_own_block(&device->lease)->backlog);
	bool has_more = true;

	for (uint64_t round = 0; has_more && round < kernel_bytes / SN_PACKET_COST_BYTES &&
				 udp->read_cost_bytes < end_bytes;
	     round++) {
		/* io_uring moves datagrams to its own queue during a system call, so ask first. */
		has_more = is_socket_readable(udp);
		udp->io->collect(udp->io, &udp->sink);
		if (has_more)
			sn_udp_receive(udp);
		sn_progress_transmit(device, false);
	}
	sn_backlog_write_off(&sn_lease_own_block(&device->lease)->backlog, sent_bytes);
	sn_udp_count_overflows(udp);
}

static void receive_relayed_packet(struct sn_device *device, const struct sn_relay *relay)
{
	device->capture.is_from_daemon = relay->is_from_daemon;
	sn_udp_receive_relayed(&device->udp, relay);
	device->capture.is_from_daemon = false;
	sn_progress_transmit(device, false);
}

/* Whether @ack, which the device of @qpn_block owes, acknowledges anything new to a QP of @nic. */
static bool is_ack_awaited(struct sn_nic *nic, uint32_t qpn_block, const struct sn_packet *ack)
{
	const struct sn_qp *qp = sn_map_get(&nic->qps, ack->dest_qpn);

	return qp && sn_qpn_block(qp->attr.dest_qp_num) == qpn_block &&
	       sn_psn_diff(ack->psn, sn_qp_psns(qp).unacked) >= 0;
}

static void receive_pending_acks(struct sn_device *device, uint32_t qpn_block)
{
	const struct sn_pending_ack *records =
		sn_lease_block(&device->lease, qpn_block)->pending_acks;
	struct sn_relay relay;
	struct sn_packet ack;
	struct sn_route route;

	for (const struct sn_pending_ack *record = records; record < records + SN_PENDING_ACKS;
	     record++) {
		if (!sn_pending_ack_read(record, &ack, &route) || !route.is_on_host ||
		    !is_ack_awaited(&device->nic, qpn_block, &ack))
			continue;
		/*
		 * The ACK may overtake a READ's response, and the resend must then cost no retry.
		 */
		sn_host_shm_count_delayed_response(sn_lease_own_block(&device->lease),
						   ack.dest_qpn);
		sn_relay_build(device->lease.port, &route, &ack, NULL, &relay);
		receive_relayed_packet(device, &relay);
	}
}

void sn_heartbeat_collect_late_acks(struct sn_device *device)
{
	uint64_t *words = device->progress.late_peers;

	for (uint32_t i = 0; i < SN_ARRAY_SIZE(device->progress.late_peers); i++) {
		while (words[i]) {
			uint32_t qpn_block = 64 * i + __builtin_ctzll(words[i]);

			words[i] &= words[i] - 1;
			receive_pending_acks(device, qpn_block);
		}
	}
}

/* Receive @len_bytes of packets from the daemon. Returns false if the daemon has died. */
static bool read_relayed(struct sn_device *device, int len_bytes)
{
	struct pollfd hang_up = { device->lease.daemon_fd, 0, 0 };
	struct sn_relay relay;

	for (; len_bytes > 0; len_bytes -= (int)sn_relay_bytes(&relay)) {
		if (sn_relay_receive(hang_up.fd, &relay))
			return false;
		receive_relayed_packet(device, &relay);
		sn_relay_link_mark_read(&device->relay, &relay);
	}
	return poll(&hang_up, 1, 0) <= 0 || (!ioctl(hang_up.fd, FIONREAD, &len_bytes) && len_bytes);
}

bool sn_heartbeat_give(struct sn_device *device)
{
	struct sn_block_state *self = sn_lease_own_block(&device->lease);
	uint64_t ticket = self->heartbeat_requests;
	bool daemon_has_more = device->lease.daemon_fd >= 0 && self->relay_queue_bytes;
	int relayed_bytes = 0;

	/* Measure this first, so that no relayed packet overtakes one in a ring or the socket. */
	ioctl(device->lease.daemon_fd, FIONREAD, &relayed_bytes);
	sn_shm_drain(&device->shm);
	drain_socket(device);

	bool has_daemon = read_relayed(device, relayed_bytes);

	if (device->switch_link)
		sn_device_network_excuse_responses(device);
	if (has_daemon && !daemon_has_more)
		self->heartbeat = ticket;
	return has_daemon;
}

static bool has_backlog(const struct sn_backlog *backlog)
{
	return sn_backlog_sent_bytes(backlog) != backlog->read_bytes;
}

/*
 * io_uring moves a datagram from the socket to its own queue, so the socket is asked first. For a
 * moment the datagram is in neither, and only the backlog shows it.
 */
static bool has_unread_datagrams(const struct sn_udp *udp)
{
	return is_socket_readable(udp) ||
	       (udp->io->owns_socket && (udp->io->has_completions(udp->io) ||
					 has_backlog(&sn_lease_own_block(udp->lease)->backlog)));
}

static void await_own_heartbeat(struct sn_device *device)
{
	const struct timespec step = sn_timespec(ARRIVAL_STEP_NS);
	const struct sn_block_state *self = sn_lease_own_block(&device->lease);
	uint64_t ticket = ++sn_lease_own_block(&device->lease)->heartbeat_requests;
	uint64_t until_ns = device->nic.now_ns + ARRIVAL_TIMEOUT_NS;

	sn_progress_wake_thread(&device->progress);
	/* The steps are counted too, as the time may pass while the whole process is stopped. */
	for (int steps = 0; self->heartbeat < ticket &&
			    (device->nic.now_ns < until_ns || steps < MIN_ARRIVAL_STEPS);
	     steps++) {
		sn_progress_unlock(device);
		nanosleep(&step, NULL);
		sn_progress_lock(device);
	}
}

void sn_device_receive_arrived(struct sn_device *device)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	sn_device_enter(device);
	if (device->udp.io && device->background_tid && !device->forking_thread) {
		sn_shm_drain(&device->shm);
		if (has_unread_datagrams(&device->udp))
			await_own_heartbeat(device);
	}
	sn_device_leave(device);
	sn_call_guard_end(guard);
}

void sn_heartbeat_expire_backlog(struct sn_device *device)
{
	struct sn_backlog *backlog = &sn_lease_own_block(&device->lease)->backlog;

	sn_backlog_expire(backlog, &device->progress.last_backlog);
	if (has_backlog(backlog))
		drain_socket(device);
}
