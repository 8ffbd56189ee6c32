#include "decode/copies.h"

#include <stdlib.h>
#include <string.h>

#include "decode/tap_records.h"
#include "decode/tenants.h"

enum {
	RECENT = 1 << 17,
	BUCKETS = 2 * RECENT,
	MAX_SEARCH_STEPS = 32,
	/* softnic's IP ID is a packet's place in its GSO batch, which is below this number. */
	MAX_BATCH_IP_ID = 128,
	/* So many packets must be repeated to show a pattern, and more if they are far apart. */
	PATTERN_PACKETS = 8,
	SLOW_PATTERN_PACKETS = 64,
	NEIGHBOUR_DISTANCE = 2,
};

#define INSTANT_NS (5 * (int64_t)SN_US_NS)
#define QUICK_NS ((int64_t)SN_MS_NS)
#define SAME_FIELDS_NS ((int64_t)SN_SECOND_NS)
#define SAME_IP_ID_NS (10 * SAME_FIELDS_NS)

void dec_copies_init(struct dec_copies *copies, struct dec_analysis *analysis)
{
	*copies = (struct dec_copies){ .analysis = analysis,
				       .recent = dec_alloc(RECENT, sizeof(*copies->recent)),
				       .buckets = dec_alloc(BUCKETS, sizeof(*copies->buckets)) };
}

void dec_copies_free(struct dec_copies *copies)
{
	free(copies->recent);
	free(copies->buckets);
}

void dec_copies_end_survey(struct dec_copies *copies)
{
	dec_copies_free(copies);
	dec_copies_init(copies, copies->analysis);
}

static uint32_t right_icrc(const struct dec_tap_record *tap_record)
{
	return tap_record->record.icrc_verdict == SN_ICRC_RIGHT ? tap_record->record.icrc : 0;
}

struct search {
	uint64_t hash;
	uint32_t icrc;
	uint32_t number; /* of the sending to look at next */
	int steps;
};

static struct search begin_search(const struct dec_copies *copies, uint64_t hash,
				  const struct dec_tap_record *tap_record)
{
	return (struct search){ hash, right_icrc(tap_record), copies->buckets[hash % BUCKETS], 0 };
}

/* Return the next older sending that has the same invariant fields, or NULL. */
static struct dec_sending *next_alike(const struct dec_copies *copies, struct search *search)
{
	while (search->number && copies->count - search->number < RECENT &&
	       search->steps++ < MAX_SEARCH_STEPS) {
		struct dec_sending *sending = &copies->recent[search->number % RECENT];

		search->number = sending->older;
		if (sending->hash == search->hash &&
		    (sending->icrc == search->icrc || !sending->icrc || !search->icrc))
			return sending;
	}
	return NULL;
}

static struct dec_sending *add_sending(struct dec_copies *copies, uint64_t hash,
				       const struct dec_tap_record *tap_record)
{
	struct dec_sending *sending = &copies->recent[++copies->count % RECENT];

	*sending = (struct dec_sending){ .hash = hash,
					 .time_ns = tap_record->record.time_ns,
					 .last_ns = tap_record->record.time_ns,
					 .older = copies->buckets[hash % BUCKETS],
					 .packet = DEC_NONE,
					 .icrc = right_icrc(tap_record),
					 .label = tap_record->label,
					 .places = { tap_record->place },
					 .tap_records = 1,
					 .first_point = tap_record->record.point,
					 .last_point = tap_record->record.point };
	copies->buckets[hash % BUCKETS] = copies->count;
	return sending;
}

/* ---- The survey ---- */

static int lag_class(int64_t age_ns)
{
	return 63 - __builtin_clzll(age_ns | 1);
}

static void add_to_range(struct dec_repeated_range *range, uint32_t number)
{
	range->neighbours += range->count && number - range->last - 1 < NEIGHBOUR_DISTANCE;
	if (!range->count++ || number < range->first)
		range->first = number;
	range->last = sn_max(range->last, number);
}

static void count_first_repeat(struct dec_repeat_counts *counts, const struct dec_sending *sending,
			       int64_t age_ns)
{
	counts->lags[lag_class(age_ns)]++;
	if (sending->ack_number && age_ns < DEC_DISORDER_NS)
		add_to_range(&counts->repeated_acks, sending->ack_number);
}

