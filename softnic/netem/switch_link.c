#include "softnic/netem/switch_link.h"

#include <inttypes.h>
#include <netinet/ip.h>
#include <string.h>

#include "softnic/core/port/schedule.h"
#include "softnic/util/random.h"
#include "softnic/util/util.h"
#include "wire/bytes.h"
#include "wire/cm.h"
#include "wire/rxe_flush.h"

/* A capture does not give the rate, so its reader needs to see a long pause renewed. */
#define MAX_RENEWAL_NS (100 * SN_MS_NS)

/* Packets that leave before they are due go in steps that any socket's buffer can take. */
#define EARLY_STEP_BYTES UINT64_C(65536)
#define EARLY_RATE_BPS UINT64_C(200000000)

static struct sn_switch_link *switch_link_of(struct sn_link *link)
{
	return sn_container_of(link, struct sn_switch_link, link);
}

static bool is_ack(const struct sn_packet *packet)
{
	return packet->opcode == SN_OP_ACK;
}

/* Only a receiver on this host can refuse a packet. */
static bool is_receiver_stalled(const struct sn_switch_link *link, const struct sn_route *route,
				const struct sn_packet *packet)
{
	return route->is_on_host && link->is_stalled[sn_qpn_block(packet->dest_qpn)];
}

/*
 * Give @bytes, a copy of @held, the ICRC for the IP ID in @ip_udp. An ICRC that a fault has made
 * wrong stays wrong in the same bits.
 */
static void reseal(const struct sn_held *held, const struct sn_ip_udp_info *ip_udp, uint8_t *bytes)
{
	size_t len_bytes = sn_packet_bytes(&held->packet), icrc_at = len_bytes - SN_ICRC_BYTES;
	uint8_t errors[SN_ICRC_BYTES] = { 0 };

	if (held->corrupt) {
		sn_icrc_seal(&held->ip_udp, bytes, len_bytes);
		for (size_t i = 0; i < SN_ICRC_BYTES; i++)
			errors[i] = bytes[icrc_at + i] ^ held->bytes[icrc_at + i];
	}
	sn_icrc_seal(ip_udp, bytes, len_bytes);
	if (held->is_flush_for_rxe)
		sn_icrc_convert_flush_for_rxe(bytes);
	for (size_t i = 0; i < SN_ICRC_BYTES; i++)
		bytes[icrc_at + i] ^= errors[i];
}

/* Returns false if the inner link has no room. */
static bool deliver_packet(struct sn_switch_link *link, const struct sn_held *held)
{
	struct sn_ip_udp_info ip_udp = held->ip_udp;

	ip_udp.lacks_icrc = false;

	uint8_t *bytes = link->inner->reserve(link->inner, &held->route, &held->packet, &ip_udp);

	if (!bytes)
		return false;
	/* The fault rules have been cleared since, and the receiver would check no ICRC. */
	if (ip_udp.lacks_icrc && held->corrupt)
		return true;
	memcpy(bytes, held->bytes, sn_packet_bytes(&held->packet));
	if (!ip_udp.lacks_icrc)
		reseal(held, &ip_udp, bytes);
	link->inner->commit(link->inner);
	return true;
}

/* A receiver that has no room keeps its packets in order, and delays no other receiver's. */
static void release_packet(struct sn_switch_link *link, struct sn_held_queue *queue,
			   struct sn_held *held)
{
	if (!is_receiver_stalled(link, &held->route, &held->packet) && deliver_packet(link, held)) {
		link->held_acks -= is_ack(&held->packet);
		sn_held_remove(queue, held);
		return;
	}
	link->is_stalled[sn_qpn_block(held->packet.dest_qpn)] = true;
	if (queue != &link->stalled)
		sn_held_transfer(queue, &link->stalled, held);
}

/* A receiver that is stopped may have no room for hours, so the retries become rarer. */
static void retry_stalled_packets(struct sn_switch_link *link)
{
	uint64_t now_ns = link->nic->now_ns;

	memset(link->is_stalled, 0, sizeof(link->is_stalled));
	sn_list_for_each(node, &link->stalled.packets)
		release_packet(link, &link->stalled, sn_container_of(node, struct sn_held, node));

	const struct sn_held *oldest = sn_held_first(&link->stalled);
	uint64_t waited_ns = oldest ? now_ns - sn_min(oldest->due_ns, now_ns) : 0;

	link->stalled_retry_ns =
		now_ns + sn_max(sn_min(waited_ns / 4, SN_MAX_LATE_NS / 2), SN_LINK_RETRY_NS);
}

