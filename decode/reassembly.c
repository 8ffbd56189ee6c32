/* Reassembles request packets, in the order of their PSNs, into operations. */
#include "decode/stream.h"

static uint32_t packets_for(uint32_t bytes, uint32_t mtu_bytes)
{
	return bytes ? (bytes - 1) / mtu_bytes + 1 : 1;
}

struct dec_request dec_request_from(const struct dec_stream *stream,
				    const struct dec_packet *packet, int64_t seq)
{
	uint32_t mtu_bytes = stream->connection->mtu_bytes;
	struct dec_request request = { .seq = seq,
				       .sent_ns = packet->record.time_ns,
				       .packet = packet->index,
				       .answer = DEC_NONE,
				       .span = 1,
				       .bytes = packet->parsed.payload_bytes,
				       .flags = packet->flags,
				       .verb = dec_verb_of(packet),
				       .span_known = !(packet->flags & SN_IS_READ),
				       .size_known = !packet->record.size_unknown };

	if (packet->flags & SN_IS_ATOMIC)
		request.bytes = SN_ATOMIC_BYTES;
	if (packet->flags & SN_HAS_RETH && !packet->has_headers) {
		request.flags &= ~SN_HAS_RETH;
	} else if (packet->flags & SN_HAS_RETH && !(packet->flags & SN_IS_FLUSH)) {
		request.bytes = packet->parsed.dma_bytes;
		request.size_known = true;
	}
	if (request.flags & SN_IS_READ && request.flags & SN_HAS_RETH &&
	    (mtu_bytes || request.bytes <= SN_MIN_MTU_BYTES)) {
		request.span =
			sn_min(packets_for(request.bytes, sn_max(mtu_bytes, SN_MIN_MTU_BYTES)),
			       SN_24_BITS / 2);
		request.span_known = true;
	}
	return request;
}

static void finish_operation(struct dec_stream *stream)
{
	struct dec_reassembly *reassembly = &stream->reassembly;

	reassembly->op.size_unknown =
		!reassembly->has_reth && (reassembly->op.size_unknown || reassembly->op.partial);
	dec_store_operation(stream, &reassembly->op, reassembly->earliest_packet);
	reassembly->op.outcome = DEC_NO_OPERATION;
}

/*
 * Finish an operation whose last packet was not captured. @next is the request after it, or NULL.
 * An answer to @next shows that this operation completed too.
 */
static void finish_partial_operation(struct dec_stream *stream, const struct dec_request *next)
{
	struct dec_operation *op = &stream->reassembly.op;

	if (!op->outcome)
		return;
	op->partial = op->outcome != DEC_REFUSED;
	op->size_unknown = true;
	if (op->outcome != DEC_REFUSED && op->outcome != DEC_SENT) {
		op->answer = next && !next->refused ? next->answer : DEC_NONE;
		op->outcome = op->answer == DEC_NONE ? DEC_UNANSWERED : DEC_COMPLETED;
	}
	finish_operation(stream);
}

static void begin_operation(struct dec_stream *stream, const struct dec_request *request)
{
	struct dec_reassembly *reassembly = &stream->reassembly;
	uint32_t mtu_bytes = stream->connection->mtu_bytes;

	reassembly->op = (struct dec_operation){ .head = request->packet,
						 .partial = !(request->flags & SN_IS_FIRST) };
	reassembly->earliest_packet = request->packet;
	reassembly->has_reth = request->flags & SN_HAS_RETH;
	reassembly->end = INT64_MAX;
	if (reassembly->has_reth)
		reassembly->op.bytes = request->bytes;
	if (reassembly->has_reth && mtu_bytes)
		reassembly->end = request->seq + packets_for(request->bytes, mtu_bytes);
}

static uint32_t responses_of(const struct dec_request *request)
{
	return sn_min(request->got + request->strays, request->span);
}

static void add_to_operation(struct dec_stream *stream, const struct dec_request *request)
{
	struct dec_reassembly *reassembly = &stream->reassembly;
	struct dec_operation *op = &reassembly->op;

	reassembly->earliest_packet = sn_min(reassembly->earliest_packet, request->packet);
	op->tail = request->packet;
	op->verb = request->verb;
	op->packets += request->flags & SN_IS_READ ? responses_of(request) : 1;
	op->resent += request->resent;
	op->has_problem |= request->has_problem;
	op->size_unknown |= !request->size_known;
	if (!reassembly->has_reth)
		op->bytes = sn_min((uint64_t)op->bytes + request->bytes, UINT32_MAX);
	if (op->outcome == DEC_REFUSED)
		return;
	op->answer = request->answer;
	if (stream->connection->transport != DEC_TRANSPORT_RC)
		op->outcome = DEC_SENT;
	else if (request->answer == DEC_NONE)
		op->outcome = DEC_UNANSWERED;
	else
		op->outcome = request->refused ? DEC_REFUSED : DEC_COMPLETED;
}

static bool continues_operation(const struct dec_reassembly *reassembly,
				const struct dec_request *request)
{
	return reassembly->op.outcome && !(request->flags & SN_IS_FIRST) &&
	       request->seq < reassembly->end &&
	       (reassembly->op.verb == DEC_VERB_WRITE) == !!(request->flags & SN_IS_WRITE);
}

void dec_reassembly_add(struct dec_stream *stream, const struct dec_request *request)
{
	struct dec_reassembly *reassembly = &stream->reassembly;
	bool delivered = request->answer != DEC_NONE && !request->refused;
	int64_t gap = reassembly->begun && request->seq > reassembly->next
			      ? request->seq - reassembly->next
			      : 0;
	uint32_t missed_responses = delivered && dec_request_is_rd_atomic(request)
					    ? request->span - responses_of(request)
					    : 0;

	if (delivered)
		stream->analysis->counts.missed += gap + missed_responses;
	if (delivered && !request->resent)
		dec_count_missing_tap_records(stream->analysis, request->packet);
	if (stream->connection->transport == DEC_TRANSPORT_UC &&
	    !stream->analysis->counts.cut_batches)
		stream->analysis->counts.missing_on_uc += gap;
	/* A cut batch may hide whole messages. */
	stream->side->size_unknown |= gap && stream->analysis->counts.cut_batches;
	if (continues_operation(reassembly, request)) {
		reassembly->op.partial |= gap > 0;
	} else {
		finish_partial_operation(stream, request);
		begin_operation(stream, request);
	}
	reassembly->op.partial |= missed_responses > 0;
	reassembly->begun = true;
	reassembly->next = request->seq + request->span;
	add_to_operation(stream, request);
	if (request->flags & SN_IS_LAST)
		finish_operation(stream);
}

void dec_reassembly_end(struct dec_stream *stream)
{
	finish_partial_operation(stream, NULL);
}
