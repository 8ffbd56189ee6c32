#include "cli/decode/problem.h"

enum {
	MAX_RETRIES = 7
};

static const struct {
	const char *name, *title;
} kinds[SN_PROBLEM_KINDS] = {
	[SN_PROBLEM_REJECTED] = { "rejected", "Connection rejected" },
	[SN_PROBLEM_ACCESS] = { "nak_access", "Remote access error" },
	[SN_PROBLEM_INVALID] = { "nak_invalid_request", "Invalid request" },
	[SN_PROBLEM_OPERATIONAL] = { "nak_operational", "Remote operational error" },
	[SN_PROBLEM_PSN_MISMATCH] = { "psn_mismatch", "PSN mismatch" },
	[SN_PROBLEM_NO_ANSWER] = { "no_answer", "No answer" },
	[SN_PROBLEM_RNR_STUCK] = { "rnr_stuck", "Receiver never ready" },
	[SN_PROBLEM_VIOLATION] = { "violation", "Protocol violation" },
	[SN_PROBLEM_MALFORMED] = { "malformed", "Malformed packet" },
	[SN_PROBLEM_BAD_ICRC] = { "bad_icrc", "Wrong ICRC" },
	[SN_PROBLEM_LOSS] = { "loss", "Request lost" },
	[SN_PROBLEM_RESPONSE_LOSS] = { "response_loss", "Response lost or late" },
	[SN_PROBLEM_TIMEOUT] = { "timeout", "Timeout" },
	[SN_PROBLEM_ACK_LOSS] = { "ack_loss", "ACK lost or late" },
	[SN_PROBLEM_RNR] = { "rnr", "Receiver not ready" },
	[SN_PROBLEM_CM_REPEAT] = { "cm_repeat", "CM message repeated" },
	[SN_PROBLEM_REORDER] = { "reorder", "Reordering" },
	[SN_PROBLEM_DUPLICATE] = { "duplicate", "Duplicate" },
	[SN_PROBLEM_ECN] = { "ecn", "Congestion mark" },
	[SN_PROBLEM_CNP] = { "cnp", "Congestion notification" },
};

const char *sn_problem_name(enum sn_problem_kind kind)
{
	return kinds[kind].name;
}

const char *sn_problem_title(enum sn_problem_kind kind)
{
	return kinds[kind].title;
}

uint32_t sn_problem_raise(struct sn_story *story, const struct sn_seen *seen,
			  enum sn_problem_kind kind, enum sn_detail detail)
{
	struct sn_problem problem = { .kind = kind,
				      .detail = detail,
				      .packet = seen->index,
				      .about = SN_NONE,
				      .psn = seen->packet.psn,
				      .times = 1 };

	if (seen->connection)
		seen->connection->problems++;
	return sn_spool_append(&story->problems, &problem);
}

struct sn_problem *sn_problem_at(struct sn_story *story, uint32_t index)
{
	return sn_spool_change(&story->problems, index);
}

struct sn_problem sn_problem_get(struct sn_story *story, uint32_t index)
{
	return *(const struct sn_problem *)sn_spool_read(&story->problems, index);
}

struct sn_problem *sn_problem_repeat(struct sn_story *story, uint32_t index,
				     const struct sn_seen *seen)
{
	struct sn_problem *problem = sn_problem_at(story, index);

	problem->times++;
	problem->lasted_ns = seen->record.time_ns - sn_story_time_ns(story, problem->packet);
	return problem;
}

static void describe_resending(struct sn_words *words, const struct sn_problem *problem)
{
	if (problem->resent)
		sn_append(words, "; %s resent", sn_count(problem->resent, "packet").text);
}

static void describe_repeats(struct sn_words *words, const struct sn_problem *problem)
{
	if (problem->times > 1)
		sn_append(words, " (%s in %s)", sn_times(problem->times).text,
			  sn_duration(problem->lasted_ns).text);
}

static const char *place_of_loss(const struct sn_problem *problem)
{
	switch (problem->detail) {
	case SN_BEFORE_CAPTURE:
		return "was lost before the capture point";
	case SN_AFTER_CAPTURE:
		return "was lost after the capture point";
	case SN_CORRUPTED:
		return "was dropped for its wrong ICRC";
	case SN_OF_SRD:
		return "was lost or late";
	case SN_LATE:
		return "came out of order";
	default:
		return "was lost";
	}
}