static void tap_pause(struct sn_switch_link *link, uint16_t quanta)
{
	uint64_t half_ns = sn_network_time_ns(link->spec, SN_MAX_QUANTA * SN_QUANTUM_BYTES / 2);

	link->pause.quanta = quanta;
	link->pause_renewal_ns = link->nic->now_ns + sn_min(half_ns, MAX_RENEWAL_NS);
	link->tap->pause(link->nic, &link->pause);
}

/* Return when the capture needs the next pause frame, which is an XON or renews the XOFF. */
static uint64_t next_pause_frame_ns(const struct sn_switch_link *link)
{
	return link->pause.quanta
		       ? sn_min(link->device->port.paused_until_ns, link->pause_renewal_ns)
		       : SN_NEVER;
}

void sn_switch_link_release(struct sn_switch_link *link)
{
	uint64_t now_ns = link->nic->now_ns;
	struct sn_held *held;

	if (next_pause_frame_ns(link) <= now_ns)
		tap_pause(link, link->device->port.paused_until_ns > now_ns ? SN_MAX_QUANTA : 0);
	if (sn_held_first(&link->stalled) &&
	    (link->stalled_retry_ns <= now_ns || link->holds_nothing))
		retry_stalled_packets(link);
	while ((held = sn_held_first(&link->held)) &&
	       (held->due_ns <= now_ns || link->holds_nothing))
		release_packet(link, &link->held, held);
}

static uint8_t *switch_link_reserve(struct sn_link *outer, const struct sn_route *route,
				    const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_switch_link *link = switch_link_of(outer);
	bool may_wait = !link->nic->is_urgent && !is_ack(packet) && packet->dest_qpn != SN_CM_QPN;

	if (may_wait &&
	    (sn_held_queue_is_full(&link->held) || is_receiver_stalled(link, route, packet)))
		return NULL;
	ip_udp->src_port = ip_udp->dst_port = link->udp_port;
	ip_udp->ip_id = 0;
	/* The ICRC is computed on delivery. Only a fault needs one before, to make it wrong. */
	ip_udp->lacks_icrc = link->nic->link == outer && packet->opcode != SN_OP_FLUSH;
	link->route = *route;
	link->ip_udp = *ip_udp;
	link->packet = *packet;
	return link->bytes;
}

/*
 * Return whether the reserved packet, which stays within its device, goes in the second direction.
 */
static bool takes_return_path(struct sn_switch_link *link)
{
	uint32_t own_block = link->nic->qpn_block, block = sn_qpn_block(link->packet.dest_qpn);

	if (block == own_block || link->packet.dest_qpn == SN_CM_QPN)
		return sn_packet_flags(&link->packet) & SN_IS_RESPONSE;
	if (link->paths[block] == SN_PATH_UNKNOWN)
		link->paths[block] =
			sn_switch_table_sends_first(&link->table, link->device, own_block, block)
				? SN_PATH_FORWARD
				: SN_PATH_RETURN;
	return link->paths[block] == SN_PATH_RETURN;
}

static void choose_ports(struct sn_switch_link *link)
{
	const struct sn_route *route = &link->route;

	link->sender.port = link->last_to = &link->device->port;
	if (!route->is_on_host || !sn_gids_own(link->nic->gids, &route->dst))
		link->last_to = sn_switch_table_port(&link->table, &route->dst);
	else if (takes_return_path(link))
		link->sender.port = link->last_to =
			sn_switch_table_return_path(&link->table, link->device);
}

/* Return since when the link and the port of the last packet could have carried another. */
static uint64_t path_idle_since_ns(const struct sn_switch_link *link)
{
	return sn_max(sn_switch_ready_at_ns(&link->sender),
		      sn_max(link->sender.port->link_busy_until_ns, link->last_to->busy_until_ns));
}

static struct sn_switch_verdict enter_switch(struct sn_switch_link *link)
{
	uint64_t now_ns = link->nic->now_ns;
	struct sn_switch_packet packet = {
		.frame_bytes = sn_framing_bytes(&link->ip_udp) + sn_packet_bytes(&link->packet),
		.is_ect = IPTOS_ECN(link->ip_udp.tos) != IPTOS_ECN_NOT_ECT,
		.is_cnp = link->packet.opcode == SN_OP_CNP
	};

