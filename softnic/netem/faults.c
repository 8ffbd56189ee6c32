#include "softnic/netem/faults.h"

#include <string.h>

#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"
#include "softnic/netem/match.h"
#include "softnic/netem/state_faults.h"
#include "softnic/netem/switch.h"

/* How long a reordered packet waits for a later packet of its QP to overtake it. */
#define REORDER_TIMEOUT_NS SN_MS_NS

/* A sender whose packets are delayed makes up for this much lateness of its threads. */
#define CATCH_UP_NS (4 * SN_MS_NS)

static struct sn_faults *faults_of(struct sn_link *link)
{
	return sn_container_of(link, struct sn_faults, link);
}

static void send_reserved(struct sn_faults *faults, const struct sn_ip_udp_info *ip_udp,
			  const struct sn_packet *packet, const uint8_t *bytes)
{
	faults->ops->tap(faults->nic, &(struct sn_tap_record){ .ip_udp = ip_udp,
							       .bytes = bytes,
							       .len_bytes = sn_packet_bytes(packet),
							       .sent = true,
							       .peer_qpn = packet->dest_qpn });
	faults->inner->commit(faults->inner);
}

/*
 * Send one copy of @held. The link assigns a new IP ID, which the ICRC covers, so the ICRC is
 * computed again. Returns false if the link has no room.
 */
static bool send_copy(struct sn_faults *faults, struct sn_held *held)
{
	size_t len_bytes = sn_packet_bytes(&held->packet);
	struct sn_ip_udp_info ip_udp = held->ip_udp;

	ip_udp.ip_id = 0;

	uint8_t *bytes =
		faults->inner->reserve(faults->inner, &held->route, &held->packet, &ip_udp);

	if (!bytes)
		return false;
	memcpy(bytes, held->bytes, len_bytes);
	sn_icrc_seal(&ip_udp, bytes, len_bytes);
	if (held->corrupt)
		sn_held_corrupt(held, &ip_udp, bytes);
	send_reserved(faults, &ip_udp, &held->packet, bytes);
	return true;
}

/* A peer on this host quotes the reason when its request times out. */
static void drop_at_lost_device(struct sn_nic *nic, const struct sn_packet *packet)
{
	struct sn_why why;

	if (!nic->loss || sn_packet_flags(packet) & SN_IS_RESPONSE)
		return;
	sn_why_set(&why, "its device %s, which was injected by %s", sn_loss_phrase(nic->loss),
		   nic->loss_source);
	sn_nak_reason_publish(nic, packet->dest_qpn, packet->psn, &why);
}

static void receive_copy(struct sn_faults *faults, struct sn_held *held)
{
	struct sn_ip_udp_info ip_udp = held->ip_udp;

	if (held->corrupt)
		sn_held_corrupt(held, &ip_udp, held->bytes);
	held->corrupt = false;
	sn_port_receive(faults->nic, &ip_udp, held->bytes, sn_packet_bytes(&held->packet));
}

static void release_due_packets(struct sn_faults *faults, enum sn_direction direction)
{
	struct sn_held_queue *queue = &faults->held[direction];
	struct sn_nic *nic = faults->nic;
	struct sn_held *held;

	while ((held = sn_held_first(queue)) &&
	       (held->due_ns <= nic->now_ns || faults->holds_nothing)) {
		if (faults->nic->is_port_down) {
			nic->counters.port_down_drops++;
		} else if (direction == SN_INBOUND && nic->loss) {
			drop_at_lost_device(nic, &held->packet);
		} else if (direction == SN_INBOUND) {
			receive_copy(faults, held);
		} else if (!send_copy(faults, held)) {
			faults->link_full_until_ns = nic->now_ns + SN_LINK_RETRY_NS;
			return;
		}
		if (!--held->copies)
			sn_held_remove(queue, held);
	}
}

