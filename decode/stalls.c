/* Finds the times in which a sender could not send: for a pause, for RNR NAKs or for a timeout. */
#include <stdlib.h>
#include <string.h>

#include "decode/congestion.h"
#include "wire/pause.h"

enum {
	/* A shorter pause is flow control at work, and no stall. */
	MIN_STALL_NS = 1000 * 1000,
	/* A sender between two messages must be silent for this many of its usual gaps. */
	UNUSUAL_GAPS = 8,
	MIN_PACKETS = 4,
	/*
	 * A sender restarts promptly if it sends within 1 / PROMPT_SHARE of a pause's length after
	 * the resume frame. That is no chance if it happens PROMPT_RESTARTS times in a row.
	 */
	PROMPT_SHARE = 32,
	PROMPT_RESTARTS = 3,
	/* A silence is compared with this many runs before its start, and as many after it. */
	NEARBY_RUNS = 32,
};

/* A pause run that is long enough to stall a sender. */
struct long_run {
	struct dec_pause_run run;
	uint32_t index;
};

/* A time in which a sender sent nothing. */
struct silence {
	struct dec_sender *sender;
	const struct dec_flow *flow;
	int64_t start_ns, end_ns;
	bool ends_with_capture;
};

static int by_run_start(const void *a, const void *b)
{
	const struct long_run *first = a, *second = b;
	int order = dec_compare(first->run.start_ns, second->run.start_ns);

	return order ? order : dec_compare(first->index, second->index);
}

void dec_stalls_begin(struct dec_congestion *congestion)
{
	for (uint32_t i = 0; i < congestion->pause_runs.count; i++) {
		struct long_run entry = { dec_pause_run_get(congestion, i), i };

		if (entry.run.end_ns - entry.run.start_ns >= MIN_STALL_NS)
			dec_list_append(&congestion->long_runs, &entry, sizeof(entry),
					&congestion->overflowed);
	}
	dec_list_sort(&congestion->long_runs, sizeof(struct long_run), by_run_start);
}

static bool is_pauser(const struct dec_pause_run *run, const uint8_t *mac)
{
	static const uint8_t unknown[SN_MAC_BYTES];

	return memcmp(mac, unknown, SN_MAC_BYTES) != 0 &&
	       !memcmp(mac, run->sender.bytes, SN_MAC_BYTES);
}

/*
 * A pause stops the frames that go to its sender. A switch often pauses from a port's own address,
 * which no data frame has, and the direction is then unknown. The usual mapping takes the priority
 * from the DSCP's upper three bits, also where a VLAN tag leaves its priority at 0.
 */
static bool applies_to(const struct dec_pause_run *run, const struct silence *silence)
{
	const struct dec_flow *flow = silence->flow;
	bool is_to_pauser = is_pauser(run, flow->dst_mac);

	if (sn_pfc_is_for_other_device(run->sender.bytes, flow->src_mac))
		return false;
	if (!is_to_pauser && (is_pauser(run, flow->src_mac) || !silence->sender->sent_data))
		return false;
	return run->priority == DEC_WHOLE_LINK ||
	       (flow->has_vlan && run->priority == flow->vlan_priority) ||
	       (!flow->vlan_priority && run->priority == silence->sender->dscp >> 3);
}

/* Return for how much of @silence the pause @run forbade sending, or 0 if the two do not match. */
static int64_t paused_ns(const struct dec_pause_run *run, const struct silence *silence)
{
	int64_t run_ns = run->end_ns - run->start_ns;
	int64_t overlap_ns = dec_min_ns(run->end_ns, silence->end_ns) -
			     dec_max_ns(run->start_ns, silence->start_ns);

	/* A sender that sends again before the pause is renewed for the last time is not paused. */
	if (overlap_ns < MIN_STALL_NS || overlap_ns < run_ns / 2 ||
	    silence->end_ns < run->last_frame_ns || !applies_to(run, silence))
		return 0;
	/* It must have been sending until the pause began. */
	return run->start_ns - silence->start_ns <= overlap_ns / 4 ? overlap_ns : 0;
}

static bool restarts_promptly(const struct dec_pause_run *run, const struct silence *silence)
{
	return run->resumed && !silence->ends_with_capture && silence->end_ns >= run->end_ns &&
	       silence->end_ns - run->end_ns <= (run->end_ns - run->start_ns) / PROMPT_SHARE;
}

/* Return whether the sender had a packet to send while @run paused it for @overlap_ns. */
static bool was_waiting(const struct dec_pause_run *run, const struct silence *silence,
			int64_t overlap_ns)
{
	const struct dec_sender *sender = silence->sender;
	bool is_unusual =
		sender->packets >= MIN_PACKETS &&
		(silence->end_ns - silence->start_ns) / UNUSUAL_GAPS >= sender->usual_gap_ns;

	if (silence->ends_with_capture)
		return sender->is_mid_message && is_unusual;
	if (sender->is_mid_message)
		return true;
	/* A sender that is paused after nearly every packet has no usual gap to compare with. */
	if (sender->prompt_restarts + 1 >= PROMPT_RESTARTS && restarts_promptly(run, silence))
		return true;
	return is_unusual && silence->end_ns - run->end_ns <= overlap_ns / 4;
}

