/*
 * Groups pause frames into runs, and judges the runs.
 *
 * A frame pauses for a number of quanta of 512 bit times, and a capture does not give the link's
 * rate. The length of a run is therefore taken from the times of its frames.
 */
#include <stdlib.h>
#include <string.h>

#include "decode/congestion.h"

enum {
	QUANTUM_BITS = 512,
	/* A pause is taken to last no longer than it does at 100 Mb/s. */
	SLOWEST_BIT_NS = 10,
	/* A gap of this many usual intervals between a sender's frames ends a run. */
	ENDING_INTERVALS = 16,
	/* The table of pausers has this many slots, and a search tries MAX_PROBES of them. */
	PAUSER_SLOTS = 1 << 13,
	MAX_PROBES = 64,
	/* A run that stalls no captured sender is a problem from this length and count of frames.
	 */
	STORM_NS = 50 * 1000 * 1000,
	STORM_FRAMES = 8,
	CACHE_BYTES = 2 << 20,
};

/* What one frame asks of one priority. */
struct pause_frame {
	int64_t time_ns;
	uint64_t number;
	struct dec_mac sender;
	uint8_t priority, point;
	uint16_t quanta;
};

/* One sender of pause frames, for one priority. */
struct pauser {
	struct dec_mac sender;
	uint8_t priority;
	bool is_pausing;
	int64_t last_ns;
	uint32_t intervals[64]; /* counts of the times between its frames, by their bit length */
	int64_t usual_interval_ns;
	uint32_t run; /* its latest run, or DEC_NONE */
};

void dec_pauses_add(struct dec_analysis *analysis, const struct sn_frame *frame,
		    const struct dec_record *record)
{
	struct dec_spool *frames = &analysis->congestion->pause_frames;
	struct pause_frame pause = { record->time_ns, record->frame, .point = record->point,
				     .sender.known = frame->has_src_mac };

	if (!frames->pages)
		dec_spool_init(frames, sizeof(pause), CACHE_BYTES);
	if (frame->has_src_mac)
		memcpy(pause.sender.bytes, frame->src_mac, SN_MAC_BYTES);
	for (int priority = 0; priority < (frame->pause.is_pfc ? SN_PRIORITIES : 1); priority++) {
		if (!(frame->pause.priorities >> priority & 1))
			continue;
		pause.priority = frame->pause.is_pfc ? priority : DEC_WHOLE_LINK;
		pause.quanta = frame->pause.quanta[priority];
		dec_spool_append(frames, &pause);
	}
}

bool dec_has_only_pauses(const struct dec_analysis *analysis)
{
	const struct dec_counts *counts = &analysis->counts;

	return analysis->congestion->pause_frames.count && !counts->other_port &&
	       counts->cut_frames <= counts->pauses;
}

/* Return the slot of the pauser that sent @frame, or DEC_NONE if the table has no room for it. */
static uint32_t find_pauser(struct pauser **pausers, const struct pause_frame *frame)
{
	uint32_t hash = frame->priority;

	for (int i = 0; i < SN_MAC_BYTES; i++)
		hash = (hash * 257 + frame->sender.bytes[i]) * 0x9e3779b1;
	for (uint32_t probe = 0; probe < MAX_PROBES; probe++) {
		uint32_t slot = ((hash >> 16) + probe) % PAUSER_SLOTS;

		if (!pausers[slot]) {
			pausers[slot] = dec_alloc(1, sizeof(struct pauser));
			*pausers[slot] =
				(struct pauser){ frame->sender, frame->priority, .run = DEC_NONE };
		}
		if (pausers[slot]->priority == frame->priority &&
		    !memcmp(&pausers[slot]->sender, &frame->sender, sizeof(frame->sender)))
			return slot;
	}
	return DEC_NONE;
}

static void count_interval(struct pauser *pauser, const struct pause_frame *frame)
{
	if (pauser->is_pausing && frame->quanta && frame->time_ns > pauser->last_ns)
		pauser->intervals[63 - __builtin_clzll(frame->time_ns - pauser->last_ns)]++;
	pauser->is_pausing = frame->quanta;
	pauser->last_ns = frame->time_ns;
}

