/* Gives the likely cause of each problem, and says what to check. */
#include "decode/problem.h"
#include "wire/srd.h"

#define EARLY_RESENDING                                                                        \
	"A sender may also resend early to probe for loss. softnic does so after a few round " \
	"trips, on a path that has lost packets."

#define DROP_REASONS                                                                              \
	"Look there for a full queue without PFC, a full socket buffer, a filter or a bad link, " \
	"and read the discard counters."

#define SENT_TWICE "The second packet is not a mere copy, so the sender sent it twice. "

#define RETRIES_RUN_OUT "After retry_cnt retries the requester gets IBV_WC_RETRY_EXC_ERR."

static const char *rejection_cause(const struct dec_problem *problem)
{
	bool sidr = problem->expected == SN_CM_SIDR_REP;

	if (problem->value == (sidr ? SN_SIDR_NO_SERVICE : SN_REJ_NO_SERVICE))
		return "Nothing listens on that port and address. Start the server first, and "
		       "check the port and the address that it binds.";
	if (problem->value == (sidr ? SN_SIDR_REJECTED : SN_REJ_CONSUMER))
		return "The program called rdma_reject(), or destroyed its rdma_cm_id or ended "
		       "before it accepted. The private data may say why.";
	if (problem->value == (sidr ? SN_SIDR_NO_QP : SN_REJ_NO_RESOURCES))
		return "The peer is out of memory, QPs or connection IDs.";
	if (!sidr && problem->value == SN_REJ_TIMEOUT)
		return "One side stopped waiting. Its peer took too long to accept, or its "
		       "rdma_cm_id was destroyed while it was connecting.";
	if (!sidr && problem->value == SN_REJ_STALE)
		return "The peer still has a connection with this QP number, from before a "
		       "restart. Connecting again works.";
	if (!sidr && problem->value == SN_REJ_BAD_MTU)
		return "The two ports have different active MTUs.";
	if (!sidr && problem->value == SN_REJ_BAD_GID)
		return "The address in the request is not in the peer's GID table: look for NAT, "
		       "or for an address on another interface.";
	return "The peer's connection manager refused the request's parameters.";
}

static const char *nak_cause(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	struct dec_packet request = { 0 };

	if (problem->about != DEC_NONE)
		dec_packet_load(analysis, problem->about, &request);
	if (problem->kind == DEC_PROBLEM_OPERATIONAL && request.flags & SN_IS_SEND)
		return "The posted receive is bad: its L_Key is wrong or its MR is not writable. "
		       "Soft-RoCE also sends this NAK when the message is longer than the receive "
		       "buffer.";
	if (problem->kind == DEC_PROBLEM_OPERATIONAL)
		return "The error lies with the responder: it had a bad receive, an overrun CQ, or "
		       "memory that it could not reach. Look at its completions and asynchronous "
		       "events.";
	if (request.flags & SN_IS_SEND)
		return "The message is longer than the posted receive, or the two QPs have "
		       "different path MTUs.";
	if (request.flags & (SN_IS_FLUSH | SN_IS_ATOMIC_WRITE))
		return "The responder's device or its qp_access_flags lack this operation, its "
		       "max_dest_rd_atomic is too low, or an atomic write is misaligned.";
	if (request.flags & (SN_IS_READ | SN_IS_ATOMIC))
		return "The responder's qp_access_flags lack this operation, more READs and "
		       "atomics are in flight than its max_dest_rd_atomic, or an atomic is "
		       "misaligned.";
	return "The responder's qp_access_flags lack this operation, or the two QPs have different "
	       "path MTUs.";
}

static const char *no_answer_cause(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	struct dec_packet packet;

	dec_packet_load(analysis, problem->packet, &packet);
	if (packet.record.cm_index != DEC_NONE)
		return "The peer has no RDMA device at that address, a firewall drops RoCE's UDP "
		       "port, or the program there never accepts.";
	if (problem->detail == DEC_ANSWER_LOST)
		return "The requests arrive, but their answers do not. Congestion, a filter, a "
		       "missing route or a broken link drops them on the way back, or the "
		       "responder has a wrong QP number or GID for the requester. After retry_cnt "
		       "retries the requester gets IBV_WC_RETRY_EXC_ERR, although the responder "
		       "executed the request.";
	if (problem->place_is_of_resendings)
		return "That part of the path drops the requests. The reason may be congestion, a "
		       "filter, a missing route, a broken link, or an MTU that is too small for "
		       "them. " RETRIES_RUN_OUT;
	if (problem->detail == DEC_ANSWERED_BEFORE)
		return "The peer answered before, so since then its QP was destroyed or has "
		       "failed, its process has ended, or the path has broken, is congested or "
		       "drops packets of this size. " RETRIES_RUN_OUT;
	return "The peer's QP is gone or is not yet in RTR, a QP number or a GID is wrong on "
	       "either side, or the path drops the packets or their answers because of a firewall, "
	       "an MTU or congestion. " RETRIES_RUN_OUT;
}