static void describe_loss(struct sn_words *words, const struct sn_problem *problem)
{
	if (problem->detail == SN_UNRELIABLE) {
		sn_append(words, "%s missing from PSN 0x%x on, and UC resends nothing",
			  sn_count(problem->value, "packet").text, problem->psn);
		return;
	}
	sn_append(words, "PSN 0x%x %s", problem->psn, place_of_loss(problem));
	if (problem->value)
		sn_append(words, ", and a sequence NAK asks for it");
	describe_resending(words, problem);
	if (problem->resent && problem->value)
		sn_append(words, " %s later", sn_duration(problem->wait_ns).text);
}

/* Name the QP's timeout attribute, if the wait is 4.096 us times a power of two or a little more.
 */
static void describe_wait(struct sn_words *words, const struct sn_problem *problem)
{
	int64_t wait_ns = problem->wait_ns;

	sn_append(words, "%s", sn_duration(wait_ns).text);
	for (int timeout = 12; timeout < 32 && problem->detail != SN_OF_SRD; timeout++) {
		double ratio = (double)wait_ns / (double)(INT64_C(4096) << timeout);

		if (ratio > 0.95 && ratio < 1.12)
			sn_append(words, ", which fits timeout %d", timeout);
	}
}

static void describe_silence(struct sn_words *words, const struct sn_problem *problem,
			     const struct sn_seen *seen)
{
	if (seen->record.talk != SN_NONE)
		sn_append(words, "the CM %s", sn_cm_kind_name(problem->value));
	else
		sn_append(words, "PSN 0x%x", problem->psn);
	sn_append(words, " was sent %s, the second time after ",
		  sn_times(problem->times + 1ULL).text);
	if (seen->record.talk != SN_NONE)
		sn_append(words, "%s", sn_duration(problem->wait_ns).text);
	else
		describe_wait(words, problem);
	if (problem->resent > problem->times)
		describe_resending(words, problem);
	if (problem->kind != SN_PROBLEM_NO_ANSWER)
		return;
	sn_append(words, "; never answered");
	if (seen->record.talk == SN_NONE && problem->detail != SN_OF_SRD &&
	    problem->times <= MAX_RETRIES)
		sn_append(words, ", which fits retry_cnt %u", problem->times);
}

static void describe_rnr(struct sn_words *words, const struct sn_problem *problem)
{
	sn_append(words, "%s for PSN 0x%x", sn_count(problem->times, "RNR NAK").text, problem->psn);
	if (problem->detail != SN_OF_SRD)
		sn_append(words, ", asking to wait %s (min_rnr_timer %u)",
			  sn_duration(sn_rnr_timer_ns(problem->value)).text, problem->value);
	if (problem->recovered)
		sn_append(words, "; accepted after %s", sn_duration(problem->lasted_ns).text);
	else
		sn_append(words, "; not accepted in the capture");
	if (problem->kind == SN_PROBLEM_RNR_STUCK && problem->times <= MAX_RETRIES)
		sn_append(words, ", which fits rnr_retry %u", problem->times - 1);
}

static void describe_refusal(struct sn_words *words, struct sn_story *story,
			     const struct sn_problem *problem, const struct sn_seen *seen)
{
	struct sn_seen request;

	if (problem->detail == SN_OF_SRD)
		sn_append(words, "EFA's code %u", problem->value);
	else
		sn_append(words, "%s", sn_syndrome_name(seen->packet.syndrome));
	sn_append(words, " for PSN 0x%x", problem->psn);
	if (problem->about != SN_NONE) {
		sn_story_packet(story, problem->about, &request);
		sn_append(words, ", a ");
		sn_describe_request(words, &request);
	}
	if (problem->detail == SN_OF_SRD)
		return;
	sn_append(words, "; the requester gets %s",
		  problem->kind == SN_PROBLEM_ACCESS	? "IBV_WC_REM_ACCESS_ERR"
		  : problem->kind == SN_PROBLEM_INVALID ? "IBV_WC_REM_INV_REQ_ERR"
							: "IBV_WC_REM_OP_ERR");
}

