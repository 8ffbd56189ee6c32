#include "decode/json_capture.h"

#include "decode/describe.h"
#include "decode/json_members.h"
#include "decode/native.h"
#include "decode/points.h"

static json_t *points_json(const struct dec_analysis *analysis)
{
	static const char *const clocks[] = { "own", "two_way", "one_way" };
	json_t *array = json_array();

	for (uint32_t i = 0; i < analysis->point_count; i++) {
		const struct dec_point *point = &analysis->points[i];
		json_t *object = json_object();
		struct dec_strbuf buf = { 0 };

		dec_describe_point(&buf, analysis, i);
		dec_set_text(object, "name", buf.text);
		dec_set_text(object, "file", dec_file_name(analysis, point->file).text);
		dec_set_number(object, "interface", point->interface);
		dec_set_number(object, "frames", point->frames);
		dec_set_number(object, "missed_packets", point->unseen);
		dec_set_text(object, "clock", clocks[point->clock]);
		dec_set_number(object, "clock_reference", point->reference);
		dec_set_number(object, "clock_offset_ns", dec_whole_ns(point->offset_ns));
		dec_set_if(object, "clock_error_ns", point->clock == DEC_CLOCK_TWO_WAY,
			   dec_whole_ns(point->error_ns));
		dec_set_number(object, "clock_drift_ppb", (int64_t)(point->drift * 1e9));
		json_array_append_new(array, object);
	}
	return array;
}

json_t *dec_capture_json(const struct dec_analysis *analysis)
{
	const struct dec_counts *counts = &analysis->counts;
	json_t *object = json_object(), *notes = json_array();
	struct dec_strbuf buf = { 0 };

	dec_describe_name(&buf, analysis);
	dec_set_text(object, "file", buf.text);
	dec_set_text(object, "link_type", analysis->link_name);
	dec_set_text(object, "network", dec_network_name(analysis));
	dec_set_member(object, "epoch",
		       json_sprintf("%" PRIu64 ".%09" PRIu64, analysis->epoch_ns / SN_SECOND_NS,
				    analysis->epoch_ns % SN_SECOND_NS));
	dec_set_number(object, "duration_ns", analysis->end_ns);
	dec_set_member(object, "complete",
		       json_boolean(!analysis->ends_mid_packet && !analysis->read_error[0] &&
				    !counts->untracked));
	dec_set_number(object, "frames", counts->frames);
	dec_set_number(object, "other_frames", counts->other_frames);
	dec_set_number(object, "pause_frames", counts->pauses);
	dec_set_number(object, "batches", counts->batches);
	dec_set_number(object, "copies", counts->copies);
	dec_set_number(object, "packets", counts->packets);
	dec_set_number(object, "cut_packets", counts->cut_packets);
	dec_set_number(object, "missed_packets", counts->missed);
	dec_set_number(object, "late_packets", counts->late + counts->late_on_uc);
	dec_set_number(object, "missing_uc_packets", counts->missing_on_uc);
	dec_set_number(object, "early_answers", counts->early_answers);
	dec_set_member(object, "points", points_json(analysis));
	for (int nth = 0; buf.len_bytes = 0, dec_describe_note(&buf, analysis, nth); nth++)
		if (buf.len_bytes)
			json_array_append_new(notes, json_string(buf.text));
	dec_set_member(object, "notes", notes);
	return object;
}
