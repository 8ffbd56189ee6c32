/* From request packets, in the order of their PSNs, to operations. */
#include "decode/stream.h"

static uint32_t packets_for(uint32_t bytes, uint32_t mtu_bytes)
{
	return bytes ? (bytes - 1) / mtu_bytes + 1 : 1;
}

struct dec_sent dec_sent_from(const struct dec_stream *stream, const struct dec_seen *seen,
			      int64_t seq)
{
	uint32_t mtu_bytes = stream->connection->mtu_bytes;
	struct dec_sent sent = { .seq = seq,
				 .sent_ns = seen->record.time_ns,
				 .packet = seen->index,
				 .answer = DEC_NONE,
				 .span = 1,
				 .bytes = seen->packet.payload_bytes,
				 .flags = seen->flags,
				 .verb = dec_verb_of(seen),
				 .spanned = !(seen->flags & SN_IS_READ),
				 .sized = !seen->record.unsized };

	if (seen->flags & SN_IS_ATOMIC)
		sent.bytes = SN_ATOMIC_BYTES;
	if (seen->flags & SN_HAS_RETH && !seen->has_headers) {
		sent.flags &= ~SN_HAS_RETH;
	} else if (seen->flags & SN_HAS_RETH) {
		sent.bytes = seen->packet.dma_bytes;
		sent.sized = true;
	}
	if (sent.flags & SN_IS_READ && sent.flags & SN_HAS_RETH &&
	    (mtu_bytes || sent.bytes <= 256)) {
		sent.span = sn_min(packets_for(sent.bytes, sn_max(mtu_bytes, 256)), SN_24_BITS / 2);
		sent.spanned = true;
	}
	return sent;
}

void dec_keep_deed(struct dec_stream *stream, const struct dec_deed *deed, uint32_t keeper)
{
	struct dec_digest *record = dec_spool_change(&stream->story->records, keeper);
	struct dec_side *side = stream->side;

	record->deed = *deed;
	stream->story->census.operations++;
	side->verbs[deed->verb]++;
	side->bytes += deed->bytes;
	if (deed->outcome != DEC_COMPLETED || deed->partial)
		return;

	int64_t latency_ns = dec_story_time_ns(stream->story, deed->answer) -
			     dec_story_time_ns(stream->story, keeper);

	if (latency_ns < 0)
		latency_ns = 0;
	if (!side->timed++ || latency_ns < side->least_ns)
		side->least_ns = latency_ns;
	if (latency_ns > side->most_ns)
		side->most_ns = latency_ns;
	side->total_ns += (double)latency_ns;
}

static void finish(struct dec_stream *stream)
{
	struct dec_joint *joint = &stream->joint;

	joint->deed.unsized = !joint->stated && (joint->deed.unsized || joint->deed.partial);
	dec_keep_deed(stream, &joint->deed, joint->keeper);
	joint->deed.outcome = DEC_NO_OPERATION;
}

/* End the operation before its last packet was seen. @next is the packet after, if there is one. */
static void break_off(struct dec_stream *stream, const struct dec_sent *next)
{
	struct dec_deed *deed = &stream->joint.deed;

	if (!deed->outcome)
		return;
	deed->partial = deed->outcome != DEC_REFUSED;
	deed->unsized = true;
	if (deed->outcome != DEC_REFUSED && deed->outcome != DEC_SENT) {
		deed->answer = next && !next->refused ? next->answer : DEC_NONE;
		deed->outcome = deed->answer == DEC_NONE ? DEC_UNANSWERED : DEC_COMPLETED;
	}
	finish(stream);
}

static void begin(struct dec_stream *stream, const struct dec_sent *sent)
{
	struct dec_joint *joint = &stream->joint;
	uint32_t mtu_bytes = stream->connection->mtu_bytes;

	joint->deed =
		(struct dec_deed){ .head = sent->packet, .partial = !(sent->flags & SN_IS_FIRST) };
	joint->keeper = sent->packet;
	joint->stated = sent->flags & SN_HAS_RETH;
	joint->end = INT64_MAX;
	if (joint->stated)
		joint->deed.bytes = sent->bytes;
	if (joint->stated && mtu_bytes)
		joint->end = sent->seq + packets_for(sent->bytes, mtu_bytes);
}

static void add(struct dec_stream *stream, const struct dec_sent *sent)
{
	struct dec_joint *joint = &stream->joint;
	struct dec_deed *deed = &joint->deed;

	joint->keeper = sn_min(joint->keeper, sent->packet);
	deed->tail = sent->packet;
	deed->verb = sent->verb;
	deed->packets += sent->flags & SN_IS_READ ? sent->got : 1;
	deed->resent += sent->resent;
	deed->blamed |= sent->blamed;
	deed->unsized |= !sent->sized;
	if (!joint->stated)
		deed->bytes = sn_min((uint64_t)deed->bytes + sent->bytes, UINT32_MAX);
	if (deed->outcome == DEC_REFUSED)
		return;
	deed->answer = sent->answer;
	if (stream->connection->transport != DEC_TRANSPORT_RC)
		deed->outcome = DEC_SENT;
	else if (sent->answer == DEC_NONE)
		deed->outcome = DEC_UNANSWERED;
	else
		deed->outcome = sent->refused ? DEC_REFUSED : DEC_COMPLETED;
}

static bool continues(const struct dec_joint *joint, const struct dec_sent *sent)
{
	return joint->deed.outcome && !(sent->flags & SN_IS_FIRST) && sent->seq < joint->end &&
	       (joint->deed.verb == DEC_VERB_WRITE) == !!(sent->flags & SN_IS_WRITE);
}

void dec_join(struct dec_stream *stream, const struct dec_sent *sent)
{
	struct dec_joint *joint = &stream->joint;
	bool delivered = sent->answer != DEC_NONE && !sent->refused;
	int64_t gap = joint->begun && sent->seq > joint->next ? sent->seq - joint->next : 0;
	uint32_t unseen = delivered && dec_sent_fetches(sent) && sent->got < sent->span
				  ? sent->span - sent->got
				  : 0;

	if (delivered)
		stream->story->census.missed += gap + unseen;
	if (continues(joint, sent)) {
		joint->deed.partial |= gap > 0;
	} else {
		break_off(stream, sent);
		begin(stream, sent);
	}
	joint->deed.partial |= unseen > 0;
	joint->begun = true;
	joint->next = sent->seq + sent->span;
	add(stream, sent);
	if (sent->flags & SN_IS_LAST)
		finish(stream);
}

void dec_join_end(struct dec_stream *stream)
{
	break_off(stream, NULL);
}