static void describe_violation(struct sn_words *words, const struct sn_problem *problem,
			       const struct sn_seen *seen)
{
	sn_append(words, "%s with PSN 0x%x ", sn_opcode_name(seen).text, problem->psn);
	if (problem->detail == SN_NO_FIRST)
		sn_append(words, "continues no message of its kind");
	else if (problem->detail == SN_NO_LAST)
		sn_append(words, "begins a message before the last one has ended");
	else if (problem->detail == SN_NOT_AN_MTU)
		sn_append(words, "has %u bytes, and must fill an MTU", problem->value);
	else if (problem->detail == SN_OTHER_MTU)
		sn_append(words, "has %u bytes, and the connection's MTU is %u", problem->value,
			  problem->wanted);
	else if (problem->detail == SN_WRONG_LENGTH)
		sn_append(words, "brings its WRITE to %u bytes, and the RETH says %u",
			  problem->value, problem->wanted);
	else if (problem->detail == SN_MISALIGNED)
		sn_append(words, "has an address that is no multiple of 8");
	else
		sn_append(words, "has the reserved syndrome 0x%02x", problem->value);
	describe_repeats(words, problem);
}

static void describe_rejection(struct sn_words *words, const struct sn_problem *problem,
			       const struct sn_seen *seen)
{
	uint32_t port = seen->connection->sides[1].port;

	sn_append(words, "the request");
	if (port != SN_NONE)
		sn_append(words, " to port %u", port);
	sn_append(words, " was %s", seen->side ? "rejected" : "given up");
	if (problem->value != SN_NONE)
		sn_append(words, " with reason %u, %s", problem->value,
			  sn_rejection_name(problem->wanted, problem->value));
}

static void describe_response_loss(struct sn_words *words, const struct sn_problem *problem)
{
	sn_append(words, "the response with PSN 0x%x %s; asked for again after ", problem->psn,
		  place_of_loss(problem));
	describe_wait(words, problem);
	describe_repeats(words, problem);
}

/* The kinds that are about single packets. */
static void describe_mishap(struct sn_words *words, const struct sn_problem *problem,
			    const struct sn_seen *seen)
{
	struct sn_word name = sn_opcode_name(seen);

	if (problem->kind == SN_PROBLEM_MALFORMED)
		sn_append(words, "a packet of %s is invalid: %s",
			  sn_count(seen->record.len_bytes, "byte").text, seen->flaw);
	else if (problem->kind == SN_PROBLEM_CNP)
		sn_append(words, "a CNP tells QP 0x%x to slow down", seen->packet.dest_qpn);
	else if (problem->detail == SN_SYSTEMATIC)
		sn_append(words, "no packet to QP 0x%x has a right ICRC", seen->packet.dest_qpn);
	else
		sn_append(words, "%s with PSN 0x%x %s", name.text, problem->psn,
			  problem->kind == SN_PROBLEM_BAD_ICRC	  ? "has a wrong ICRC"
			  : problem->kind == SN_PROBLEM_ECN	  ? "is marked for congestion"
			  : problem->kind == SN_PROBLEM_DUPLICATE ? "comes twice in a row"
								  : "comes after a later packet");
	describe_repeats(words, problem);
	describe_resending(words, problem);
}

void sn_describe_problem(struct sn_words *words, struct sn_story *story,
			 const struct sn_problem *problem)
{
	struct sn_seen seen;

	sn_story_packet(story, problem->packet, &seen);
	switch (problem->kind) {
	case SN_PROBLEM_REJECTED:
		describe_rejection(words, problem, &seen);
		break;
	case SN_PROBLEM_ACCESS:
	case SN_PROBLEM_INVALID:
	case SN_PROBLEM_OPERATIONAL:
		describe_refusal(words, story, problem, &seen);
		break;
	case SN_PROBLEM_PSN_MISMATCH:
		sn_append(words, "the requester sends PSN 0x%x, and the responder expects 0x%x",
			  problem->value, problem->wanted);
		break;
	case SN_PROBLEM_NO_ANSWER:
	case SN_PROBLEM_TIMEOUT:
	case SN_PROBLEM_CM_REPEAT:
		describe_silence(words, problem, &seen);
		break;
	case SN_PROBLEM_RNR:
	case SN_PROBLEM_RNR_STUCK:
		describe_rnr(words, problem);
		break;
	case SN_PROBLEM_VIOLATION:
		describe_violation(words, problem, &seen);
		break;
	case SN_PROBLEM_LOSS:
		describe_loss(words, problem);
		break;
	case SN_PROBLEM_RESPONSE_LOSS:
		describe_response_loss(words, problem);
		break;
	case SN_PROBLEM_ACK_LOSS:
		sn_append(words, "PSN 0x%x was acknowledged, yet sent again after ", problem->psn);
		describe_wait(words, problem);
		describe_resending(words, problem);
		break;
	default:
		describe_mishap(words, problem, &seen);
	}
}
