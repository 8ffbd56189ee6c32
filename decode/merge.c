/* Merges the tap records of all capture points into one record for each sending. */
#include <netinet/ip.h>
#include <stdlib.h>

#include "decode/congestion.h"
#include "decode/flows.h"
#include "decode/points.h"
#include "decode/progress.h"
#include "decode/tap_records.h"

/* The next tap record of each point, with its time corrected. */
struct heads {
	struct dec_tap_record tap_records[DEC_MAX_POINTS];
	uint32_t points; /* a bit for each point that has one */
};

static void load_head(struct dec_tap_records *tap_records, struct heads *heads, uint32_t point,
		      uint32_t index)
{
	struct dec_tap_record *head = &heads->tap_records[point];

	heads->points &= ~(1U << point);
	if (index == DEC_NONE)
		return;
	heads->points |= 1U << point;
	*head = *(const struct dec_tap_record *)dec_spool_read(&tap_records->spool, index);
	head->record.time_ns =
		dec_point_time_ns(tap_records->analysis, point, head->record.time_ns);
}

static const struct dec_tap_record *earliest_head(const struct heads *heads)
{
	const struct dec_tap_record *earliest = NULL;

	for (uint32_t left = heads->points; left; left &= left - 1) {
		const struct dec_tap_record *head = &heads->tap_records[__builtin_ctz(left)];

		if (!earliest || head->record.time_ns < earliest->record.time_ns)
			earliest = head;
	}
	return earliest;
}

/* Return the index of the new record, or DEC_NONE if there is no room for its flow. */
static uint32_t append_record(struct dec_tap_records *tap_records,
			      const struct dec_tap_record *tap_record, uint32_t original)
{
	struct dec_analysis *analysis = tap_records->analysis;
	struct dec_packet packet = { .record = tap_record->record };
	struct sn_segment segment;
	struct sn_frame frame;

	packet.record.original = original;
	packet.record.points = 1U << packet.record.point;
	dec_packet_parse(&packet);
	dec_tap_record_unpack(tap_records, tap_record, &frame, &segment);
	if (dec_classify_packet(analysis, &packet, &segment))
		return dec_spool_append(&analysis->records, &packet.record);
	analysis->counts.untracked++;
	return DEC_NONE;
}

static void count_hop(struct dec_hop *hop, const struct dec_record *record, int64_t took_ns)
{
	if (!hop->packets++ || took_ns < hop->min_ns)
		hop->min_ns = took_ns;
	hop->total_ns += (double)took_ns;
	if (took_ns < hop->max_ns)
		return;
	hop->max_ns = took_ns;
	hop->slowest = *record;
}

/* Record that the sending of @record has reached another point. */
static void add_point(struct dec_analysis *analysis, struct dec_record *record,
		      struct dec_sending *sending, const struct dec_tap_record *tap_record)
{
	const struct dec_record *seen = &tap_record->record;
	int64_t took_ns = dec_max_ns(seen->time_ns - sending->last_ns, 0);

	/* A point at which most ICRCs are wrong says nothing about a single packet. */
	if (seen->icrc_verdict == SN_ICRC_WRONG && record->icrc_verdict == SN_ICRC_RIGHT &&
	    tap_record->path->damaged_tap_records <= tap_record->path->tap_records / 2) {
		record->icrc_verdict = SN_ICRC_WRONG;
		record->was_intact = true;
		return;
	}
	if (seen->icrc_verdict == SN_ICRC_RIGHT && record->icrc_verdict == SN_ICRC_WRONG) {
		record->icrc_verdict = SN_ICRC_RIGHT;
		record->icrc = seen->icrc;
	}
	/* A switch between the two points may have marked the packet. */
	if (IPTOS_ECN(seen->tos) == IPTOS_ECN_CE)
		record->tos |= IPTOS_ECN_CE;
	count_hop(dec_hop_between(analysis, sending->last_point, seen->point), record, took_ns);
	if (took_ns >= record->transit_ns) {
		record->slow_from = sending->last_point;
		record->slow_to = seen->point;
	}
	record->transit_ns = sn_min(record->transit_ns + took_ns, UINT32_MAX);
	record->points |= 1U << seen->point;
	sending->last_point = seen->point;
	sending->last_ns = seen->time_ns;
}

static void add_copy(struct dec_analysis *analysis, struct dec_path *path,
		     struct dec_sending *sending, const struct dec_tap_record *tap_record)
{
	uint32_t point = tap_record->record.point;
	int64_t lag_ns = llabs(tap_record->record.time_ns - sending->time_ns);

	analysis->counts.copies++;
	path->copies++;
	if (sending->packet == DEC_NONE)
		return;

	struct dec_record *record = dec_spool_modify(&analysis->records, sending->packet);

	record->has_copy = true;
	dec_dscp_compare_copy(analysis->congestion, record, &tap_record->record);
	if (record->points & 1U << point) {
		if (point == sending->first_point)
			path->max_copy_lag_ns = sn_max(path->max_copy_lag_ns, lag_ns);
		analysis->counts.local_copies++;
		path->has_local_copies = true;
		return;
	}
	path->passages[point].packets++;
	path->passages[point].later_packets++;
	path->passages[point].total_lag_ns += (double)lag_ns + 1;
	add_point(analysis, record, sending, tap_record);
}

static void merge_tap_record(struct dec_tap_records *tap_records,
			     const struct dec_tap_record *tap_record)
{
	struct dec_analysis *analysis = tap_records->analysis;
	const struct dec_path_key *key = &tap_record->path->key;
	struct dec_path *path = dec_path_get(analysis, &key->src, &key->dst, DEC_ALL_POINTS);
	uint32_t original;

	path->has_local_copies |= tap_record->path->counts.instant_repeats > 0;
	if (analysis->point_count > 1 && !path->passages)
		path->passages = dec_alloc(analysis->point_count, sizeof(*path->passages));

	struct dec_sending *sending =
		dec_copies_match(&tap_records->copies, tap_record, path, &original);

	if (sending->tap_records > 1) {
		add_copy(analysis, path, sending, tap_record);
		return;
	}
	path->sendings++;
	if (path->passages)
		path->passages[tap_record->record.point].packets++;
	sending->packet = append_record(tap_records, tap_record, original);
}

void dec_merge_tap_records(struct dec_tap_records *tap_records)
{
	struct heads heads = { 0 };
	uint32_t merged = 0;

	dec_copies_end_survey(&tap_records->copies);
	for (uint32_t point = 0; point < tap_records->analysis->point_count; point++)
		load_head(tap_records, &heads, point, tap_records->first[point]);
	for (const struct dec_tap_record *head; (head = earliest_head(&heads)); merged++) {
		dec_progress("sorting packet", merged, 100ULL * merged / tap_records->spool.count);
		if (head->path)
			merge_tap_record(tap_records, head);
		else
			dec_pauses_add(tap_records->analysis,
				       dec_spool_read(&tap_records->framings, head->framing),
				       &head->record);
		load_head(tap_records, &heads, head->record.point, head->next);
	}
}
