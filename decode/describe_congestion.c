/* Turns pauses, stalls and the findings about congestion into text. */
#include "decode/congestion.h"
#include "decode/native.h"

enum {
	NAMED_CONNECTIONS = 4
};

struct dec_str dec_mac_text(const struct dec_mac *mac)
{
	const uint8_t *bytes = mac->bytes;
	struct dec_str str;

	snprintf(str.text, sizeof(str.text), "%02x:%02x:%02x:%02x:%02x:%02x", bytes[0], bytes[1],
		 bytes[2], bytes[3], bytes[4], bytes[5]);
	return str;
}

static struct dec_str rate_text(double gbps)
{
	struct dec_str str;

	if (gbps < 0.9995)
		snprintf(str.text, sizeof(str.text), "%.3g Mb/s", gbps * 1000);
	else
		snprintf(str.text, sizeof(str.text), gbps < 999.5 ? "%.3g Gb/s" : "%.0f Gb/s",
			 gbps);
	return str;
}

static void describe_pauser(struct dec_strbuf *buf, const struct dec_pause_run *run)
{
	dec_append(buf, "%s paused ",
		   run->sender.known ? dec_mac_text(&run->sender).text : "an unknown sender");
	if (run->priority == DEC_WHOLE_LINK)
		dec_append(buf, "the whole link");
	else
		dec_append(buf, "priority %u", run->priority);
}

void dec_describe_pause_run(struct dec_strbuf *buf, const struct dec_pause_run *run)
{
	describe_pauser(buf, run);
	if (run->frames == 1)
		dec_append(
			buf, " for %s quanta, which is %s at 100 Gb/s and longer on a slower link",
			dec_number(run->quanta).text, dec_duration(run->quanta * 512 / 100).text);
	else
		dec_append(buf, " for %s%s with %s", run->resumed ? "" : "about ",
			   dec_duration(run->end_ns - run->start_ns).text,
			   dec_count(run->frames, "frame").text);
}

static void describe_assumption(struct dec_strbuf *buf, const struct dec_pause_run *run)
{
	if (dec_pause_max_gbps(run) > 0)
		dec_append(buf,
			   "; with a frame every %s, the pause is unbroken up to a link rate of %s",
			   dec_duration(dec_pause_interval_ns(run)).text,
			   rate_text(dec_pause_max_gbps(run)).text);
	else if (run->resumed)
		dec_append(buf, "; the pause is assumed to last until its resume frame");
}

/* Append the host of @side, and its QP if that is known. */
static void describe_senders(struct dec_strbuf *buf, const struct dec_member *members,
			     uint32_t count)
{
	for (uint32_t i = 0; i < sn_min(count, NAMED_CONNECTIONS); i++) {
		dec_append(buf, "%s#%u (", i ? ", " : "", members[i].connection->number);
		dec_describe_side(buf, &members[i].connection->sides[members[i].side], DEC_NONE);
		dec_append(buf, ")");
	}
	if (count > NAMED_CONNECTIONS)
		dec_append(buf, " and %s more", dec_number(count - NAMED_CONNECTIONS).text);
}

static void describe_pause(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			   const struct dec_finding *finding)
{
	struct dec_pause_run run =
		dec_pause_run_get(analysis->congestion, finding->pause.first_run);

	if (finding->pause.runs == 1) {
		dec_describe_pause_run(buf, &run);
	} else {
		describe_pauser(buf, &run);
		dec_append(buf, " for %s of %s, in %s with %s",
			   dec_duration(finding->pause.paused_ns).text,
			   dec_duration(finding->end_ns - finding->start_ns).text,
			   dec_count(finding->pause.runs, "pause").text,
			   dec_count(finding->pause.frames, "frame").text);
	}
	if (finding->members) {
		dec_append(buf, ", and stalled ");
		describe_senders(buf, dec_members_of(analysis, finding), finding->members);
	} else {
		dec_append(buf, ", and the capture shows no QP that stalled");
	}
	describe_assumption(buf, &run);
}

/* Append what shows the incast of @finding to @buf. */
static void describe_evidence(struct dec_strbuf *buf, const struct dec_finding *finding)
{
	const struct {
		uint64_t count;
		const char *noun, *rest;
	} setbacks[] = { { finding->marks.naks, "NAK", "for lost packets" },
			 { finding->marks.rereads, "repeated READ", "for lost or late responses" },
			 { finding->marks.stalls, "stall", "by pause frames" } };
	const char *separator = "";

	for (size_t i = 0; i < SN_ARRAY_SIZE(setbacks); i++) {
		if (!setbacks[i].count)
			continue;
		dec_append(buf, "%s%s %s", separator,
			   dec_count(setbacks[i].count, setbacks[i].noun).text, setbacks[i].rest);
		separator = " and ";
	}
	if (!*separator)
		dec_append(buf, "%s and %s", dec_count(finding->marks.marks, "mark").text,
			   dec_count(finding->marks.cnps, "CNP").text);
}

static void describe_incast(struct dec_strbuf *buf, const struct dec_finding *finding,
			    const struct dec_member *members)
{
	dec_append(buf, "%s congest the path to %s for %s, with ",
		   dec_count(finding->marks.hosts, "host").text,
		   dec_addr_text(&members->connection->sides[!members->side].addr).text,
		   dec_duration(finding->end_ns - finding->start_ns).text);
	describe_evidence(buf, finding);
	dec_append(buf, ": ");
	describe_senders(buf, members, finding->members);
	if (finding->marks.fell)
		dec_append(buf, "; %s slowed down", dec_count(finding->marks.fell, "QP").text);
	if (finding->marks.held)
		dec_append(buf, "; the rate of %s did not fall at the capture point",
			   dec_count(finding->marks.held, "QP").text);
	if (finding->marks.unanswered)
		dec_append(buf, "; no CNP answers the marks of %s",
			   dec_count(finding->marks.unanswered, "QP").text);
}

