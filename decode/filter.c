#include "decode/filter.h"

#include "decode/congestion.h"

/* These bits of dec_options.problems follow those of the kinds. */
enum {
	ERROR_BIT = DEC_PROBLEM_KINDS,
	WARNING_BIT,
	PROBLEM_BITS
};

_Static_assert(PROBLEM_BITS <= 64, "dec_options.problems needs a bit for each name");

const char *dec_problem_filter_name(unsigned int bit)
{
	if (bit < DEC_PROBLEM_KINDS)
		return dec_problem_name(bit);
	return bit == ERROR_BIT ? "error" : bit == WARNING_BIT ? "warning" : NULL;
}

static bool is_among(uint32_t value, const uint32_t *values, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (values[i] == value)
			return true;
	return false;
}

static bool names_connections(const struct dec_options *options)
{
	return options->qpn_count || options->number_count;
}

static bool matches_hosts(const struct dec_options *options, const struct in6_addr *one,
			  const struct in6_addr *other)
{
	for (uint32_t i = 0; i < options->host_count; i++)
		if (sn_addr_equal(&options->hosts[i], one) ||
		    sn_addr_equal(&options->hosts[i], other))
			return true;
	return !options->host_count;
}

/* A flow with a GRH is known by its GIDs, but its LIDs name the same ports. */
static bool matches_lids(const struct dec_options *options, const struct dec_flow *flow)
{
	if (!flow || !flow->slid)
		return false;

	struct in6_addr src = sn_lid_as_addr(flow->slid), dst = sn_lid_as_addr(flow->dlid);

	return matches_hosts(options, &src, &dst);
}

static bool matches_connection(const struct dec_options *options,
			       const struct dec_connection *connection)
{
	const struct dec_side *sides = connection->sides;

	return (matches_hosts(options, &sides[0].addr, &sides[1].addr) ||
		matches_lids(options, sides[0].flow) || matches_lids(options, sides[1].flow)) &&
	       (!names_connections(options) ||
		is_among(connection->number, options->numbers, options->number_count) ||
		is_among(sides[0].qpn, options->qpns, options->qpn_count) ||
		is_among(sides[1].qpn, options->qpns, options->qpn_count));
}

/* Remove the connections that are no longer selected from the list of the selected ones. */
static void compact_selection(struct dec_analysis *analysis)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < analysis->selected_count; i++)
		if (analysis->selected[i]->selected)
			analysis->selected[kept++] = analysis->selected[i];
	analysis->selected_count = kept;
}

void dec_filter_connections(struct dec_analysis *analysis)
{
	const struct dec_options *options = analysis->options;

	for (uint32_t i = 0; i < analysis->selected_count; i++)
		analysis->selected[i]->selected =
			matches_connection(options, analysis->selected[i]);
	compact_selection(analysis);
	analysis->hides_unconnected = names_connections(options);
	if ((names_connections(options) || options->host_count) && !analysis->selected_count)
		dec_fatal("no connection matches the filters; the capture has %s, which you can "
			  "list by leaving out %s",
			  dec_count(analysis->connection_count, "connection").text,
			  !options->host_count	       ? "--qp and --connection"
			  : names_connections(options) ? "--host, --qp and --connection"
						       : "--host");
}

bool dec_filter_overlaps(const struct dec_analysis *analysis, int64_t start_ns, int64_t end_ns)
{
	const struct dec_options *options = analysis->options;

	return (!options->has_from || end_ns >= options->from_ns) &&
	       (!options->has_to || start_ns <= options->to_ns);
}

bool dec_filter_passes(const struct dec_analysis *analysis, const struct dec_packet *packet)
{
	const struct dec_key *key = &packet->flow->key;
	int64_t time_ns = packet->record.time_ns;

	if (analysis->applies_window && !dec_filter_overlaps(analysis, time_ns, time_ns))
		return false;
	if (packet->connection)
		return packet->connection->selected;
	return !analysis->hides_unconnected &&
	       (matches_hosts(analysis->options, &key->src, &key->dst) ||
		matches_lids(analysis->options, packet->flow));
}