	if (!packet.is_cnp) {
		choose_ports(link);
		packet.late_ns =
			sn_lateness_of_packet(&link->lateness, sn_switch_ready_at_ns(&link->sender),
					      path_idle_since_ns(link), now_ns);
	}
	return sn_switch_send(link->spec, &link->sender, link->last_to, &packet, now_ns);
}

/* Record in @held what reseal() must know about the ICRC that the packet has come with. */
static void classify_icrc(struct sn_held *held)
{
	size_t len_bytes = sn_packet_bytes(&held->packet);
	struct sn_ip_udp_info ip_udp = held->ip_udp;

	if (ip_udp.lacks_icrc || sn_icrc_verify(&ip_udp, held->bytes, len_bytes))
		return;
	held->is_flush_for_rxe =
		held->packet.opcode == SN_OP_FLUSH &&
		sn_icrc_recover(&(struct sn_icrc_cache){ 0 }, &ip_udp, held->bytes, len_bytes);
	held->corrupt = !held->is_flush_for_rxe;
}

static bool is_teardown_message(const struct sn_packet *packet)
{
	if (packet->dest_qpn != SN_CM_QPN || sn_packet_bytes(packet) != SN_CM_PACKET_BYTES)
		return false;

	unsigned int kind = sn_get16(packet->payload + SN_MAD_KIND_AT);

	return kind == SN_CM_DREQ || kind == SN_CM_DREP || kind == SN_CM_REJ;
}

/*
 * On hardware the kernel sends a DREQ, a DREP or a REJ, whatever becomes of the process. Such a
 * message is therefore not held, and neither are the packets that it must not overtake.
 */
static void hasten_teardown(struct sn_switch_link *link, struct sn_held *message)
{
	uint64_t now_ns = link->nic->now_ns;

	sn_list_for_each(node, &link->held.packets) {
		struct sn_held *held = sn_container_of(node, struct sn_held, node);

		if (held->due_ns > now_ns && sn_addr_equal(&held->route.dst, &message->route.dst))
			sn_held_move(&link->held, held, now_ns);
	}
	sn_held_move(&link->held, message, now_ns);
}

static void hold_packet(struct sn_switch_link *link, uint64_t due_ns)
{
	struct sn_held *held = sn_held_add(&link->held, &link->packet, link->bytes, due_ns);

	if (!held) {
		sn_log_warn(link->nic,
			    "--network: a packet is lost, as there is no memory to hold it");
		return;
	}
	held->route = link->route;
	held->route.tos = link->ip_udp.tos;
	held->ip_udp = link->ip_udp;
	classify_icrc(held);
	link->held_acks += is_ack(&held->packet);
	if (is_teardown_message(&held->packet))
		hasten_teardown(link, held);
}

static void tap_packet(struct sn_switch_link *link, const struct sn_switch_verdict *verdict)
{
	link->tap->packet(link->nic,
			  &(struct sn_tap_record){ .ip_udp = &link->ip_udp,
						   .bytes = link->bytes,
						   .len_bytes = sn_packet_bytes(&link->packet),
						   .sent = true,
						   .peer_qpn = link->packet.dest_qpn });
	if (!verdict->starts_pause)
		return;
	link->pause.paused = link->ip_udp.src;
	link->pause.priority = link->ip_udp.tos >> 5;
	tap_pause(link, SN_MAX_QUANTA);
}

static void switch_link_commit(struct sn_link *outer)
{
	struct sn_switch_link *link = switch_link_of(outer);
	struct sn_switch_verdict verdict = enter_switch(link);

	if (verdict.is_marked)
		link->ip_udp.tos |= IPTOS_ECN_CE;
	if (link->tap)
		tap_packet(link, &verdict);
	if (!verdict.is_dropped) {
		hold_packet(link, verdict.arrival_ns);
		return;
	}
	sn_log_verbose(link->nic,
		       "--network: the port to %s has %" PRIu64 " bytes queued, and drops %s with "
		       "PSN %#x to QP %#08x",
		       sn_addr_text(&link->route.dst).text, verdict.queue_bytes,
		       sn_opcodes[link->packet.opcode].name, link->packet.psn,
		       link->packet.dest_qpn);
}

