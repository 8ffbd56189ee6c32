/*
 * Which two flows are one connection. A packet names only the QP that it goes to, so without the
 * CM it takes the PSNs: a response repeats that of a request in the other flow. Where many
 * connections use the same PSNs, each possible pair is scored on how closely the responses of one
 * follow the requests of the other, through the whole capture.
 */
#include <stdlib.h>

#include "decode/progress.h"
#include "decode/survey.h"

enum {
	/* A flow's peer is looked for among so many that appeared after it. */
	REACH = 4096,
	MAX_MATCHES = 1 << 20,
	/* These three bound the work. */
	SCORINGS = 1 << 26,
	TRADE_STEPS = 1 << 24,
	TRADE_ROUNDS = 8,
	/* The cost of a response is the number of PSNs that its requester is ahead, up to: */
	MAX_LAG = 256,
	PLAUSIBLE = MAX_LAG - 1,
	IMPOSSIBLE = 64 * MAX_LAG,
};

struct match {
	uint32_t flows[2];
	uint32_t next[2]; /* in each flow's list */
	uint32_t responses;
	float cost;
};

struct suitor {
	uint64_t out, back; /* hashes of the two hosts, in either order; 0 if it needs no peer */
	uint32_t matches;   /* the first */
	uint32_t count;
	uint32_t scored;
	uint32_t rivals; /* matches that nothing speaks against */
	struct match *taken;
	bool has_twin; /* a match with its own UDP source port */
	struct dec_psn_range sent;
};

struct pairing {
	struct dec_story *story;
	struct suitor *suitors;
	struct match *matches;
	uint32_t count;
	int64_t steps_left;
};

static uint64_t hash_hosts(const struct in6_addr *from, const struct in6_addr *to)
{
	uint64_t hash = 0;

	for (int i = 0; i < 8; i++)
		hash = (hash ^ (i < 4 ? from : to)->s6_addr32[i % 4]) * 0x100000001b3 + 1;
	return hash | 1;
}

static bool is_real(const struct dec_story *story, const struct dec_flow *flow)
{
	return flow->key.space == DEC_KEY_CONNECTED &&
	       (flow->sound_packets ||
		(flow->transport && dec_flow_has_no_right_icrc(story, flow)));
}

static bool is_single(const struct dec_flow *flow)
{
	return !flow->connection || !flow->connection->sides[!flow->side].flow;
}

static bool may_pair(const struct dec_flow *a, const struct dec_flow *b)
{
	return is_single(a) && is_single(b) && !(a->connection && b->connection) &&
	       (a->transport == b->transport || !a->transport || !b->transport);
}

static bool answers(const struct dec_flow *responder, const struct dec_flow *requester)
{
	const struct dec_psn_range *got = &responder->responses, *sent = &requester->requests;
	int64_t ahead = (got->low - sent->low) & SN_24_BITS;

	return got->any && sent->any &&
	       (ahead <= sent->high - sent->low + requester->read_psns ||
		SN_24_BITS + 1 - ahead <= got->high - got->low);
}

/* Linux derives the source port from both QP numbers. softnic sends from the RoCE port itself. */
static bool are_twins(const struct dec_story *story, const struct dec_flow *a,
		      const struct dec_flow *b)
{
	return a->src_port == b->src_port && a->src_port != story->options->port;
}

static uint32_t other(const struct match *match, uint32_t flow)
{
	return match->flows[match->flows[0] == flow];
}

static struct match *match_at(struct pairing *pairing, uint32_t index)
{
	return index == DEC_NONE ? NULL : &pairing->matches[index];
}

static struct match *first_match(struct pairing *pairing, uint32_t flow)
{
	return match_at(pairing, pairing->suitors[flow].matches);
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
		struct suitor *suitor = &pairing->suitors[match->flows[end]];

		match->next[end] = suitor->matches;
		suitor->matches = pairing->count;
		suitor->count++;
	}
	pairing->count++;
}

/* First the twins, and then the flows that have none. */
static void find_matches(struct pairing *pairing, bool twins)
{
	struct dec_story *story = pairing->story;
	struct suitor *suitors = pairing->suitors;

	for (uint32_t a = 0; a < story->flow_count; a++) {
		uint32_t end = suitors[a].out ? sn_min(a + REACH, story->flow_count) : 0;

		for (uint32_t b = a + 1; b < end && pairing->count < MAX_MATCHES; b++) {
			const struct dec_flow *first = story->flows[a], *second = story->flows[b];

			if (suitors[b].out != suitors[a].back ||
			    (twins ? !are_twins(story, first, second)
				   : suitors[a].has_twin || suitors[b].has_twin) ||
			    !(answers(first, second) || answers(second, first)) ||
			    !may_pair(first, second))
				continue;
			add_match(pairing, a, b);
			suitors[a].has_twin = suitors[b].has_twin = twins;
		}
	}
}

