/* Passes all packets to the checks for congestion, and turns their findings into problems. */
#include "decode/congestion.h"

#include <stdlib.h>

#include "decode/flows.h"
#include "decode/incast.h"
#include "decode/progress.h"

enum {
	PROBLEM_CACHE_BYTES = 2 << 20,
};

void dec_congestion_init(struct dec_analysis *analysis)
{
	analysis->congestion = dec_alloc(1, sizeof(*analysis->congestion));
}

void dec_congestion_free(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;

	if (congestion->pause_runs.pages)
		dec_spool_free(&congestion->pause_runs);
	free(congestion->pause_stalls.items);
	free(congestion->stalls.items);
	free(congestion->findings.items);
	free(congestion->members.items);
	free(congestion);
}

void dec_member_add(struct dec_congestion *congestion, const struct dec_member *member)
{
	dec_list_append(&congestion->members, member, sizeof(*member), &congestion->overflowed);
}

static int by_number_and_packet(const void *a, const void *b)
{
	const struct dec_member *first = a, *second = b;
	int order = dec_compare(first->connection->number, second->connection->number);

	return order ? order : dec_compare(first->packet, second->packet);
}

/* Sort the members from @first on, and keep each connection once. Returns how many remain. */
static uint32_t remove_repeated_members(struct dec_list *list, uint32_t first)
{
	uint32_t count = list->count - first, kept = 0;

	if (!count)
		return 0;

	struct dec_member *members = (struct dec_member *)list->items + first;

	qsort(members, count, sizeof(*members), by_number_and_packet);
	for (uint32_t i = 0; i < count; i++)
		if (!kept || members[kept - 1].connection != members[i].connection)
			members[kept++] = members[i];
	list->count = first + kept;
	return kept;
}

void dec_finding_add(struct dec_congestion *congestion, const struct dec_finding *finding)
{
	const struct dec_finding *findings = congestion->findings.items;
	uint32_t count = congestion->findings.count;
	struct dec_finding stored = *finding;

	stored.first_member =
		count ? findings[count - 1].first_member + findings[count - 1].members : 0;
	stored.members = remove_repeated_members(&congestion->members, stored.first_member);
	if ((!stored.members && stored.kind != DEC_PROBLEM_PAUSE) ||
	    !dec_list_append(&congestion->findings, &stored, sizeof(stored),
			     &congestion->overflowed))
		congestion->members.count = stored.first_member;
}

const struct dec_finding *dec_finding_of(const struct dec_analysis *analysis,
					 const struct dec_problem *problem)
{
	const struct dec_finding *findings = analysis->congestion->findings.items;

	return problem->detail == DEC_OF_CONGESTION ? &findings[problem->value] : NULL;
}

int64_t dec_problem_time_ns(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	return problem->packet == DEC_NONE ? dec_finding_of(analysis, problem)->start_ns
					   : dec_packet_time_ns(analysis, problem->packet);
}

struct dec_record dec_problem_record(struct dec_analysis *analysis,
				     const struct dec_problem *problem)
{
	if (problem->packet != DEC_NONE)
		return *(const struct dec_record *)dec_spool_read(&analysis->records,
								  problem->packet);

	const struct dec_finding *finding = dec_finding_of(analysis, problem);
	struct dec_pause_run run =
		dec_pause_run_get(analysis->congestion, finding->pause.first_run);

	return (struct dec_record){ .time_ns = finding->start_ns,
				    .frame = run.frame,
				    .point = run.point };
}

const struct dec_member *dec_members_of(const struct dec_analysis *analysis,
					const struct dec_finding *finding)
{
	const struct dec_member *members = analysis->congestion->members.items;

	return finding->members ? &members[finding->first_member] : NULL;
}

static void check_congestion(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	struct dec_congestion *congestion = analysis->congestion;

	if (!packet->connection || packet->parse_error || packet->record.cm_index != DEC_NONE)
		return;
	if (packet->record.icrc_verdict == SN_ICRC_WRONG &&
	    !dec_flow_has_no_right_icrc(analysis, packet->flow))
		return;

	struct dec_sender *senders = &congestion->senders[2 * (size_t)packet->connection->index];

	dec_marks_check(congestion, senders, packet);
	if (packet->parsed.opcode == SN_OP_CNP)
		return;
	dec_incast_check(analysis, senders, packet,
			 dec_stalls_check(congestion, &senders[packet->side], packet));
	dec_dscp_check(&senders[packet->side], packet);
}

void dec_diagnose_congestion(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;

	congestion->senders =
		dec_alloc(2 * (size_t)analysis->connection_count, sizeof(*congestion->senders));
	dec_pauses_find_runs(congestion);
	dec_stalls_begin(congestion);
	dec_for_each_packet(packet, analysis) {
		dec_progress("checking packet", packet.index,
			     100ULL * packet.index / analysis->records.count);
		check_congestion(analysis, &packet);
	}
	dec_stalls_end(analysis);
	dec_pauses_judge(congestion);
	dec_marks_judge(analysis);
	dec_incast_judge(analysis);
	dec_dscp_judge(analysis);
	free(congestion->senders);
}