static uint64_t switch_link_ready_at_ns(struct sn_link *outer)
{
	struct sn_switch_link *link = switch_link_of(outer);
	uint64_t ready_ns = sn_switch_ready_at_ns(&link->sender);

	if (ready_ns <= link->nic->now_ns)
		return 0;
	sn_lateness_on_refusal(&link->lateness);
	return ready_ns;
}

static uint32_t switch_link_buffer_bytes_to(struct sn_link *outer, const struct sn_route *route,
					    uint32_t qpn_block)
{
	return sn_link_buffer_bytes_to(switch_link_of(outer)->inner, route, qpn_block);
}

static uint64_t switch_link_drops(struct sn_link *outer, const struct sn_route *route)
{
	struct sn_switch_link *link = switch_link_of(outer);
	bool is_own = route->is_on_host && sn_gids_own(link->nic->gids, &route->dst);

	return link->device->port.drops +
	       (is_own ? sn_switch_table_return_path(&link->table, link->device)
		       : sn_switch_table_port(&link->table, &route->dst))
		       ->drops;
}

void sn_switch_link_follow_gids(struct sn_switch_link *link)
{
	link->device = sn_switch_table_join(&link->table, link->nic->gids);
	link->sender.port = link->last_to = &link->device->port;
}

void sn_switch_link_init(struct sn_switch_link *link)
{
	struct sn_nic *nic = link->nic;

	link->link = (struct sn_link){ .reserve = switch_link_reserve,
				       .commit = switch_link_commit,
				       .buffer_bytes = nic->link->buffer_bytes,
				       .buffer_bytes_to = switch_link_buffer_bytes_to,
				       .ready_at_ns = switch_link_ready_at_ns,
				       .switch_drops = switch_link_drops };
	link->inner = nic->link;
	nic->link = &link->link;
	nic->network = sn_network_spec_traits(link->spec);
	sn_held_queue_init(&link->held);
	sn_held_queue_init(&link->stalled);
	sn_switch_link_follow_gids(link);
	/* Devices that have the same --seed must not have their packets marked in step. */
	link->sender.chances_ppm = sn_random_next(&(uint64_t){ nic->seed }) ^ link->device->key;
}

void sn_switch_link_free(struct sn_switch_link *link)
{
	sn_held_queue_free(&link->held);
	sn_held_queue_free(&link->stalled);
}

uint64_t sn_switch_link_deadline_ns(const struct sn_switch_link *link)
{
	const struct sn_held *first = sn_held_first(&link->held);
	uint64_t retry_ns = sn_held_first(&link->stalled) ? link->stalled_retry_ns : SN_NEVER;

	return sn_min(sn_min(first ? first->due_ns : SN_NEVER, retry_ns),
		      next_pause_frame_ns(link));
}

void sn_switch_link_end_transmit(struct sn_switch_link *link)
{
	struct sn_nic *nic = link->nic;
	unsigned int lost_percent = sn_lateness_end_transmit(
		&link->lateness, sn_switch_ready_at_ns(&link->sender), path_idle_since_ns(link),
		sn_nic_deadline_ns(nic) <= nic->now_ns, nic->now_ns);

	sn_switch_link_release(link);
	/* The inner link flushes the capture only if it has got a packet. */
	if (link->tap && nic->ops->flush_tap)
		nic->ops->flush_tap(nic);
	if (!lost_percent || link->has_reported_lateness)
		return;
	link->has_reported_lateness = true;
	sn_log_warn(
		nic,
		"--network: this machine cannot keep up with %g Mb/s, and left the link idle for "
		"%u%% of the time although packets were waiting; lower the rate for true results",
		(double)link->spec->rate_bps / 1e6, lost_percent);
}

uint64_t sn_switch_link_release_early(struct sn_switch_link *link)
{
	size_t total_bytes = link->held.total_bytes;

	if (total_bytes <= EARLY_STEP_BYTES)
		return 0;
	retry_stalled_packets(link);
	while (link->held.total_bytes > total_bytes - EARLY_STEP_BYTES)
		release_packet(link, &link->held, sn_held_first(&link->held));
	return 8 * EARLY_STEP_BYTES * SN_SECOND_NS / sn_max(link->spec->rate_bps, EARLY_RATE_BPS);
}

void sn_switch_link_flush(struct sn_switch_link *link)
{
	bool held_nothing = link->holds_nothing;

	link->holds_nothing = true;
	sn_switch_link_release(link);
	link->holds_nothing = held_nothing;
}