static const char *loss_cause(const struct dec_problem *problem)
{
	if (problem->place.fate && problem->detail != DEC_CORRUPTED)
		return "That part of the path dropped the packet. " DROP_REASONS;
	if (problem->detail == DEC_CORRUPTED)
		return "The packet was damaged on its way.";
	if (problem->detail == DEC_NO_DETAIL)
		return "The packet was dropped on its path. " DROP_REASONS;
	if (problem->detail == DEC_BEFORE_CAPTURE)
		return "The packet was dropped between its sender and the capture point. Look "
		       "there for a full queue without PFC, a filter or a bad link, and read the "
		       "discard counters.";
	if (problem->kind == DEC_PROBLEM_RESPONSE_LOSS)
		return "The response was dropped between the capture point and the requester, or "
		       "it was still on its way. " EARLY_RESENDING;
	return "The packet was dropped between the capture point and its receiver. " DROP_REASONS;
}

static const char *duplicate_cause(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	struct dec_packet packet;

	dec_packet_load(analysis, problem->packet, &packet);
	switch (packet.parsed.opcode & SN_SERVICE_MASK) {
	case SN_RC:
		return SENT_TWICE EARLY_RESENDING " The responder executes it only once.";
	case SN_UC:
		return SENT_TWICE "UC then executes a message of one packet twice, and may drop a "
				  "longer one.";
	case SN_UD:
		return SENT_TWICE "UD does not notice a duplicate, so the second packet is "
				  "delivered too and uses up a receive.";
	default:
		return SENT_TWICE "The receiver accepts it only once.";
	}
}

static const char *const default_causes[DEC_PROBLEM_KINDS] = {
	[DEC_PROBLEM_ACCESS] =
		"The R_Key is wrong or stale, the range runs outside its MR, or the MR lacks the "
		"remote access flag. Both QPs are now in the error state.",
	[DEC_PROBLEM_PSN_MISMATCH] = "The responder's rq_psn is not the requester's sq_psn.",
	[DEC_PROBLEM_RNR_STUCK] = "No receive is posted. Unless the capture ended first, the "
				  "requester used up rnr_retry and got IBV_WC_RNR_RETRY_EXC_ERR. "
				  "Post receives before the peer can send.",
	[DEC_PROBLEM_VIOLATION] =
		"The sender's RDMA implementation is at fault, or two QPs send to the same QP.",
	[DEC_PROBLEM_MALFORMED] = "Something other than RoCE uses this UDP port, or the sender's "
				  "RoCE implementation is at fault.",
	[DEC_PROBLEM_BAD_ICRC] = "The packet was damaged before the capture point, by a link, a "
				 "switch or the sender's memory. Its receiver drops it.",
	[DEC_PROBLEM_TIMEOUT] =
		"The last packets of a burst or their ACK were lost, so that no NAK could tell the "
		"requester. Or the responder was slow, or was not yet in RTR. " EARLY_RESENDING,
	[DEC_PROBLEM_ACK_LOSS] =
		"The ACK was lost after the capture point, or came too late for the requester's "
		"timeout. The network may instead have repeated the request. " EARLY_RESENDING,
	[DEC_PROBLEM_RNR] = "The receive was posted late. Post receives earlier, or post more of "
			    "them. A lower min_rnr_timer shortens the stall.",
	[DEC_PROBLEM_CM_REPEAT] =
		"The message or its answer was lost, or the peer was slow to answer.",
	[DEC_PROBLEM_REORDER] = "The packets take more than one path or queue, as they do with a "
				"bond, or with ECMP or adaptive routing that decides for each "
				"packet. The receiver mistakes the reordering for a loss.",
	[DEC_PROBLEM_ECN] = "Either the receiver sends no CNPs, because DCQCN is off for this "
			    "priority or because the NIC lacks it, as Soft-RoCE does. Or the CNPs "
			    "travel in a traffic class of their own, which was dropped or not "
			    "mirrored. On ConnectX, np_cnp_sent in hw_counters tells which.",
	[DEC_PROBLEM_CNP] = "DCQCN is off at the sender for this priority, or the CNPs are lost "
			    "after the capture point. On ConnectX, see rp_cnp_handled and "
			    "rp_cnp_ignored in hw_counters. If the capture point lies after the "
			    "congested port, the sender may be slowing down, but too little.",
	[DEC_PROBLEM_PAUSE] =
		"The sender of the pause frames cannot empty its buffer. If it is a NIC, it is "
		"waiting for its PCIe bus or its host. If it is a switch, one of its ports is "
		"congested or is itself paused, so follow the ports' pause counters to the origin. "
		"A PFC watchdog limits the harm.",
	[DEC_PROBLEM_INCAST] =
		"Together, several hosts send more to one host than the path to that host can "
		"carry. Stagger or limit the senders. If they do not slow down, check that DCQCN "
		"is on for this priority at both ends. In a capture without marks, a bad cable or "
		"a slow NIC at the receiving host can look the same.",
	[DEC_PROBLEM_DSCP] = "A switch or a policer on the path remarks the packets, the route "
			     "moved to a port that does not trust the DSCP, or the QP's traffic "
			     "class was changed. The new class may have neither PFC nor ECN.",
};

