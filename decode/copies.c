#include "decode/copies.h"

#include <stdlib.h>
#include <string.h>

#include "decode/sightings.h"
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
};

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

static uint32_t right_icrc(const struct dec_sighting *sighting)
{
	return sighting->record.icrc_verdict == SN_ICRC_RIGHT ? sighting->record.icrc : 0;
}

struct search {
	uint64_t hash;
	uint32_t icrc;
	uint32_t number; /* of the sending to look at next */
	int steps;
};

static struct search begin_search(const struct dec_copies *copies, uint64_t hash,
				  const struct dec_sighting *sighting)
{
	return (struct search){ hash, right_icrc(sighting), copies->buckets[hash % BUCKETS], 0 };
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
				       const struct dec_sighting *sighting)
{
	struct dec_sending *sending = &copies->recent[++copies->count % RECENT];

	*sending = (struct dec_sending){ .hash = hash,
					 .time_ns = sighting->record.time_ns,
					 .last_ns = sighting->record.time_ns,
					 .older = copies->buckets[hash % BUCKETS],
					 .packet = DEC_NONE,
					 .icrc = right_icrc(sighting),
					 .label = sighting->label,
					 .places = { sighting->place },
					 .sightings = 1,
					 .first_point = sighting->record.point,
					 .last_point = sighting->record.point };
	copies->buckets[hash % BUCKETS] = copies->count;
	return sending;
}

/* ---- The survey ---- */

static void count_first_repeat(struct dec_repeat_counts *counts, const struct dec_sending *sending,
			       int64_t age_ns)
{
	counts->lags[63 - __builtin_clzll(age_ns | 1)]++;
	if (!sending->ack_number || age_ns > DEC_DISORDER_NS)
		return;
	if (!counts->repeated_acks++ || sending->ack_number < counts->first_repeated_ack)
		counts->first_repeated_ack = sending->ack_number;
	counts->last_repeated_ack = sn_max(counts->last_repeated_ack, sending->ack_number);
}

static void count_repeat(struct dec_repeat_counts *counts, struct dec_sending *sending,
			 int64_t age_ns)
{
	if (sending->sightings > DEC_MAX_MULTIPLICITY)
		return;
	if (sending->sightings == 1)
		count_first_repeat(counts, sending, age_ns);
	if (sending->sightings < DEC_MAX_MULTIPLICITY && age_ns < QUICK_NS &&
	    sending->naks == counts->naks)
		counts->quickly_repeated[sending->sightings]++;
	counts->repeated[sending->sightings++]++;
}

void dec_copies_survey(struct dec_copies *copies, const struct dec_sighting *sighting,
		       const struct dec_packet *packet)
{
	struct dec_path *path = sighting->path;
	uint64_t hash = sighting->hash + sighting->place;
	struct search search = begin_search(copies, hash, sighting);
	struct dec_sending *sending = next_alike(copies, &search);
	int64_t age_ns = sending ? llabs(sighting->record.time_ns - sending->time_ns) : INT64_MAX;
	bool nak = packet->flags & SN_HAS_AETH && packet->parsed.syndrome >= SN_AETH_RNR;

	if (!path->sightings++ || packet->record.ip_id < path->min_ip_id)
		path->min_ip_id = packet->record.ip_id;
	path->max_ip_id = sn_max(path->max_ip_id, packet->record.ip_id);
	path->zero_ip_ids += !packet->record.ip_id;
	path->damaged_sightings += packet->record.icrc_verdict == SN_ICRC_WRONG;
	path->counts.runs += age_ns < SAME_FIELDS_NS && !path->counts.last_was_repeat;
	path->counts.last_was_repeat = age_ns < SAME_FIELDS_NS;
	if (path->counts.last_was_repeat) {
		count_repeat(&path->counts, sending, age_ns);
		return;
	}
	if (nak) {
		path->counts.naks++;
		dec_path_back(copies->analysis, path)->counts.naks++;
	}
	path->counts.repeated[0]++;
	sending = add_sending(copies, hash, sighting);
	sending->naks = path->counts.naks;
	if (packet->parsed.opcode == SN_OP_ACK && !nak)
		sending->ack_number = ++path->counts.acks;
}

/* ---- What the survey shows ---- */

/* An IP ID that is constant, or that starts at 0 in each batch, does not identify a sending. */
static bool counts_ip_ids(const struct dec_path *path)
{
	return path->min_ip_id != path->max_ip_id &&
	       (path->min_ip_id || path->max_ip_id >= MAX_BATCH_IP_ID);
}