static void count_and_log_effects(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx,
				  const struct sn_packet *packet,
				  const struct sn_fault_effects *effects)
{
	struct sn_counters *counters = &faults->nic->counters;
	const struct {
		uint64_t *counter;
		const char *verb;
	} counted[] = {
		[SN_FAULT_DROP] = { &counters->injected_drops, "drops" },
		[SN_FAULT_DUPLICATE] = { &counters->injected_duplicates, "duplicates" },
		[SN_FAULT_REORDER] = { &counters->injected_reorders, "reorders" },
		[SN_FAULT_CORRUPT] = { &counters->injected_corruptions, "corrupts" },
		[SN_FAULT_DELAY] = { &counters->injected_delays, "delays" },
	};

	for (enum sn_fault_action action = 0; action < SN_ARRAY_SIZE(counted); action++) {
		if (!sn_effects_include(effects, action))
			continue;
		++*counted[action].counter;
		faults->nic->injected_losses +=
			action == SN_FAULT_DROP || action == SN_FAULT_CORRUPT;
		sn_log_verbose(faults->nic, "%s %s %s with PSN %#x to QP %#08x",
			       faults->nic->fault_source, counted[action].verb,
			       sn_packet_class_name(packet_ctx->packet_class), packet->psn,
			       packet->dest_qpn);
	}
}

/*
 * Match a packet against the rules, and return only the actions that will take effect. A drop
 * cancels all the others.
 */
static struct sn_fault_effects decide_effects(struct sn_faults *faults,
					      const struct sn_packet_ctx *packet_ctx)
{
	struct sn_fault_effects effects = sn_rules_match(faults, packet_ctx);

	if (sn_effects_include(&effects, SN_FAULT_QP_ERROR))
		sn_state_faults_mark_qp(faults, packet_ctx->flow);
	if (packet_ctx->flow->reordered[packet_ctx->direction])
		effects.actions &= ~(1U << SN_FAULT_REORDER);
	/* A remote sender cannot be made to wait, so a full queue drops its packet. */
	if (effects.actions && packet_ctx->direction == SN_INBOUND &&
	    sn_held_queue_is_full(&faults->held[SN_INBOUND]))
		effects.actions |= 1U << SN_FAULT_DROP;
	if (sn_effects_include(&effects, SN_FAULT_DROP))
		effects.actions = 1U << SN_FAULT_DROP;
	return effects;
}

/* If a reordered packet of this flow is waiting to be overtaken, let it leave at @due_ns. */
static void release_reordered(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx,
			      uint64_t due_ns)
{
	struct sn_held *held = packet_ctx->flow->reordered[packet_ctx->direction];

	if (!held)
		return;
	*held->back_pointer = NULL;
	held->back_pointer = NULL;
	sn_held_move(&faults->held[packet_ctx->direction], held, due_ns);
}

static uint64_t time_at_port_ns(const struct sn_nic *nic, uint64_t wire_bytes)
{
	return 8 * wire_bytes * SN_SECOND_NS / nic->network.rate_bps;
}

/* The link sees a delayed packet only later, so it cannot hold the NIC to its rate meanwhile. */
static void pace_delayed_packet(struct sn_faults *faults, const struct sn_fault_packet *original)
{
	const struct sn_nic *nic = faults->nic;
	uint64_t wire_bytes = sn_framing_bytes(&original->ip_udp) +
			      sn_packet_bytes(&original->packet) + SN_ETHERNET_OVERHEAD_BYTES;

	faults->was_last_delayed = true;
	faults->sending_until_ns =
		sn_max(faults->sending_until_ns, nic->now_ns - sn_min(CATCH_UP_NS, nic->now_ns)) +
		time_at_port_ns(nic, wire_bytes);
}

static void hold_packet(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx,
			const struct sn_fault_effects *effects,
			const struct sn_fault_packet *original)
{
	bool reorders = sn_effects_include(effects, SN_FAULT_REORDER);
	uint64_t due_ns = faults->nic->now_ns + effects->delay_ns;
	struct sn_held *held = sn_held_add(&faults->held[packet_ctx->direction], &original->packet,
					   original->bytes, due_ns + reorders * REORDER_TIMEOUT_NS);

	if (!held) {
		sn_log_warn(faults->nic, "%s: a packet is lost, as there is no memory to hold it",
			    faults->nic->fault_source);
		return;
	}
	held->route = original->route;
	held->ip_udp = original->ip_udp;
	held->copies += sn_effects_include(effects, SN_FAULT_DUPLICATE);
	held->corrupt = sn_effects_include(effects, SN_FAULT_CORRUPT);
	held->rand = effects->rand;
	if (effects->delay_ns && packet_ctx->direction == SN_OUTBOUND &&
	    faults->nic->network.rate_bps)
		pace_delayed_packet(faults, original);
	release_reordered(faults, packet_ctx, due_ns);
	if (reorders) {
		held->back_pointer = &packet_ctx->flow->reordered[packet_ctx->direction];
		*held->back_pointer = held;
	}
}

