#include "softnic/netem/faults.h"

#include <string.h>

#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"
#include "softnic/netem/outage.h"
#include "softnic/netem/verdict.h"

/* How long a reordered packet waits for another of its QP to pass it. */
#define OVERTAKING_NS SN_MS_NS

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

/* Returns false if the link has no room. The ICRC covers the IP ID, which it gives anew. */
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

static void receive_copy(struct sn_faults *faults, struct sn_held *held)
{
	struct sn_ip_udp_info ip_udp = held->ip_udp;

	if (held->corrupt)
		sn_held_corrupt(held, &ip_udp, held->bytes);
	held->corrupt = false;
	sn_port_receive(faults->nic, &ip_udp, held->bytes, sn_packet_bytes(&held->packet));
}

static void release(struct sn_faults *faults, enum sn_direction direction)
{
	struct sn_held_queue *queue = &faults->held[direction];
	struct sn_nic *nic = faults->nic;
	struct sn_held *held;

	while ((held = sn_held_first(queue)) && (held->due_ns <= nic->now_ns || faults->ending)) {
		if (faults->is_port_down) {
			nic->counters.port_down_drops++;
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

static void account_for(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx,
			const struct sn_packet *packet, const struct sn_verdict *verdict)
{
	struct sn_counters *counters = &faults->nic->counters;
	const struct {
		uint64_t *counter;
		const char *verb;
	} effects[] = {
		[SN_FAULT_DROP] = { &counters->injected_drops, "drops" },
		[SN_FAULT_DUPLICATE] = { &counters->injected_duplicates, "duplicates" },
		[SN_FAULT_REORDER] = { &counters->injected_reorders, "reorders" },
		[SN_FAULT_CORRUPT] = { &counters->injected_corruptions, "corrupts" },
		[SN_FAULT_DELAY] = { &counters->injected_delays, "delays" },
	};

	for (enum sn_fault_action action = 0; action < SN_ARRAY_SIZE(effects); action++) {
		if (!sn_verdict_has(verdict, action))
			continue;
		++*effects[action].counter;
		sn_log_verbose(faults->nic, "--fault %s %s with PSN %#x to QP %#08x",
			       effects[action].verb, sn_packet_class_name(packet_ctx->packet_class),
			       packet->psn, packet->dest_qpn);
	}
}

/* Only what will take effect: nothing else befalls a packet that is lost. */
static struct sn_verdict judge(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx)
{
	struct sn_nic *nic = faults->nic;
	struct sn_verdict verdict = sn_verdict_reach(faults->rules, nic->seed, packet_ctx,
						     nic->now_ns - faults->opened_ns);

	if (sn_verdict_has(&verdict, SN_FAULT_QP_ERROR))
		sn_outages_mark_qp(faults, packet_ctx->account);
	if (packet_ctx->account->overtaken[packet_ctx->direction])
		verdict.actions &= ~(1U << SN_FAULT_REORDER);
	/* Nothing holds back a sender that is not ours. */
	if (verdict.actions && packet_ctx->direction == SN_INBOUND &&
	    sn_held_queue_is_full(&faults->held[SN_INBOUND]))
		verdict.actions |= 1U << SN_FAULT_DROP;
	if (sn_verdict_has(&verdict, SN_FAULT_DROP))
		verdict.actions = 1U << SN_FAULT_DROP;
	return verdict;
}

static void let_overtaken_follow(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx,
				 uint64_t due_ns)
{
	struct sn_held *held = packet_ctx->account->overtaken[packet_ctx->direction];

	if (!held)
		return;
	*held->named_by = NULL;
	held->named_by = NULL;
	sn_held_move(&faults->held[packet_ctx->direction], held, due_ns);
}

static void hold(struct sn_faults *faults, const struct sn_packet_ctx *packet_ctx,
		 const struct sn_verdict *verdict, const struct sn_flight *flight)
{
	bool reorders = sn_verdict_has(verdict, SN_FAULT_REORDER);
	uint64_t due_ns = faults->nic->now_ns + verdict->delay_ns;
	struct sn_held *held = sn_held_add(&faults->held[packet_ctx->direction], &flight->packet,
					   flight->bytes, due_ns + reorders * OVERTAKING_NS);

	if (!held) {
		sn_log_warn(faults->nic,
			    "--fault: a packet is lost, as there is no memory to hold it");
		return;
	}
	held->route = flight->route;
	held->ip_udp = flight->ip_udp;
	held->copies += sn_verdict_has(verdict, SN_FAULT_DUPLICATE);
	held->corrupt = sn_verdict_has(verdict, SN_FAULT_CORRUPT);
	held->rand = verdict->rand;
	let_overtaken_follow(faults, packet_ctx, due_ns);
	if (reorders) {
		held->named_by = &packet_ctx->account->overtaken[packet_ctx->direction];
		*held->named_by = held;
	}
}

/* Returns whether the packet goes on at once, untouched. */
static bool admit(struct sn_faults *faults, enum sn_direction direction,
		  const struct sn_flight *flight)
{
	if (faults->is_port_down) {
		faults->nic->counters.port_down_drops++;
		return false;
	}

	struct sn_packet_ctx packet_ctx =
		sn_accounts_enter(&faults->accounts, direction, &flight->ip_udp, &flight->packet);

	if (packet_ctx.account->must_fail)
		return false;

	struct sn_verdict verdict = judge(faults, &packet_ctx);

	if (packet_ctx.account->must_fail)
		return false;
	account_for(faults, &packet_ctx, &flight->packet, &verdict);
	if (!verdict.actions)
		let_overtaken_follow(faults, &packet_ctx, faults->nic->now_ns);
	else if (!sn_verdict_has(&verdict, SN_FAULT_DROP))
		hold(faults, &packet_ctx, &verdict, flight);
	return !verdict.actions;
}

static uint8_t *reserve(struct sn_link *link, const struct sn_route *route,
			const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_faults *faults = faults_of(link);

	if (sn_held_queue_is_full(&faults->held[SN_OUTBOUND]))
		return NULL;

	uint8_t *bytes = faults->inner->reserve(faults->inner, route, packet, ip_udp);

	if (!bytes)
		return NULL;
	faults->reserved = (struct sn_flight){ *route, *ip_udp, *packet, bytes };
	faults->reserved.packet.payload = bytes + sn_opcodes[packet->opcode].header_bytes;
	return bytes;
}

static void commit(struct sn_link *link)
{
	struct sn_faults *faults = faults_of(link);
	const struct sn_flight *flight = &faults->reserved;

	sn_outages_count_packet(faults);
	if (admit(faults, SN_OUTBOUND, flight))
		send_reserved(faults, &flight->ip_udp, &flight->packet, flight->bytes);
	release(faults, SN_OUTBOUND);
}

static void intercept(struct sn_link *link, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		      size_t len_bytes)
{
	struct sn_faults *faults = faults_of(link);
	struct sn_flight flight = { .ip_udp = *ip_udp, .bytes = bytes };
	bool is_malformed = sn_packet_parse(&flight.packet, bytes, len_bytes);

	if (is_malformed ? !faults->is_port_down : admit(faults, SN_INBOUND, &flight))
		sn_port_receive(faults->nic, ip_udp, bytes, len_bytes);
	release(faults, SN_INBOUND);
}

static uint32_t buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
				uint32_t qpn_block)
{
	return sn_link_buffer_bytes_to(faults_of(link)->inner, route, qpn_block);
}

void sn_faults_init(struct sn_faults *faults, struct sn_nic *nic,
		    const struct sn_fault_rules *rules, const struct sn_faults_ops *ops)
{
	*faults = (struct sn_faults){ .link = { .reserve = reserve,
						.commit = commit,
						.intercept = intercept,
						.buffer_bytes = nic->link->buffer_bytes,
						.buffer_bytes_to = buffer_bytes_to },
				      .inner = nic->link,
				      .nic = nic,
				      .ops = ops,
				      .rules = rules,
				      .opened_ns = nic->now_ns };
	nic->link = &faults->link;
	nic->has_faults = true;
	sn_accounts_init(&faults->accounts, nic);
	sn_held_queue_init(&faults->held[SN_OUTBOUND]);
	sn_held_queue_init(&faults->held[SN_INBOUND]);
	sn_outages_init(faults);
}

void sn_faults_free(struct sn_faults *faults)
{
	faults->nic->link = faults->inner;
	faults->nic->has_faults = false;
	sn_held_queue_free(&faults->held[SN_OUTBOUND]);
	sn_held_queue_free(&faults->held[SN_INBOUND]);
	sn_accounts_free(&faults->accounts);
}

uint64_t sn_faults_deadline_ns(const struct sn_faults *faults)
{
	const struct sn_held *out = sn_held_first(&faults->held[SN_OUTBOUND]);
	const struct sn_held *in = sn_held_first(&faults->held[SN_INBOUND]);
	uint64_t out_ns = out ? sn_max(out->due_ns, faults->link_full_until_ns) : SN_NEVER;

	return sn_min(faults->next_outage_ns, sn_min(out_ns, in ? in->due_ns : SN_NEVER));
}

void sn_faults_run(struct sn_faults *faults)
{
	sn_outages_run(faults);
	release(faults, SN_OUTBOUND);
	release(faults, SN_INBOUND);
}

void sn_faults_flush(struct sn_faults *faults)
{
	bool was_ending = faults->ending;

	faults->ending = true;
	release(faults, SN_OUTBOUND);
	faults->ending = was_ending;
}

void sn_faults_end(struct sn_faults *faults)
{
	sn_held_queue_free(&faults->held[SN_INBOUND]);
	faults->ending = true;
	release(faults, SN_OUTBOUND);
}
