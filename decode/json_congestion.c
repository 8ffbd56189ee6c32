#include "decode/json_congestion.h"

#include "decode/filter.h"

static void append_if_selected(json_t *numbers, const struct dec_connection *connection)
{
	if (connection && connection->selected &&
	    json_array_append_new(numbers, json_integer(connection->number)))
		dec_fatal("out of memory");
}

json_t *dec_pause_json(struct dec_analysis *analysis, uint32_t index)
{
	struct dec_pause_run run = dec_pause_run_get(analysis->congestion, index);
	const struct dec_stall *stalls = analysis->congestion->pause_stalls.items;
	struct dec_strbuf buf = { 0 };

	if (!dec_filter_overlaps(analysis, run.start_ns, run.end_ns))
		return NULL;

	json_t *numbers = json_array();

	for (uint32_t i = run.first_stall; i < run.first_stall + run.stalls; i++)
		if (i == run.first_stall || stalls[i].connection != stalls[i - 1].connection)
			append_if_selected(numbers, stalls[i].connection);
	dec_describe_pause_run(&buf, &run);
	return dec_check_alloc(json_pack(
		"{so so sI sI sI sI sb so ss}", "sender",
		run.sender.known ? json_string(dec_mac_text(&run.sender).text) : json_null(),
		"priority",
		run.priority == DEC_WHOLE_LINK ? json_null() : json_integer(run.priority),
		"start_ns", (json_int_t)run.start_ns, "end_ns", (json_int_t)run.end_ns, "frame",
		(json_int_t)run.frame, "frames", (json_int_t)run.frames, "resumed", run.resumed,
		"connections", numbers, "text", buf.text));
}

json_t *dec_stall_json(const struct dec_analysis *analysis, uint32_t index)
{
	static const char *const causes[] = { [DEC_STALL_PAUSE] = "pause",
					      [DEC_STALL_RNR] = "rnr",
					      [DEC_STALL_TIMEOUT] = "timeout" };
	const struct dec_stall *stall =
		(const struct dec_stall *)analysis->congestion->stalls.items + index;
	struct dec_strbuf buf = { 0 };

	if (!stall->connection->selected ||
	    !dec_filter_overlaps(analysis, stall->start_ns, stall->end_ns))
		return NULL;
	dec_describe_stall(&buf, stall);
	return dec_check_alloc(json_pack(
		"{sI si sI sI ss ss}", "connection", (json_int_t)stall->connection->number, "from",
		stall->side, "start_ns", (json_int_t)stall->start_ns, "end_ns",
		(json_int_t)stall->end_ns, "cause", causes[stall->cause], "text", buf.text));
}

json_t *dec_problem_connections_json(struct dec_analysis *analysis,
				     const struct dec_problem *problem)
{
	const struct dec_finding *finding = dec_finding_of(analysis, problem);
	json_t *numbers = json_array();
	struct dec_packet packet;

	if (!finding) {
		dec_packet_load(analysis, problem->packet, &packet);
		append_if_selected(numbers, packet.connection);
		return numbers;
	}
	for (uint32_t i = 0; i < finding->members; i++)
		append_if_selected(numbers, dec_members_of(analysis, finding)[i].connection);
	return numbers;
}