/*
 * Apply the rules to a packet. Returns true if the caller should pass it on unchanged, and false if
 * it has been dropped or a copy of it is held.
 */
static bool apply_rules(struct sn_faults *faults, enum sn_direction direction,
			const struct sn_fault_packet *original)
{
	if (faults->nic->loss || sn_faults_are_past_packet_limit(faults)) {
		if (direction == SN_INBOUND)
			drop_at_lost_device(faults->nic, &original->packet);
		return false;
	}
	if (faults->nic->is_port_down) {
		faults->nic->counters.port_down_drops++;
		return false;
	}

	struct sn_packet_ctx packet_ctx =
		sn_flow_classify(&faults->flows, direction, &original->ip_udp, &original->packet);

	if (packet_ctx.flow->must_fail)
		return false;

	struct sn_fault_effects effects = decide_effects(faults, &packet_ctx);

	if (packet_ctx.flow->must_fail)
		return false;
	count_and_log_effects(faults, &packet_ctx, &original->packet, &effects);
	if (!effects.actions)
		release_reordered(faults, &packet_ctx, faults->nic->now_ns);
	else if (!sn_effects_include(&effects, SN_FAULT_DROP))
		hold_packet(faults, &packet_ctx, &effects, original);
	return !effects.actions;
}

static uint8_t *faults_reserve(struct sn_link *link, const struct sn_route *route,
			       const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_faults *faults = faults_of(link);

	if (sn_held_queue_is_full(&faults->held[SN_OUTBOUND]))
		return NULL;

	uint8_t *bytes = faults->inner->reserve(faults->inner, route, packet, ip_udp);

	if (!bytes)
		return NULL;
	faults->reserved = (struct sn_fault_packet){ *route, *ip_udp, *packet, bytes };
	faults->reserved.packet.payload = bytes + sn_opcodes[packet->opcode].header_bytes;
	return bytes;
}

static void faults_commit(struct sn_link *link)
{
	struct sn_faults *faults = faults_of(link);
	const struct sn_fault_packet *original = &faults->reserved;

	sn_state_faults_count_packet(faults);
	faults->was_last_delayed = false;
	if (apply_rules(faults, SN_OUTBOUND, original))
		send_reserved(faults, &original->ip_udp, &original->packet, original->bytes);
	release_due_packets(faults, SN_OUTBOUND);
}

static void faults_intercept(struct sn_link *link, struct sn_ip_udp_info *ip_udp,
			     const uint8_t *bytes, size_t len_bytes)
{
	struct sn_faults *faults = faults_of(link);
	struct sn_fault_packet original = { .ip_udp = *ip_udp, .bytes = bytes };
	bool is_malformed = sn_packet_parse(&original.packet, bytes, len_bytes);

	if (is_malformed ? !faults->nic->is_port_down : apply_rules(faults, SN_INBOUND, &original))
		sn_port_receive(faults->nic, ip_udp, bytes, len_bytes);
	release_due_packets(faults, SN_INBOUND);
}

static uint32_t faults_buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
				       uint32_t qpn_block)
{
	return sn_link_buffer_bytes_to(faults_of(link)->inner, route, qpn_block);
}

static uint64_t faults_switch_drops(struct sn_link *link, const struct sn_route *route)
{
	return sn_link_switch_drops(faults_of(link)->inner, route);
}

/*
 * While packets are delayed, the link carries earlier ones, and would go idle if the NIC waited for
 * it. The NIC then waits only for a pause or a backlog that its own pace cannot have caused.
 */
