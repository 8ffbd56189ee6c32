/*
 * One side's requests and the answers to them, while follow.c replays a connection. A seq is a PSN
 * that does not wrap.
 */
#ifndef DECODE_STREAM_H
#define DECODE_STREAM_H

#include "decode/problem.h"

/* No requester gives up on an answer this soon. */
#define DEC_DUPLICATE_NS (100 * (int64_t)SN_US_NS)

/* A request packet that is not settled yet. */
struct dec_request {
	int64_t seq;
	int64_t sent_ns; /* the last time */
	uint32_t packet; /* its first sighting */
	uint32_t answer; /* or DEC_NONE */
	uint32_t span;	 /* in PSNs */
	uint32_t got;	 /* responses, in order */
	uint32_t resent;
	uint32_t bytes;
	uint16_t flags; /* of its opcode */
	uint8_t verb;
	bool span_known : 1; /* @span is known, and does not grow with the responses */
	bool size_known : 1; /* and so is @bytes, which for a WRITE's first packet is the message's
			      */
	bool refused : 1;
	bool has_problem : 1;
};

/* The unsettled requests, by seq. */
struct dec_outstanding {
	struct dec_request *items;
	uint32_t first, end, capacity;
};

/* The operation that join.c is putting together. */
struct dec_reassembly {
	struct dec_operation op;  /* it has begun if it has an outcome */
	uint32_t earliest_packet; /* its earliest packet */
	bool has_reth;		  /* a RETH gave its size */
	bool begun;		  /* @next means something */
	int64_t next;
	int64_t end; /* by that size, or INT64_MAX */
};

/* What rules.c remembers of the packet before. */
struct dec_opcode_sequence {
	bool known;
	unsigned int open; /* SN_IS_SEND, SN_IS_WRITE or 0 */
	bool counting;
	uint32_t written_bytes, stated_bytes;
};

/* A PSN that its receiver has not had in its turn. */
struct dec_missing_psn {
	uint32_t psn;
	uint32_t problem; /* that a late packet raised, or DEC_NONE */
	uint8_t reason;	  /* enum dec_detail; DEC_PLAIN in a free slot */
	bool of_response;
};

enum {
	DEC_MISSING_PSNS = 8,
	DEC_SUSPECTED_LOSSES = 4
};

/* A response that seems lost before the capture point, unless it still shows up. */
struct dec_suspected_loss {
	int64_t seq;
	uint32_t problem;
	uint32_t answers_due; /* to the requests that asked for it again */
	bool is_open;
	bool was_overtaken; /* by a later response */
	bool has_just_come, came_as_first;
	int64_t end_before; /* of the responses, when it came */
};

/* What responses.c remembers. */
struct dec_responses {
	int64_t end;	       /* behind the latest with data that was not late */
	bool jumped;	       /* that one did not follow the one before */
	int64_t reordered_end; /* behind the last that passed a late one */
	int64_t resent_end;    /* behind all requests, when one last came again */
	struct {
		uint32_t psn;
		uint8_t opcode, syndrome;
	} last;
	struct dec_suspected_loss suspected_losses[DEC_SUSPECTED_LOSSES];
	uint32_t suspected_count;
};

/* Problems that later packets of the same side only add to. */
enum dec_ongoing {
	DEC_ONGOING_ECN,
	DEC_ONGOING_CNP,
	DEC_ONGOING_ICRC,
	DEC_ONGOING_MALFORMED,
	DEC_ONGOING_VIOLATION,
	DEC_ONGOING_COUNT
};

struct dec_stream {
	struct dec_analysis *analysis;
	struct dec_connection *connection; /* NULL for the packets that have none */
	struct dec_side *side;
	struct dec_outstanding outstanding;
	struct dec_reassembly reassembly;
	struct dec_opcode_sequence sequence;
	struct dec_responses responses;
	uint32_t ongoing[DEC_ONGOING_COUNT];
	struct dec_missing_psn missing_psns[DEC_MISSING_PSNS];
	uint32_t missing_count;

