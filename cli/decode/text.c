/* The story as text: a summary, and then the events in the order of time. */
#include <inttypes.h>

#include "cli/cli.h"
#include "cli/decode/problem.h"
#include "cli/decode/timeline.h"

enum {
	RATE_FROM_BYTES = 1 << 20,
	/* Without --all: */
	SHOWN_CONNECTIONS = 16,
	SHOWN_EXAMPLES = 3,
	MAX_GROUPS = 64, /* more than there are causes */
};

/* The problems of one kind and cause. */
struct group {
	const char *cause;
	uint64_t count;
	struct sn_problem examples[SHOWN_EXAMPLES];
};

static void put_wrapped(FILE *out, int indent, const char *text)
{
	sn_cli_put_wrapped(out, fprintf(out, "%*s", indent, ""), text);
}

static void put_heading(FILE *out, const struct sn_story *story)
{
	struct sn_words words = { 0 };
	uint32_t problems = story->problems.count;

	if (!story->options->nameless) {
		sn_describe_name(&words, story);
		sn_append(&words, ": ");
	}
	fprintf(out, "%s%s in %s, %s, %s\n", words.text,
		sn_count(story->census.packets, "RoCEv2 packet").text,
		sn_duration(story->last_ns - story->first_ns).text,
		sn_count(story->chosen_count, "connection").text,
		problems ? sn_count(problems, "problem").text : "no problems");
	for (int nth = 0; words.len_bytes = 0, sn_describe_note(&words, story, nth); nth++)
		if (words.len_bytes)
			put_wrapped(out, 2, words.text);
}

static void put_end(FILE *out, const struct sn_side *side)
{
	fputs(sn_addr_text(&side->addr).text, out);
	if (side->port != SN_NONE)
		fprintf(out, " port %u", side->port);
	if (side->qpn != SN_NONE)
		fprintf(out, " QP 0x%x", side->qpn);
}

static void put_work(FILE *out, int indent, const struct sn_connection *connection, int which)
{
	const struct sn_side *side = &connection->sides[which];
	int64_t duration_ns = connection->end_ns - connection->start_ns;
	struct sn_words words = { 0 };

	for (int verb = 0; verb < SN_VERB_COUNT; verb++)
		if (side->verbs[verb])
			sn_append(&words, "%s %s, ", sn_number(side->verbs[verb]).text,
				  sn_verb_name(verb));
	if (!words.len_bytes)
		return;
	fprintf(out, "%*s%s %s%s", indent, "", which ? "<-" : "->", words.text,
		sn_count(side->bytes, "byte").text);
	if (side->bytes >= RATE_FROM_BYTES && duration_ns > 0)
		fprintf(out, " at %.3g Gb/s", 8.0 * (double)side->bytes / (double)duration_ns);
	if (side->resent)
		fprintf(out, "; %s resent", sn_count(side->resent, "packet").text);
	if (side->timed)
		fprintf(out, "; latency %s", sn_duration(side->least_ns).text);
	if (side->timed > 1)
		fprintf(out, " to %s, mean %s", sn_duration(side->most_ns).text,
			sn_duration((int64_t)(side->total_ns / (double)side->timed)).text);
	fputc('\n', out);
}

static void put_connection(FILE *out, const struct sn_connection *connection)
{
	const struct sn_side *sides = connection->sides;
	int indent = fprintf(out, "  #%-2u ", connection->number);

	if (connection->transport)
		fprintf(out, "%s ", sn_transport_name(connection->transport));
	put_end(out, &sides[0]);
	fputs(!sides[1].packets ? " -> " : !sides[0].packets ? " <- " : " <-> ", out);
	put_end(out, &sides[1]);
	if (connection->mtu_bytes)
		fprintf(out, ", MTU %u", connection->mtu_bytes);
	fprintf(out, ", %s", sn_count(sides[0].packets + sides[1].packets, "packet").text);
	if (connection->cm_state)
		fprintf(out, ", %s", sn_handshake_name(connection->cm_state));
	if (connection->pairing == SN_PAIRED_BY_GUESS)
		fputs(", paired by a guess", out);
	if (connection->problems)
		fprintf(out, ", %s", sn_count(connection->problems, "problem").text);
	fputc('\n', out);
	put_work(out, indent, connection, 0);
	put_work(out, indent, connection, 1);
}

/* Where not all are shown, those with problems have the first claim. */
static void put_connections(FILE *out, const struct sn_story *story)
{
	uint32_t room = story->options->all ? SN_NONE : SHOWN_CONNECTIONS;
	uint32_t troubled = 0, hidden = 0, hidden_troubled = 0;

	for (uint32_t i = 0; i < story->chosen_count; i++)
		troubled += !!story->chosen[i]->problems;

	uint32_t left[2] = { room - sn_min(troubled, room), room };

	if (story->chosen_count)
		fputs("\nConnections\n", out);
	for (uint32_t i = 0; i < story->chosen_count; i++) {
		bool has_problems = story->chosen[i]->problems;

		if (left[has_problems]) {
			left[has_problems]--;
			put_connection(out, story->chosen[i]);
		} else {
			hidden++;
			hidden_troubled += has_problems;
		}
	}
	if (hidden)
		fprintf(out, "  ... and %s more, %s with problems\n", sn_number(hidden).text,
			hidden_troubled ? sn_number(hidden_troubled).text : "none");
}

static void put_group(FILE *out, struct sn_story *story, const struct group *group)
{
	const struct sn_problem *first = &group->examples[0];
	struct sn_words words = { 0 };
	struct sn_seen seen;

	fprintf(out, "  %s: %s", sn_problem_is_error(first) ? "error" : "warning",
		sn_problem_title(first->kind));
	if (group->count > 1)
		fprintf(out, ", %s", sn_times(group->count).text);
	fputc('\n', out);
	for (uint64_t i = 0; i < sn_min(group->count, SHOWN_EXAMPLES); i++, words.len_bytes = 0) {
		sn_story_packet(story, group->examples[i].packet, &seen);
		sn_describe_problem(&words, story, &group->examples[i]);
		fputs("      ", out);
		if (seen.connection)
			fprintf(out, "#%u, ", seen.connection->number);
		fprintf(out, "frame %" PRIu64 ": %s\n", seen.record.frame, words.text);
	}
	if (group->count > SHOWN_EXAMPLES)
		fputs("      ...\n", out);
	sn_append(&words, "Likely cause: %s", group->cause);
	put_wrapped(out, 6, words.text);
}

static void put_problems(FILE *out, struct sn_story *story)
{
	struct group groups[MAX_GROUPS] = { 0 };

	for (uint32_t i = 0; i < story->problems.count; i++) {
		struct sn_problem problem = sn_problem_get(story, i);
		const char *cause = sn_likely_cause(story, &problem);
		struct group *group = groups;

		while (group < groups + MAX_GROUPS - 1 && group->count &&
		       (group->cause != cause || group->examples[0].kind != problem.kind))
			group++;
		group->cause = cause;
		if (group->count < SHOWN_EXAMPLES)
			group->examples[group->count] = problem;
		group->count++;
	}
	if (story->problems.count)
		fputs("\nProblems\n", out);
	for (int kind = 0; kind < SN_PROBLEM_KINDS; kind++)
		for (const struct group *group = groups; group < groups + MAX_GROUPS; group++)
			if (group->count && group->examples[0].kind == kind)
				put_group(out, story, group);
}

void sn_tell_text(FILE *out, struct sn_story *story)
{
	put_heading(out, story);
	put_connections(out, story);
	put_problems(out, story);
	sn_put_timeline(out, story);
}
