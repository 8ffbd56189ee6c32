/* Writes the report as text: first a summary, and then the timeline of events. */
#include <inttypes.h>

#include "decode/congestion.h"
#include "decode/native.h"
#include "decode/percentiles.h"
#include "decode/points.h"
#include "decode/tenants.h"
#include "decode/timeline.h"
#include "decode/wrap.h"

enum {
	RATE_FROM_BYTES = 1 << 20,
	PERCENTILES_FROM_OPERATIONS = 10,
	/* These limit the summary. --all lifts the limit on connections. */
	SHOWN_CONNECTIONS = 16,
	SHOWN_EXAMPLES = 3,
	MAX_GROUPS = 64, /* This is more than the number of causes. */
};

/* The problems that have the same kind and the same likely cause. */
struct group {
	const char *cause;
	uint64_t count;
	struct dec_problem examples[SHOWN_EXAMPLES];
};

static void put_wrapped(FILE *out, int indent, const char *text)
{
	dec_put_wrapped(out, fprintf(out, "%*s", indent, ""), text);
}

static void put_heading(FILE *out, const struct dec_analysis *analysis)
{
	struct dec_strbuf buf = { 0 };
	uint32_t problems = analysis->problems.count;
	struct dec_strbuf noun = { 0 };

	dec_append(&noun, "%s packet", dec_network_name(analysis));
	if (!analysis->options->omit_name) {
		dec_describe_name(&buf, analysis);
		dec_append(&buf, ": ");
	}
	dec_append(&buf, "%s", dec_count(analysis->counts.packets, noun.text).text);
	if (analysis->counts.packets)
		dec_append(&buf, " in %s",
			   dec_duration(analysis->last_ns - analysis->first_ns).text);
	fprintf(out, "%s, %s, %s\n", buf.text,
		dec_count(analysis->selected_count, "connection").text,
		problems ? dec_count(problems, "problem").text : "no problems");
	for (int nth = 0; buf.len_bytes = 0, dec_describe_note(&buf, analysis, nth); nth++)
		if (buf.len_bytes)
			put_wrapped(out, 2, buf.text);
}

static void put_end(FILE *out, const struct dec_side *side)
{
	struct dec_strbuf buf = { 0 };

	dec_describe_side(&buf, side, side->port);
	fputs(buf.text, out);
}

static void put_side_totals(FILE *out, int indent, const struct dec_connection *connection,
			    int which)
{
	const struct dec_side *side = &connection->sides[which];
	int64_t duration_ns = connection->end_ns - connection->start_ns;
	struct dec_strbuf buf = { 0 };

	for (int verb = 0; verb < DEC_VERB_COUNT; verb++)
		if (side->verbs[verb])
			dec_append(&buf, "%s %s, ", dec_number(side->verbs[verb]).text,
				   dec_verb_name(verb));
	if (!buf.len_bytes)
		return;
	fprintf(out, "%*s%s %s%s%s", indent, "", which ? "<-" : "->", buf.text,
		side->size_unknown ? "at least " : "", dec_count(side->bytes, "byte").text);
	if (side->bytes >= RATE_FROM_BYTES && duration_ns > 0)
		fprintf(out, " at %.3g Gb/s", 8.0 * (double)side->bytes / (double)duration_ns);
	if (side->resent)
		fprintf(out, "; %s resent", dec_count(side->resent, "packet").text);
	if (side->latency_count)
		fprintf(out, "; latency %s", dec_duration(side->min_latency_ns).text);
	if (side->latency_count > 1)
		fprintf(out, " to %s, mean %s", dec_duration(side->max_latency_ns).text,
			dec_duration(
				(int64_t)(side->total_latency_ns / (double)side->latency_count))
				.text);
	fputc('\n', out);
}

/* Write the percentiles and the congestion signals of one side, on a line below its totals. */
static void put_side_details(FILE *out, int indent, const struct dec_connection *connection,
			     int which)
{
	const struct dec_side *side = &connection->sides[which], *peer = &connection->sides[!which];
	struct dec_strbuf buf = { 0 };

	if (side->latency_count >= PERCENTILES_FROM_OPERATIONS)
		for (int nth = 0; nth < DEC_PERCENTILES; nth++)
			dec_append(&buf, "%s%s %s", nth ? ", " : "latency ",
				   dec_percentiles[nth].name,
				   dec_duration(side->percentiles_ns[nth]).text);
	if (side->marked || peer->cnps)
		dec_append(&buf, "%s%s marked, %s received", buf.len_bytes ? "; " : "",
			   dec_count(side->marked, "packet").text,
			   dec_count(peer->cnps, "CNP").text);
	if (buf.len_bytes)
		fprintf(out, "%*s%s %s\n", indent, "", which ? "<-" : "->", buf.text);
}

