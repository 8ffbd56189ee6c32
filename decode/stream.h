/*
 * The state of the replay. A stream is one side's requests together with the responses to them.
 *
 * A "seq" is a PSN that is extended to 64 bits, so that it does not wrap. An "end" is the seq that
 * follows the last one of a range.
 */
#ifndef DECODE_STREAM_H
#define DECODE_STREAM_H

#include "decode/paths.h"
#include "decode/points.h"

/* A request packet that has not yet become part of an operation. */
struct dec_request {
	int64_t seq;
	int64_t sent_ns; /* when it was last sent */
	uint32_t packet; /* the packet in which it was first captured */
	uint32_t answer; /* the packet that acknowledged or refused it, or DEC_NONE */
	uint32_t span;	 /* how many PSNs it takes */
	uint32_t got;	 /* how many of its responses have arrived in order */
	uint32_t strays; /* how many have come out of order, before it was resent */
	uint32_t resent;
	uint32_t bytes;
	uint32_t flags; /* the opcode's enum sn_op_flag bits */
	uint8_t verb;
	bool span_known : 1; /* @span is final, and does not grow with the responses. */
	/* @bytes is known. With a RETH, it is the size of the whole message. */
	bool size_known : 1;
	bool refused : 1;
	bool has_problem : 1;
};

/* The outstanding requests, which are @items[@first] to @items[@end - 1], sorted by seq. */
struct dec_outstanding {
	struct dec_request *items;
	uint32_t first, end, capacity;
};

/* The operation that reassembly.c is putting together. */
struct dec_reassembly {
	struct dec_operation op; /* An operation is in progress if op.outcome is set. */
	uint32_t earliest_packet;
	bool has_reth; /* A RETH gave the operation's size. */
	bool begun;    /* A request has been added, so @next is valid. */
	int64_t next;  /* the seq that should come next */
	int64_t end;   /* where the operation ends according to its RETH, or INT64_MAX */
};

/* What validate.c remembers about the preceding requests. */
struct dec_opcode_sequence {
	bool known;	   /* A request has been validated before. */
	unsigned int open; /* the unfinished message: SN_IS_SEND, SN_IS_WRITE or 0 */
	bool counting;	   /* @written_bytes covers every packet of the WRITE so far. */
	uint32_t written_bytes, stated_bytes;
};

/* A PSN that did not reach its receiver when it was expected. */
struct dec_missing_psn {
	uint32_t psn;
	uint32_t problem; /* the problem that a NAK for the late packet raised, or DEC_NONE */
	uint8_t reason;	  /* an enum dec_detail, which is DEC_NO_DETAIL in a free entry */
	bool of_response;
};

enum {
	DEC_MISSING_PSNS = 8,
	DEC_SUSPECTED_LOSSES = 4
};

/* A response that seems to be lost before the capture point, but that may only be late. */
struct dec_suspected_loss {
	int64_t seq;
	uint32_t problem;
	uint32_t answers_due; /* how many times it was asked for again and has not yet come */
	bool is_open;
	bool was_overtaken; /* A later response was captured before it. */
	bool has_just_come, came_as_first;
	int64_t end_before; /* dec_responses.end at the time when it came */
};

/* What responses.c remembers about the order of READ and atomic responses. */
struct dec_responses {
	int64_t end;	       /* the end of the latest response that was not late */
	bool jumped;	       /* That response did not directly follow the one before it. */
	int64_t reordered_end; /* the end of the last response that overtook a late one */
	int64_t resent_end;    /* the end of all requests at the time of the last resend */
	struct {
		uint32_t psn;
		uint8_t opcode, syndrome;
	} last;
	struct dec_suspected_loss suspected_losses[DEC_SUSPECTED_LOSSES];
	uint32_t suspected_count;
};

/* The problems for which later packets of the same side count as repeats, not as new problems. */
enum dec_ongoing {
	DEC_ONGOING_ICRC,
	DEC_ONGOING_MALFORMED,
	DEC_ONGOING_VIOLATION,
	DEC_ONGOING_COUNT
};

struct dec_stream {
	struct dec_analysis *analysis;
	/* NULL in the stream of packets that have no connection */
	struct dec_connection *connection;
	struct dec_side *side;
	struct dec_path *path; /* of its requests, at DEC_ALL_POINTS */
	struct dec_outstanding outstanding;
	struct dec_reassembly reassembly;
	struct dec_opcode_sequence sequence;
	struct dec_responses responses;
	uint32_t ongoing[DEC_ONGOING_COUNT]; /* the index of each problem, or DEC_NONE */
	struct dec_missing_psn missing_psns[DEC_MISSING_PSNS];
	uint32_t missing_count;