static void count_by_spacing(struct dec_repeat_counts *counts, struct dec_sending *sending,
			     int64_t time_ns, bool is_request)
{
	int64_t spacing_ns = llabs(time_ns - sending->last_ns);

	sending->last_ns = time_ns;
	if (spacing_ns < DEC_DUPLICATE_NS || spacing_ns > DEC_DISORDER_NS)
		return;
	if (sending->was_slowly_repeated) {
		counts->further_slow_repeats++;
		return;
	}
	sending->was_slowly_repeated = true;
	counts->slow_requests += is_request;
	counts->slow_lags[lag_class(spacing_ns)]++;
	add_to_range(&counts->slowly_repeated, sending->number);
}

static void count_repeat(struct dec_repeat_counts *counts, struct dec_sending *sending,
			 int64_t age_ns)
{
	if (sending->tap_records > DEC_MAX_MULTIPLICITY)
		return;
	if (sending->tap_records == 1)
		count_first_repeat(counts, sending, age_ns);
	if (sending->tap_records < DEC_MAX_MULTIPLICITY && age_ns < QUICK_NS &&
	    sending->naks == counts->naks)
		counts->quickly_repeated[sending->tap_records]++;
	counts->repeated[sending->tap_records++]++;
}

uint32_t dec_copies_survey(struct dec_copies *copies, const struct dec_tap_record *tap_record,
			   uint32_t index, const struct dec_packet *packet)
{
	struct dec_path *path = tap_record->path;
	uint64_t hash = tap_record->hash + tap_record->place;
	struct search search = begin_search(copies, hash, tap_record);
	struct dec_sending *sending = next_alike(copies, &search);
	int64_t age_ns = sending ? llabs(tap_record->record.time_ns - sending->time_ns) : INT64_MAX;
	bool nak = packet->flags & SN_HAS_AETH && packet->parsed.syndrome >= SN_AETH_RNR;
	uint32_t identical = sending ? sending->packet : DEC_NONE;

	path->has_several_places |= path->tap_records && path->place != tap_record->place;
	path->place = tap_record->place;
	if (!path->tap_records++ || packet->record.ip_id < path->min_ip_id)
		path->min_ip_id = packet->record.ip_id;
	path->max_ip_id = sn_max(path->max_ip_id, packet->record.ip_id);
	path->zero_ip_ids += !packet->record.ip_id;
	path->damaged_tap_records += packet->record.icrc_verdict == SN_ICRC_WRONG;
	path->counts.runs += age_ns < SAME_FIELDS_NS && !path->counts.last_was_repeat;
	path->counts.last_was_repeat = age_ns < SAME_FIELDS_NS;
	if (path->counts.last_was_repeat) {
		count_repeat(&path->counts, sending, age_ns);
		/* A responder may rightly send one ACK or CNP many times in a row. */
		path->counts.instant_repeats += age_ns < INSTANT_NS &&
						packet->parsed.opcode != SN_OP_ACK &&
						packet->parsed.opcode != SN_OP_CNP;
		count_by_spacing(&path->counts, sending, tap_record->record.time_ns,
				 !(packet->flags & SN_IS_RESPONSE) &&
					 packet->parsed.opcode != SN_OP_CNP);
		return identical;
	}
	if (nak) {
		path->counts.naks++;
		dec_path_back(copies->analysis, path)->counts.naks++;
	}
	sending = add_sending(copies, hash, tap_record);
	sending->packet = index;
	sending->number = ++path->counts.repeated[0];
	sending->naks = path->counts.naks;
	if (packet->parsed.opcode == SN_OP_ACK && !nak)
		sending->ack_number = ++path->counts.acks;
	return identical;
}

/* ---- What the survey shows ---- */

/* An IP ID that is constant, or that starts at 0 in each batch, does not identify a sending. */
static bool counts_ip_ids(const struct dec_path *path)
{
	return path->min_ip_id != path->max_ip_id &&
	       (path->min_ip_id || path->max_ip_id >= MAX_BATCH_IP_ID);
}

static int usual_class(const uint32_t *lags)
{
	int usual = 0;

	for (int lag = 1; lag < DEC_LAG_CLASSES; lag++)
		if (lags[lag] > lags[usual])
			usual = lag;
	return usual;
}

static int64_t usual_lag_ns(const struct dec_repeat_counts *counts)
{
	return INT64_C(1) << usual_class(counts->lags);
}

/* Return whether 80% of the packets show @times times within 1 ms. One packet is no evidence. */
static bool nearly_all_repeat(const struct dec_repeat_counts *out,
			      const struct dec_repeat_counts *back, int times)
{
	uint64_t packets = (uint64_t)out->repeated[0] + back->repeated[0];

	return packets > 1 && 5 * ((uint64_t)out->quickly_repeated[times - 1] +
				   back->quickly_repeated[times - 1]) >=
				      4 * packets;
}