static uint32_t first_run_from(const struct dec_list *list, int64_t time_ns)
{
	const struct long_run *runs = list->items;
	uint32_t low = 0, high = list->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (runs[middle].run.start_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Record a stall for the run that explains most of @silence. Returns false if none explains it. */
static bool blame_pause(struct dec_congestion *congestion, const struct silence *silence)
{
	const struct long_run *runs = congestion->long_runs.items, *best = NULL;
	uint32_t middle = first_run_from(&congestion->long_runs, silence->start_ns);
	uint32_t end = sn_min(middle + NEARBY_RUNS, congestion->long_runs.count);
	bool was_paused = false, was_prompt = false;
	int64_t best_ns = 0;

	for (uint32_t i = middle - sn_min(middle, NEARBY_RUNS); i < end; i++) {
		int64_t overlap_ns = paused_ns(&runs[i].run, silence);

		if (!overlap_ns)
			continue;
		was_paused = true;
		was_prompt |= restarts_promptly(&runs[i].run, silence);
		if (overlap_ns > best_ns && was_waiting(&runs[i].run, silence, overlap_ns)) {
			best_ns = overlap_ns;
			best = &runs[i];
		}
	}
	if (was_paused)
		silence->sender->prompt_restarts =
			was_prompt ? silence->sender->prompt_restarts + 1 : 0;
	if (!best)
		return false;

	struct dec_stall stall = { .start_ns = silence->start_ns,
				   .end_ns = dec_min_ns(silence->end_ns, best->run.end_ns),
				   .connection = silence->flow->connection,
				   .run = best->index,
				   .side = silence->flow->side,
				   .cause = DEC_STALL_PAUSE };

	dec_list_append(&congestion->pause_stalls, &stall, sizeof(stall), &congestion->overflowed);
	dec_list_append(&congestion->stalls, &stall, sizeof(stall), &congestion->overflowed);
	return true;
}

bool dec_stalls_check(struct dec_congestion *congestion, struct dec_sender *sender,
		      const struct dec_packet *packet)
{
	if (!congestion->long_runs.count)
		return false;

	int64_t time_ns = packet->record.time_ns;
	int64_t gap_ns = sender->packets ? dec_max_ns(time_ns - sender->last_ns, 0) : 0;
	struct silence silence = { sender, packet->flow, sender->last_ns, time_ns, false };

	sender->sent_data |= dec_packet_is_data(packet);

	bool is_stall = gap_ns >= MIN_STALL_NS && blame_pause(congestion, &silence);

	/* The usual gap is a moving average, which stalls do not enter. */
	if (!is_stall)
		sender->usual_gap_ns += (gap_ns - sender->usual_gap_ns) /
					(int64_t)sn_min(sn_max(sender->packets, 1), 16);
	sender->last_ns = sender->packets++ ? dec_max_ns(time_ns, sender->last_ns) : time_ns;
	sender->dscp = packet->record.tos >> 2;
	sender->is_mid_message = dec_packet_is_data(packet) && !(packet->flags & SN_IS_LAST);
	return is_stall;
}

static int compare_senders(const struct dec_stall *first, const struct dec_stall *second)
{
	return dec_compare(2 * (int64_t)first->connection->number + first->side,
			   2 * (int64_t)second->connection->number + second->side);
}

static int by_run(const void *a, const void *b)
{
	const struct dec_stall *first = a, *second = b;
	int order = dec_compare(first->run, second->run);

	return order ? order : compare_senders(first, second);
}

static int by_start(const void *a, const void *b)
{
	const struct dec_stall *first = a, *second = b;
	int order = dec_compare(first->start_ns, second->start_ns);

	return order ? order : compare_senders(first, second);
}

void dec_stalls_end(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;

	for (uint32_t i = 0; i < 2 * analysis->connection_count; i++) {
		struct dec_sender *sender = &congestion->senders[i];
		struct silence silence = { sender, analysis->connections[i / 2]->sides[i % 2].flow,
					   sender->last_ns, analysis->end_ns, true };

		if (sender->packets && silence.flow)
			blame_pause(congestion, &silence);
	}
	free(congestion->long_runs.items);
	dec_list_sort(&congestion->pause_stalls, sizeof(struct dec_stall), by_run);

	const struct dec_stall *stalls = congestion->pause_stalls.items;

	for (uint32_t i = 0; i < congestion->pause_stalls.count; i++) {
		struct dec_pause_run *run =
			dec_spool_modify(&congestion->pause_runs, stalls[i].run);

		if (!run->stalls++)
			run->first_stall = i;
	}
}

/* An RNR problem begins at the responder's first NAK, and a timeout at the first resending. */
void dec_stalls_add_problem(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	bool is_rnr = problem->kind == DEC_PROBLEM_RNR || problem->kind == DEC_PROBLEM_RNR_STUCK;
	struct dec_packet packet;

	if (!is_rnr && problem->kind != DEC_PROBLEM_TIMEOUT &&
	    problem->kind != DEC_PROBLEM_NO_ANSWER)
		return;
	dec_packet_load(analysis, problem->packet, &packet);

	int64_t time_ns = packet.record.time_ns;
	struct dec_stall stall = { .start_ns = is_rnr ? time_ns : time_ns - problem->wait_ns,
				   .end_ns = time_ns + problem->lasted_ns,
				   .connection = packet.connection,
				   .run = DEC_NONE,
				   .side = packet.side ^ is_rnr,
				   .cause = is_rnr ? DEC_STALL_RNR : DEC_STALL_TIMEOUT };

	if (packet.connection && packet.record.cm_index == DEC_NONE &&
	    stall.end_ns > stall.start_ns)
		dec_list_append(&analysis->congestion->stalls, &stall, sizeof(stall),
				&analysis->congestion->overflowed);
}

void dec_stalls_sort(struct dec_congestion *congestion)
{
	dec_list_sort(&congestion->stalls, sizeof(struct dec_stall), by_start);
}
