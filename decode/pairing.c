/*
 * Decides which two flows form one connection.
 *
 * An RC packet names only its destination QP. Without CM messages, the evidence is in the PSNs: a
 * response repeats the PSN of a request in the other flow. If several connections use the same
 * PSNs, each possible pair is scored over the whole capture on how closely the responses of one
 * flow follow the requests of the other.
 */
#include <stdlib.h>

#include "decode/flows.h"
#include "decode/progress.h"

enum {
	/* A flow's peer is searched for among this many flows that appeared before or after it. */
	MAX_FLOW_DISTANCE = 4096,
	MAX_MATCHES = 1 << 20,
	/* These three limits bound the running time. */
	MAX_SCORINGS = 1 << 26,
	SWAP_STEPS = 1 << 24,
	SWAP_ROUNDS = 8,
	/*
	 * The cost of a response is the number of PSNs by which the requester is ahead of it, up to
	 * this limit.
	 */
	MAX_PSNS_AHEAD = 256,
	PLAUSIBLE = MAX_PSNS_AHEAD - 1,
	IMPOSSIBLE = 64 * MAX_PSNS_AHEAD,
};

/* Two flows that may be one connection. The lower the cost, the better they fit. */
struct match {
	uint32_t flows[2];
	uint32_t next[2]; /* the next match in each flow's list, or DEC_NONE */
	uint32_t responses;
	float cost;
};

struct flow_state {
	/* Hashes of (source, destination) and (destination, source), or 0 if no peer is needed. */
	uint64_t out, back;
	uint32_t matches; /* the first match in the flow's list, or DEC_NONE */
	uint32_t count;
	uint32_t scored;
	uint32_t plausible_count; /* how many matches cost at most PLAUSIBLE */
	struct match *best;
	bool has_same_port_match; /* A match has the same UDP source port. */
	struct dec_psn_range sent;
};

struct pairing {
	struct dec_analysis *analysis;
	struct flow_state *states;
	struct match *matches;
	uint32_t count;
	int64_t steps_left;
};

static uint64_t hash_hosts(const struct in6_addr *from, const struct in6_addr *to, uint32_t label)
{
	uint64_t hash = (uint64_t)label << 32;

	for (int i = 0; i < 8; i++)
		hash = (hash ^ (i < 4 ? from : to)->s6_addr32[i % 4]) * 0x100000001b3 + 1;
	return hash | 1;
}

static bool needs_connection(const struct dec_analysis *analysis, const struct dec_flow *flow)
{
	return flow->key.space == DEC_KEY_CONNECTED &&
	       (flow->intact_packets ||
		(flow->transport && dec_flow_has_no_right_icrc(analysis, flow)));
}

static bool is_unpaired(const struct dec_flow *flow)
{
	return !flow->connection || !flow->connection->sides[!flow->side].flow;
}

static bool may_pair(const struct dec_flow *a, const struct dec_flow *b)
{
	return is_unpaired(a) && is_unpaired(b) && !(a->connection && b->connection) &&
	       (a->transport == b->transport || !a->transport || !b->transport);
}

static bool psns_overlap(const struct dec_flow *responder, const struct dec_flow *requester)
{
	const struct dec_psn_range *got = &responder->responses, *sent = &requester->requests;
	int64_t ahead = (got->low - sent->low) & SN_24_BITS;

	return got->any && sent->any &&
	       (ahead <= sent->high - sent->low + requester->read_psns ||
		SN_24_BITS + 1 - ahead <= got->high - got->low);
}

/*
 * Linux derives the UDP source port from both QP numbers, so the two flows of a connection share
 * it. softnic sends from the RoCE port itself, so that port is no evidence.
 */
static bool have_same_port(const struct dec_analysis *analysis, const struct dec_flow *a,
			   const struct dec_flow *b)
{
	return a->src_port == b->src_port && a->src_port != analysis->options->port;
}

static uint32_t other_flow(const struct match *match, uint32_t flow)
{
	return match->flows[match->flows[0] == flow];
}

static struct match *match_at(struct pairing *pairing, uint32_t index)
{
	return index == DEC_NONE ? NULL : &pairing->matches[index];
}

static struct match *first_match(struct pairing *pairing, uint32_t flow)
{
	return match_at(pairing, pairing->states[flow].matches);
}

