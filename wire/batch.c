#include "wire/batch.h"

#include "wire/base.h"
#include "wire/bytes.h"
#include "wire/packet.h"

enum {
	MIN_PACKET_BYTES = SN_BTH_BYTES + SN_ICRC_BYTES,
	PKEY_AT = 2,
	DMA_BYTES_AT = SN_BTH_BYTES + 12,
};

static bool starts_packet(const struct sn_frame *frame, size_t at)
{
	if (at + SN_BTH_BYTES > frame->captured_bytes)
		return false;

	const uint8_t *bth = frame->payload + at;

	return sn_get16(bth + PKEY_AT) == sn_get16(frame->payload + PKEY_AT) &&
	       sn_opcodes[bth[0]].name && !(bth[1] & 0x0f) && !(bth[8] & 0x7f);
}

/*
 * Describe the packet at offset @at. GSO counts the IPv4 ID up from that of the batch, but GRO may
 * have merged packets with any IDs, so the ID is only a guess for sn_icrc_recover().
 */
static struct sn_segment segment_at(struct sn_batch *batch, size_t at, size_t segment_bytes)
{
	const struct sn_frame *frame = batch->frame;
	struct sn_segment segment = { .frame = frame,
				      .ip_udp = frame->ip_udp,
				      .bytes = frame->payload + at,
				      .len_bytes = sn_min(segment_bytes, frame->len_bytes - at) };

	segment.captured_bytes = sn_min(segment.len_bytes, frame->captured_bytes - at);
	if (at && segment_bytes && sn_addr_is_ipv4(&segment.ip_udp.dst))
		segment.ip_udp.ip_id += at / segment_bytes;
	if (segment.captured_bytes == segment.len_bytes)
		segment.icrc = sn_icrc_recover(&batch->cache, &segment.ip_udp, segment.bytes,
					       segment.len_bytes)
				       ? SN_ICRC_RIGHT
				       : SN_ICRC_WRONG;
	return segment;
}

/*
 * Return whether the packets are @segment_bytes long. A right ICRC on either of the first two
 * packets proves it, because one of them may be damaged.
 */
static bool splits_into(struct sn_batch *batch, size_t segment_bytes)
{
	const struct sn_frame *frame = batch->frame;

	if (!starts_packet(frame, segment_bytes) && !starts_packet(frame, 2 * segment_bytes))
		return false;
	return segment_at(batch, 0, segment_bytes).icrc == SN_ICRC_RIGHT ||
	       segment_at(batch, segment_bytes, segment_bytes).icrc == SN_ICRC_RIGHT;
}

static bool find_boundary(struct sn_batch *batch)
{
	size_t limit = sn_min(batch->frame->captured_bytes - SN_BTH_BYTES, SN_MAX_PACKET_BYTES);

	for (size_t bytes = MIN_PACKET_BYTES; bytes <= limit; bytes += 4) {
		if (splits_into(batch, bytes)) {
			batch->segment_bytes = bytes;
			return true;
		}
	}
	return false;
}

/*
 * Handle a cut datagram in which no second packet was found. It is a batch only if it has a length
 * that the first packet cannot have.
 */
static void split_by_first_packet(struct sn_batch *batch)
{
	const struct sn_frame *frame = batch->frame;
	const struct sn_opcode_info *info = &sn_opcodes[frame->payload[0]];
	size_t framing_bytes =
		info->header_bytes + sn_bth_trailer_bytes(frame->payload) + SN_ICRC_BYTES;
	size_t stated_bytes = SIZE_MAX;

	if (!info->name || frame->len_bytes < framing_bytes + MIN_PACKET_BYTES)
		return;
	if (!(info->flags & SN_HAS_PAYLOAD))
		stated_bytes = framing_bytes;
	else if (info->flags & SN_HAS_RETH && info->flags & SN_IS_LAST &&
		 frame->captured_bytes >= DMA_BYTES_AT + 4)
		stated_bytes =
			framing_bytes + ((sn_get32(frame->payload + DMA_BYTES_AT) + 3) & ~3U);

	size_t payload_bytes = frame->len_bytes - framing_bytes;

	if (stated_bytes <= sn_min(frame->len_bytes - MIN_PACKET_BYTES, SN_MAX_PACKET_BYTES))
		batch->segment_bytes = stated_bytes;
	else if (info->flags & SN_HAS_CHUNK)
		batch->size_unknown = payload_bytes > SN_MAX_MTU_BYTES - SN_SRD_EXTRA_BYTES;
	else
		batch->size_unknown = payload_bytes > SN_MAX_MTU_BYTES ||
				      (!(info->flags & SN_IS_LAST) && !sn_is_mtu(payload_bytes));
}

void sn_batch_open(struct sn_batch *batch, const struct sn_frame *frame)
{
	bool whole = frame->captured_bytes == frame->len_bytes;

	*batch = (struct sn_batch){ .frame = frame,
				    .cache = batch->cache,
				    .segment_bytes = frame->len_bytes };
	/* Only UDP has batches. */
	if (!sn_frame_is_udp(frame)) {
		batch->verified = whole && sn_icrc_verify_native(frame->lrh, frame->ip,
								 frame->payload, frame->len_bytes);
		return;
	}
	batch->verified =
		whole && sn_icrc_verify_captured(frame->ip, frame->payload, frame->len_bytes);
	if (!batch->verified && frame->captured_bytes >= SN_BTH_BYTES && !find_boundary(batch) &&
	    !whole)
		split_by_first_packet(batch);
}

bool sn_batch_next(struct sn_batch *batch, struct sn_segment *segment)
{
	const struct sn_frame *frame = batch->frame;
	size_t at = batch->next_at;
	bool whole = frame->captured_bytes == frame->len_bytes;

	/* A whole datagram that is too short for a BTH still counts as one malformed packet. */
	if (at + SN_BTH_BYTES > frame->captured_bytes && (at || !whole))
		return false;
	batch->next_at += batch->segment_bytes ? batch->segment_bytes : 1;
	if (batch->segment_bytes < frame->len_bytes) {
		*segment = segment_at(batch, at, batch->segment_bytes);
		return true;
	}
	*segment = (struct sn_segment){ frame->ip_udp,	       frame->payload, frame->len_bytes,
					frame->captured_bytes, SN_ICRC_UNSEEN, frame };
	if (whole && frame->len_bytes >= MIN_PACKET_BYTES)
		segment->icrc = batch->verified ? SN_ICRC_RIGHT : SN_ICRC_WRONG;
	return true;
}
