/* The names of the problems, and the text that says what the capture shows of each one. */
#include "decode/congestion.h"
#include "decode/points.h"

static const struct {
	const char *name, *title;
} kinds[DEC_PROBLEM_KINDS] = {
	[DEC_PROBLEM_REJECTED] = { "rejected", "Connection rejected" },
	[DEC_PROBLEM_ACCESS] = { "nak_access", "Remote access error" },
	[DEC_PROBLEM_INVALID] = { "nak_invalid_request", "Invalid request" },
	[DEC_PROBLEM_OPERATIONAL] = { "nak_operational", "Remote operational error" },
	[DEC_PROBLEM_PSN_MISMATCH] = { "psn_mismatch", "PSN mismatch" },
	[DEC_PROBLEM_NO_ANSWER] = { "no_answer", "No answer" },
	[DEC_PROBLEM_RNR_STUCK] = { "rnr_stuck", "Receiver never ready" },
	[DEC_PROBLEM_VIOLATION] = { "violation", "Protocol violation" },
	[DEC_PROBLEM_MALFORMED] = { "malformed", "Malformed packet" },
	[DEC_PROBLEM_BAD_ICRC] = { "bad_icrc", "Wrong ICRC" },
	[DEC_PROBLEM_LOSS] = { "loss", "Request lost" },
	[DEC_PROBLEM_RESPONSE_LOSS] = { "response_loss", "Response lost or late" },
	[DEC_PROBLEM_TIMEOUT] = { "timeout", "Timeout" },
	[DEC_PROBLEM_ACK_LOSS] = { "ack_loss", "ACK lost or late" },
	[DEC_PROBLEM_RNR] = { "rnr", "Receiver not ready" },
	[DEC_PROBLEM_CM_REPEAT] = { "cm_repeat", "CM message repeated" },
	[DEC_PROBLEM_REORDER] = { "reorder", "Reordering" },
	[DEC_PROBLEM_DUPLICATE] = { "duplicate", "Duplicate" },
	[DEC_PROBLEM_ECN] = { "ecn", "Marks that no CNP answers" },
	[DEC_PROBLEM_CNP] = { "cnp", "CNPs that the sender ignores" },
	[DEC_PROBLEM_PAUSE] = { "pause", "Paused by flow control" },
	[DEC_PROBLEM_INCAST] = { "incast", "Incast" },
	[DEC_PROBLEM_DSCP] = { "dscp", "Flow left its traffic class" },
};

const char *dec_problem_name(enum dec_problem_kind kind)
{
	return kinds[kind].name;
}

const char *dec_problem_title(enum dec_problem_kind kind)
{
	return kinds[kind].title;
}

static void describe_resending(struct dec_strbuf *buf, const struct dec_problem *problem)
{
	if (problem->resent)
		dec_append(buf, "; %s resent", dec_count(problem->resent, "packet").text);
}

static void describe_repeats(struct dec_strbuf *buf, const struct dec_problem *problem)
{
	if (problem->times > 1)
		dec_append(buf, " (%s in %s)", dec_times(problem->times).text,
			   dec_duration(problem->lasted_ns).text);
}

static const char *place_of_loss(const struct dec_problem *problem)
{
	switch (problem->detail) {
	case DEC_BEFORE_CAPTURE:
		return "was lost before the capture point";
	case DEC_AFTER_CAPTURE:
		return "was lost after the capture point";
	case DEC_CORRUPTED:
		return "was dropped for its wrong ICRC";
	case DEC_OF_SRD:
		return "was lost or late";
	case DEC_LATE:
		return "came out of order";
	default:
		return "was lost";
	}
}

static void describe_fate(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			  const struct dec_problem *problem)
{
	if (problem->place.fate) {
		dec_describe_place(buf, analysis, &problem->place);
		return;
	}
	dec_append(buf, "%s", place_of_loss(problem));
	if (problem->detail == DEC_BEFORE_CAPTURE && analysis->counts.missed)
		dec_append(buf, ", or after it if the capture missed it");
}

static void describe_doubt(struct dec_strbuf *buf, const struct dec_problem *problem,
			   const struct dec_packet *packet)
{
	if (packet->record.original != DEC_NONE && problem->wait_ns < DEC_DISORDER_NS)
		dec_append(buf,
			   "; or else the second is a copy, because nothing tells the two apart");
}

/* Append what else the capture says about the second sending @packet. */
static void describe_evidence(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			      const struct dec_problem *problem, const struct dec_packet *packet)
{
	if (problem->place_is_of_resendings) {
		dec_append(buf, "; every resending ");
		dec_describe_place(buf, analysis, &problem->place);
		if (!dec_point_was_capturing(analysis, problem->place.to, packet->record.time_ns))
			dec_append(buf, ", unless the capture there was not running");
	} else if (problem->place.fate) {
		dec_append(buf, "; the %s ", problem->place_is_of_answer ? "answer" : "first");
		dec_describe_place(buf, analysis, &problem->place);
	} else {
		describe_doubt(buf, problem, packet);
	}
}