/* Resending repeats some packets once and others often. Merged captures repeat all alike. */
static bool most_repeat_alike(const struct dec_repeat_counts *counts, int times)
{
	return counts->repeated[times - 1] >= (counts->repeated[0] + 1) / 2 &&
	       counts->repeated[times] <= counts->repeated[times - 1] / 4;
}

/* A single run of repeats that leaves out some packets may be a requester that goes back. */
static bool may_be_one_resending(const struct dec_repeat_counts *out,
				 const struct dec_repeat_counts *back)
{
	return out->runs < 2 && back->runs < 2 &&
	       out->repeated_acks.count + back->repeated_acks.count < 2 &&
	       (out->repeated[1] < out->repeated[0] || back->repeated[1] < back->repeated[0]);
}

/*
 * On loopback one path holds both directions, and its requests outnumber its ACKs. If it has NAKs
 * and few of its ACKs repeat, then only the requests' direction repeats.
 */
static bool repeats_only_requests(const struct dec_repeat_counts *out,
				  const struct dec_repeat_counts *back)
{
	return out == back && out->naks && usual_lag_ns(out) < DEC_DISORDER_NS &&
	       2 * (uint64_t)out->repeated_acks.count < out->acks;
}

static bool both_directions_repeat(const struct dec_repeat_counts *out,
				   const struct dec_repeat_counts *back, int times)
{
	uint64_t repeated = (uint64_t)out->repeated[times - 1] + back->repeated[times - 1];

	if (usual_lag_ns(out) > DEC_DISORDER_NS &&
	    (repeated < SLOW_PATTERN_PACKETS || !back->repeated[0]))
		return false;
	if (repeats_only_requests(out, back))
		return false;
	return repeated >= PATTERN_PACKETS && !may_be_one_resending(out, back) &&
	       most_repeat_alike(out, times) && most_repeat_alike(back, times);
}

/* Return whether over half of the packets from the first to the last of @range are repeated. */
static bool is_dense(const struct dec_repeated_range *range)
{
	return range->count > (range->last - range->first) / 2;
}

/*
 * A responder repeats only its latest ACK, and only when a request is resent. If it seems to repeat
 * one ACK after another, two captures overlap during that time.
 */
static bool acks_repeat(const struct dec_repeat_counts *counts)
{
	const struct dec_repeated_range *acks = &counts->repeated_acks;

	return acks->neighbours >= PATTERN_PACKETS / 2 && acks->neighbours > acks->count / 2;
}

/* Return whether packets come again just once, and nearly all after the same time. */
static bool has_steady_lag(const struct dec_repeat_counts *counts)
{
	uint32_t count = counts->slowly_repeated.count;
	int usual = usual_class(counts->slow_lags);

	return count >= PATTERN_PACKETS / 2 && counts->further_slow_repeats <= count / 4 &&
	       counts->slow_lags[usual] +
			       sn_max(counts->slow_lags[usual - 1], counts->slow_lags[usual + 1]) >=
		       count - count / 8;
}

/* Return whether the slow repeats of two hosts are those of a capture with another clock. */
static bool has_second_clock(const struct dec_repeat_counts *out,
			     const struct dec_repeat_counts *back)
{
	if (!has_steady_lag(out) || !has_steady_lag(back))
		return false;
	return acks_repeat(out) || acks_repeat(back) ||
	       (is_dense(&out->slowly_repeated) && is_dense(&back->slowly_repeated) &&
		!may_be_one_resending(out, back) && !repeats_only_requests(out, back));
}

/*
 * Return whether both hosts repeat requests after the same steady time, with no NAK. Two captures
 * that overlap in part look like that, and so do two hosts whose timers expire together.
 */
static bool may_have_second_clock(const struct dec_repeat_counts *out,
				  const struct dec_repeat_counts *back)
{
	/* On loopback, a path is its own way back. */
	return out != back && has_steady_lag(out) && has_steady_lag(back) && !out->naks &&
	       !back->naks &&
	       sn_min(out->slow_requests, back->slow_requests) >= PATTERN_PACKETS / 2 &&
	       abs(usual_class(out->slow_lags) - usual_class(back->slow_lags)) <= 1;
}