static struct match *next_match(struct pairing *pairing, const struct match *match, uint32_t flow)
{
	return match_at(pairing, match->next[match->flows[1] == flow]);
}

static void add_match(struct pairing *pairing, uint32_t a, uint32_t b)
{
	struct match *match = &pairing->matches[pairing->count];

	*match = (struct match){ .flows = { a, b } };
	for (int end = 0; end < 2; end++) {
		struct flow_state *flow_state = &pairing->states[match->flows[end]];

		match->next[end] = flow_state->matches;
		flow_state->matches = pairing->count;
		flow_state->count++;
	}
	pairing->count++;
}

/*
 * With @same_port, list the possible pairs that share a UDP source port. Without it, list the
 * possible pairs among the flows for which the first pass found none.
 */
static void find_matches(struct pairing *pairing, bool same_port)
{
	struct dec_analysis *analysis = pairing->analysis;
	struct flow_state *states = pairing->states;

	for (uint32_t a = 0; a < analysis->flow_count; a++) {
		uint32_t end =
			states[a].out ? sn_min(a + MAX_FLOW_DISTANCE, analysis->flow_count) : 0;

		for (uint32_t b = a + 1; b < end && pairing->count < MAX_MATCHES; b++) {
			const struct dec_flow *first = analysis->flows[a],
					      *second = analysis->flows[b];

			if (states[b].out != states[a].back ||
			    (same_port ? !have_same_port(analysis, first, second)
				       : states[a].has_same_port_match ||
						 states[b].has_same_port_match) ||
			    !(psns_overlap(first, second) || psns_overlap(second, first)) ||
			    !may_pair(first, second))
				continue;
			add_match(pairing, a, b);
			states[a].has_same_port_match = states[b].has_same_port_match = same_port;
		}
	}
}

static uint32_t response_cost(const struct dec_packet *response, const struct dec_flow *requester,
			      const struct dec_psn_range *sent)
{
	int32_t psns_ahead = sn_psn_diff((uint32_t)sent->high, response->parsed.psn);

	if (!sent->any || (response->parsed.opcode != SN_OP_ACK && !requester->has_rd_atomic))
		return IMPOSSIBLE;
	if (psns_ahead >= 0)
		return sn_min(psns_ahead, MAX_PSNS_AHEAD);
	return response->flags & SN_IS_READ && (uint32_t)-psns_ahead <= requester->read_psns
		       ? 0
		       : IMPOSSIBLE;
}

/* By the end of the capture, the responses of a true pair have caught up with its requests. */
static uint32_t final_psn_cost(const struct dec_flow *responder, const struct dec_flow *requester)
{
	const struct dec_psn_range *got = &responder->responses, *sent = &requester->requests;
	int32_t psns_ahead = sn_psn_diff((uint32_t)sent->high, (uint32_t)got->high);

	if (!sent->any || !got->any)
		return sent->any == got->any ? 0 : MAX_PSNS_AHEAD;
	return psns_ahead < 0 && (uint32_t)-psns_ahead <= requester->read_psns
		       ? 0
		       : sn_min(abs(psns_ahead), MAX_PSNS_AHEAD);
}

static void score_response(struct pairing *pairing, const struct dec_packet *packet)
{
	uint32_t flow = packet->flow->index;

	for (struct match *match = first_match(pairing, flow); match;
	     match = next_match(pairing, match, flow)) {
		uint32_t requester = other_flow(match, flow);

		match->cost += (float)response_cost(packet, pairing->analysis->flows[requester],
						    &pairing->states[requester].sent);
		match->responses++;
	}
}

static void score_matches(struct pairing *pairing)
{
	struct dec_analysis *analysis = pairing->analysis;
	struct dec_packet packet;

	for (uint32_t i = 0; i < analysis->records.count; i++) {
		dec_packet_load(analysis, i, &packet);
		dec_progress("pairing QPs at packet", i, 100ULL * i / analysis->records.count);

		struct flow_state *flow_state = &pairing->states[packet.flow->index];

		if (!flow_state->count || !dec_packet_has_valid_psn(&packet))
			continue;
		if (!(packet.flags & SN_IS_RESPONSE))
			dec_psn_range_add(&flow_state->sent, packet.parsed.psn);
		else if ((uint64_t)flow_state->scored++ * pairing->count < MAX_SCORINGS / 2)
			score_response(pairing, &packet);
	}
	for (struct match *match = pairing->matches; match < pairing->matches + pairing->count;
	     match++) {
		const struct dec_flow *a = analysis->flows[match->flows[0]],
				      *b = analysis->flows[match->flows[1]];

		match->cost /= (float)sn_max(match->responses, 1);
		match->cost += (float)(final_psn_cost(a, b) + final_psn_cost(b, a));
	}
}