/* Return about the 80th percentile, which copies of the frames do not lower, or 0 if it is unknown.
 */
static int64_t usual_interval_ns(const struct pauser *pauser)
{
	uint64_t total = 0, seen = 0;
	int bits = 0;

	for (size_t i = 0; i < SN_ARRAY_SIZE(pauser->intervals); i++)
		total += pauser->intervals[i];
	while ((seen += pauser->intervals[bits]) * 5 < total * 4)
		bits++;
	return total >= STORM_FRAMES ? INT64_C(1) << sn_min(bits, 40) : 0;
}

static bool continues_run(const struct pauser *pauser, const struct dec_pause_run *run,
			  const struct pause_frame *frame)
{
	int64_t gap_ns = frame->time_ns - run->last_frame_ns;
	int64_t longest_ns = (int64_t)run->quanta * QUANTUM_BITS * SLOWEST_BIT_NS;

	if (run->resumed || gap_ns > longest_ns || gap_ns < -DEC_EPISODE_GAP_NS)
		return false;
	return !pauser->usual_interval_ns || gap_ns <= ENDING_INTERVALS * pauser->usual_interval_ns;
}

int64_t dec_pause_interval_ns(const struct dec_pause_run *run)
{
	uint32_t renewals = run->frames - run->resumed - 1;

	return renewals ? (run->last_frame_ns - run->start_ns) / renewals : 0;
}

double dec_pause_max_gbps(const struct dec_pause_run *run)
{
	int64_t interval_ns = dec_pause_interval_ns(run);

	return interval_ns ? (double)run->quanta * QUANTUM_BITS / (double)interval_ns : 0;
}

/* Without a resume frame, the last pause is taken to last as long as each of those before it. */
static void extend_run(struct dec_pause_run *run, const struct pause_frame *frame)
{
	int64_t time_ns = dec_max_ns(frame->time_ns, run->last_frame_ns);

	run->frames++;
	run->resumed = !frame->quanta;
	run->quanta = sn_max(run->quanta, frame->quanta);
	if (!run->resumed)
		run->last_frame_ns = time_ns;
	run->end_ns = run->resumed ? time_ns : time_ns + dec_pause_interval_ns(run);
}

static void add_to_runs(struct dec_spool *runs, struct pauser *pauser, uint32_t slot,
			const struct pause_frame *frame)
{
	struct dec_pause_run *run =
		pauser->run == DEC_NONE ? NULL : dec_spool_modify(runs, pauser->run);

	if (run && continues_run(pauser, run, frame))
		extend_run(run, frame);
	else if (frame->quanta)
		pauser->run = dec_spool_append(
			runs, &(struct dec_pause_run){ .start_ns = frame->time_ns,
						       .last_frame_ns = frame->time_ns,
						       .end_ns = frame->time_ns,
						       .frame = frame->number,
						       .point = frame->point,
						       .frames = 1,
						       .pauser = slot,
						       .quanta = frame->quanta,
						       .priority = frame->priority,
						       .sender = frame->sender });
}

void dec_pauses_find_runs(struct dec_congestion *congestion)
{
	struct dec_spool *frames = &congestion->pause_frames;

	if (!frames->pages)
		return;

	struct pauser **pausers = dec_alloc(PAUSER_SLOTS, sizeof(struct pauser *));

	dec_spool_init(&congestion->pause_runs, sizeof(struct dec_pause_run), CACHE_BYTES);
	for (uint32_t i = 0; i < frames->count; i++) {
		const struct pause_frame *frame = dec_spool_read(frames, i);
		uint32_t slot = find_pauser(pausers, frame);

		if (slot == DEC_NONE)
			congestion->overflowed = true;
		else
			count_interval(pausers[slot], frame);
	}
	for (uint32_t slot = 0; slot < PAUSER_SLOTS; slot++)
		if (pausers[slot])
			pausers[slot]->usual_interval_ns = usual_interval_ns(pausers[slot]);
	for (uint32_t i = 0; i < frames->count; i++) {
		const struct pause_frame *frame = dec_spool_read(frames, i);
		uint32_t slot = find_pauser(pausers, frame);

		if (slot != DEC_NONE)
			add_to_runs(&congestion->pause_runs, pausers[slot], slot, frame);
	}
	for (uint32_t slot = 0; slot < PAUSER_SLOTS; slot++)
		free(pausers[slot]);
	free(pausers);
	dec_spool_free(frames);
}

