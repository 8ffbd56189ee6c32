#include "decode/problem.h"

enum {
	MAX_RETRIES = 7
};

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
	[DEC_PROBLEM_ECN] = { "ecn", "Congestion mark" },
	[DEC_PROBLEM_CNP] = { "cnp", "Congestion notification" },
};

const char *dec_problem_name(enum dec_problem_kind kind)
{
	return kinds[kind].name;
}

const char *dec_problem_title(enum dec_problem_kind kind)
{
	return kinds[kind].title;
}

uint32_t dec_problem_raise(struct dec_story *story, const struct dec_seen *seen,
			   enum dec_problem_kind kind, enum dec_detail detail)
{
	struct dec_problem problem = { .kind = kind,
				       .detail = detail,
				       .packet = seen->index,
				       .about = DEC_NONE,
				       .psn = seen->packet.psn,
				       .times = 1 };

	if (seen->connection)
		seen->connection->problems++;
	return dec_spool_append(&story->problems, &problem);
}

struct dec_problem *dec_problem_at(struct dec_story *story, uint32_t index)
{
	return dec_spool_change(&story->problems, index);
}

struct dec_problem dec_problem_get(struct dec_story *story, uint32_t index)
{
	return *(const struct dec_problem *)dec_spool_read(&story->problems, index);
}

struct dec_problem *dec_problem_repeat(struct dec_story *story, uint32_t index,
				       const struct dec_seen *seen)
{
	struct dec_problem *problem = dec_problem_at(story, index);

	problem->times++;
	problem->lasted_ns = seen->record.time_ns - dec_story_time_ns(story, problem->packet);
	return problem;
}

static void describe_resending(struct dec_words *words, const struct dec_problem *problem)
{
	if (problem->resent)
		dec_append(words, "; %s resent", dec_count(problem->resent, "packet").text);
}