	/* reliable*.c keep these members. unreliable.c uses a few of them in the same way. */
	bool begun, resending, nak_pending;
	/* The latest requests, if they filled a gap one after another. @count may be 0. */
	struct {
		int64_t seq, end, wait_ns;
		uint32_t packet;
		uint32_t count, noted; /* @noted of them are in dec_counts.late. */
	} late;
	/* These describe the latest time that the requester went back. */
	uint32_t go_back_packet; /* or DEC_NONE */
	int64_t go_back_seq, go_back_ns;
	int64_t resent_ns; /* when a request was last resent */
	/* The latest READ or atomic response that was out of order, and the first PSN concerned. */
	uint32_t disorder_packet, disorder_psn;
	bool has_early_answers; /* An answer has come before its request. */
	/* The latest answer that came before any request, or DEC_NONE. */
	uint32_t first_answer, first_answer_psn;
	bool unsent_psn_answered;
	/* The first seq, the end of all requests, and the end of those that are acknowledged. */
	int64_t base, next, acked;
	int64_t last_seq, last_end, last_ns; /* These describe the previous request. */
	/* Since the previous request, a response has come that may make the requester go back. */
	bool may_go_back;
	int64_t nak_ns;
	uint32_t nak_psn;
	uint32_t last_answer;	/* or DEC_NONE */
	uint32_t last_response; /* Unlike @last_answer, it need not acknowledge anything new. */
	/* How many times in a row the requester went back to @go_back_seq after its answer. */
	uint32_t answered_go_backs;
	uint32_t go_back_points; /* a bit for each point that saw @go_back_seq resent */
	uint32_t open_problem;	 /* the latest problem that causes resending, or DEC_NONE */
	int64_t next_at_problem; /* @next when that problem last showed */

	struct dec_srd_state *srd; /* allocated at the first SRD packet */

	bool psn_moves; /* The sender has changed its PSN, which a UD sender need not do. */

	/* cm_problems.c keeps these members about the last CM message that this side sent. */
	enum sn_cm_kind cm_kind;
	int64_t cm_ns;
	uint32_t cm_packet; /* or DEC_NONE */
	uint32_t cm_problem;
};

/* Return whether @request is of a kind, such as a READ, that only its own responses can complete.
 */
static inline bool dec_request_is_rd_atomic(const struct dec_request *request)
{
	return request->flags & SN_IS_RD_ATOMIC;
}

/*
 * Count @packet as a repeat of the stream's ongoing problem @which, if that problem has the same
 * @detail and either showed within the last second or is DEC_SYSTEMATIC. Otherwise raise a new
 * problem, which becomes the ongoing one.
 *
 * Returns the problem. The pointer is valid until the next call that reads or raises a problem.
 */
struct dec_problem *dec_raise_or_repeat(struct dec_stream *stream, enum dec_ongoing which,
					const struct dec_packet *packet, enum dec_problem_kind kind,
					enum dec_detail detail);

/*
 * Return the last outstanding request that starts at or before @seq, or NULL. The pointer is valid
 * until the next insertion.
 */
struct dec_request *dec_outstanding_at_or_before(struct dec_outstanding *outstanding, int64_t seq);

/*
 * Return the outstanding request whose PSNs include @seq, or NULL. The pointer is valid until the
 * next insertion.
 */
struct dec_request *dec_outstanding_find(struct dec_outstanding *outstanding, int64_t seq);

/*
 * Add a copy of @request to the stream's outstanding requests, and return the copy.
 *
 * If a limit on memory is reached, the oldest requests first go to reassembly, answered or not. The
 * pointer is valid until the next insertion.
 */
struct dec_request *dec_outstanding_insert(struct dec_stream *stream,
					   const struct dec_request *request);

/*
 * Record that the packet at index @answer acknowledges every request that ends at or before @end.
 * Does nothing if an earlier answer has acknowledged as much.
 */
void dec_outstanding_acknowledge(struct dec_stream *stream, int64_t end, uint32_t answer);

/*
 * Pass the oldest outstanding requests to reassembly, for as long as they are complete or have
 * waited too long in a capture that holds no responses for them. Those after a gap wait for the
 * missing packets until DEC_DISORDER_NS have passed at @now_ns.
 */
void dec_outstanding_retire(struct dec_stream *stream, int64_t now_ns);

/* Return whether no request at @seq has been captured, and one can still take its place. */
bool dec_outstanding_lacks(struct dec_stream *stream, int64_t seq);

/*
 * Return whether @packet, whose record names an original, is only a copy of that. @stream is the
 * requester's.
 */
bool dec_repeat_is_copy(struct dec_stream *stream, const struct dec_packet *packet);

/* Return the flow of the responses of @stream, or NULL. */
static inline struct dec_flow *dec_response_flow(const struct dec_stream *stream)
{
	return stream->connection->sides[stream->side == stream->connection->sides].flow;
}

/* Pass all outstanding requests to reassembly and free their array, at the end of the capture. */
void dec_outstanding_end(struct dec_stream *stream);

/* Describe the request @packet, whose PSN is @seq, as an unanswered struct dec_request. */
struct dec_request dec_request_from(const struct dec_stream *stream,
				    const struct dec_packet *packet, int64_t seq);