	/* reliable.c's */
	bool begun, resending, nak_pending;
	bool was_late;	  /* the request before was out of turn, */
	int64_t late_end; /* and ended here */
	int64_t base, next, acked;
	int64_t last_seq, last_end, last_ns; /* of the request before */
	bool may_go_back; /* since that request, an answer has come that may make it go back */
	int64_t nak_ns;
	uint32_t nak_psn;
	uint32_t last_answer;  /* or DEC_NONE */
	uint32_t open_problem; /* the latest problem that makes it resend, or DEC_NONE */
	int64_t next_at_problem;

	struct dec_srd_state *srd; /* srd.c's */

	bool psn_moves; /* unreliable.c's */

	/* talks.c's: this side's last CM message */
	enum sn_cm_kind cm_kind;
	int64_t cm_ns;
	uint32_t cm_problem;
};

static inline bool dec_request_is_rd_atomic(const struct dec_request *request)
{
	return request->flags & (SN_IS_READ | SN_IS_ATOMIC);
}

/* follow.c: raise a problem, or count it with the running one if that is alike and recent. */
struct dec_problem *dec_raise_or_repeat(struct dec_stream *stream, enum dec_ongoing which,
					const struct dec_packet *packet, enum dec_problem_kind kind,
					enum dec_detail detail);

/* window.c. A pointer holds until the next insertion. */
struct dec_request *dec_outstanding_at_or_before(struct dec_outstanding *outstanding, int64_t seq);
struct dec_request *dec_outstanding_find(struct dec_outstanding *outstanding, int64_t seq);
struct dec_request *dec_outstanding_insert(struct dec_stream *stream,
					   const struct dec_request *request);
void dec_outstanding_acknowledge(struct dec_stream *stream, int64_t end, uint32_t answer);
void dec_outstanding_retire(struct dec_stream *stream);
void dec_outstanding_end(struct dec_stream *stream);

/* join.c: packets go in by seq, and operations come out. */
struct dec_request dec_request_from(const struct dec_stream *stream,
				    const struct dec_packet *packet, int64_t seq);
void dec_reassembly_add(struct dec_stream *stream, const struct dec_request *request);
void dec_reassembly_end(struct dec_stream *stream);

/* Count an operation, and store it with @keeper, its earliest packet. */
void dec_store_operation(struct dec_stream *stream, const struct dec_operation *op,
			 uint32_t earliest_packet);

/* rules.c. @in_order says that the packet follows the one that was checked before it. */
void dec_validate_request(struct dec_stream *stream, const struct dec_packet *packet,
			  bool in_order);
void dec_validate_size(struct dec_stream *stream, const struct dec_packet *packet);

/* absence.c */
void dec_missing_add(struct dec_stream *stream, uint32_t psn, bool of_response,
		     enum dec_detail reason);
void dec_missing_remove(struct dec_stream *stream, uint32_t psn, bool of_response);
struct dec_missing_psn *dec_missing_find(struct dec_stream *stream, uint32_t psn, bool of_response);

/* Why @psn is asked for again: it was absent, or was dropped for passing a late packet. */
struct dec_missing_psn *dec_missing_find_cause(struct dec_stream *stream, uint32_t psn,
					       bool of_response);

/* responses.c. The first two are for each request that comes again, and each response with data. */
void dec_responses_note_resending(struct dec_stream *stream, int64_t seq);
void dec_responses_track_order(struct dec_stream *stream, const struct dec_packet *packet,
			       int64_t seq);
void dec_responses_count_duplicate(struct dec_stream *stream, const struct dec_packet *packet,
				   int64_t seq);

/* Correct problem @index, the loss of response @seq, if that proves late: now, or when it comes. */
void dec_responses_review_loss(struct dec_stream *stream, uint32_t index, int64_t seq);

/* reliable.c */
void dec_reliable_request(struct dec_stream *stream, const struct dec_packet *packet);
void dec_reliable_response(struct dec_stream *stream, const struct dec_packet *packet);
void dec_reliable_end(struct dec_stream *stream);

/* unreliable.c */
void dec_unreliable_request(struct dec_stream *stream, const struct dec_packet *packet);

/* srd.c. @stream is the requester's. */
void dec_replay_srd(struct dec_stream *stream, const struct dec_packet *packet);
void dec_replay_srd_end(struct dec_stream *stream);

/* talks.c */
void dec_replay_cm(struct dec_stream *stream, const struct dec_packet *packet);
void dec_replay_cm_end(struct dec_stream *stream);

#endif