static bool is_ambiguous(const struct pairing *pairing)
{
	for (uint32_t i = 0; i < pairing->analysis->flow_count; i++)
		if (pairing->states[i].count > 1)
			return true;
	return false;
}

/* Matches of equal cost keep the order of their flows, because a responder answers in order. */
static int by_cost(const void *first, const void *second)
{
	const struct match *a = *(struct match *const *)first, *b = *(struct match *const *)second;

	if (a->cost != b->cost)
		return dec_compare(a->cost, b->cost);
	if (a->flows[0] != b->flows[0])
		return dec_compare(a->flows[0], b->flows[0]);
	return dec_compare(a->flows[1], b->flows[1]);
}

/* Create a connection for @flow. The requester becomes side 0. */
static void create_connection(struct dec_analysis *analysis, struct dec_flow *flow)
{
	const struct in6_addr *addrs[] = { &flow->key.src, &flow->key.dst };
	int side = !flow->requests.any;
	struct dec_connection *connection = dec_connection_new(analysis, addrs[side], addrs[!side]);

	if (connection)
		dec_connection_attach(connection, side, flow);
}

static void pair_two_flows(struct dec_analysis *analysis, struct dec_flow *a, struct dec_flow *b,
			   enum dec_pairing how)
{
	struct dec_flow *connected = b->connection ? b : a;

	if (!connected->connection)
		create_connection(analysis, connected);
	if (!connected->connection)
		return;
	dec_connection_attach(connected->connection, !connected->side, connected == a ? b : a);
	connected->connection->pairing = how;
}

static void select_match(struct pairing *pairing, struct match *match)
{
	pairing->states[match->flows[0]].best = pairing->states[match->flows[1]].best = match;
}

static void select_cheapest(struct pairing *pairing)
{
	struct match **order = dec_alloc(pairing->count, sizeof(struct match *));

	for (uint32_t i = 0; i < pairing->count; i++)
		order[i] = &pairing->matches[i];
	qsort(order, pairing->count, sizeof(struct match *), by_cost);
	for (uint32_t i = 0; i < pairing->count; i++) {
		struct flow_state *a = &pairing->states[order[i]->flows[0]];
		struct flow_state *b = &pairing->states[order[i]->flows[1]];

		a->plausible_count += order[i]->cost <= PLAUSIBLE;
		b->plausible_count += order[i]->cost <= PLAUSIBLE;
		if (!a->best && !b->best)
			select_match(pairing, order[i]);
	}
	free(order);
}

static struct match *find_match(struct pairing *pairing, uint32_t a, uint32_t b)
{
	for (struct match *match = first_match(pairing, a); match && pairing->steps_left-- > 0;
	     match = next_match(pairing, match, a))
		if (other_flow(match, a) == b)
			return match;
	return NULL;
}

/*
 * The greedy choice may have left flow @a with a poor match. Swap peers with another pair if that
 * lowers the sum of the two costs. Returns whether it swapped.
 */
static bool swap_peers(struct pairing *pairing, uint32_t a)
{
	const struct match *ours = pairing->states[a].best;

	for (struct match *better = first_match(pairing, a); ours && better;
	     better = next_match(pairing, better, a)) {
		const struct match *theirs = pairing->states[other_flow(better, a)].best;

		if (!theirs || better->cost >= ours->cost)
			continue;

		struct match *rest = find_match(pairing, other_flow(ours, a),
						other_flow(theirs, other_flow(better, a)));

		if (rest && better->cost + rest->cost < ours->cost + theirs->cost) {
			select_match(pairing, better);
			select_match(pairing, rest);
			return true;
		}
	}
	return false;
}