static uint64_t faults_ready_at_ns(struct sn_link *link)
{
	const struct sn_faults *faults = faults_of(link);
	uint64_t ready_ns = sn_link_ready_at_ns(faults->inner);

	if (!faults->was_last_delayed)
		return ready_ns;

	uint64_t backlog_ns = 2 * (CATCH_UP_NS + time_at_port_ns(faults->nic, SN_MAX_PACKET_BYTES));

	return sn_max(faults->sending_until_ns, ready_ns - sn_min(backlog_ns, ready_ns));
}

void sn_faults_init(struct sn_faults *faults, struct sn_nic *nic, const struct sn_faults_ops *ops,
		    uint64_t opened_ns)
{
	*faults = (struct sn_faults){ .link = { .reserve = faults_reserve,
						.commit = faults_commit,
						.intercept = faults_intercept,
						.buffer_bytes = nic->link->buffer_bytes,
						.buffer_bytes_to = faults_buffer_bytes_to,
						.switch_drops = faults_switch_drops },
				      .inner = nic->link,
				      .nic = nic,
				      .ops = ops,
				      .opened_ns = opened_ns,
				      .outage_change_ns = SN_NEVER,
				      .packet_limit = SN_NEVER,
				      .next_state_fault_ns = SN_NEVER };
	if (faults->inner->ready_at_ns)
		faults->link.ready_at_ns = faults_ready_at_ns;
	nic->link = &faults->link;
	sn_flow_table_init(&faults->flows, nic);
	sn_held_queue_init(&faults->held[SN_OUTBOUND]);
	sn_held_queue_init(&faults->held[SN_INBOUND]);
}

void sn_faults_set_rules(struct sn_faults *faults, const struct sn_fault_rules *rules,
			 unsigned int device_index)
{
	struct sn_nic *nic = faults->nic;

	faults->rules.count = 0;
	for (unsigned int i = 0; i < rules->count; i++) {
		if (!sn_rule_includes_device(&rules->rules[i], device_index))
			continue;
		faults->rules.rules[faults->rules.count++] = rules->rules[i];
		nic->fault_source = sn_rule_source(&rules->rules[i]);
	}
	nic->has_faults = faults->rules.count;
	nic->injected_losses = 0;
	faults->fit_rules = faults->unfit_rules = 0;
	sn_flow_table_restart_rules(&faults->flows);
	sn_state_faults_restart(faults);
}

bool sn_faults_are_idle(const struct sn_faults *faults)
{
	return !faults->rules.count && !faults->nic->is_port_down &&
	       sn_faults_deadline_ns(faults) == SN_NEVER;
}

void sn_faults_free(struct sn_faults *faults)
{
	faults->nic->link = faults->inner;
	faults->nic->has_faults = false;
	sn_held_queue_free(&faults->held[SN_OUTBOUND]);
	sn_held_queue_free(&faults->held[SN_INBOUND]);
	sn_flow_table_free(&faults->flows);
}

uint64_t sn_faults_deadline_ns(const struct sn_faults *faults)
{
	const struct sn_held *out = sn_held_first(&faults->held[SN_OUTBOUND]);
	const struct sn_held *in = sn_held_first(&faults->held[SN_INBOUND]);
	uint64_t out_ns = out ? sn_max(out->due_ns, faults->link_full_until_ns) : SN_NEVER;
	uint64_t state_ns = sn_min(faults->next_state_fault_ns, faults->outage_change_ns);

	return sn_min(state_ns, sn_min(out_ns, in ? in->due_ns : SN_NEVER));
}

void sn_faults_run(struct sn_faults *faults)
{
	if (faults->outage_change_ns <= faults->nic->now_ns)
		faults->ops->follow_outage(faults->nic);
	sn_state_faults_run(faults);
	release_due_packets(faults, SN_OUTBOUND);
	release_due_packets(faults, SN_INBOUND);
}

void sn_faults_flush(struct sn_faults *faults)
{
	bool held_nothing = faults->holds_nothing;

	faults->holds_nothing = true;
	release_due_packets(faults, SN_OUTBOUND);
	faults->holds_nothing = held_nothing;
}

void sn_faults_stop_holding(struct sn_faults *faults)
{
	sn_held_queue_free(&faults->held[SN_INBOUND]);
	faults->holds_nothing = true;
}