static void put_connection(FILE *out, const struct dec_connection *connection)
{
	const struct dec_side *sides = connection->sides;
	int indent = fprintf(out, "  #%-2u ", connection->number);

	if (connection->transport)
		fprintf(out, "%s ", dec_transport_name(connection->transport));
	put_end(out, &sides[0]);
	fputs(!sides[1].packets ? " -> " : !sides[0].packets ? " <- " : " <-> ", out);
	put_end(out, &sides[1]);
	if (connection->label)
		fprintf(out, ", %s", dec_label_name(connection->label).text);
	if (connection->mtu_bytes)
		fprintf(out, ", MTU %u", connection->mtu_bytes);
	fprintf(out, ", %s", dec_count(sides[0].packets + sides[1].packets, "packet").text);
	if (connection->cm_state)
		fprintf(out, ", %s", dec_handshake_name(connection->cm_state));
	if (connection->pairing == DEC_PAIRED_BY_GUESS)
		fputs(", paired by a guess", out);
	if (connection->problems)
		fprintf(out, ", %s", dec_count(connection->problems, "problem").text);
	fputc('\n', out);
	for (int which = 0; which < 2; which++) {
		put_side_totals(out, indent, connection, which);
		put_side_details(out, indent, connection, which);
	}
}

/* If not all connections can be shown, those with problems are preferred. */
static void put_connections(FILE *out, const struct dec_analysis *analysis)
{
	uint32_t room = analysis->options->all ? DEC_NONE : SHOWN_CONNECTIONS;
	uint32_t with_problems = 0, hidden = 0, hidden_with_problems = 0;

	for (uint32_t i = 0; i < analysis->selected_count; i++)
		with_problems += !!analysis->selected[i]->problems;

	uint32_t left[2] = { room - sn_min(with_problems, room), room };

	if (analysis->selected_count)
		fputs("\nConnections\n", out);
	for (uint32_t i = 0; i < analysis->selected_count; i++) {
		bool has_problems = analysis->selected[i]->problems;

		if (left[has_problems]) {
			left[has_problems]--;
			put_connection(out, analysis->selected[i]);
		} else {
			hidden++;
			hidden_with_problems += has_problems;
		}
	}
	if (hidden)
		fprintf(out, "  ... and %s more, %s with problems\n", dec_number(hidden).text,
			hidden_with_problems ? dec_number(hidden_with_problems).text : "none");
}

/* A pause and an incast name their connections themselves. */
static void put_example(FILE *out, struct dec_analysis *analysis, const struct dec_problem *problem)
{
	struct dec_strbuf buf = { 0 };
	struct dec_record first = dec_problem_record(analysis, problem);
	struct dec_packet packet = { 0 };

	if (problem->packet != DEC_NONE && problem->kind != DEC_PROBLEM_INCAST)
		dec_packet_load(analysis, problem->packet, &packet);
	if (packet.connection)
		dec_append(&buf, "#%u, ", packet.connection->number);
	dec_describe_frame(&buf, analysis, &first);
	dec_append(&buf, ": ");
	dec_describe_problem(&buf, analysis, problem);
	if (dec_finding_of(analysis, problem))
		put_wrapped(out, 6, buf.text);
	else
		fprintf(out, "      %s\n", buf.text);
}

static void put_group(FILE *out, struct dec_analysis *analysis, const struct group *group)
{
	const struct dec_problem *first = &group->examples[0];
	struct dec_strbuf buf = { 0 };

	fprintf(out, "  %s: %s", dec_problem_is_error(first) ? "error" : "warning",
		dec_problem_title(first->kind));
	if (group->count > 1)
		fprintf(out, ", %s", dec_times(group->count).text);
	fputc('\n', out);
	for (uint64_t i = 0; i < sn_min(group->count, SHOWN_EXAMPLES); i++)
		put_example(out, analysis, &group->examples[i]);
	if (group->count > SHOWN_EXAMPLES)
		fputs("      ...\n", out);
	dec_append(&buf, "Likely cause: %s", group->cause);
	put_wrapped(out, 6, buf.text);
}

static void put_problems(FILE *out, struct dec_analysis *analysis)
{
	struct group groups[MAX_GROUPS] = { 0 };

	for (uint32_t i = 0; i < analysis->problems.count; i++) {
		struct dec_problem problem = dec_problem_get(analysis, i);
		const char *cause = dec_likely_cause(analysis, &problem);
		struct group *group = groups;

		while (group < groups + MAX_GROUPS - 1 && group->count &&
		       (group->cause != cause || group->examples[0].kind != problem.kind))
			group++;
		group->cause = cause;
		if (group->count < SHOWN_EXAMPLES)
			group->examples[group->count] = problem;
		group->count++;
	}
	if (analysis->problems.count)
		fputs("\nProblems\n", out);
	for (int kind = 0; kind < DEC_PROBLEM_KINDS; kind++)
		for (const struct group *group = groups; group < groups + MAX_GROUPS; group++)
			if (group->count && group->examples[0].kind == kind)
				put_group(out, analysis, group);
}

void dec_write_text(FILE *out, struct dec_analysis *analysis)
{
	put_heading(out, analysis);
	put_connections(out, analysis);
	put_problems(out, analysis);
	dec_put_timeline(out, analysis);
}