static void decide_multiplicity(struct dec_analysis *analysis, struct dec_path *path)
{
	const struct dec_repeat_counts *out = &path->counts;
	const struct dec_repeat_counts *back = &dec_path_back(analysis, path)->counts;

	path->usual_lag_ns = usual_lag_ns(out);
	path->clock_is_doubtful = !has_second_clock(out, back) && may_have_second_clock(out, back);
	if (has_second_clock(out, back) || path->clock_is_doubtful)
		path->clock_lag_ns = INT64_C(1) << usual_class(out->slow_lags);
	path->multiplicity = acks_repeat(out) || acks_repeat(back) ? 2 : 1;
	for (int times = 2; times <= DEC_MAX_MULTIPLICITY; times++)
		if (nearly_all_repeat(out, back, times) || both_directions_repeat(out, back, times))
			path->multiplicity = times;
}

/* ---- Matching ---- */

static int tap_records_at(const struct dec_sending *sending, uint16_t place)
{
	int count = 0;

	for (size_t i = 0; i < sn_min(sending->tap_records, DEC_SENDING_PLACES); i++)
		count += sending->places[i] == place;
	return count;
}

static bool is_about(int64_t age_ns, int64_t lag_ns)
{
	return age_ns >= lag_ns / 2 && age_ns < 4 * lag_ns;
}

static bool is_usual_lag(const struct dec_path *path, int64_t age_ns)
{
	return path->usual_lag_ns < QUICK_NS / 2 ? age_ns < 2 * QUICK_NS
						 : is_about(age_ns, path->usual_lag_ns);
}

static bool is_copy_of(const struct dec_sending *sending, const struct dec_tap_record *tap_record,
		       const struct dec_path *whole_path)
{
	const struct dec_path *path = tap_record->path;
	int64_t age_ns = llabs(tap_record->record.time_ns - sending->time_ns);
	int tap_records_here = tap_records_at(sending, tap_record->place);

	/* A counter passes 0 too, but a host may also have a device that always sends 0. */
	if (counts_ip_ids(path) &&
	    (tap_record->record.ip_id || path->zero_ip_ids <= path->tap_records / MAX_BATCH_IP_ID))
		return age_ns < SAME_IP_ID_NS;
	if (tap_records_here)
		return is_about(age_ns, path->clock_lag_ns) ||
		       (tap_records_here < path->multiplicity && is_usual_lag(path, age_ns));
	/* A packet cannot reach an earlier point long after a later one. */
	if (age_ns > QUICK_NS && whole_path->passages &&
	    dec_path_passes_before(whole_path, tap_record->record.point, sending->first_point))
		return false;
	return age_ns < SAME_FIELDS_NS;
}

static bool is_doubtful_copy(const struct dec_sending *sending,
			     const struct dec_tap_record *tap_record)
{
	const struct dec_path *path = tap_record->path;

	return path->clock_is_doubtful && !counts_ip_ids(path) &&
	       tap_records_at(sending, tap_record->place) &&
	       is_about(llabs(tap_record->record.time_ns - sending->time_ns), path->clock_lag_ns);
}

struct dec_sending *dec_copies_match(struct dec_copies *copies,
				     const struct dec_tap_record *tap_record,
				     const struct dec_path *whole_path, uint32_t *original)
{
	*original = DEC_NONE;
	/* This saves the cache misses of a search for nearly every packet of an ordinary capture.
	 */
	if (copies->analysis->point_count == 1 && !tap_record->path->has_several_places &&
	    !tap_record->has_identical) {
		copies->unique.tap_records = 1;
		return &copies->unique;
	}
	if (!tap_record->path->multiplicity)
		decide_multiplicity(copies->analysis, tap_record->path);

	struct search search = begin_search(copies, tap_record->hash, tap_record);

	for (struct dec_sending *sending; (sending = next_alike(copies, &search));) {
		if (dec_labels_are_apart(copies->analysis, &whole_path->key.src,
					 &whole_path->key.dst, sending->label, tap_record->label))
			continue;
		if (is_copy_of(sending, tap_record, whole_path)) {
			copies->analysis->counts.doubtful_copies +=
				is_doubtful_copy(sending, tap_record);
			if (sending->tap_records < DEC_SENDING_PLACES)
				sending->places[sending->tap_records] = tap_record->place;
			sending->tap_records += sending->tap_records < UINT8_MAX;
			return sending;
		}
		if (*original == DEC_NONE)
			*original = sending->packet;
	}
	return add_sending(copies, tap_record->hash, tap_record);
}