static void describe_loss(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			  const struct dec_problem *problem)
{
	dec_append(buf, "PSN 0x%x ", problem->psn);
	if (!problem->value && problem->detail == DEC_BEFORE_CAPTURE)
		dec_append(buf, "%s, or else the capture missed it and an ACK was lost",
			   place_of_loss(problem));
	else
		describe_fate(buf, analysis, problem);
	if (problem->value)
		dec_append(buf, ", and a sequence NAK asks for it");
	describe_resending(buf, problem);
	if (problem->resent && problem->value)
		dec_append(buf, " %s later", dec_duration(problem->wait_ns).text);
}

/*
 * Append the wait. If it is close to 4.096 us times a power of two, also name the value of the QP's
 * timeout attribute that would explain it.
 */
static void describe_wait(struct dec_strbuf *buf, const struct dec_problem *problem)
{
	int64_t wait_ns = problem->wait_ns;

	dec_append(buf, "%s", dec_duration(wait_ns).text);
	for (int timeout = 12; timeout < 32 && problem->detail != DEC_OF_SRD; timeout++) {
		double ratio = (double)wait_ns / (double)(INT64_C(4096) << timeout);

		if (ratio > 0.95 && ratio < 1.12)
			dec_append(buf, ", which fits timeout %d", timeout);
	}
}

static void describe_timeout(struct dec_strbuf *buf, const struct dec_problem *problem,
			     const struct dec_packet *packet)
{
	if (packet->record.cm_index != DEC_NONE)
		dec_append(buf, "the CM %s", sn_cm_kind_name(problem->value));
	else
		dec_append(buf, "PSN 0x%x", problem->psn);
	dec_append(buf, " was sent %s, the second time after ",
		   dec_times(problem->times + 1ULL).text);
	if (packet->record.cm_index != DEC_NONE)
		dec_append(buf, "%s", dec_duration(problem->wait_ns).text);
	else
		describe_wait(buf, problem);
	if (problem->resent > problem->times)
		describe_resending(buf, problem);
	if (problem->kind != DEC_PROBLEM_NO_ANSWER)
		return;
	if (problem->detail == DEC_ANSWER_LOST)
		dec_append(buf, "; answered, but the requester never got the answer");
	else
		dec_append(buf, "; never answered");
	if (packet->record.cm_index == DEC_NONE && problem->detail != DEC_OF_SRD &&
	    problem->times <= DEC_MAX_RETRIES)
		dec_append(buf, ", which fits retry_cnt %u", problem->times);
}

static void describe_rnr(struct dec_strbuf *buf, const struct dec_problem *problem)
{
	dec_append(buf, "%s for PSN 0x%x", dec_count(problem->times, "RNR NAK").text, problem->psn);
	if (problem->detail != DEC_OF_SRD)
		dec_append(buf, ", asking to wait %s (min_rnr_timer %u)",
			   dec_duration(sn_rnr_timer_ns(problem->value)).text, problem->value);
	if (problem->recovered)
		dec_append(buf, "; accepted after %s", dec_duration(problem->lasted_ns).text);
	else
		dec_append(buf, "; not accepted in the capture");
	if (problem->kind == DEC_PROBLEM_RNR_STUCK && problem->times <= DEC_MAX_RETRIES)
		dec_append(buf, ", which fits rnr_retry %u", problem->times - 1);
}

static void describe_refusal(struct dec_strbuf *buf, struct dec_analysis *analysis,
			     const struct dec_problem *problem, const struct dec_packet *packet)
{
	struct dec_packet request;

	if (problem->detail == DEC_OF_SRD)
		dec_append(buf, "EFA's code %u", problem->value);
	else
		dec_append(buf, "%s", sn_syndrome_name(packet->parsed.syndrome));
	dec_append(buf, " for PSN 0x%x", problem->psn);
	if (problem->about != DEC_NONE) {
		dec_packet_load(analysis, problem->about, &request);
		dec_append(buf, dec_verb_of(&request) == DEC_VERB_ATOMIC_WRITE ? ", an " : ", a ");
		dec_describe_request(buf, &request);
	}
	if (problem->detail == DEC_OF_SRD)
		return;
	dec_append(buf, "; the requester gets %s",
		   problem->kind == DEC_PROBLEM_ACCESS	  ? "IBV_WC_REM_ACCESS_ERR"
		   : problem->kind == DEC_PROBLEM_INVALID ? "IBV_WC_REM_INV_REQ_ERR"
							  : "IBV_WC_REM_OP_ERR");
}