static void pair_best_matches(struct pairing *pairing)
{
	struct dec_analysis *analysis = pairing->analysis;
	bool swapped = true;

	select_cheapest(pairing);
	for (int round = 0; swapped && round < SWAP_ROUNDS; round++) {
		swapped = false;
		for (uint32_t a = 0; a < analysis->flow_count; a++)
			swapped |= swap_peers(pairing, a);
	}
	for (uint32_t a = 0; a < analysis->flow_count; a++) {
		const struct flow_state *first = &pairing->states[a];

		if (!first->best || first->best->flows[0] != a)
			continue;

		uint32_t b = first->best->flows[1];
		const struct flow_state *second = &pairing->states[b];
		bool certain = (first->count == 1 && second->count == 1) ||
			       (first->plausible_count == 1 && second->plausible_count == 1 &&
				first->best->cost <= PLAUSIBLE);

		pair_two_flows(analysis, analysis->flows[a], analysis->flows[b],
			       certain ? DEC_PAIRED_BY_PSN : DEC_PAIRED_BY_GUESS);
	}
}

/*
 * Return the only unpaired flow that could be the peer of @a, or DEC_NONE if there are none or
 * several.
 */
static uint32_t only_peer(const struct pairing *pairing, uint32_t a)
{
	struct dec_analysis *analysis = pairing->analysis;
	uint32_t found = DEC_NONE, end = sn_min(a + MAX_FLOW_DISTANCE, analysis->flow_count);

	for (uint32_t b = a > MAX_FLOW_DISTANCE ? a - MAX_FLOW_DISTANCE : 0; b < end; b++) {
		if (b == a || pairing->states[b].out != pairing->states[a].back ||
		    !may_pair(analysis->flows[a], analysis->flows[b]))
			continue;
		if (found != DEC_NONE)
			return DEC_NONE;
		found = b;
	}
	return found;
}

/*
 * Pair two flows if each is the other's only possible peer. PSNs cannot pair UC, which has no
 * responses, or QPs whose starting PSNs were set wrongly.
 */
static void pair_leftovers(struct pairing *pairing)
{
	struct dec_analysis *analysis = pairing->analysis;

	for (uint32_t a = 0; a < analysis->flow_count; a++) {
		if (!pairing->states[a].out || !is_unpaired(analysis->flows[a]))
			continue;

		uint32_t b = only_peer(pairing, a);

		if (b != DEC_NONE && only_peer(pairing, b) == a)
			pair_two_flows(analysis, analysis->flows[a], analysis->flows[b],
				       DEC_PAIRED_BY_GUESS);
	}
}

static void complete_connection(struct dec_analysis *analysis, struct dec_flow *flow)
{
	if (!flow->connection && needs_connection(analysis, flow))
		create_connection(analysis, flow);
	if (!flow->connection)
		return;
	if (flow->transport)
		flow->connection->transport = flow->transport;
	if (!flow->connection->mtu_bytes)
		flow->connection->mtu_bytes = flow->mtu_bytes;
}

/* Pair what is still unpaired. With @by_label, only flows of the same tenant can pair. */
static void pair_flows(struct dec_analysis *analysis, bool by_label)
{
	struct pairing pairing = { analysis,
				   dec_alloc(analysis->flow_count, sizeof(struct flow_state)),
				   dec_alloc(MAX_MATCHES, sizeof(struct match)), 0, SWAP_STEPS };

	for (uint32_t i = 0; i < analysis->flow_count; i++) {
		const struct dec_flow *flow = analysis->flows[i];
		uint32_t label = by_label ? flow->label : 0;

		pairing.states[i].matches = DEC_NONE;
		if (needs_connection(analysis, flow) && is_unpaired(flow)) {
			pairing.states[i].out = hash_hosts(&flow->key.src, &flow->key.dst, label);
			pairing.states[i].back = hash_hosts(&flow->key.dst, &flow->key.src, label);
		}
	}
	find_matches(&pairing, true);
	find_matches(&pairing, false);
	if (is_ambiguous(&pairing))
		score_matches(&pairing);
	pair_best_matches(&pairing);
	pair_leftovers(&pairing);
	free(pairing.states);
	free(pairing.matches);
}

void dec_pair_flows(struct dec_analysis *analysis)
{
	pair_flows(analysis, true);
	/* The two directions of a routed connection may have different VLANs or VNIs. */
	if (analysis->has_tenants)
		pair_flows(analysis, false);
	for (uint32_t i = 0; i < analysis->flow_count; i++)
		complete_connection(analysis, analysis->flows[i]);
}
