/* Turns captured frames into RoCE packets, and counts the frames that hold something else. */
#ifndef DECODE_UNPACK_H
#define DECODE_UNPACK_H

#include "decode/analysis.h"
#include "decode/input.h"
#include "decode/protocols.h"

/* Start it zeroed, apart from @analysis. It holds one frame at a time, from any input. */
struct dec_unpacker {
	struct dec_analysis *analysis;
	struct sn_frame frame; /* the headers of the current frame */

	/* The remaining members are private. */
	struct sn_batch batch;
	bool has_packets;
	uint32_t probes;
	struct dec_protocols protocols; /* those of the frames that hold no RoCE */
};

/*
 * Dissect @frame into @unpacker->frame, count it in the analysis unless it holds RoCE, and return
 * its kind. The caller counts dec_counts.frames, and then calls dec_unpack_next() until it fails.
 */
enum sn_frame_kind dec_unpack_frame(struct dec_unpacker *unpacker, const struct dec_frame *frame);

/*
 * Fill in @packet and @segment with the next packet of the current frame. Returns false if there is
 * none. The caller sets the time and the frame number in @packet->record.
 */
bool dec_unpack_next(struct dec_unpacker *unpacker, struct dec_packet *packet,
		     struct sn_segment *segment);

/* Call dec_fatal() with what @input holds instead of RoCE. It has been read to its end. */
_Noreturn void dec_refuse_without_roce(const struct dec_unpacker *unpacker,
				       const struct dec_input *input);

#endif
