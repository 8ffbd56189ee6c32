#include "decode/timeline.h"

#include <inttypes.h>
#include <string.h>

#include "decode/congestion.h"
#include "decode/points.h"

/*
 * A folded timeline shows its first and last events, and the first problems with their operations.
 * It only counts the other events.
 */
enum {
	UNFOLDED_EVENTS = 60,
	OPENING_EVENTS = 20,
	ENDING_EVENTS = 8,
	SHOWN_PROBLEMS = 8,
	SHOWN_ERRORS = 16,
};

struct timeline {
	FILE *out;
	struct dec_analysis *analysis;
	int file_columns; /* or 0 if there is only one file */
	int frame_columns, number_columns;
	uint64_t events, next_event;
	uint32_t next_problem;
	int problems_left, errors_left, problem_ops_left;
	bool has_folded;
	struct {
		uint64_t operations, cm_messages, problems;
	} folded;
};

static void end_fold(struct timeline *timeline)
{
	const uint64_t counts[] = { timeline->folded.operations, timeline->folded.cm_messages,
				    timeline->folded.problems };
	const char *const nouns[] = { "operation", "CM message", "problem" };
	struct dec_strbuf buf;

	buf.len_bytes = 0;
	for (size_t i = 0; i < SN_ARRAY_SIZE(counts); i++)
		if (counts[i])
			dec_append(&buf, "%s%s", buf.len_bytes ? ", " : "",
				   dec_count(counts[i], nouns[i]).text);
	if (!buf.len_bytes)
		return;
	fprintf(timeline->out, "%12s  %s\n", "...", buf.text);
	timeline->folded.operations = timeline->folded.cm_messages = timeline->folded.problems = 0;
	timeline->has_folded = true;
}

static void put_line(struct timeline *timeline, const struct dec_packet *packet, const char *text)
{
	char number[16] = "";

	end_fold(timeline);
	if (packet->connection)
		snprintf(number, sizeof(number), "#%u", packet->connection->number);
	fprintf(timeline->out, "%12.6f  ", (double)packet->record.time_ns / SN_SECOND_NS);
	if (timeline->file_columns)
		fprintf(timeline->out, "%-*s", timeline->file_columns,
			dec_file_name(timeline->analysis,
				      timeline->analysis->points[packet->record.point].file)
				.text);
	fprintf(timeline->out, "%*" PRIu64 "  %*s %s %s\n", timeline->frame_columns,
		packet->record.frame, timeline->number_columns, number,
		!packet->connection ? "  "
		: packet->side	    ? "<-"
				    : "->",
		text);
}

/*
 * Return whether the next event is shown. An event that has a @quota is shown wherever it lies, and
 * takes one from the quota, until the quota is used up.
 */
static bool show_next_event(struct timeline *timeline, int *quota)
{
	uint64_t nth = timeline->next_event++;

	if (timeline->analysis->options->all || timeline->events <= UNFOLDED_EVENTS)
		return true;
	if (quota && *quota)
		return (*quota)--;
	return nth < OPENING_EVENTS || nth >= timeline->events - ENDING_EVENTS;
}

static void put_operation(struct timeline *timeline, const struct dec_packet *packet)
{
	if (!show_next_event(timeline,
			     packet->record.op.has_problem ? &timeline->problem_ops_left : NULL)) {
		timeline->folded.operations++;
		return;
	}

	struct dec_strbuf buf = { 0 };
	struct dec_operation_view view;

	dec_operation_view_load(&view, timeline->analysis, packet);
	dec_describe_operation(&buf, &view);
	put_line(timeline, packet, buf.text);
}

static void put_cm_message(struct timeline *timeline, const struct dec_packet *packet)
{
	struct dec_strbuf buf = { 0 };

	if (!show_next_event(timeline, NULL)) {
		timeline->folded.cm_messages++;
		return;
	}
	dec_describe_cm(&buf, timeline->analysis, packet);
	put_line(timeline, packet, buf.text);
}

static void put_packet(struct timeline *timeline, const struct dec_packet *packet)
{
	struct dec_strbuf buf = { 0 };

	dec_append(&buf, "    %-23s ", dec_opcode_name(packet).text);
	dec_describe_packet(&buf, packet);
	put_line(timeline, packet, buf.text);
}

static void put_problem(struct timeline *timeline, const struct dec_problem *problem)
{
	struct dec_analysis *analysis = timeline->analysis;

	if (!show_next_event(timeline, dec_problem_is_error(problem) ? &timeline->errors_left
								     : &timeline->problems_left)) {
		timeline->folded.problems++;
		return;
	}

	struct dec_strbuf buf = { 0 };
	struct dec_packet packet = { .record = dec_problem_record(analysis, problem) };

	if (problem->packet != DEC_NONE)
		dec_packet_load(analysis, problem->packet, &packet);
	dec_append(&buf, "! %s: ", dec_problem_title(problem->kind));
	dec_describe_problem(&buf, analysis, problem);
	put_line(timeline, &packet, buf.text);
}

/* Write the problems of the packets below the index @end, and the pauses that begin by @time_ns. */
static void put_problems_before(struct timeline *timeline, uint32_t end, int64_t time_ns)
{
	struct dec_analysis *analysis = timeline->analysis;

	for (; timeline->next_problem < analysis->problems.count; timeline->next_problem++) {
		struct dec_problem problem = dec_problem_get(analysis, timeline->next_problem);

		if (problem.packet == DEC_NONE ? dec_problem_time_ns(analysis, &problem) > time_ns
					       : problem.packet >= end)
			return;
		put_problem(timeline, &problem);
	}
}

static int file_columns(const struct dec_analysis *analysis)
{
	size_t longest = strlen("file");

	for (uint32_t file = 0; file < dec_file_count(analysis->options); file++)
		longest = sn_max(longest, strlen(dec_file_name(analysis, file).text));
	return analysis->options->more_path_count ? (int)longest + 1 : 0;
}

void dec_put_timeline(FILE *out, struct dec_analysis *analysis)
{
	struct timeline timeline = {
		.out = out,
		.analysis = analysis,
		.file_columns = file_columns(analysis),
		.frame_columns = snprintf(NULL, 0, "%5" PRIu64, analysis->counts.frames),
		.number_columns = snprintf(NULL, 0, "#%u", analysis->connection_count),
		.events = analysis->counts.operations + analysis->counts.cm_messages +
			  analysis->problems.count,
		.problems_left = SHOWN_PROBLEMS,
		.errors_left = SHOWN_ERRORS,
		.problem_ops_left = SHOWN_PROBLEMS,
	};

	if (analysis->options->omit_story || (!timeline.events && !analysis->options->packets))
		return;
	fprintf(out, "\nStory\n%12s  %-*s%*s\n", "seconds", timeline.file_columns,
		timeline.file_columns ? "file" : "", timeline.frame_columns, "frame");
	dec_for_each_packet(packet, analysis) {
		put_problems_before(&timeline, packet.index, packet.record.time_ns - 1);
		if (packet.record.op.outcome)
			put_operation(&timeline, &packet);
		if (packet.record.cm_index != DEC_NONE)
			put_cm_message(&timeline, &packet);
		if (analysis->options->packets)
			put_packet(&timeline, &packet);
	}
	put_problems_before(&timeline, DEC_NONE, INT64_MAX);
	end_fold(&timeline);
	if (timeline.has_folded)
		fputs("\n--all shows every event. --qp and --connection show the events of one "
		      "connection.\n",
		      out);
}