static bool shows_problem(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	uint64_t wanted = analysis->options->problems;
	int64_t time_ns = dec_problem_time_ns(analysis, problem);

	return (!wanted || wanted >> problem->kind & 1 ||
		wanted >> (dec_problem_is_error(problem) ? ERROR_BIT : WARNING_BIT) & 1) &&
	       dec_filter_overlaps(analysis, time_ns, time_ns + dec_max_ns(problem->lasted_ns, 0));
}

/* Count @problem in its connections. Returns false if it is about a packet of no connection. */
static bool count_problem(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	const struct dec_finding *finding = dec_finding_of(analysis, problem);
	struct dec_packet packet;

	if (finding) {
		for (uint32_t i = 0; i < finding->members; i++)
			dec_members_of(analysis, finding)[i].connection->problems++;
		return true;
	}
	dec_packet_load(analysis, problem->packet, &packet);
	if (packet.connection)
		packet.connection->problems++;
	return packet.connection;
}

static void filter_problems(struct dec_analysis *analysis)
{
	uint32_t count = analysis->problems.count, kept = 0;
	bool all_have_connections = true;

	for (uint32_t i = 0; i < analysis->selected_count; i++)
		analysis->selected[i]->problems = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct dec_problem problem = dec_problem_get(analysis, i);

		if (!shows_problem(analysis, &problem))
			continue;
		all_have_connections &= count_problem(analysis, &problem);
		*dec_problem_at(analysis, kept++) = problem;
	}
	analysis->problems.count = kept;
	analysis->hidden_problems = count - kept;
	if (analysis->options->problems && all_have_connections)
		analysis->hides_unconnected = true;
}

static void count_shown_packets(struct dec_analysis *analysis)
{
	struct dec_counts *counts = &analysis->counts;

	counts->packets = counts->cut_packets = counts->operations = counts->cm_messages = 0;
	analysis->first_ns = analysis->last_ns = 0;
	dec_for_each_packet(packet, analysis) {
		if (!counts->packets++)
			analysis->first_ns = packet.record.time_ns;
		analysis->last_ns = packet.record.time_ns;
		counts->cut_packets += dec_packet_is_cut(&packet);
		counts->operations += packet.record.op.outcome != DEC_NO_OPERATION;
		counts->cm_messages += packet.record.cm_index != DEC_NONE;
	}
}

void dec_filter_report(struct dec_analysis *analysis)
{
	const struct dec_options *options = analysis->options;

	if (!options->has_from && !options->has_to && !options->problems)
		return;
	if (options->has_from && options->from_ns > analysis->end_ns)
		dec_fatal(
			"--from is %s, and the capture ends %s after its first frame; a time with "
			"no unit is in seconds",
			dec_duration(options->from_ns).text, dec_duration(analysis->end_ns).text);
	filter_problems(analysis);
	for (uint32_t i = 0; i < analysis->selected_count; i++) {
		struct dec_connection *connection = analysis->selected[i];

		connection->selected =
			connection->problems ||
			(!options->problems &&
			 dec_filter_overlaps(analysis, connection->start_ns, connection->end_ns));
	}
	compact_selection(analysis);
	analysis->applies_window = true;
	count_shown_packets(analysis);
}

void dec_describe_filter_note(struct dec_strbuf *buf, const struct dec_analysis *analysis)
{
	if (analysis->options->has_from || analysis->options->has_to)
		dec_append(buf,
			   "Only a part of the capture's %s is shown, but the totals of each "
			   "connection cover the whole capture.",
			   dec_duration(analysis->end_ns).text);
	if (analysis->hidden_problems)
		dec_append(buf, "%sThe filters hide %s.", buf->len_bytes ? " " : "",
			   dec_count(analysis->hidden_problems, "problem").text);
}
