/* From request packets, in the order of their PSNs, to operations. */
#include "cli/decode/stream.h"

static uint32_t packets_for(uint32_t bytes, uint32_t mtu_bytes)
{
	return bytes ? (bytes - 1) / mtu_bytes + 1 : 1;
}

struct sn_sent sn_sent_from(const struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	uint32_t mtu_bytes = stream->connection->mtu_bytes;
	struct sn_sent sent = { .seq = seq,
				.sent_ns = seen->record.time_ns,
				.packet = seen->index,
				.answer = SN_NONE,
				.span = 1,
				.bytes = seen->packet.payload_bytes,
				.flags = seen->flags,
				.verb = sn_verb_of(seen),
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

void sn_keep_deed(struct sn_stream *stream, const struct sn_deed *deed, uint32_t keeper)
{
	struct sn_digest *record = sn_spool_change(&stream->story->records, keeper);
	struct sn_side *side = stream->side;

	record->deed = *deed;
	stream->story->census.operations++;
	side->verbs[deed->verb]++;
	side->bytes += deed->bytes;
	if (deed->outcome != SN_COMPLETED || deed->partial)
		return;

	int64_t latency_ns = sn_story_time_ns(stream->story, deed->answer) -
			     sn_story_time_ns(stream->story, keeper);

	if (latency_ns < 0)
		latency_ns = 0;
	if (!side->timed++ || latency_ns < side->least_ns)
		side->least_ns = latency_ns;
	if (latency_ns > side->most_ns)
		side->most_ns = latency_ns;
	side->total_ns += (double)latency_ns;
}

static void finish(struct sn_stream *stream)
{
	struct sn_joint *joint = &stream->joint;

	joint->deed.unsized = !joint->stated && (joint->deed.unsized || joint->deed.partial);
	sn_keep_deed(stream, &joint->deed, joint->keeper);
	joint->deed.outcome = SN_NO_OPERATION;
}

/* End the operation before its last packet was seen. @next is the packet after, if there is one. */
static void break_off(struct sn_stream *stream, const struct sn_sent *next)
{
	struct sn_deed *deed = &stream->joint.deed;

	if (!deed->outcome)
		return;
	deed->partial = deed->outcome != SN_REFUSED;
	deed->unsized = true;
	if (deed->outcome != SN_REFUSED && deed->outcome != SN_SENT) {
		deed->answer = next && !next->refused ? next->answer : SN_NONE;
		deed->outcome = deed->answer == SN_NONE ? SN_UNANSWERED : SN_COMPLETED;
	}
	finish(stream);
}

static void begin(struct sn_stream *stream, const struct sn_sent *sent)
{
	struct sn_joint *joint = &stream->joint;
	uint32_t mtu_bytes = stream->connection->mtu_bytes;

	joint->deed =
		(struct sn_deed){ .head = sent->packet, .partial = !(sent->flags & SN_IS_FIRST) };
	joint->keeper = sent->packet;
	joint->stated = sent->flags & SN_HAS_RETH;
	joint->end = INT64_MAX;
	if (joint->stated)
		joint->deed.bytes = sent->bytes;
	if (joint->stated && mtu_bytes)
		joint->end = sent->seq + packets_for(sent->bytes, mtu_bytes);
}

static void add(struct sn_stream *stream, const struct sn_sent *sent)
{
	struct sn_joint *joint = &stream->joint;
	struct sn_deed *deed = &joint->deed;

	joint->keeper = sn_min(joint->keeper, sent->packet);
	deed->tail = sent->packet;
	deed->verb = sent->verb;
	deed->packets += sent->flags & SN_IS_READ ? sent->got : 1;
	deed->resent += sent->resent;
	deed->blamed |= sent->blamed;
	deed->unsized |= !sent->sized;
	if (!joint->stated)
		deed->bytes = sn_min((uint64_t)deed->bytes + sent->bytes, UINT32_MAX);
	if (deed->outcome == SN_REFUSED)
		return;
	deed->answer = sent->answer;
	if (stream->connection->transport != SN_TRANSPORT_RC)
		deed->outcome = SN_SENT;
	else if (sent->answer == SN_NONE)
		deed->outcome = SN_UNANSWERED;
	else
		deed->outcome = sent->refused ? SN_REFUSED : SN_COMPLETED;
}

static bool continues(const struct sn_joint *joint, const struct sn_sent *sent)
{
	return joint->deed.outcome && !(sent->flags & SN_IS_FIRST) && sent->seq < joint->end &&
	       (joint->deed.verb == SN_VERB_WRITE) == !!(sent->flags & SN_IS_WRITE);
}

void sn_join(struct sn_stream *stream, const struct sn_sent *sent)
{
	struct sn_joint *joint = &stream->joint;
	bool delivered = sent->answer != SN_NONE && !sent->refused;
	int64_t gap = joint->begun && sent->seq > joint->next ? sent->seq - joint->next : 0;
	uint32_t unseen = delivered && sn_sent_fetches(sent) && sent->got < sent->span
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

void sn_join_end(struct sn_stream *stream)
{
	break_off(stream, NULL);
}
