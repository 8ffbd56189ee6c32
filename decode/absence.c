/* The latest packets that did not come in their turn, so that a NAK can be traced to its cause. */
#include "decode/stream.h"

struct dec_absence *dec_absence_find(struct dec_stream *stream, uint32_t psn, bool of_response)
{
	for (struct dec_absence *at = stream->absences; at < stream->absences + DEC_ABSENCES; at++)
		if (at->why && at->psn == psn && at->of_response == of_response)
			return at;
	return NULL;
}

void dec_absence_note(struct dec_stream *stream, uint32_t psn, bool of_response,
		      enum dec_detail why)
{
	struct dec_absence *absence = dec_absence_find(stream, psn, of_response);

	/* The gap behind a damaged packet is nothing new. */
	if (absence && why == DEC_BEFORE_CAPTURE && absence->why == DEC_CORRUPTED)
		return;
	if (!absence)
		absence = &stream->absences[stream->absence_count++ % DEC_ABSENCES];
	*absence = (struct dec_absence){ psn, DEC_NONE, why, of_response };
}

void dec_absence_forget(struct dec_stream *stream, uint32_t psn, bool of_response)
{
	struct dec_absence *absence = dec_absence_find(stream, psn, of_response);

	if (absence)
		absence->why = DEC_PLAIN;
}

struct dec_absence *dec_absence_behind(struct dec_stream *stream, uint32_t psn, bool of_response)
{
	struct dec_absence *own = dec_absence_find(stream, psn, of_response);
	struct dec_absence *before =
		dec_absence_find(stream, sn_psn_add(psn, SN_24_BITS), of_response);

	return own ? own : before && before->why == DEC_LATE ? before : NULL;
}