static void describe_dscp(struct dec_strbuf *buf, const struct dec_finding *finding)
{
	dec_append(buf, " goes from %u to %u, for %s", finding->dscp.before, finding->dscp.after,
		   dec_count(finding->dscp.packets, "packet").text);
	if (finding->dscp.changes > 1)
		dec_append(buf, ", and changes %s in total", dec_times(finding->dscp.changes).text);
	if (finding->dscp.loses_ecn)
		dec_append(buf, "; the ECN field is cleared too");
}

void dec_describe_finding(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			  const struct dec_finding *finding)
{
	if (finding->kind == DEC_PROBLEM_PAUSE) {
		describe_pause(buf, analysis, finding);
		return;
	}

	const struct dec_member *members = dec_members_of(analysis, finding);
	const struct dec_side *sides = members->connection->sides;
	struct dec_str lasted = dec_duration(finding->end_ns - finding->start_ns);

	if (finding->kind == DEC_PROBLEM_INCAST) {
		describe_incast(buf, finding, members);
	} else if (finding->kind == DEC_PROBLEM_DSCP) {
		dec_append(buf, "the DSCP of ");
		dec_describe_side(buf, &sides[members->side], DEC_NONE);
		describe_dscp(buf, finding);
	} else if (finding->kind == DEC_PROBLEM_ECN) {
		dec_describe_side(buf, &sides[!members->side], DEC_NONE);
		dec_append(buf, " gets %s in %s, and sends other packets but no CNP",
			   dec_count(finding->marks.marks, "marked packet").text, lasted.text);
	} else {
		dec_describe_side(buf, &sides[members->side], DEC_NONE);
		dec_append(buf,
			   " gets %s in %s; it sends at %s before the first one, and at %s while "
			   "they arrive",
			   dec_count(finding->marks.cnps, "CNP").text, lasted.text,
			   rate_text(finding->marks.before_gbps).text,
			   rate_text(finding->marks.during_gbps).text);
	}
}

void dec_describe_stall(struct dec_strbuf *buf, const struct dec_stall *stall)
{
	static const char *const causes[] = { [DEC_STALL_PAUSE] = "by pause frames",
					      [DEC_STALL_RNR] = "by RNR NAKs",
					      [DEC_STALL_TIMEOUT] = "by waiting for an answer" };

	dec_append(buf, "stalled for %s %s", dec_duration(stall->end_ns - stall->start_ns).text,
		   causes[stall->cause]);
}

static void note_pauses(struct dec_strbuf *buf, const struct dec_analysis *analysis)
{
	const struct dec_congestion *congestion = analysis->congestion;

	if (!analysis->counts.pauses)
		return;
	dec_append(buf, "%s (PFC or Ethernet): a receiver or a switch ran short of buffers.",
		   dec_count(analysis->counts.pauses, "pause frame").text);
	if (!congestion->harmless_runs)
		return;
	dec_append(buf, " For %s, the capture does not show that a QP stalled%s",
		   dec_count(congestion->harmless_runs, "pause").text,
		   congestion->harmless_runs > 1 ? ". In the longest pause, " : ": ");
	dec_describe_pause_run(buf, &congestion->longest_harmless);
	describe_assumption(buf, &congestion->longest_harmless);
	dec_append(buf, ".");
}

static void note_marks(struct dec_strbuf *buf, const struct dec_congestion *congestion)
{
	if (!congestion->other_marks && !congestion->other_cnps)
		return;
	if (congestion->other_marks)
		dec_append(buf, "%s%s", dec_count(congestion->other_marks, "congestion mark").text,
			   congestion->other_cnps ? " and " : "");
	if (congestion->other_cnps)
		dec_append(buf, "%s", dec_count(congestion->other_cnps, "CNP").text);
	dec_append(buf, ": a queue passed its ECN threshold");
	if (congestion->slowed_senders)
		dec_append(buf, ", and %s slowed down as asked.",
			   dec_count(congestion->slowed_senders, "QP").text);
	else
		dec_append(buf,
			   ". The capture shows too little to tell whether a sender slowed down.");
}

static void note_remarking(struct dec_strbuf *buf, const struct dec_congestion *congestion)
{
	uint32_t most = 0;
	int low = 0, high = 0;

	for (int one = 0; one < DEC_DSCPS; one++) {
		for (int other = one + 1; other < DEC_DSCPS; other++) {
			if (congestion->remarked[one][other] <= most ||
			    congestion->changed[one] >> other & 1)
				continue;
			most = congestion->remarked[one][other];
			low = one;
			high = other;
		}
	}
	if (most)
		dec_append(buf,
			   "%s seen both with DSCP %d and with DSCP %d: a hop between two capture "
			   "points remarks the traffic. Check that both classes are the ones meant "
			   "for RoCE.",
			   dec_count(most, "packet").text, high, low);
}

void dec_describe_congestion_note(struct dec_strbuf *buf, const struct dec_analysis *analysis,
				  int nth)
{
	if (nth == 0)
		note_pauses(buf, analysis);
	else if (nth == 1)
		note_marks(buf, analysis->congestion);
	else if (nth == 2)
		note_remarking(buf, analysis->congestion);
	else if (analysis->congestion->overflowed)
		dec_append(buf, "There are too many pauses, stalls or congested QPs to analyse "
				"them all. Split the capture with editcap.");
}
