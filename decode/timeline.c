#include "decode/timeline.h"

#include <inttypes.h>

#include "decode/problem.h"

/* A folded story keeps its opening and its ending, and the first problems with their operations. */
enum {
	UNFOLDED_EVENTS = 60,
	OPENING_EVENTS = 20,
	ENDING_EVENTS = 8,
	SHOWN_PROBLEMS = 8,
	SHOWN_ERRORS = 16,
};

struct timeline {
	FILE *out;
	struct dec_story *story;
	int frame_columns, number_columns;
	uint64_t events, told;
	uint32_t next_problem;
	int problems_left, errors_left, blamed_left;
	bool has_folded;
	struct {
		uint64_t operations, talks, problems;
	} folded;
};

static void end_fold(struct timeline *timeline)
{
	const uint64_t counts[] = { timeline->folded.operations, timeline->folded.talks,
				    timeline->folded.problems };
	const char *const nouns[] = { "operation", "CM message", "problem" };
	struct dec_words words;

	words.len_bytes = 0;
	for (size_t i = 0; i < SN_ARRAY_SIZE(counts); i++)
		if (counts[i])
			dec_append(&words, "%s%s", words.len_bytes ? ", " : "",
				   dec_count(counts[i], nouns[i]).text);
	if (!words.len_bytes)
		return;
	fprintf(timeline->out, "%12s  %s\n", "...", words.text);
	timeline->folded.operations = timeline->folded.talks = timeline->folded.problems = 0;
	timeline->has_folded = true;
}

static void put_line(struct timeline *timeline, const struct dec_seen *seen, const char *text)
{
	char number[16] = "";

	end_fold(timeline);
	if (seen->connection)
		snprintf(number, sizeof(number), "#%u", seen->connection->number);
	fprintf(timeline->out, "%12.6f  %*" PRIu64 "  %*s %s %s\n",
		(double)seen->record.time_ns / SN_SECOND_NS, timeline->frame_columns,
		seen->record.frame, timeline->number_columns, number,
		!seen->connection ? "  "
		: seen->side	  ? "<-"
				  : "->",
		text);
}

/* Whether the next event is shown. One that stands out may spend from @allowance. */
static bool shows(struct timeline *timeline, int *allowance)
{
	uint64_t nth = timeline->told++;

	if (timeline->story->options->all || timeline->events <= UNFOLDED_EVENTS)
		return true;
	if (allowance && *allowance)
		return (*allowance)--;
	return nth < OPENING_EVENTS || nth >= timeline->events - ENDING_EVENTS;
}

static void tell_operation(struct timeline *timeline, const struct dec_seen *seen)
{
	if (!shows(timeline, seen->record.deed.blamed ? &timeline->blamed_left : NULL)) {
		timeline->folded.operations++;
		return;
	}

	struct dec_words words = { 0 };
	struct dec_tale tale;

	dec_tale_load(&tale, timeline->story, seen);
	dec_describe_operation(&words, &tale);
	put_line(timeline, seen, words.text);
}

static void tell_talk(struct timeline *timeline, const struct dec_seen *seen)
{
	struct dec_words words = { 0 };

	if (!shows(timeline, NULL)) {
		timeline->folded.talks++;
		return;
	}
	dec_describe_talk(&words, timeline->story, seen);
	put_line(timeline, seen, words.text);
}

static void tell_packet(struct timeline *timeline, const struct dec_seen *seen)
{
	struct dec_words words = { 0 };

	dec_append(&words, "    %-23s ", dec_opcode_name(seen).text);
	dec_describe_packet(&words, seen);
	put_line(timeline, seen, words.text);
}

static void tell_problems(struct timeline *timeline, const struct dec_seen *seen)
{
	struct dec_story *story = timeline->story;

	for (; timeline->next_problem < story->problems.count; timeline->next_problem++) {
		struct dec_problem problem = dec_problem_get(story, timeline->next_problem);

		if (problem.packet != seen->index)
			return;
		if (!shows(timeline, dec_problem_is_error(&problem) ? &timeline->errors_left
								    : &timeline->problems_left)) {
			timeline->folded.problems++;
			continue;
		}

		struct dec_words words = { 0 };

		dec_append(&words, "! %s: ", dec_problem_title(problem.kind));
		dec_describe_problem(&words, story, &problem);
		put_line(timeline, seen, words.text);
	}
}

void dec_put_timeline(FILE *out, struct dec_story *story)
{
	struct timeline timeline = {
		.out = out,
		.story = story,
		.frame_columns = snprintf(NULL, 0, "%5" PRIu64, story->census.frames),
		.number_columns = snprintf(NULL, 0, "#%u", story->connection_count),
		.events = story->census.operations + story->census.talks + story->problems.count,
		.problems_left = SHOWN_PROBLEMS,
		.errors_left = SHOWN_ERRORS,
		.blamed_left = SHOWN_PROBLEMS,
	};

	if (!timeline.events && !story->options->packets)
		return;
	fprintf(out, "\nStory\n%12s  %*s\n", "seconds", timeline.frame_columns, "frame");
	dec_story_for_each(seen, story) {
		if (seen.record.deed.outcome)
			tell_operation(&timeline, &seen);
		if (seen.record.talk != DEC_NONE)
			tell_talk(&timeline, &seen);
		if (story->options->packets)
			tell_packet(&timeline, &seen);
		tell_problems(&timeline, &seen);
	}
	end_fold(&timeline);
	if (timeline.has_folded)
		fputs("\n--all shows every event, and --qp or --connection one connection's.\n",
		      out);
}