static void describe_violation(struct dec_strbuf *buf, const struct dec_problem *problem,
			       const struct dec_packet *packet)
{
	dec_append(buf, "%s with PSN 0x%x ", dec_opcode_name(packet).text, problem->psn);
	if (problem->detail == DEC_NO_FIRST)
		dec_append(buf, "is not preceded by the FIRST packet of its message");
	else if (problem->detail == DEC_NO_LAST)
		dec_append(buf, "begins a message before the previous one has ended");
	else if (problem->detail == DEC_NOT_AN_MTU)
		dec_append(buf, "has %s, but must fill an MTU",
			   dec_count(problem->value, "byte").text);
	else if (problem->detail == DEC_OTHER_MTU)
		dec_append(buf, "has %s, but the connection's MTU is %u",
			   dec_count(problem->value, "byte").text, problem->expected);
	else if (problem->detail == DEC_WRONG_LENGTH)
		dec_append(buf, "brings its WRITE to %s, but the RETH says %u",
			   dec_count(problem->value, "byte").text, problem->expected);
	else if (problem->detail == DEC_MISALIGNED)
		dec_append(buf, "has an address that is not a multiple of 8");
	else
		dec_append(buf, "has the reserved syndrome 0x%02x", problem->value);
	describe_repeats(buf, problem);
}

static void describe_rejection(struct dec_strbuf *buf, const struct dec_problem *problem,
			       const struct dec_packet *packet)
{
	uint32_t port = packet->connection->sides[1].port;

	dec_append(buf, "the request");
	if (port != DEC_NONE)
		dec_append(buf, " to port %u", port);
	dec_append(buf, " was %s", packet->side ? "rejected" : "given up");
	if (problem->value != DEC_NONE)
		dec_append(buf, " with reason %u, %s", problem->value,
			   dec_rejection_name(problem->expected, problem->value));
}

static void describe_response_loss(struct dec_strbuf *buf, const struct dec_analysis *analysis,
				   const struct dec_problem *problem)
{
	dec_append(buf, "the response with PSN 0x%x ", problem->psn);
	describe_fate(buf, analysis, problem);
	dec_append(buf, "; asked for again after ");
	describe_wait(buf, problem);
	describe_repeats(buf, problem);
}

/* Describe a malformed packet, a wrong ICRC or a duplicate. */
static void describe_single_packet(struct dec_strbuf *buf, const struct dec_problem *problem,
				   const struct dec_packet *packet)
{
	struct dec_str name = dec_opcode_name(packet);

	if (problem->kind == DEC_PROBLEM_MALFORMED)
		dec_append(buf, "a packet of %s is invalid: %s",
			   dec_count(packet->record.len_bytes, "byte").text, packet->parse_error);
	else if (problem->detail == DEC_SYSTEMATIC)
		dec_append(buf, "no packet to QP 0x%x has a right ICRC", packet->parsed.dest_qpn);
	else
		dec_append(buf, "%s with PSN 0x%x %s", name.text, problem->psn,
			   problem->kind == DEC_PROBLEM_BAD_ICRC ? "has a wrong ICRC"
								 : "is sent twice in a row");
	describe_repeats(buf, problem);
	describe_resending(buf, problem);
}

void dec_describe_problem(struct dec_strbuf *buf, struct dec_analysis *analysis,
			  const struct dec_problem *problem)
{
	struct dec_packet packet;

	if (problem->detail == DEC_OF_CONGESTION) {
		dec_describe_finding(buf, analysis, dec_finding_of(analysis, problem));
		return;
	}
	dec_packet_load(analysis, problem->packet, &packet);
	switch (problem->kind) {
	case DEC_PROBLEM_REJECTED:
		describe_rejection(buf, problem, &packet);
		break;
	case DEC_PROBLEM_ACCESS:
	case DEC_PROBLEM_INVALID:
	case DEC_PROBLEM_OPERATIONAL:
		describe_refusal(buf, analysis, problem, &packet);
		break;
	case DEC_PROBLEM_PSN_MISMATCH:
		dec_append(buf, "the requester sends PSN 0x%x, but the responder expects 0x%x",
			   problem->value, problem->expected);
		break;
	case DEC_PROBLEM_NO_ANSWER:
	case DEC_PROBLEM_TIMEOUT:
	case DEC_PROBLEM_CM_REPEAT:
		describe_timeout(buf, problem, &packet);
		describe_evidence(buf, analysis, problem, &packet);
		break;
	case DEC_PROBLEM_RNR:
	case DEC_PROBLEM_RNR_STUCK:
		describe_rnr(buf, problem);
		break;
	case DEC_PROBLEM_VIOLATION:
		describe_violation(buf, problem, &packet);
		break;
	case DEC_PROBLEM_LOSS:
		describe_loss(buf, analysis, problem);
		break;
	case DEC_PROBLEM_RESPONSE_LOSS:
		describe_response_loss(buf, analysis, problem);
		if (!problem->place.fate)
			describe_doubt(buf, problem, &packet);
		break;
	case DEC_PROBLEM_ACK_LOSS:
		dec_append(buf, "PSN 0x%x was acknowledged, yet sent again after ", problem->psn);
		describe_wait(buf, problem);
		describe_resending(buf, problem);
		describe_evidence(buf, analysis, problem, &packet);
		break;
	case DEC_PROBLEM_REORDER:
		dec_append(buf, "PSN 0x%x ", problem->psn);
		describe_fate(buf, analysis, problem);
		dec_append(buf, ", and a sequence NAK follows");
		describe_resending(buf, problem);
		break;
	default:
		describe_single_packet(buf, problem, &packet);
	}
}
