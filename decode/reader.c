/* Reads a capture file into records, or explains why the file has no RoCE packets. */
#include <pcap/pcap.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "decode/copies.h"
#include "decode/describe.h"
#include "decode/flows.h"
#include "decode/progress.h"
#include "wire/bytes.h"

enum {
	MAGIC_BYTES = 4,
	/* At most this many datagrams to other UDP ports are tested for RoCE. */
	MAX_PROBES = 10000,
};

struct reader {
	struct dec_analysis *analysis;
	const char *name;
	FILE *file;
	off_t file_bytes;
	pcap_t *pcap;
	struct sn_batch batch;
	struct dec_copies copies;
	int64_t time_ns;
	uint32_t probes;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(__attribute__((unused)) int signal)
{
	interrupted = true;
}

static void refuse_compressed(struct reader *reader)
{
	static const struct {
		const char *magic, *format;
	} formats[] = { { "\x1f\x8b", "gzip" },
			{ "\x28\xb5\x2f\xfd", "zstd" },
			{ "\xfd\x37\x7a\x58", "xz" },
			{ "\x04\x22\x4d\x18", "lz4" },
			{ "BZh", "bzip2" } };
	char magic[MAGIC_BYTES] = { 0 };
	size_t len_bytes = fread(magic, 1, sizeof(magic), reader->file);

	if (ferror(reader->file))
		dec_fatal("cannot read %s: %m", reader->name);
	if (!len_bytes)
		dec_fatal("%s is empty", reader->name);
	for (size_t i = 0; i < SN_ARRAY_SIZE(formats); i++)
		if (!memcmp(magic, formats[i].magic, strlen(formats[i].magic)))
			dec_fatal("%s is compressed; use %s -dc FILE | softnic decode -",
				  reader->name, formats[i].format);
	while (len_bytes)
		ungetc((unsigned char)magic[--len_bytes], reader->file);
}

static void check_link(struct reader *reader)
{
	int type = pcap_datalink(reader->pcap);
	const char *name = pcap_datalink_val_to_name(type);

	if (type == DLT_INFINIBAND || type == DLT_ERF)
		dec_fatal("%s has link type %s; softnic decodes RoCEv2, which is UDP over IP",
			  reader->name,
			  type == DLT_ERF ? "ERF, in which ibdump keeps native InfiniBand"
					  : "INFINIBAND, which is native InfiniBand");
	if (!sn_frame_knows_link(type))
		dec_fatal(
			"%s has link type %d (%s); softnic reads Ethernet, Linux cooked and raw IP",
			reader->name, type, name ? name : "unknown");
	reader->analysis->link_name = name;
}

static void open_capture(struct reader *reader, const char *path)
{
	bool is_stdin = !strcmp(path, "-");
	char error[PCAP_ERRBUF_SIZE];
	struct stat status;

	reader->name = is_stdin ? "standard input" : path;
	reader->file = is_stdin ? stdin : fopen(path, "rbe");
	if (!reader->file || fstat(fileno(reader->file), &status))
		dec_fatal("cannot open %s: %m", reader->name);
	if (S_ISREG(status.st_mode))
		reader->file_bytes = status.st_size;
	refuse_compressed(reader);
	reader->pcap = pcap_fopen_offline_with_tstamp_precision(reader->file,
								PCAP_TSTAMP_PRECISION_NANO, error);
	if (!reader->pcap)
		dec_fatal("%s is not a readable pcap or pcapng file: %s", reader->name, error);
	check_link(reader);
}

static struct dec_record make_record(const struct reader *reader, const struct sn_segment *segment)
{
	struct dec_record record = { .time_ns = reader->time_ns,
				     .frame = reader->analysis->counts.frames,
				     .cm_index = DEC_NONE,
				     .len_bytes = segment->len_bytes,
				     .captured_bytes = segment->captured_bytes,
				     .src_port = segment->ip_udp.src_port,
				     .ip_id = segment->ip_udp.ip_id,
				     .vlan = reader->batch.udp->vlan,
				     .tos = segment->ip_udp.tos,
				     .ttl = segment->ip_udp.ttl,
				     .icrc_verdict = segment->icrc,
				     .size_unknown = reader->batch.size_unknown };
	size_t header_bytes =
		segment->captured_bytes ? sn_opcodes[segment->bytes[0]].header_bytes : 0;

