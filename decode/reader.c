/* Reads a capture into records. */
#include <signal.h>
#include <string.h>

#include "decode/congestion.h"
#include "decode/copies.h"
#include "decode/flows.h"
#include "decode/progress.h"
#include "decode/unpack.h"

struct reader {
	struct dec_analysis *analysis;
	struct dec_input input;
	struct dec_unpacker unpacker;
	struct dec_copies copies;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(__attribute__((unused)) int signal)
{
	interrupted = true;
}

static void read_frame(struct reader *reader, const struct dec_frame *frame)
{
	struct dec_analysis *analysis = reader->analysis;
	struct dec_counts *counts = &analysis->counts;
	struct sn_segment segment;
	struct dec_packet packet;

	if (!counts->frames++)
		analysis->epoch_ns = frame->time_ns;

	int64_t time_ns = frame->time_ns - analysis->epoch_ns;

	if (time_ns > analysis->end_ns)
		analysis->end_ns = time_ns;
	if (dec_unpack_frame(&reader->unpacker, frame) == SN_FRAME_PAUSE)
		dec_pauses_add(analysis, &reader->unpacker.frame, counts->frames, time_ns);
	while (dec_unpack_next(&reader->unpacker, &packet, &segment)) {
		packet.record.time_ns = time_ns;
		packet.record.frame = counts->frames;
		dec_dscp_compare_copies(analysis->congestion, &segment);
		if (dec_copies_add(&reader->copies, &packet, &segment.ip_udp,
				   segment.frame->capture_point))
			counts->copies++;
		else if (dec_classify_packet(analysis, &packet, &segment))
			dec_spool_append(&analysis->records, &packet.record);
		else
			counts->untracked++;
	}
}

static void read_frames(struct reader *reader)
{
	struct dec_analysis *analysis = reader->analysis;
	struct dec_frame frame;
	int percent = -1;

	while (!interrupted && dec_input_next(&reader->input, &frame)) {
		read_frame(reader, &frame);
		if (analysis->counts.frames % 1024 == 1)
			percent = dec_input_percent(&reader->input);
		dec_progress("reading frame", analysis->counts.frames, percent);
	}
	if (interrupted)
		reader->input.error[0] = '\0';
	analysis->link_name = reader->input.link_name;
	analysis->ends_mid_packet = reader->input.ends_mid_packet;
	snprintf(analysis->read_error, sizeof(analysis->read_error), "%s", reader->input.error);
}

void dec_read_capture(struct dec_analysis *analysis)
{
	struct reader reader = { .analysis = analysis, .unpacker.analysis = analysis };
	struct sigaction stop = { .sa_handler = on_interrupt }, before;

	dec_input_open(&reader.input, analysis->options->path);
	/* Ctrl-C ends a live capture in a pipe, and the user still wants the report. */
	sigaction(SIGINT, NULL, &before);
	if (!reader.input.file_bytes && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &stop, NULL);
	dec_copies_init(&reader.copies);
	read_frames(&reader);
	sigaction(SIGINT, &before, NULL);
	dec_input_close(&reader.input);
	dec_copies_end(&reader.copies, analysis);
	if (!analysis->records.count && !dec_has_only_pauses(analysis))
		dec_refuse_without_roce(&reader.unpacker, &reader.input);
}