/*
 * Add @request to the operation in progress, or store that operation as partial and begin another.
 * An operation is stored when its last packet is added. The caller adds requests in the order of
 * their seqs.
 */
void dec_reassembly_add(struct dec_stream *stream, const struct dec_request *request);

/* Store the operation in progress, if there is one, at the end of the capture. */
void dec_reassembly_end(struct dec_stream *stream);

/* Store @op in the record at @earliest_packet, and add it to the totals of the stream's side. */
void dec_store_operation(struct dec_stream *stream, const struct dec_operation *op,
			 uint32_t earliest_packet);

/*
 * Mark as unanswered the stored operations whose answers never reached their requester, as
 * dec_side.unanswered_psns says, and take them out of the latencies. All streams must have ended.
 */
void dec_revoke_lost_answers(struct dec_analysis *analysis);

/*
 * Raise a violation if the request @packet breaks the order of FIRST, MIDDLE and LAST, contradicts
 * the length in its WRITE's RETH, or is a misaligned atomic.
 *
 * @in_order says that @packet directly follows the request that was validated last. The checks that
 * span packets are skipped if it does not.
 */
void dec_validate_request(struct dec_stream *stream, const struct dec_packet *packet,
			  bool in_order);

/* Raise a violation if the payload of @packet does not suit the MTU. A cut packet is skipped. */
void dec_validate_size(struct dec_stream *stream, const struct dec_packet *packet);

/*
 * Remember that the request with @psn, or the response if @of_response is set, is missing for
 * @reason. A stream remembers only its last DEC_MISSING_PSNS entries.
 */
void dec_missing_add(struct dec_stream *stream, uint32_t psn, bool of_response,
		     enum dec_detail reason);

/* Forget that the request with @psn, or the response if @of_response is set, was missing. */
void dec_missing_remove(struct dec_stream *stream, uint32_t psn, bool of_response);

/* Return the entry of the request with @psn, or of the response if @of_response is set, or NULL. */
struct dec_missing_psn *dec_missing_find(struct dec_stream *stream, uint32_t psn, bool of_response);

/*
 * Return the entry that explains why @psn is asked for again, or NULL. That is the PSN's own entry,
 * or else the entry of the preceding PSN if that packet was late, because the receiver drops a
 * packet that overtakes another.
 */
struct dec_missing_psn *dec_missing_find_cause(struct dec_stream *stream, uint32_t psn,
					       bool of_response);

/* Record that the request at @seq was sent again. Call this for every request that repeats. */
void dec_responses_note_resending(struct dec_stream *stream, int64_t seq);

/*
 * Record whether the READ or atomic response @packet, at @seq, is in order, is late or leaves a
 * gap. Corrects an earlier problem if the response shows that a suspected loss was none.
 */
void dec_responses_track_order(struct dec_stream *stream, const struct dec_packet *packet,
			       int64_t seq);

/*
 * Count the response @packet, at @seq, as a duplicate if it equals the previous response and no
 * resent request explains it. Call this for every RC response.
 */
void dec_responses_count_duplicate(struct dec_stream *stream, const struct dec_packet *packet,
				   int64_t seq);

/*
 * Review the new problem at @index, which says that the response at @seq was lost.
 *
 * The problem is corrected at once if the responses were reordered there. If the response seems
 * lost before the capture point, the problem is corrected later should the response still come.
 */
void dec_responses_review_loss(struct dec_stream *stream, uint32_t index, int64_t seq);

/* Replay the RC request @packet in its sender's @stream. Raises a problem if it is resent. */
void dec_reliable_request(struct dec_stream *stream, const struct dec_packet *packet);

/* Replay the RC response @packet in the requester's @stream. Raises a problem if it is a NAK. */
void dec_reliable_response(struct dec_stream *stream, const struct dec_packet *packet);

/*
 * At the end of the capture, turn an RNR NAK, a timeout or a lost answer from which @stream never
 * recovered into an error.
 */
void dec_reliable_end(struct dec_stream *stream);

/* Replay the UC or UD @packet in its sender's @stream, and raise a problem if it is sent twice. */
void dec_unreliable_request(struct dec_stream *stream, const struct dec_packet *packet);

/*
 * Replay a request or a response of SRD or of EFA's UD. @stream is the requester's. Once 8,192
 * streams use these transports, the packets of further streams are only counted as untracked.
 */
void dec_replay_srd(struct dec_stream *stream, const struct dec_packet *packet);

/*
 * At the end of the capture, store the unfinished SRD messages of @stream, turn repeated timeouts
 * that were never answered into errors, and free the stream's SRD state, if it has any.
 */
void dec_replay_srd_end(struct dec_stream *stream);

/* Replay the CM message @packet in its sender's @stream, and raise any rejection or repeat. */
void dec_replay_cm(struct dec_stream *stream, const struct dec_packet *packet);

/* At the end of the capture, turn a repeated CM request that got no reply into an error. */
void dec_replay_cm_end(struct dec_stream *stream);

#endif
