/* The latest packets that did not come in their turn, so that a NAK can be traced to its cause. */
#include "cli/decode/stream.h"

struct sn_absence *sn_absence_find(struct sn_stream *stream, uint32_t psn, bool of_response)
{
	for (struct sn_absence *at = stream->absences; at < stream->absences + SN_ABSENCES; at++)
		if (at->why && at->psn == psn && at->of_response == of_response)
			return at;
	return NULL;
}

void sn_absence_note(struct sn_stream *stream, uint32_t psn, bool of_response, enum sn_detail why)
{
	struct sn_absence *absence = sn_absence_find(stream, psn, of_response);

	/* The gap behind a damaged packet is nothing new. */
	if (absence && why == SN_BEFORE_CAPTURE && absence->why == SN_CORRUPTED)
		return;
	if (!absence)
		absence = &stream->absences[stream->absence_count++ % SN_ABSENCES];
	*absence = (struct sn_absence){ psn, SN_NONE, why, of_response };
}

void sn_absence_forget(struct sn_stream *stream, uint32_t psn, bool of_response)
{
	struct sn_absence *absence = sn_absence_find(stream, psn, of_response);

	if (absence)
		absence->why = SN_PLAIN;
}

struct sn_absence *sn_absence_behind(struct sn_stream *stream, uint32_t psn, bool of_response)
{
	struct sn_absence *own = sn_absence_find(stream, psn, of_response);
	struct sn_absence *before =
		sn_absence_find(stream, sn_psn_add(psn, SN_24_BITS), of_response);

	return own ? own : before && before->why == SN_LATE ? before : NULL;
}