	memcpy(record.headers, segment->bytes,
	       sn_min(sn_max(header_bytes, SN_BTH_BYTES), segment->captured_bytes));
	if (segment->icrc != SN_ICRC_UNSEEN)
		record.icrc = sn_get32(segment->bytes + segment->len_bytes - SN_ICRC_BYTES);
	/* The real length is unknown, so use one that sn_packet_parse() accepts. */
	if (record.size_unknown)
		record.len_bytes = record.captured_bytes =
			header_bytes + 4 + sn_bth_trailer_bytes(record.headers) + SN_ICRC_BYTES;
	record.captured_bytes = sn_min(record.captured_bytes, segment->captured_bytes);
	return record;
}

static void read_roce_datagram(struct reader *reader, const struct sn_udp *udp)
{
	struct dec_counts *counts = &reader->analysis->counts;
	struct sn_segment segment;

	sn_batch_open(&reader->batch, udp);
	if (sn_batch_has_many(&reader->batch)) {
		counts->batches++;
		counts->cut_batches += udp->captured_bytes < udp->len_bytes;
	}
	while (sn_batch_next(&reader->batch, &segment)) {
		struct dec_packet packet = { .record = make_record(reader, &segment) };

		dec_packet_parse(&packet);
		if (dec_copies_add(&reader->copies, &packet, &segment.ip_udp, udp->capture_point))
			counts->copies++;
		else if (dec_classify_packet(reader->analysis, &packet, &segment))
			dec_spool_append(&reader->analysis->records, &packet.record);
		else
			counts->untracked++;
	}
	counts->cut_frames += !reader->batch.next_at;
}

static void probe_for_roce(struct reader *reader, const struct sn_udp *udp)
{
	struct sn_segment segment;

	if (reader->analysis->counts.other_port || reader->probes >= MAX_PROBES ||
	    udp->captured_bytes < SN_BTH_BYTES)
		return;
	reader->probes++;
	sn_batch_open(&reader->batch, udp);
	if (!sn_batch_next(&reader->batch, &segment))
		return;
	/*
	 * If the ICRC was not captured, accept a known opcode with version 0 and the default P_Key.
	 */
	if (segment.icrc == SN_ICRC_RIGHT ||
	    (segment.icrc == SN_ICRC_UNSEEN && sn_opcodes[segment.bytes[0]].name &&
	     (sn_get32(segment.bytes) & 0x000fffff) == SN_DEFAULT_PKEY))
		reader->analysis->counts.other_port = udp->ip_udp.dst_port;
}

static void read_frame(struct reader *reader, const uint8_t *frame, size_t captured_bytes)
{
	struct dec_counts *counts = &reader->analysis->counts;
	struct sn_udp udp;
	enum sn_frame_kind kind =
		sn_frame_dissect(&udp, pcap_datalink(reader->pcap), frame, captured_bytes);
	bool to_our_port = udp.ip_udp.dst_port == reader->analysis->options->port;

	if (kind == SN_FRAME_UDP && to_our_port) {
		read_roce_datagram(reader, &udp);
		return;
	}
	if (kind == SN_FRAME_UDP)
		probe_for_roce(reader, &udp);
	counts->other_frames++;
	counts->cut_frames += kind == SN_FRAME_CUT;
	counts->roce_v1_frames += kind == SN_FRAME_ROCE_V1;
	counts->pauses += kind == SN_FRAME_PAUSE;
	counts->fragments += kind == SN_FRAME_FRAGMENT && to_our_port;
	counts->unreachables += kind == SN_FRAME_UNREACHABLE && to_our_port;
}

/* Only 32 bits of the seconds are used, so that no difference between two times overflows. */
static void record_frame_time(struct reader *reader, const struct timeval *when)
{
	struct dec_analysis *analysis = reader->analysis;
	int64_t time_ns =
		(uint32_t)when->tv_sec * SN_SECOND_NS + (uint64_t)when->tv_usec % SN_SECOND_NS;

	if (!analysis->counts.frames++)
		analysis->epoch_ns = time_ns;
	reader->time_ns = time_ns - analysis->epoch_ns;
	if (reader->time_ns > analysis->end_ns)
		analysis->end_ns = reader->time_ns;
}

static void read_frames(struct reader *reader)
{
	struct dec_analysis *analysis = reader->analysis;
	struct pcap_pkthdr *header;
	const uint8_t *frame;
	int status = 0, percent = -1;

	while (!interrupted && (status = pcap_next_ex(reader->pcap, &header, &frame)) == 1) {
		record_frame_time(reader, &header->ts);
		read_frame(reader, frame, header->caplen);
		if (reader->file_bytes && analysis->counts.frames % 1024 == 1)
			percent = ftello(reader->file) * 100 / reader->file_bytes;
		dec_progress("reading frame", analysis->counts.frames, percent);
	}
	if (status == PCAP_ERROR && feof(reader->file))
		analysis->ends_mid_packet = true;
	else if (status == PCAP_ERROR && !interrupted)
		snprintf(analysis->read_error, sizeof(analysis->read_error), "%s",
			 pcap_geterr(reader->pcap));
}

static _Noreturn void refuse_without_roce(const struct reader *reader)
{
	const struct dec_analysis *analysis = reader->analysis;
	const struct dec_counts *counts = &analysis->counts;
	const char *name = reader->name;
	unsigned int port = analysis->options->port;

	dec_progress_end();
	if (analysis->read_error[0])
		dec_fatal("cannot read %s: %s", name, analysis->read_error);
	if (!counts->frames)
		dec_fatal("%s %s", name,
			  analysis->ends_mid_packet ? "ends within its first packet"
						    : "is a capture with no packets");
	if (counts->other_port)
		dec_fatal("%s has no RoCE on UDP port %u, but has some on port %u; add --port %u",
			  name, port, counts->other_port, counts->other_port);
	if (counts->roce_v1_frames)
		dec_fatal("%s holds RoCEv1 (EtherType 0x8915), and softnic decodes only RoCEv2; a "
			  "GID index of type RoCE v2 selects that",
			  name);
	if (counts->fragments)
		dec_fatal("%s has only IP fragments for UDP port %u, and RoCE allows none: the "
			  "path MTU is too large for a link",
			  name, port);
	if (counts->cut_frames * 2 > counts->frames)
		dec_fatal("the snap length of %s cuts its packets before RoCE's headers; capture "
			  "with -s 128 or more",
			  name);
	dec_fatal("%s has %s, and none to UDP port %u. If RoCE uses another port, give --port. A "
		  "NIC's RDMA traffic bypasses its network interface: capture on the RDMA device, "
		  "as with tcpdump -i mlx5_0, or with softnic run --pcap",
		  name, dec_count(counts->frames, "frame").text, port);
}

void dec_read_capture(struct dec_analysis *analysis)
{
	struct reader reader = { .analysis = analysis };
	struct sigaction stop = { .sa_handler = on_interrupt }, before;

	open_capture(&reader, analysis->options->path);
	/* Ctrl-C ends a live capture in a pipe, and the user still wants the report. */
	sigaction(SIGINT, NULL, &before);
	if (!reader.file_bytes && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &stop, NULL);
	dec_copies_init(&reader.copies);
	read_frames(&reader);
	sigaction(SIGINT, &before, NULL);
	pcap_close(reader.pcap);
	dec_copies_end(&reader.copies, analysis);
	if (!analysis->records.count)
		refuse_without_roce(&reader);
}