static int64_t usual_lag_ns(const struct dec_repeat_counts *counts)
{
	int usual = 0;

	for (int lag = 1; lag < DEC_LAG_CLASSES; lag++)
		if (counts->lags[lag] > counts->lags[usual])
			usual = lag;
	return INT64_C(1) << usual;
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

static bool both_directions_repeat(const struct dec_repeat_counts *out,
				   const struct dec_repeat_counts *back, int times)
{
	uint64_t repeated = (uint64_t)out->repeated[times - 1] + back->repeated[times - 1];

	if (usual_lag_ns(out) > DEC_DISORDER_NS &&
	    (repeated < SLOW_PATTERN_PACKETS || !back->repeated[0]))
		return false;
	/* A single run of repeats that leaves out some packets may be a requester going back. */
	if (out->runs < 2 && back->runs < 2 && out->repeated_acks + back->repeated_acks < 2 &&
	    repeated < (uint64_t)out->repeated[0] + back->repeated[0])
		return false;
	return repeated >= PATTERN_PACKETS && most_repeat_alike(out, times) &&
	       most_repeat_alike(back, times);
}

/*
 * A responder repeats only its latest ACK, and only when a request is resent. If it seems to repeat
 * one ACK after another, two captures overlap during that time.
 */
static bool acks_repeat(const struct dec_repeat_counts *counts)
{
	return counts->repeated_acks >= PATTERN_PACKETS &&
	       counts->repeated_acks > (counts->last_repeated_ack - counts->first_repeated_ack) / 2;
}

static void decide_multiplicity(struct dec_analysis *analysis, struct dec_path *path)
{
	const struct dec_repeat_counts *out = &path->counts;
	const struct dec_repeat_counts *back = &dec_path_back(analysis, path)->counts;

	path->usual_lag_ns = usual_lag_ns(out);
	path->multiplicity = acks_repeat(out) || acks_repeat(back) ? 2 : 1;
	for (int times = 2; times <= DEC_MAX_MULTIPLICITY; times++)
		if (nearly_all_repeat(out, back, times) || both_directions_repeat(out, back, times))
			path->multiplicity = times;
}

/* ---- Matching ---- */

static int sightings_at(const struct dec_sending *sending, uint16_t place)
{
	int count = 0;

	for (size_t i = 0; i < sn_min(sending->sightings, DEC_SENDING_PLACES); i++)
		count += sending->places[i] == place;
	return count;
}

static bool is_usual_lag(const struct dec_path *path, int64_t age_ns)
{
	if (path->usual_lag_ns < QUICK_NS / 2)
		return age_ns < 2 * QUICK_NS;
	return age_ns >= path->usual_lag_ns / 2 && age_ns < 4 * path->usual_lag_ns;
}

static bool is_copy_of(const struct dec_sending *sending, const struct dec_sighting *sighting,
		       const struct dec_path *whole_path)
{
	const struct dec_path *path = sighting->path;
	int64_t age_ns = llabs(sighting->record.time_ns - sending->time_ns);
	int sightings_here = sightings_at(sending, sighting->place);

	/* A counter passes 0 too, but a host may also have a device that always sends 0. */
	if (counts_ip_ids(path) &&
	    (sighting->record.ip_id || path->zero_ip_ids <= path->sightings / MAX_BATCH_IP_ID))
		return age_ns < SAME_IP_ID_NS;
	if (sightings_here)
		return sightings_here < path->multiplicity && is_usual_lag(path, age_ns);
	/* A packet cannot reach an earlier point long after a later one. */
	if (age_ns > QUICK_NS && whole_path->passages &&
	    dec_path_passes_before(whole_path, sighting->record.point, sending->first_point))
		return false;
	return age_ns < SAME_FIELDS_NS;
}

struct dec_sending *dec_copies_match(struct dec_copies *copies, const struct dec_sighting *sighting,
				     const struct dec_path *whole_path, uint32_t *original)
{
	struct search search = begin_search(copies, sighting->hash, sighting);

	if (!sighting->path->multiplicity)
		decide_multiplicity(copies->analysis, sighting->path);
	*original = DEC_NONE;
	for (struct dec_sending *sending; (sending = next_alike(copies, &search));) {
		if (dec_labels_are_apart(copies->analysis, &whole_path->key.src,
					 &whole_path->key.dst, sending->label, sighting->label))
			continue;
		if (is_copy_of(sending, sighting, whole_path)) {
			if (sending->sightings < DEC_SENDING_PLACES)
				sending->places[sending->sightings] = sighting->place;
			sending->sightings += sending->sightings < UINT8_MAX;
			return sending;
		}
		if (*original == DEC_NONE)
			*original = sending->packet;
	}
	return add_sending(copies, sighting->hash, sighting);
}
