/*
 * Replays RC as it appears at the capture point. A gap in the PSNs does not prove a loss, because a
 * capture can miss packets too. Only the reaction of a QP proves one: a NAK, or a request that is
 * sent again. This header has what the replay of requests and that of answers share.
 */
#ifndef DECODE_RELIABLE_H
#define DECODE_RELIABLE_H

#include "decode/stream.h"

/* Return the seq of @psn that is nearest to the next one of @stream. */
static inline int64_t dec_seq_of(const struct dec_stream *stream, uint32_t psn)
{
	return stream->next + sn_psn_diff(psn, (uint32_t)stream->next);
}

/* Return whether requests were sent and none has been acknowledged, so the PSNs may not match. */
static inline bool dec_is_unacknowledged(const struct dec_stream *stream)
{
	return stream->begun && stream->last_answer == DEC_NONE;
}

/* Return the problem that @stream had last, or NULL. It is valid until another is read or raised.
 */
struct dec_problem *dec_open_problem(struct dec_stream *stream);

/* Raise a problem at @packet, make it the open problem of @stream, and return it. */
struct dec_problem *dec_raise_open_problem(struct dec_stream *stream,
					   const struct dec_packet *packet,
					   enum dec_problem_kind kind, enum dec_detail detail);

/* Make the open problem, or a new one, say that the responder starts at @expected_psn. */
void dec_note_mismatch(struct dec_stream *stream, const struct dec_packet *packet,
		       uint32_t expected_psn);

/* Decide where the packet with @psn was lost, given that its receiver asks for it again. */
enum dec_detail dec_place_of_loss(struct dec_stream *stream, uint32_t psn, bool of_response,
				  bool was_captured);

/* With several capture points, find where the packet that the open problem names was lost. */
void dec_trace_open_loss(struct dec_stream *stream, const struct dec_flow *flow, bool of_response);

#endif
