/*
 * One side's requests and the answers to them, while follow.c replays a connection. A seq is a PSN
 * that does not wrap.
 */
#ifndef CLI_DECODE_STREAM_H
#define CLI_DECODE_STREAM_H

#include "cli/decode/problem.h"

/* No requester gives up on an answer this soon. */
#define SN_DUPLICATE_NS (100 * (int64_t)SN_US_NS)

/* A request packet that is not settled yet. */
struct sn_sent {
	int64_t seq;
	int64_t sent_ns; /* the last time */
	uint32_t packet; /* its first sighting */
	uint32_t answer; /* or SN_NONE */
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
struct sn_window {
	struct sn_sent *items;
	uint32_t first, end, capacity;
};

/* The operation that join.c is putting together. */
struct sn_joint {
	struct sn_deed deed; /* it has begun if it has an outcome */
	uint32_t keeper;     /* its earliest packet */
	bool stated;	     /* a RETH gave its size */
	bool begun;	     /* @next means something */
	int64_t next;
	int64_t end; /* by that size, or INT64_MAX */
};

/* What rules.c remembers of the packet before. */
struct sn_manners {
	bool known;
	unsigned int open; /* SN_IS_SEND, SN_IS_WRITE or 0 */
	bool counting;
	uint32_t written_bytes, stated_bytes;
};

/* A PSN that its receiver has not had in its turn. */
struct sn_absence {
	uint32_t psn;
	uint32_t problem; /* that a late packet raised, or SN_NONE */
	uint8_t why;	  /* enum sn_detail; SN_PLAIN in a free slot */
	bool of_response;
};

enum {
	SN_ABSENCES = 8,
	SN_SUSPICIONS = 4
};

/* A response that seems lost before the capture point, unless it still shows up. */
struct sn_suspicion {
	int64_t seq;
	uint32_t problem;
	uint32_t answers_due; /* to the requests that asked for it again */
	bool is_open;
	bool was_passed; /* by a later response */
	bool has_just_come, came_as_first;
	int64_t end_before; /* of the responses, when it came */
};

/* What responses.c remembers. */
struct sn_responses {
	int64_t end;	      /* behind the latest with data that was not late */
	bool jumped;	      /* that one did not follow the one before */
	int64_t shuffled_end; /* behind the last that passed a late one */
	int64_t resent_end;   /* behind all requests, when one last came again */
	struct {
		uint32_t psn;
		uint8_t opcode, syndrome;
	} last;
	struct sn_suspicion suspicions[SN_SUSPICIONS];
	uint32_t suspicion_count;
};

/* Problems that later packets of the same side only add to. */
enum sn_running {
	SN_RUNNING_ECN,
	SN_RUNNING_CNP,
	SN_RUNNING_ICRC,
	SN_RUNNING_MALFORMED,
	SN_RUNNING_VIOLATION,
	SN_RUNNING_COUNT
};

struct sn_stream {
	struct sn_story *story;
	struct sn_connection *connection; /* NULL for the packets that have none */
	struct sn_side *side;
	struct sn_window window;
	struct sn_joint joint;
	struct sn_manners manners;
	struct sn_responses responses;
	uint32_t running[SN_RUNNING_COUNT];
	struct sn_absence absences[SN_ABSENCES];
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
	uint32_t last_answer; /* or SN_NONE */
	uint32_t incident;    /* the latest problem that makes it resend, or SN_NONE */
	int64_t incident_next;

	struct sn_slots *slots; /* srd.c's */

	bool psn_moves; /* unreliable.c's */

	/* talks.c's: this side's last CM message */
	enum sn_cm_kind talk_kind;
	int64_t talk_ns;
	uint32_t talk_problem;
};

static inline bool sn_sent_fetches(const struct sn_sent *sent)
{
	return sent->flags & (SN_IS_READ | SN_IS_ATOMIC);
}

/* follow.c: raise a problem, or count it with the running one if that is alike and recent. */
struct sn_problem *sn_stream_complain(struct sn_stream *stream, enum sn_running slot,
				      const struct sn_seen *seen, enum sn_problem_kind kind,
				      enum sn_detail detail);

/* window.c. A pointer holds until the next insertion. */
struct sn_sent *sn_window_at_or_before(struct sn_window *window, int64_t seq);
struct sn_sent *sn_window_holding(struct sn_window *window, int64_t seq);
struct sn_sent *sn_window_insert(struct sn_stream *stream, const struct sn_sent *sent);
void sn_window_acknowledge(struct sn_stream *stream, int64_t end, uint32_t answer);
void sn_window_retire(struct sn_stream *stream);
void sn_window_close(struct sn_stream *stream);

/* join.c: packets go in by seq, and operations come out. */
struct sn_sent sn_sent_from(const struct sn_stream *stream, const struct sn_seen *seen,
			    int64_t seq);
void sn_join(struct sn_stream *stream, const struct sn_sent *sent);
void sn_join_end(struct sn_stream *stream);

/* Count an operation, and store it with @keeper, its earliest packet. */
void sn_keep_deed(struct sn_stream *stream, const struct sn_deed *deed, uint32_t keeper);

/* rules.c. @in_order says that the packet follows the one that was checked before it. */
void sn_check_request(struct sn_stream *stream, const struct sn_seen *seen, bool in_order);
void sn_check_size(struct sn_stream *stream, const struct sn_seen *seen);

/* absence.c */
void sn_absence_note(struct sn_stream *stream, uint32_t psn, bool of_response, enum sn_detail why);
void sn_absence_forget(struct sn_stream *stream, uint32_t psn, bool of_response);
struct sn_absence *sn_absence_find(struct sn_stream *stream, uint32_t psn, bool of_response);

/* Why @psn is asked for again: it was absent, or was dropped for passing a late packet. */
struct sn_absence *sn_absence_behind(struct sn_stream *stream, uint32_t psn, bool of_response);

/* responses.c. The first two are for each request that comes again, and each response with data. */
void sn_responses_note_resending(struct sn_stream *stream, int64_t seq);
void sn_responses_watch_order(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq);
void sn_responses_count_duplicate(struct sn_stream *stream, const struct sn_seen *seen,
				  int64_t seq);

/* Correct problem @index, the loss of response @seq, if that proves late: now, or when it comes. */
void sn_responses_reconsider(struct sn_stream *stream, uint32_t index, int64_t seq);

/* reliable.c */
void sn_reliable_request(struct sn_stream *stream, const struct sn_seen *seen);
void sn_reliable_response(struct sn_stream *stream, const struct sn_seen *seen);
void sn_reliable_end(struct sn_stream *stream);

/* unreliable.c */
void sn_unreliable_request(struct sn_stream *stream, const struct sn_seen *seen);

/* srd.c. @stream is the requester's. */
void sn_follow_srd(struct sn_stream *stream, const struct sn_seen *seen);
void sn_follow_srd_end(struct sn_stream *stream);

/* talks.c */
void sn_follow_talk(struct sn_stream *stream, const struct sn_seen *seen);
void sn_follow_talk_end(struct sn_stream *stream);

#endif