static uint32_t cost_of(const struct dec_seen *response, const struct dec_flow *requester,
			const struct dec_psn_range *sent)
{
	int32_t lag = sn_psn_diff((uint32_t)sent->high, response->packet.psn);

	if (!sent->any || (response->packet.opcode != SN_OP_ACK && !requester->fetches))
		return IMPOSSIBLE;
	if (lag >= 0)
		return sn_min(lag, MAX_LAG);
	return response->flags & SN_IS_READ && (uint32_t)-lag <= requester->read_psns ? 0
										      : IMPOSSIBLE;
}

/* By the end, the responses have caught up with the requests. */
static uint32_t cost_of_ending(const struct dec_flow *responder, const struct dec_flow *requester)
{
	const struct dec_psn_range *got = &responder->responses, *sent = &requester->requests;
	int32_t lag = sn_psn_diff((uint32_t)sent->high, (uint32_t)got->high);

	if (!sent->any || !got->any)
		return sent->any == got->any ? 0 : MAX_LAG;
	return lag < 0 && (uint32_t)-lag <= requester->read_psns ? 0 : sn_min(abs(lag), MAX_LAG);
}

static void score_response(struct pairing *pairing, const struct dec_seen *seen)
{
	uint32_t flow = seen->flow->index;

	for (struct match *match = first_match(pairing, flow); match;
	     match = next_match(pairing, match, flow)) {
		uint32_t requester = other(match, flow);

		match->cost += (float)cost_of(seen, pairing->story->flows[requester],
					      &pairing->suitors[requester].sent);
		match->responses++;
	}
}

static void score(struct pairing *pairing)
{
	struct dec_story *story = pairing->story;
	struct dec_seen seen;

	for (uint32_t i = 0; i < story->records.count; i++) {
		dec_story_packet(story, i, &seen);
		dec_progress("pairing QPs at packet", i, 100ULL * i / story->records.count);

		struct suitor *suitor = &pairing->suitors[seen.flow->index];

		if (!suitor->count || seen.flaw || seen.packet.opcode == SN_OP_CNP ||
		    (seen.record.verdict == SN_ICRC_WRONG && seen.flow->sound_packets))
			continue;
		if (!(seen.flags & SN_IS_RESPONSE))
			dec_psn_range_add(&suitor->sent, seen.packet.psn);
		else if ((uint64_t)suitor->scored++ * pairing->count < SCORINGS / 2)
			score_response(pairing, &seen);
	}
	for (struct match *match = pairing->matches; match < pairing->matches + pairing->count;
	     match++) {
		const struct dec_flow *a = story->flows[match->flows[0]],
				      *b = story->flows[match->flows[1]];

		match->cost /= (float)sn_max(match->responses, 1);
		match->cost += (float)(cost_of_ending(a, b) + cost_of_ending(b, a));
	}
}

static bool is_contested(const struct pairing *pairing)
{
	for (uint32_t i = 0; i < pairing->story->flow_count; i++)
		if (pairing->suitors[i].count > 1)
			return true;
	return false;
}

/* Equals are taken in order, as a responder answers them. */
static int by_cost(const void *first, const void *second)
{
	const struct match *a = *(struct match *const *)first, *b = *(struct match *const *)second;

	if (a->cost != b->cost)
		return a->cost < b->cost ? -1 : 1;
	if (a->flows[0] != b->flows[0])
		return a->flows[0] < b->flows[0] ? -1 : 1;
	return (a->flows[1] > b->flows[1]) - (a->flows[1] < b->flows[1]);
}

/* The side that asks comes first. */
static void give_connection(struct dec_story *story, struct dec_flow *flow)
{
	const struct in6_addr *addrs[] = { &flow->key.src, &flow->key.dst };
	int side = !flow->requests.any;
	struct dec_connection *connection = dec_connection_new(story, addrs[side], addrs[!side]);

	if (connection)
		dec_connection_attach(connection, side, flow);
}

static void join(struct dec_story *story, struct dec_flow *a, struct dec_flow *b,
		 enum dec_pairing how)
{
	struct dec_flow *settled = b->connection ? b : a;

	if (!settled->connection)
		give_connection(story, settled);
	if (!settled->connection)
		return;
	dec_connection_attach(settled->connection, !settled->side, settled == a ? b : a);
	settled->connection->pairing = how;
}

static void take(struct pairing *pairing, struct match *match)
{
	pairing->suitors[match->flows[0]].taken = pairing->suitors[match->flows[1]].taken = match;
}

static void take_cheapest(struct pairing *pairing)
{
	struct match **order = dec_alloc(pairing->count, sizeof(struct match *));

	for (uint32_t i = 0; i < pairing->count; i++)
		order[i] = &pairing->matches[i];
	qsort(order, pairing->count, sizeof(struct match *), by_cost);
	for (uint32_t i = 0; i < pairing->count; i++) {
		struct suitor *a = &pairing->suitors[order[i]->flows[0]];
		struct suitor *b = &pairing->suitors[order[i]->flows[1]];

		a->rivals += order[i]->cost <= PLAUSIBLE;
		b->rivals += order[i]->cost <= PLAUSIBLE;
		if (!a->taken && !b->taken)
			take(pairing, order[i]);
	}
	free(order);
}