static void describe_repeats(struct dec_words *words, const struct dec_problem *problem)
{
	if (problem->times > 1)
		dec_append(words, " (%s in %s)", dec_times(problem->times).text,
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

static void describe_loss(struct dec_words *words, const struct dec_problem *problem)
{
	if (problem->detail == DEC_UNRELIABLE) {
		dec_append(words, "%s missing from PSN 0x%x on, and UC resends nothing",
			   dec_count(problem->value, "packet").text, problem->psn);
		return;
	}
	dec_append(words, "PSN 0x%x %s", problem->psn, place_of_loss(problem));
	if (problem->value)
		dec_append(words, ", and a sequence NAK asks for it");
	describe_resending(words, problem);
	if (problem->resent && problem->value)
		dec_append(words, " %s later", dec_duration(problem->wait_ns).text);
}

/* Name the QP's timeout attribute, if the wait is 4.096 us times a power of two or a little more.
 */
static void describe_wait(struct dec_words *words, const struct dec_problem *problem)
{
	int64_t wait_ns = problem->wait_ns;

	dec_append(words, "%s", dec_duration(wait_ns).text);
	for (int timeout = 12; timeout < 32 && problem->detail != DEC_OF_SRD; timeout++) {
		double ratio = (double)wait_ns / (double)(INT64_C(4096) << timeout);

		if (ratio > 0.95 && ratio < 1.12)
			dec_append(words, ", which fits timeout %d", timeout);
	}
}

static void describe_silence(struct dec_words *words, const struct dec_problem *problem,
			     const struct dec_seen *seen)
{
	if (seen->record.talk != DEC_NONE)
		dec_append(words, "the CM %s", sn_cm_kind_name(problem->value));
	else
		dec_append(words, "PSN 0x%x", problem->psn);
	dec_append(words, " was sent %s, the second time after ",
		   dec_times(problem->times + 1ULL).text);
	if (seen->record.talk != DEC_NONE)
		dec_append(words, "%s", dec_duration(problem->wait_ns).text);
	else
		describe_wait(words, problem);
	if (problem->resent > problem->times)
		describe_resending(words, problem);
	if (problem->kind != DEC_PROBLEM_NO_ANSWER)
		return;
	dec_append(words, "; never answered");
	if (seen->record.talk == DEC_NONE && problem->detail != DEC_OF_SRD &&
	    problem->times <= MAX_RETRIES)
		dec_append(words, ", which fits retry_cnt %u", problem->times);
}

static void describe_rnr(struct dec_words *words, const struct dec_problem *problem)
{
	dec_append(words, "%s for PSN 0x%x", dec_count(problem->times, "RNR NAK").text,
		   problem->psn);
	if (problem->detail != DEC_OF_SRD)
		dec_append(words, ", asking to wait %s (min_rnr_timer %u)",
			   dec_duration(sn_rnr_timer_ns(problem->value)).text, problem->value);
	if (problem->recovered)
		dec_append(words, "; accepted after %s", dec_duration(problem->lasted_ns).text);
	else
		dec_append(words, "; not accepted in the capture");
	if (problem->kind == DEC_PROBLEM_RNR_STUCK && problem->times <= MAX_RETRIES)
		dec_append(words, ", which fits rnr_retry %u", problem->times - 1);
}

static void describe_refusal(struct dec_words *words, struct dec_story *story,
			     const struct dec_problem *problem, const struct dec_seen *seen)
{
	struct dec_seen request;

	if (problem->detail == DEC_OF_SRD)
		dec_append(words, "EFA's code %u", problem->value);
	else
		dec_append(words, "%s", sn_syndrome_name(seen->packet.syndrome));
	dec_append(words, " for PSN 0x%x", problem->psn);
	if (problem->about != DEC_NONE) {
		dec_story_packet(story, problem->about, &request);
		dec_append(words, ", a ");
		dec_describe_request(words, &request);
	}
	if (problem->detail == DEC_OF_SRD)
		return;
	dec_append(words, "; the requester gets %s",
		   problem->kind == DEC_PROBLEM_ACCESS	  ? "IBV_WC_REM_ACCESS_ERR"
		   : problem->kind == DEC_PROBLEM_INVALID ? "IBV_WC_REM_INV_REQ_ERR"
							  : "IBV_WC_REM_OP_ERR");
}

static void describe_violation(struct dec_words *words, const struct dec_problem *problem,
			       const struct dec_seen *seen)
{
	dec_append(words, "%s with PSN 0x%x ", dec_opcode_name(seen).text, problem->psn);
	if (problem->detail == DEC_NO_FIRST)
		dec_append(words, "continues no message of its kind");
	else if (problem->detail == DEC_NO_LAST)
		dec_append(words, "begins a message before the last one has ended");
	else if (problem->detail == DEC_NOT_AN_MTU)
		dec_append(words, "has %u bytes, and must fill an MTU", problem->value);
	else if (problem->detail == DEC_OTHER_MTU)
		dec_append(words, "has %u bytes, and the connection's MTU is %u", problem->value,
			   problem->wanted);
	else if (problem->detail == DEC_WRONG_LENGTH)
		dec_append(words, "brings its WRITE to %u bytes, and the RETH says %u",
			   problem->value, problem->wanted);
	else if (problem->detail == DEC_MISALIGNED)
		dec_append(words, "has an address that is no multiple of 8");
	else
		dec_append(words, "has the reserved syndrome 0x%02x", problem->value);
	describe_repeats(words, problem);
}

static void describe_rejection(struct dec_words *words, const struct dec_problem *problem,
			       const struct dec_seen *seen)
{
	uint32_t port = seen->connection->sides[1].port;

	dec_append(words, "the request");
	if (port != DEC_NONE)
		dec_append(words, " to port %u", port);
	dec_append(words, " was %s", seen->side ? "rejected" : "given up");
	if (problem->value != DEC_NONE)
		dec_append(words, " with reason %u, %s", problem->value,
			   dec_rejection_name(problem->wanted, problem->value));
}

static void describe_response_loss(struct dec_words *words, const struct dec_problem *problem)
{
	dec_append(words, "the response with PSN 0x%x %s; asked for again after ", problem->psn,
		   place_of_loss(problem));
	describe_wait(words, problem);
	describe_repeats(words, problem);
}

/* The kinds that are about single packets. */
static void describe_mishap(struct dec_words *words, const struct dec_problem *problem,
			    const struct dec_seen *seen)
{
	struct dec_word name = dec_opcode_name(seen);

	if (problem->kind == DEC_PROBLEM_MALFORMED)
		dec_append(words, "a packet of %s is invalid: %s",
			   dec_count(seen->record.len_bytes, "byte").text, seen->flaw);
	else if (problem->kind == DEC_PROBLEM_CNP)
		dec_append(words, "a CNP tells QP 0x%x to slow down", seen->packet.dest_qpn);
	else if (problem->detail == DEC_SYSTEMATIC)
		dec_append(words, "no packet to QP 0x%x has a right ICRC", seen->packet.dest_qpn);
	else
		dec_append(words, "%s with PSN 0x%x %s", name.text, problem->psn,
			   problem->kind == DEC_PROBLEM_BAD_ICRC    ? "has a wrong ICRC"
			   : problem->kind == DEC_PROBLEM_ECN	    ? "is marked for congestion"
			   : problem->kind == DEC_PROBLEM_DUPLICATE ? "comes twice in a row"
								    : "comes after a later packet");
	describe_repeats(words, problem);
	describe_resending(words, problem);
}

void dec_describe_problem(struct dec_words *words, struct dec_story *story,
			  const struct dec_problem *problem)
{
	struct dec_seen seen;

	dec_story_packet(story, problem->packet, &seen);
	switch (problem->kind) {
	case DEC_PROBLEM_REJECTED:
		describe_rejection(words, problem, &seen);
		break;
	case DEC_PROBLEM_ACCESS:
	case DEC_PROBLEM_INVALID:
	case DEC_PROBLEM_OPERATIONAL:
		describe_refusal(words, story, problem, &seen);
		break;
	case DEC_PROBLEM_PSN_MISMATCH:
		dec_append(words, "the requester sends PSN 0x%x, and the responder expects 0x%x",
			   problem->value, problem->wanted);
		break;
	case DEC_PROBLEM_NO_ANSWER:
	case DEC_PROBLEM_TIMEOUT:
	case DEC_PROBLEM_CM_REPEAT:
		describe_silence(words, problem, &seen);
		break;
	case DEC_PROBLEM_RNR:
	case DEC_PROBLEM_RNR_STUCK:
		describe_rnr(words, problem);
		break;
	case DEC_PROBLEM_VIOLATION:
		describe_violation(words, problem, &seen);
		break;
	case DEC_PROBLEM_LOSS:
		describe_loss(words, problem);
		break;
	case DEC_PROBLEM_RESPONSE_LOSS:
		describe_response_loss(words, problem);
		break;
	case DEC_PROBLEM_ACK_LOSS:
		dec_append(words, "PSN 0x%x was acknowledged, yet sent again after ", problem->psn);
		describe_wait(words, problem);
		describe_resending(words, problem);
		break;
	default:
		describe_mishap(words, problem, &seen);
	}
}
