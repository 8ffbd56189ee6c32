/* Remembers the latest PSNs that were missing, so that a NAK can be traced to its cause. */
#include "decode/stream.h"

struct dec_missing_psn *dec_missing_find(struct dec_stream *stream, uint32_t psn, bool of_response)
{
	for (struct dec_missing_psn *at = stream->missing_psns;
	     at < stream->missing_psns + DEC_MISSING_PSNS; at++)
		if (at->reason && at->psn == psn && at->of_response == of_response)
			return at;
	return NULL;
}

void dec_missing_add(struct dec_stream *stream, uint32_t psn, bool of_response,
		     enum dec_detail reason)
{
	struct dec_missing_psn *missing = dec_missing_find(stream, psn, of_response);

	/* A damaged packet already explains the gap that follows it. */
	if (missing && reason == DEC_BEFORE_CAPTURE && missing->reason == DEC_CORRUPTED)
		return;
	if (!missing)
		missing = &stream->missing_psns[stream->missing_count++ % DEC_MISSING_PSNS];
	*missing = (struct dec_missing_psn){ psn, DEC_NONE, reason, of_response };
}

void dec_missing_remove(struct dec_stream *stream, uint32_t psn, bool of_response)
{
	struct dec_missing_psn *missing = dec_missing_find(stream, psn, of_response);

	if (missing)
		missing->reason = DEC_NO_DETAIL;
}

struct dec_missing_psn *dec_missing_find_cause(struct dec_stream *stream, uint32_t psn,
					       bool of_response)
{
	struct dec_missing_psn *own = dec_missing_find(stream, psn, of_response);
	struct dec_missing_psn *before =
		dec_missing_find(stream, sn_psn_add(psn, SN_24_BITS), of_response);

	return own ? own : before && before->reason == DEC_LATE ? before : NULL;
}