static struct match *find_match(struct pairing *pairing, uint32_t a, uint32_t b)
{
	for (struct match *match = first_match(pairing, a); match && pairing->steps_left-- > 0;
	     match = next_match(pairing, match, a))
		if (other(match, a) == b)
			return match;
	return NULL;
}

/* The first to choose may have left @a a bad match. Trade peers, if both pairs gain in sum. */
static bool trade(struct pairing *pairing, uint32_t a)
{
	const struct match *ours = pairing->suitors[a].taken;

	for (struct match *better = first_match(pairing, a); ours && better;
	     better = next_match(pairing, better, a)) {
		const struct match *theirs = pairing->suitors[other(better, a)].taken;

		if (!theirs || better->cost >= ours->cost)
			continue;

		struct match *rest =
			find_match(pairing, other(ours, a), other(theirs, other(better, a)));

		if (rest && better->cost + rest->cost < ours->cost + theirs->cost) {
			take(pairing, better);
			take(pairing, rest);
			return true;
		}
	}
	return false;
}

static void take_best_matches(struct pairing *pairing)
{
	struct dec_story *story = pairing->story;
	bool traded = true;

	take_cheapest(pairing);
	for (int round = 0; traded && round < TRADE_ROUNDS; round++) {
		traded = false;
		for (uint32_t a = 0; a < story->flow_count; a++)
			traded |= trade(pairing, a);
	}
	for (uint32_t a = 0; a < story->flow_count; a++) {
		const struct suitor *first = &pairing->suitors[a];

		if (!first->taken || first->taken->flows[0] != a)
			continue;

		uint32_t b = first->taken->flows[1];
		const struct suitor *second = &pairing->suitors[b];
		bool certain = (first->count == 1 && second->count == 1) ||
			       (first->rivals == 1 && second->rivals == 1 &&
				first->taken->cost <= PLAUSIBLE);

		join(story, story->flows[a], story->flows[b],
		     certain ? DEC_PAIRED_BY_PSN : DEC_PAIRED_BY_GUESS);
	}
}

/* The one single flow that could be the peer of flow @a, or DEC_NONE. */
static uint32_t only_peer(const struct pairing *pairing, uint32_t a)
{
	struct dec_story *story = pairing->story;
	uint32_t found = DEC_NONE, end = sn_min(a + REACH, story->flow_count);

	for (uint32_t b = a > REACH ? a - REACH : 0; b < end; b++) {
		if (b == a || pairing->suitors[b].out != pairing->suitors[a].back ||
		    !may_pair(story->flows[a], story->flows[b]))
			continue;
		if (found != DEC_NONE)
			return DEC_NONE;
		found = b;
	}
	return found;
}

/* UC has no responses, and PSNs that were set wrongly do not match. */
static void pair_leftovers(struct pairing *pairing)
{
	struct dec_story *story = pairing->story;

	for (uint32_t a = 0; a < story->flow_count; a++) {
		if (!pairing->suitors[a].out || !is_single(story->flows[a]))
			continue;

		uint32_t b = only_peer(pairing, a);

		if (b != DEC_NONE && only_peer(pairing, b) == a)
			join(story, story->flows[a], story->flows[b], DEC_PAIRED_BY_GUESS);
	}
}

static void settle(struct dec_story *story, struct dec_flow *flow)
{
	if (!flow->connection && is_real(story, flow))
		give_connection(story, flow);
	if (!flow->connection)
		return;
	if (flow->transport)
		flow->connection->transport = flow->transport;
	if (!flow->connection->mtu_bytes)
		flow->connection->mtu_bytes = flow->mtu_bytes;
}

void dec_pair_flows(struct dec_story *story)
{
	struct pairing pairing = { story, dec_alloc(story->flow_count, sizeof(struct suitor)),
				   dec_alloc(MAX_MATCHES, sizeof(struct match)), 0, TRADE_STEPS };

	for (uint32_t i = 0; i < story->flow_count; i++) {
		const struct dec_flow *flow = story->flows[i];

		pairing.suitors[i].matches = DEC_NONE;
		if (is_real(story, flow) && is_single(flow)) {
			pairing.suitors[i].out = hash_hosts(&flow->key.src, &flow->key.dst);
			pairing.suitors[i].back = hash_hosts(&flow->key.dst, &flow->key.src);
		}
	}
	find_matches(&pairing, true);
	find_matches(&pairing, false);
	if (is_contested(&pairing))
		score(&pairing);
	take_best_matches(&pairing);
	pair_leftovers(&pairing);
	for (uint32_t i = 0; i < story->flow_count; i++)
		settle(story, story->flows[i]);
	free(pairing.suitors);
	free(pairing.matches);
}