static const char *timeout_cause(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	struct dec_packet packet;

	dec_packet_load(analysis, problem->packet, &packet);
	if (!dec_lacks_a_direction(packet.connection))
		return default_causes[DEC_PROBLEM_TIMEOUT];
	return "The capture has no packet from the responder, so it does not show whether a NAK, "
	       "an RNR NAK or a timeout made the requester resend. Capture both directions.";
}

static const char *srd_cause(const struct dec_problem *problem)
{
	static const char *const refusals[] = {
		[SN_SRD_BAD_RKEY] = "The R_Key, the range or the MR's access flags are wrong.",
		[SN_SRD_BAD_QPN] = "The peer has no such QP, or the Q_Key is wrong.",
		[SN_SRD_RECEIVE_TOO_SHORT] = "The message is longer than the posted receive.",
		[SN_SRD_BAD_STATUS] = "The posted receive has a bad SGE.",
		[SN_SRD_UNKNOWN_PEER] = "RDMA needs an AH for the requester in the target's PD.",
	};

	if (problem->about != DEC_NONE)
		return problem->value < SN_ARRAY_SIZE(refusals) && refusals[problem->value]
			       ? refusals[problem->value]
			       : "The responder had an error of its own.";
	if (problem->kind == DEC_PROBLEM_RNR || problem->kind == DEC_PROBLEM_RNR_STUCK)
		return "No receive was posted in time. Post receives earlier, or post more.";
	if (problem->kind == DEC_PROBLEM_NO_ANSWER)
		return "The peer's process has ended or is stopped, or the path drops the packets.";
	return "A fragment or an answer was lost, or the responder was slow. SRD resends the whole "
	       "chunk after four round trips, or 5 ms at least.";
}

/* Return the cause of @problem if it lies in a network that has no UDP and no sockets, or NULL. */
static const char *native_cause(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	enum dec_problem_kind kind = problem->kind;
	bool is_drop = (kind == DEC_PROBLEM_LOSS || kind == DEC_PROBLEM_RESPONSE_LOSS) &&
		       problem->detail != DEC_LATE && problem->detail != DEC_CORRUPTED;

	if (problem->detail == DEC_ANSWER_LOST || problem->place_is_of_resendings)
		return NULL;
	if (kind != DEC_PROBLEM_MALFORMED && kind != DEC_PROBLEM_NO_ANSWER && !is_drop)
		return NULL;

	const struct dec_record *record = dec_spool_read(&analysis->records, problem->packet);

	if (record->native.network == DEC_ROCE_V2)
		return NULL;
	if (kind == DEC_PROBLEM_MALFORMED)
		return "The sender or the capture tool is at fault.";
	if (record->native.network == DEC_ROCE_V1)
		return is_drop ? NULL
			       : "The peer's QP is gone or not ready, the peer has no RoCEv1 GID, "
				 "or a router lies between the hosts, which RoCEv1 cannot cross.";
	if (is_drop)
		return "InfiniBand drops no packet for lack of buffers. A link damaged the packet, "
		       "a switch discarded it after its lifetime, or the route changed. Look at "
		       "the ports' error counters with perfquery.";
	return "The peer's QP is gone or not ready, its port is down, or the LID or the P_Key is "
	       "wrong.";
}

const char *dec_likely_cause(struct dec_analysis *analysis, const struct dec_problem *problem)
{
	const char *native = native_cause(analysis, problem);

	if (native)
		return native;
	switch (problem->detail) {
	case DEC_OF_SRD:
		return srd_cause(problem);
	case DEC_LATE:
		return default_causes[DEC_PROBLEM_REORDER];
	case DEC_SYSTEMATIC:
		return "Something rewrites the headers that the ICRC covers (NAT, an anonymiser), "
		       "the capture was taken before the NIC filled in the ICRC, or the sender "
		       "computes the ICRC wrongly.";
	case DEC_OTHER_MTU:
		return "The two QPs have different path MTUs.";
	case DEC_MISALIGNED:
		return "The program's remote_addr for an atomic must be a multiple of 8.";
	default:
		break;
	}
	switch (problem->kind) {
	case DEC_PROBLEM_REJECTED:
		return rejection_cause(problem);
	case DEC_PROBLEM_INVALID:
	case DEC_PROBLEM_OPERATIONAL:
		return nak_cause(analysis, problem);
	case DEC_PROBLEM_NO_ANSWER:
		return no_answer_cause(analysis, problem);
	case DEC_PROBLEM_LOSS:
	case DEC_PROBLEM_RESPONSE_LOSS:
		return loss_cause(problem);
	case DEC_PROBLEM_TIMEOUT:
		return timeout_cause(analysis, problem);
	case DEC_PROBLEM_DUPLICATE:
		return duplicate_cause(analysis, problem);
	default:
		return default_causes[problem->kind];
	}
}