/* Return how many runs of pauses, marks, CNPs, setbacks or changes of DSCP @finding covers. */
static uint32_t count_occurrences(const struct dec_finding *finding)
{
	switch (finding->kind) {
	case DEC_PROBLEM_PAUSE:
		return finding->pause.runs;
	case DEC_PROBLEM_DSCP:
		return finding->dscp.changes;
	case DEC_PROBLEM_CNP:
		return finding->marks.cnps;
	default:
		return sn_max(finding->marks.marks, finding->marks.cnps) + finding->marks.naks +
		       finding->marks.rereads + finding->marks.stalls;
	}
}

/* A problem that is yet to be inserted. */
struct new_problem {
	struct dec_problem problem;
	int64_t time_ns;
};

/* Fill in @new for the finding at @index. Returns false if its connections are not selected. */
static bool make_problem(struct dec_analysis *analysis, uint32_t index, struct new_problem *new)
{
	struct dec_problem problem = {
		.detail = DEC_OF_CONGESTION, .packet = DEC_NONE, .about = DEC_NONE, .value = index
	};
	const struct dec_finding *finding = dec_finding_of(analysis, &problem);
	const struct dec_member *members = dec_members_of(analysis, finding);
	bool is_selected = !finding->members;
	int64_t time_ns = finding->start_ns;
	struct dec_packet packet;

	for (uint32_t i = 0; i < finding->members; i++) {
		if (!members[i].connection->selected)
			continue;
		is_selected = true;
		members[i].connection->problems++;
		problem.packet = sn_min(problem.packet, members[i].packet);
	}
	if (problem.packet != DEC_NONE) {
		dec_packet_load(analysis, problem.packet, &packet);
		/* The replay has left copies out since the finding. An original comes earlier. */
		while (packet.record.is_copy)
			dec_packet_load(analysis, packet.record.original, &packet);
		problem.packet = packet.index;
		problem.psn = packet.parsed.psn;
		time_ns = packet.record.time_ns;
	}
	problem.kind = finding->kind;
	problem.times = count_occurrences(finding);
	problem.lasted_ns = dec_max_ns(finding->end_ns - time_ns, 0);
	*new = (struct new_problem){ problem, time_ns };
	return is_selected;
}

/* Problems with a packet come first, in the order of their packets, and then pauses by time. */
static int by_packet_or_time(const void *a, const void *b)
{
	const struct new_problem *first = a, *second = b;
	int order = dec_compare(first->problem.packet, second->problem.packet);

	if (!order)
		order = dec_compare(first->time_ns, second->time_ns);
	return order ? order : dec_compare(first->problem.value, second->problem.value);
}

/* Merge the replay's problems, the @count sorted @news, and among those the pauses, by time. */
static void merge_problems(struct dec_analysis *analysis, const struct new_problem *news,
			   uint32_t count)
{
	uint32_t with_packet = 0, old = 0, new = 0;
	struct dec_spool merged;

	while (with_packet < count && news[with_packet].problem.packet != DEC_NONE)
		with_packet++;

	uint32_t pause = with_packet;

	dec_spool_init(&merged, sizeof(struct dec_problem), PROBLEM_CACHE_BYTES);
	while (old < analysis->problems.count || new < with_packet) {
		bool takes_old = old < analysis->problems.count &&
				 (new == with_packet || dec_problem_get(analysis, old).packet <=
								news[new].problem.packet);
		struct dec_problem problem =
			takes_old ? dec_problem_get(analysis, old++) : news[new ++].problem;

		while (pause < count &&
		       news[pause].time_ns <= dec_packet_time_ns(analysis, problem.packet))
			dec_spool_append(&merged, &news[pause++].problem);
		dec_spool_append(&merged, &problem);
	}
	while (pause < count)
		dec_spool_append(&merged, &news[pause++].problem);
	dec_spool_free(&analysis->problems);
	analysis->problems = merged;
}

void dec_raise_congestion_problems(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;
	struct new_problem *news = dec_alloc(congestion->findings.count + 1, sizeof(*news));
	uint32_t count = 0;

	for (uint32_t i = 0; i < analysis->problems.count; i++) {
		struct dec_problem problem = dec_problem_get(analysis, i);

		dec_stalls_add_problem(analysis, &problem);
	}
	dec_stalls_sort(congestion);
	for (uint32_t i = 0; i < congestion->findings.count; i++)
		count += make_problem(analysis, i, &news[count]);
	qsort(news, count, sizeof(*news), by_packet_or_time);
	if (count)
		merge_problems(analysis, news, count);
	free(news);
}
