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
	     "of the subnet manager, the SA or another agent. Only --packets lists such datagrams"),
	NOTE(wrong_vcrcs, "packet",
	     "with a wrong VCRC: either the link damages packets, or the capture tool does not "
	     "keep the VCRC"),
	NOTE(fragments, "datagram",
	     "to the RoCE port in IP fragments. A NIC drops fragments, so the QP's path MTU is too "
	     "large for a link on the path"),
	NOTE(unreachables, "ICMP message",
	     "about an unreachable RoCE port: either the host has no RDMA device at that address, "
	     "or a firewall rejects the traffic"),
	NOTE(local_copies, "repeat",
	     "of a packet, with no sign that its sender sent it again. Such a repeat is left out "
	     "as a copy, which either the capture or the network made"),
	NOTE(doubtful_copies, "repeat",
	     "among them came after the same delay from both hosts: either the file merges "
	     "captures with two clocks, or both hosts timed out together and resent"),
	NOTE(batches, "frame", "with a GSO or GRO batch, which is split into packets"),
	NOTE(cut_batches, "frame",
	     "with a batch that the snap length cut. The cut hides the later packets of a batch "
	     "and makes sizes uncertain, so capture whole frames with -s 0"),
	NOTE(cut_packets, "packet", "cut by the snap length: ICRC not checked"),
	NOTE(cut_headers, "packet",
	     "cut within the RoCE headers, so that a NAK would look like an ACK. Capture with -s "
	     "128 or more, or with -s 256 in a tunnel"),
	NOTE(missed, "packet",
	     "delivered but not captured. That is a gap in the capture, and not a loss in the "
	     "network"),
	NOTE(late, "packet",
	     "out of order, with no NAK and sent only once: either the receiver accepted the "
	     "reordering, as with adaptive routing, or only the capture is out of order"),
	NOTE(missing_on_uc, "packet",
	     "missing on UC, which has no NAK to prove a loss: either the network dropped packets, "
	     "or the capture missed them. After a real loss, the receiver drops the whole message"),
	NOTE(late_on_uc, "packet",
	     "out of order on UC: either the network reordered packets, or only the capture is out "
	     "of order. After real reordering, the receiver drops messages"),
	NOTE(early_answers, "answer",
	     "stamped before the request: either the two directions have different clocks or the "
	     "capture is out of order. No latency is given for the operations concerned"),
	NOTE(duplicate_responses, "duplicate",
	     "of an ACK or another response, although no request was resent. The network or the "
	     "capture repeats packets. A requester ignores a duplicate response"),
	NOTE(one_way_connections, "RC connection",
	     "with packets in one direction only: either the capture lacks the other direction "
	     "with its ACKs and NAKs, or the peer sent nothing"),
	NOTE(unsupported_packets, "packet",
	     "of XRC or RD, or with a vendor's opcode. --packets lists such packets, but they are "
	     "not analysed"),
	NOTE(untracked, "packet",
	     "past the limit on QPs, and so not analysed. Split or filter the capture before you "
	     "decode it"),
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
		dec_append(buf,
			   "UDP port %u carries RoCE too. Use --port %u to decode that traffic.",
			   port, port);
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
