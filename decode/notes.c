/* Notes on the capture as a whole: what it holds besides RoCE, and what it cannot show. */
#include "decode/congestion.h"
#include "decode/filter.h"
#include "decode/points.h"

static const struct note {
	size_t counter; /* an offset in struct dec_counts */
	const char *noun;
	const char *remark;
} notes[] = {
#define NOTE(counter, noun, remark)                                \
	{                                                          \
		offsetof(struct dec_counts, counter), noun, remark \
	}
	NOTE(other_frames, "frame", "of other traffic: left out"),
	NOTE(mads, "management datagram",
	     "of the subnet manager, the SA or another agent: listed by --packets"),
	NOTE(wrong_vcrcs, "packet",
	     "with a wrong VCRC: the link damaged that, or the capture tool does not keep the "
	     "VCRC"),
	NOTE(fragments, "datagram",
	     "to the RoCE port in IP fragments, which a NIC drops: the path MTU is too large"),
	NOTE(unreachables, "ICMP message",
	     "of an unreachable RoCE port: the host has no RDMA device there, or a firewall "
	     "refuses"),
	NOTE(local_copies, "repeat",
	     "of packets, with no sign of a second sending: left out as copies, which either the "
	     "capture or the network made"),
	NOTE(doubtful_copies, "repeat",
	     "among them, from both hosts after the same time: either the file merges two clocks, "
	     "or both hosts timed out together and resent"),
	NOTE(batches, "frame", "with a GSO or GRO batch: split into packets"),
	NOTE(cut_batches, "frame",
	     "with a batch that the snap length cut: later packets are hidden, and sizes "
	     "uncertain; capture whole frames with -s 0"),
	NOTE(cut_packets, "packet", "cut by the snap length: ICRC not checked"),
	NOTE(cut_headers, "packet",
	     "cut within the RoCE headers: a NAK would look like an ACK; capture with -s 128 or "
	     "more, and 256 in a tunnel"),
	NOTE(missed, "packet",
	     "delivered but not captured: the capture missed that, not the network"),
	NOTE(late, "packet",
	     "out of order, with no NAK and sent only once: either the receiver accepted the "
	     "reordering, as with adaptive routing, or only the capture is out of order"),
	NOTE(missing_on_uc, "packet",
	     "missing on UC, which has no NAK to prove a loss: either the network dropped that, "
	     "and "
	     "the receiver then drops the whole message, or the capture missed it"),
	NOTE(late_on_uc, "packet",
	     "out of order on UC: either the network reordered that, and the receiver then drops "
	     "messages, or only the capture is out of order"),
	NOTE(early_answers, "answer",
	     "stamped before the request: either the two directions have different clocks or the "
	     "capture is out of order, so no latency is given there"),
	NOTE(duplicate_responses, "duplicate",
	     "of an ACK or another response, with no request resent: the network or the capture "
	     "repeats packets, and a requester ignores these"),
	NOTE(one_way_connections, "RC connection",
	     "with packets in one direction only: either the capture lacks the other direction, "
	     "and any ACKs and NAKs in it, or nothing came that way"),
	NOTE(unsupported_packets, "packet",
	     "of XRC, RD or a vendor's opcode: listed, but not followed"),
	NOTE(untracked, "packet", "past the limit on QPs: not followed; filter the capture first"),
};

static void describe_ending(struct dec_strbuf *buf, const struct dec_analysis *analysis)
{
	struct dec_str frame = dec_number(analysis->intact_frames + 1);
	struct dec_str file = { "The file" };

	if (analysis->options->more_path_count)
		file = dec_file_name(analysis, analysis->damaged_file);
	if (analysis->ends_mid_packet)
		dec_append(buf, "%s ends in the middle of frame %s.", file.text, frame.text);
	else if (analysis->read_error[0])
		dec_append(buf, "%s cannot be read from frame %s on: %s.", file.text, frame.text,
			   analysis->read_error);
}

static bool describe_capture_note(struct dec_strbuf *buf, const struct dec_analysis *analysis,
				  int nth)
{
	int counted = SN_ARRAY_SIZE(notes);
	unsigned int port = analysis->counts.other_port;

	if (nth < dec_point_note_count(analysis)) {
		dec_describe_point_note(buf, analysis, nth);
		return true;
	}
	nth -= dec_point_note_count(analysis);
	if (nth < counted) {
		uint64_t count =
			*(const uint64_t *)((const char *)&analysis->counts + notes[nth].counter);

		/* Pause frames are not RoCE, but they are not left out either. */
		if (notes[nth].counter == offsetof(struct dec_counts, other_frames))
			count -= analysis->counts.pauses;
		if (count)
			dec_append(buf, "%s %s.", dec_count(count, notes[nth].noun).text,
				   notes[nth].remark);
	} else if (nth == counted && port) {
		dec_append(buf, "UDP port %u has RoCE too: --port %u shows it.", port, port);
	} else if (nth == counted + 1) {
		describe_ending(buf, analysis);
	}
	return nth <= counted + 1;
}

bool dec_describe_note(struct dec_strbuf *buf, const struct dec_analysis *analysis, int nth)
{
	if (nth > DEC_CONGESTION_NOTES)
		return describe_capture_note(buf, analysis, nth - DEC_CONGESTION_NOTES - 1);
	if (nth)
		dec_describe_congestion_note(buf, analysis, nth - 1);
	else
		dec_describe_filter_note(buf, analysis);
	return true;
}
