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
struct dec_sent {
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
	bool spanned : 1; /* @span is known, and does not grow with the responses */
	bool sized : 1;	  /* and so is @bytes, which for a WRITE's first packet is the message's */
	bool refused : 1;
	bool blamed : 1;
};

/* The unsettled requests, by seq. */
struct dec_window {
	struct dec_sent *items;
	uint32_t first, end, capacity;
};

/* The operation that join.c is putting together. */
struct dec_joint {
	struct dec_deed deed; /* it has begun if it has an outcome */
	uint32_t keeper;      /* its earliest packet */
	bool stated;	      /* a RETH gave its size */
	bool begun;	      /* @next means something */
	int64_t next;
	int64_t end; /* by that size, or INT64_MAX */
};

/* What rules.c remembers of the packet before. */
struct dec_manners {
	bool known;
	unsigned int open; /* SN_IS_SEND, SN_IS_WRITE or 0 */
	bool counting;
	uint32_t written_bytes, stated_bytes;
};

/* A PSN that its receiver has not had in its turn. */
struct dec_absence {
	uint32_t psn;
	uint32_t problem; /* that a late packet raised, or DEC_NONE */
	uint8_t why;	  /* enum dec_detail; DEC_PLAIN in a free slot */
	bool of_response;
};

enum {
	DEC_ABSENCES = 8,
	DEC_SUSPICIONS = 4
};

/* A response that seems lost before the capture point, unless it still shows up. */
struct dec_suspicion {
	int64_t seq;
	uint32_t problem;
	uint32_t answers_due; /* to the requests that asked for it again */
	bool is_open;
	bool was_passed; /* by a later response */
	bool has_just_come, came_as_first;
	int64_t end_before; /* of the responses, when it came */
};

/* What responses.c remembers. */
struct dec_responses {
	int64_t end;	      /* behind the latest with data that was not late */
	bool jumped;	      /* that one did not follow the one before */
	int64_t shuffled_end; /* behind the last that passed a late one */
	int64_t resent_end;   /* behind all requests, when one last came again */
	struct {
		uint32_t psn;
		uint8_t opcode, syndrome;
	} last;
	struct dec_suspicion suspicions[DEC_SUSPICIONS];
	uint32_t suspicion_count;
};

/* Problems that later packets of the same side only add to. */
enum dec_running {
	DEC_RUNNING_ECN,
	DEC_RUNNING_CNP,
	DEC_RUNNING_ICRC,
	DEC_RUNNING_MALFORMED,
	DEC_RUNNING_VIOLATION,
	DEC_RUNNING_COUNT
};

struct dec_stream {
	struct dec_story *story;
	struct dec_connection *connection; /* NULL for the packets that have none */
	struct dec_side *side;
	struct dec_window window;
	struct dec_joint joint;
	struct dec_manners manners;
	struct dec_responses responses;
	uint32_t running[DEC_RUNNING_COUNT];
	struct dec_absence absences[DEC_ABSENCES];
	uint32_t absence_count;

	/* reliable.c's */
	bool begun, resending, nak_pending;
	bool was_late;	  /* the request before was out of turn, */
	int64_t late_end; /* and ended here */
	int64_t base, next, acked;
	int64_t last_seq, last_end, last_ns; /* of the request before */
	bool prompted; /* since that request, an answer has come that may make it go back */
	int64_t nak_ns;
	uint32_t nak_psn;
	uint32_t last_answer; /* or DEC_NONE */
	uint32_t incident;    /* the latest problem that makes it resend, or DEC_NONE */
	int64_t incident_next;

	struct dec_slots *slots; /* srd.c's */

	bool psn_moves; /* unreliable.c's */

	/* talks.c's: this side's last CM message */
	enum sn_cm_kind talk_kind;
	int64_t talk_ns;
	uint32_t talk_problem;
};

static inline bool dec_sent_fetches(const struct dec_sent *sent)
{
	return sent->flags & (SN_IS_READ | SN_IS_ATOMIC);
}

/* follow.c: raise a problem, or count it with the running one if that is alike and recent. */
struct dec_problem *dec_stream_complain(struct dec_stream *stream, enum dec_running slot,
					const struct dec_seen *seen, enum dec_problem_kind kind,
					enum dec_detail detail);

/* window.c. A pointer holds until the next insertion. */
struct dec_sent *dec_window_at_or_before(struct dec_window *window, int64_t seq);
struct dec_sent *dec_window_holding(struct dec_window *window, int64_t seq);
struct dec_sent *dec_window_insert(struct dec_stream *stream, const struct dec_sent *sent);
void dec_window_acknowledge(struct dec_stream *stream, int64_t end, uint32_t answer);
void dec_window_retire(struct dec_stream *stream);
void dec_window_close(struct dec_stream *stream);

/* join.c: packets go in by seq, and operations come out. */
struct dec_sent dec_sent_from(const struct dec_stream *stream, const struct dec_seen *seen,
			      int64_t seq);
void dec_join(struct dec_stream *stream, const struct dec_sent *sent);
void dec_join_end(struct dec_stream *stream);

/* Count an operation, and store it with @keeper, its earliest packet. */
void dec_keep_deed(struct dec_stream *stream, const struct dec_deed *deed, uint32_t keeper);

/* rules.c. @in_order says that the packet follows the one that was checked before it. */
void dec_check_request(struct dec_stream *stream, const struct dec_seen *seen, bool in_order);
void dec_check_size(struct dec_stream *stream, const struct dec_seen *seen);

/* absence.c */
void dec_absence_note(struct dec_stream *stream, uint32_t psn, bool of_response,
		      enum dec_detail why);
void dec_absence_forget(struct dec_stream *stream, uint32_t psn, bool of_response);
struct dec_absence *dec_absence_find(struct dec_stream *stream, uint32_t psn, bool of_response);

/* Why @psn is asked for again: it was absent, or was dropped for passing a late packet. */
struct dec_absence *dec_absence_behind(struct dec_stream *stream, uint32_t psn, bool of_response);

/* responses.c. The first two are for each request that comes again, and each response with data. */
void dec_responses_note_resending(struct dec_stream *stream, int64_t seq);
void dec_responses_watch_order(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq);
void dec_responses_count_duplicate(struct dec_stream *stream, const struct dec_seen *seen,
				   int64_t seq);

/* Correct problem @index, the loss of response @seq, if that proves late: now, or when it comes. */
void dec_responses_reconsider(struct dec_stream *stream, uint32_t index, int64_t seq);

/* reliable.c */
void dec_reliable_request(struct dec_stream *stream, const struct dec_seen *seen);
void dec_reliable_response(struct dec_stream *stream, const struct dec_seen *seen);
void dec_reliable_end(struct dec_stream *stream);

/* unreliable.c */
void dec_unreliable_request(struct dec_stream *stream, const struct dec_seen *seen);

/* srd.c. @stream is the requester's. */
void dec_follow_srd(struct dec_stream *stream, const struct dec_seen *seen);
void dec_follow_srd_end(struct dec_stream *stream);

/* talks.c */
void dec_follow_talk(struct dec_stream *stream, const struct dec_seen *seen);
void dec_follow_talk_end(struct dec_stream *stream);

#endif
