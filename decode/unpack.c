#include "decode/unpack.h"

#include <string.h>

#include "decode/describe.h"
#include "decode/native.h"
#include "decode/progress.h"
#include "wire/bytes.h"

enum {
	/* At most this many datagrams to other UDP ports are tested for RoCE. */
	MAX_PROBES = 10000,
};

static struct dec_record make_record(const struct dec_unpacker *unpacker,
				     const struct sn_segment *segment)
{
	struct dec_record record = { .cm_index = DEC_NONE,
				     .len_bytes = segment->len_bytes,
				     .captured_bytes = segment->captured_bytes,
				     .src_port = segment->ip_udp.src_port,
				     .ip_id = segment->ip_udp.ip_id,
				     .vlan = unpacker->frame.vlan,
				     .tos = segment->ip_udp.tos,
				     .ttl = segment->ip_udp.ttl,
				     .icrc_verdict = segment->icrc,
				     .size_unknown = unpacker->batch.size_unknown,
				     .is_later_in_batch =
					     segment->bytes != unpacker->frame.payload };
	size_t header_bytes =
		segment->captured_bytes ? sn_opcodes[segment->bytes[0]].header_bytes : 0;

	memcpy(record.headers, segment->bytes,
	       sn_min(sn_max(header_bytes, SN_BTH_BYTES), segment->captured_bytes));
	if (!sn_frame_is_udp(segment->frame))
		dec_native_fill(unpacker->analysis, &record, segment);
	if (segment->icrc != SN_ICRC_UNSEEN)
		record.icrc = sn_get32(segment->bytes + segment->len_bytes - SN_ICRC_BYTES);
	/* The real length is unknown, so use one that sn_packet_parse() accepts. */
	if (record.size_unknown)
		record.len_bytes = record.captured_bytes =
			header_bytes + 4 + sn_bth_trailer_bytes(record.headers) + SN_ICRC_BYTES;
	record.captured_bytes = sn_min(record.captured_bytes, segment->captured_bytes);
	return record;
}

static void probe_for_roce(struct dec_unpacker *unpacker, const struct sn_frame *frame)
{
	struct sn_segment segment;

	if (unpacker->analysis->counts.other_port || unpacker->probes >= MAX_PROBES ||
	    frame->captured_bytes < SN_BTH_BYTES)
		return;
	unpacker->probes++;
	sn_batch_open(&unpacker->batch, frame);
	if (!sn_batch_next(&unpacker->batch, &segment))
		return;
	/*
	 * If the ICRC was not captured, accept a known opcode with version 0 and the default P_Key.
	 */
	if (segment.icrc == SN_ICRC_RIGHT ||
	    (segment.icrc == SN_ICRC_UNSEEN && sn_opcodes[segment.bytes[0]].name &&
	     (sn_get32(segment.bytes) & 0x000fffff) == SN_DEFAULT_PKEY))
		unpacker->analysis->counts.other_port = frame->ip_udp.dst_port;
}

static void open_packets(struct dec_unpacker *unpacker)
{
	struct dec_counts *counts = &unpacker->analysis->counts;
	const struct sn_frame *frame = &unpacker->frame;

	sn_batch_open(&unpacker->batch, frame);
	if (sn_batch_has_many(&unpacker->batch)) {
		counts->batches++;
		counts->cut_batches += frame->captured_bytes < frame->len_bytes;
	}
	counts->cut_frames += frame->captured_bytes < sn_min(frame->len_bytes, SN_BTH_BYTES);
}

enum sn_frame_kind dec_unpack_frame(struct dec_unpacker *unpacker, const struct dec_frame *frame)
{
	struct dec_counts *counts = &unpacker->analysis->counts;
	enum sn_frame_kind kind = sn_frame_dissect(&unpacker->frame, frame->link_type, frame->bytes,
						   frame->captured_bytes);
	bool to_our_port = unpacker->frame.ip_udp.dst_port == unpacker->analysis->options->port;

	unpacker->has_packets = (kind == SN_FRAME_UDP && to_our_port) || kind == SN_FRAME_ROCE_V1 ||
				kind == SN_FRAME_INFINIBAND;
	if (unpacker->has_packets) {
		counts->by_network[dec_network_of(&unpacker->frame)]++;
		open_packets(unpacker);
		return kind;
	}
	dec_protocols_add(&unpacker->protocols, unpacker->frame.protocol);
	if (kind == SN_FRAME_UDP)
		probe_for_roce(unpacker, &unpacker->frame);
	counts->other_frames++;
	counts->cut_frames += kind == SN_FRAME_CUT;
	counts->pauses += kind == SN_FRAME_PAUSE;
	counts->fragments += kind == SN_FRAME_FRAGMENT && to_our_port;
	counts->unreachables += kind == SN_FRAME_UNREACHABLE && to_our_port;
	return kind;
}

bool dec_unpack_next(struct dec_unpacker *unpacker, struct dec_packet *packet,
		     struct sn_segment *segment)
{
	if (!unpacker->has_packets || !sn_batch_next(&unpacker->batch, segment))
		return false;
	*packet = (struct dec_packet){ .record = make_record(unpacker, segment) };
	dec_packet_parse(packet);
	return true;
}

void dec_refuse_without_roce(const struct dec_unpacker *unpacker, const struct dec_input *input)
{
	const struct dec_analysis *analysis = unpacker->analysis;
	const struct dec_counts *counts = &analysis->counts;
	const char *name = input->name;
	unsigned int port = analysis->options->port;
	struct dec_strbuf held = { 0 };

	dec_progress_end();
	if (input->error[0])
		dec_fatal("cannot read %s: %s", name, input->error);
	if (!counts->frames)
		dec_fatal("%s %s", name,
			  input->ends_mid_packet ? "ends within its first packet"
						 : "is a capture with no packets");
	if (counts->other_port)
		dec_fatal("%s has no RoCE on UDP port %u, but has some on port %u; add --port %u",
			  name, port, counts->other_port, counts->other_port);
	if (counts->fragments)
		dec_fatal("%s has only IP fragments for UDP port %u, and RoCE allows none: the "
			  "path MTU is too large for a link",
			  name, port);
	if (counts->cut_frames * 2 > counts->frames)
		dec_fatal("the snap length of %s cuts its packets before RoCE's headers; capture "
			  "with -s 128 or more",
			  name);
	dec_describe_protocols(&held, &unpacker->protocols);
	dec_fatal("%s has %s, but no RoCE on UDP port %u, no RoCEv1 and no InfiniBand. It holds "
		  "%s. If RoCE uses another port, give --port. A NIC's RDMA traffic bypasses its "
		  "network interface, so capture on the RDMA device, as with tcpdump -i mlx5_0. "
		  "For softnic's traffic, use softnic run --pcap",
		  name, dec_count(counts->frames, "frame").text, port, held.text);
}
