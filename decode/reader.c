/* Reads the capture files into records. */
#include <signal.h>
#include <string.h>

#include "decode/congestion.h"
#include "decode/points.h"
#include "decode/progress.h"
#include "decode/tap_records.h"
#include "decode/unpack.h"

struct reader {
	struct dec_analysis *analysis;
	struct dec_input input;
	struct dec_unpacker unpacker;
	struct dec_tap_records tap_records;
	uint32_t file;
	uint32_t first_point; /* of that file */
	uint64_t frames;      /* in that file so far */
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(__attribute__((unused)) int signal)
{
	interrupted = true;
}

/* One point is kept free for each later file. Interfaces beyond that share the file's last point.
 */
static uint32_t find_point(struct reader *reader, uint32_t interface, int64_t time_ns)
{
	struct dec_analysis *analysis = reader->analysis;
	uint32_t later_files = dec_file_count(analysis->options) - 1 - reader->file;

	for (uint32_t i = reader->first_point; i < analysis->point_count; i++)
		if (analysis->points[i].interface == interface)
			return i;
	if (analysis->point_count + later_files < DEC_MAX_POINTS) {
		analysis->points[analysis->point_count] =
			(struct dec_point){ .file = reader->file,
					    .interface = interface,
					    .first_ns = time_ns,
					    .last_ns = time_ns };
		analysis->point_count++;
	}
	return analysis->point_count - 1;
}

static void read_frame(struct reader *reader, const struct dec_frame *frame)
{
	struct dec_analysis *analysis = reader->analysis;
	struct sn_segment segment;
	struct dec_packet packet;

	if (!analysis->counts.frames++)
		analysis->epoch_ns = frame->time_ns;

	int64_t time_ns = frame->time_ns - analysis->epoch_ns;
	uint32_t index = find_point(reader, frame->interface, time_ns);
	struct dec_point *point = &analysis->points[index];

	reader->frames++;
	point->frames++;
	point->first_ns = dec_min_ns(point->first_ns, time_ns);
	point->last_ns = dec_max_ns(point->last_ns, time_ns);
	if (dec_unpack_frame(&reader->unpacker, frame) == SN_FRAME_PAUSE)
		dec_tap_records_add_pause(&reader->tap_records,
					  &(struct dec_record){ .time_ns = time_ns,
								.frame = reader->frames,
								.point = index },
					  &reader->unpacker.frame);
	while (dec_unpack_next(&reader->unpacker, &packet, &segment)) {
		packet.record.time_ns = time_ns;
		packet.record.frame = reader->frames;
		packet.record.point = index;
		point->has_packets = true;
		dec_tap_records_add(&reader->tap_records, &packet, &segment, frame->interface);
	}
}

static void read_frames(struct reader *reader)
{
	struct dec_frame frame;
	int percent = -1;

	while (!interrupted && dec_input_next(&reader->input, &frame)) {
		read_frame(reader, &frame);
		if (reader->frames % 1024 == 1)
			percent = dec_input_percent(&reader->input);
		dec_progress("reading frame", reader->frames, percent);
	}
	if (interrupted)
		reader->input.error[0] = '\0';
}

/* Of several damaged files, the report names the last one that cannot be read to its end. */
static void note_damage(struct reader *reader)
{
	struct dec_analysis *analysis = reader->analysis;
	const struct dec_input *input = &reader->input;

	if (!input->error[0] && (!input->ends_mid_packet || analysis->read_error[0]))
		return;
	analysis->damaged_file = reader->file;
	analysis->intact_frames = reader->frames;
	analysis->ends_mid_packet = input->ends_mid_packet;
	snprintf(analysis->read_error, sizeof(analysis->read_error), "%s", input->error);
}

static void read_file(struct reader *reader)
{
	struct dec_analysis *analysis = reader->analysis;
	struct sigaction stop = { .sa_handler = on_interrupt }, before;

	reader->first_point = analysis->point_count;
	reader->frames = 0;
	interrupted = false;
	dec_input_open(&reader->input, dec_file_path(analysis->options, reader->file));
	/* Ctrl-C ends a live capture in a pipe, and the user still wants the report. */
	sigaction(SIGINT, NULL, &before);
	if (!reader->input.file_bytes && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &stop, NULL);
	read_frames(reader);
	sigaction(SIGINT, &before, NULL);
	dec_input_close(&reader->input);
	/* A file with no frames is a capture point too. */
	if (!reader->frames)
		find_point(reader, 0, 0);
	if (!analysis->link_name)
		analysis->link_name = reader->input.link_name;
	note_damage(reader);
}

void dec_read_capture(struct dec_analysis *analysis)
{
	struct reader reader = { .analysis = analysis, .unpacker.analysis = analysis };

	dec_tap_records_init(&reader.tap_records, analysis);
	for (; reader.file < dec_file_count(analysis->options); reader.file++)
		read_file(&reader);
	dec_estimate_clocks(&reader.tap_records);
	dec_points_align(analysis);
	dec_merge_tap_records(&reader.tap_records);
	dec_tap_records_free(&reader.tap_records);
	if (analysis->records.count || dec_has_only_pauses(analysis))
		return;
	if (analysis->options->more_path_count && !reader.input.error[0])
		reader.input.name = "the set of files";
	dec_refuse_without_roce(&reader.unpacker, &reader.input);
}