struct dec_pause_run dec_pause_run_get(struct dec_congestion *congestion, uint32_t index)
{
	return *(const struct dec_pause_run *)dec_spool_read(&congestion->pause_runs, index);
}

/* Frames that would leave gaps even on a link of 1 Gb/s do not prove one long pause. */
static bool is_storm(const struct dec_pause_run *run)
{
	return run->end_ns - run->start_ns >= STORM_NS && run->frames >= STORM_FRAMES &&
	       dec_pause_max_gbps(run) >= 1;
}

static void count_harmless(struct dec_congestion *congestion, const struct dec_pause_run *run)
{
	const struct dec_pause_run *longest = &congestion->longest_harmless;

	if (!congestion->harmless_runs++ ||
	    run->end_ns - run->start_ns > longest->end_ns - longest->start_ns)
		congestion->longest_harmless = *run;
}

/* A run that is a problem. */
struct harmful_run {
	uint32_t pauser, index;
};

static int by_pauser_and_index(const void *a, const void *b)
{
	const struct harmful_run *first = a, *second = b;
	int order = dec_compare(first->pauser, second->pauser);

	return order ? order : dec_compare(first->index, second->index);
}

static void add_run_to_finding(struct dec_congestion *congestion, struct dec_finding *finding,
			       const struct dec_pause_run *run)
{
	const struct dec_stall *stalls = congestion->pause_stalls.items;

	finding->end_ns = dec_max_ns(finding->end_ns, run->end_ns);
	finding->pause.runs++;
	finding->pause.frames += run->frames;
	finding->pause.paused_ns += run->end_ns - run->start_ns;
	for (uint32_t i = run->first_stall; i < run->first_stall + run->stalls; i++)
		dec_member_add(congestion, &(struct dec_member){ stalls[i].connection, DEC_NONE,
								 stalls[i].side });
}

/* Make one finding of the first runs of the @count at @harmful. Returns how many it covers. */
static uint32_t add_finding(struct dec_congestion *congestion, const struct harmful_run *harmful,
			    uint32_t count)
{
	struct dec_pause_run run = dec_pause_run_get(congestion, harmful->index);
	struct dec_finding finding = { DEC_PROBLEM_PAUSE, run.start_ns, run.end_ns,
				       .pause = { .first_run = harmful->index } };

	for (uint32_t i = 0; i < count && harmful[i].pauser == harmful->pauser; i++) {
		run = dec_pause_run_get(congestion, harmful[i].index);
		if (run.start_ns - finding.end_ns >= DEC_EPISODE_GAP_NS)
			break;
		add_run_to_finding(congestion, &finding, &run);
	}
	dec_finding_add(congestion, &finding);
	return finding.pause.runs;
}

void dec_pauses_judge(struct dec_congestion *congestion)
{
	struct dec_list list = { 0 };

	for (uint32_t i = 0; i < congestion->pause_runs.count; i++) {
		struct dec_pause_run run = dec_pause_run_get(congestion, i);
		struct harmful_run harmful = { run.pauser, i };

		if (run.stalls || is_storm(&run))
			dec_list_append(&list, &harmful, sizeof(harmful), &congestion->overflowed);
		else
			count_harmless(congestion, &run);
	}
	dec_list_sort(&list, sizeof(struct harmful_run), by_pauser_and_index);
	for (uint32_t i = 0; i < list.count;)
		i += add_finding(congestion, (struct harmful_run *)list.items + i, list.count - i);
	free(list.items);
}
