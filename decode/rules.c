/* What the specification forbids a sender. */
#include "decode/stream.h"

static void violate(struct dec_stream *stream, const struct dec_seen *seen, enum dec_detail detail,
		    uint32_t value, uint32_t wanted)
{
	struct dec_problem *problem = dec_stream_complain(stream, DEC_RUNNING_VIOLATION, seen,
							  DEC_PROBLEM_VIOLATION, detail);

	if (problem->times > 1)
		return;
	problem->value = value;
	problem->wanted = wanted;
}

void dec_check_size(struct dec_stream *stream, const struct dec_seen *seen)
{
	uint32_t bytes = seen->packet.payload_bytes, mtu_bytes = stream->connection->mtu_bytes;
	bool last = seen->flags & SN_IS_LAST;

	/* What looks like one cut packet may be a batch of them. */
	if (dec_seen_is_cut(seen))
		return;
	if (!last && !sn_is_mtu(bytes))
		violate(stream, seen, DEC_NOT_AN_MTU, bytes, 0);
	else if (mtu_bytes && (last ? bytes > mtu_bytes : bytes != mtu_bytes))
		violate(stream, seen, DEC_OTHER_MTU, bytes, mtu_bytes);
}

static void check_write_length(struct dec_stream *stream, const struct dec_seen *seen,
			       bool in_order)
{
	struct dec_manners *manners = &stream->manners;
	bool first = seen->flags & SN_IS_FIRST;

	if (first) {
		manners->written_bytes = 0;
		manners->stated_bytes = seen->packet.dma_bytes;
	}
	manners->counting = seen->flags & SN_IS_WRITE && !dec_seen_is_cut(seen) &&
			    (first || (in_order && manners->counting));
	if (!manners->counting)
		return;
	manners->written_bytes += seen->packet.payload_bytes;
	if (seen->flags & SN_IS_LAST ? manners->written_bytes != manners->stated_bytes
				     : manners->written_bytes > manners->stated_bytes) {
		violate(stream, seen, DEC_WRONG_LENGTH, manners->written_bytes,
			manners->stated_bytes);
		manners->counting = false;
	}
	if (seen->flags & SN_IS_LAST)
		manners->counting = false;
}

void dec_check_request(struct dec_stream *stream, const struct dec_seen *seen, bool in_order)
{
	struct dec_manners *manners = &stream->manners;
	unsigned int kind = seen->flags & (SN_IS_SEND | SN_IS_WRITE);

	in_order &= manners->known;
	if (in_order && seen->flags & SN_IS_FIRST && manners->open)
		violate(stream, seen, DEC_NO_LAST, 0, 0);
	else if (in_order && !(seen->flags & SN_IS_FIRST) && manners->open != kind)
		violate(stream, seen, DEC_NO_FIRST, 0, 0);
	if (seen->flags & SN_HAS_ATOMIC_ETH && seen->has_headers &&
	    seen->packet.va % SN_ATOMIC_BYTES)
		violate(stream, seen, DEC_MISALIGNED, 0, 0);
	check_write_length(stream, seen, in_order);
	manners->known = true;
	manners->open = seen->flags & SN_IS_LAST ? 0 : kind;
}
