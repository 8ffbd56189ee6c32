/* The capture points: their names, their clocks, and what happened to a packet between them. */
#ifndef DECODE_POINTS_H
#define DECODE_POINTS_H

#include "decode/paths.h"
#include "decode/problem.h"

/* The packets that one point saw next after another. */
struct dec_hop {
	uint32_t packets;
	struct dec_record slowest;
	int64_t min_ns, max_ns;
	double total_ns;
	uint64_t vanished; /* packets of UC and UD that the second point lacks */
};

/* Return the hop from the point @from to the point @to. */
struct dec_hop *dec_hop_between(struct dec_analysis *analysis, uint32_t from, uint32_t to);

/* Convert @ns to an integer, within the range of any two times of frames. */
int64_t dec_whole_ns(double ns);

/*
 * Convert @time_ns, which counts from the first frame that was read and is by the clock of @point,
 * to the time of the story.
 */
int64_t dec_point_time_ns(const struct dec_analysis *analysis, uint32_t point, int64_t time_ns);

/*
 * Once the clocks are set, make the story begin at the earliest frame of any point, and set its
 * end.
 */
void dec_points_align(struct dec_analysis *analysis);

/* Return the number of capture files. */
static inline uint32_t dec_file_count(const struct dec_options *options)
{
	return 1 + options->more_path_count;
}

/* Return the path of the capture @file, which counts from 0. */
static inline const char *dec_file_path(const struct dec_options *options, uint32_t file)
{
	return file ? options->more_paths[file - 1] : options->path;
}

/*
 * Return the name of @file as text. It has its folder only if another file has the same name. Of a
 * long name, only the file's number and the end are kept.
 */
struct dec_str dec_file_name(const struct dec_analysis *analysis, uint32_t file);

/* Append the name of @point, which is that of its file, its interface or both, to @buf. */
void dec_describe_point(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			uint32_t point);

/* Append the frame of @record to @buf, as "frame 6", or as "frame 6 of a.pcap" if need be. */
void dec_describe_frame(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			const struct dec_record *record);

/* Return the number of notes on the capture points, some of which may not apply. */
int dec_point_note_count(const struct dec_analysis *analysis);

/* Append the note @nth on the capture points to @buf, or nothing if it does not apply. */
void dec_describe_point_note(struct dec_strbuf *buf, const struct dec_analysis *analysis, int nth);

/* Remember @packet as the latest sending of its PSN. Call this after it has been replayed. */
void dec_remember_sending(struct dec_analysis *analysis, const struct dec_packet *packet);

/*
 * Return the index of the latest request with @psn in @flow, or of the latest READ or atomic
 * response if @of_response is set. Returns DEC_NONE if none is remembered, as with only one point.
 */
uint32_t dec_latest_sending(struct dec_analysis *analysis, const struct dec_flow *flow,
			    uint32_t psn, bool of_response);

/*
 * Return where the packet at @index vanished, or else where it took over half of @wait_ns, if that
 * is positive. The fate is DEC_FATE_UNKNOWN if it did neither, or if @index is DEC_NONE.
 */
struct dec_place dec_trace_packet(struct dec_analysis *analysis, uint32_t index, int64_t wait_ns);

/*
 * Return what happened to the request or response with @psn in @flow, given that its receiver asks
 * for it again. @flow may be NULL.
 */
struct dec_place dec_trace_loss(struct dec_analysis *analysis, const struct dec_flow *flow,
				uint32_t psn, bool of_response);

/*
 * Return where the packets of @path vanish if only @points see them. The next point counts even if
 * its file ends earlier, because a point behind a black hole may have nothing more to capture.
 */
struct dec_place dec_trace_black_hole(const struct dec_analysis *analysis,
				      const struct dec_path *path, uint32_t points);

/* Return whether the file of @point has frames from before and from after @time_ns. */
bool dec_point_was_capturing(const struct dec_analysis *analysis, uint32_t point, int64_t time_ns);

/* Count the packet at @index, which was delivered, as missed by the points that lack it. */
void dec_count_missing_tap_records(struct dec_analysis *analysis, uint32_t index);

/* Count the UC or UD @packet for the hop, if any, at whose second point it is missing. */
void dec_count_vanished(struct dec_analysis *analysis, const struct dec_packet *packet);

/* Append @place, whose fate must be known, to @buf, as in "was lost between a.pcap and b.pcap". */
void dec_describe_place(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			const struct dec_place *place);

#endif
