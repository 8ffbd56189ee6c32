/* The names of the capture points, and the notes on them. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "decode/points.h"

enum {
	/* A hop delayed a packet if it took over 1 ms, and this many times as long as the fastest.
	 */
	DELAY_FACTOR = 10
};

static const char *without_folder(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

struct dec_str dec_file_name(const struct dec_analysis *analysis, uint32_t file)
{
	const struct dec_options *options = analysis->options;
	const char *path = dec_file_path(options, file), *name = without_folder(path);
	struct dec_strbuf buf = { 0 };
	struct dec_str str;

	for (uint32_t other = 0; other < dec_file_count(options); other++)
		if (other != file && !strcmp(without_folder(dec_file_path(options, other)), name))
			name = path;
	dec_describe_path(&buf, name);

	if (buf.len_bytes < sizeof(str.text)) {
		memcpy(str.text, buf.text, buf.len_bytes + 1);
		return str;
	}

	/* Two long names may end alike, so a shortened one begins with the file's number. */
	size_t used_bytes = snprintf(str.text, sizeof(str.text), "[%u]...", file + 1);
	const char *kept = buf.text + buf.len_bytes - (sizeof(str.text) - 1 - used_bytes);

	/* Do not begin within a UTF-8 character. */
	while ((*kept & 0xc0) == 0x80)
		kept++;
	memcpy(str.text + used_bytes, kept, strlen(kept) + 1);
	return str;
}

void dec_describe_point(struct dec_strbuf *buf, const struct dec_analysis *analysis, uint32_t point)
{
	const struct dec_point *at = &analysis->points[point];
	bool shares_file = (point && at[-1].file == at->file) ||
			   (point + 1 < analysis->point_count && at[1].file == at->file);

	if (shares_file)
		dec_append(buf, "interface %u", at->interface);
	if (!shares_file || dec_file_count(analysis->options) > 1)
		dec_append(buf, "%s%s", shares_file ? " of " : "",
			   dec_file_name(analysis, at->file).text);
}

void dec_describe_frame(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			const struct dec_record *record)
{
	dec_append(buf, "frame %" PRIu64, record->frame);
	if (dec_file_count(analysis->options) > 1)
		dec_append(buf, " of %s",
			   dec_file_name(analysis, analysis->points[record->point].file).text);
}

static struct dec_str magnitude(double ns)
{
	return dec_duration(dec_whole_ns(fabs(ns)));
}

static bool shares_clock(const struct dec_analysis *analysis, uint32_t point)
{
	for (uint32_t i = 0; i < analysis->point_count; i++)
		if (i != point &&
		    analysis->points[i].reference == analysis->points[point].reference)
			return true;
	return false;
}

static bool shares_packets(const struct dec_analysis *analysis, uint32_t point)
{
	for (uint32_t i = 0; analysis->hops && i < analysis->point_count; i++)
		if (analysis->hops[i * DEC_MAX_POINTS + point].packets ||
		    analysis->hops[point * DEC_MAX_POINTS + i].packets)
			return true;
	return false;
}

/* Return whether @point is the first one that has packets. */
static bool is_first_with_packets(const struct dec_analysis *analysis, uint32_t point)
{
	for (uint32_t i = 0; i < point; i++)
		if (analysis->points[i].has_packets)
			return false;
	return analysis->points[point].has_packets;
}

/* Of the points of a file that has no packets, the first one gets the note. */
static void describe_empty_file(struct dec_strbuf *buf, const struct dec_analysis *analysis,
				uint32_t point)
{
	uint32_t file = analysis->points[point].file;

	if (dec_file_count(analysis->options) == 1)
		return;
	for (uint32_t i = 0; i < analysis->point_count; i++)
		if (analysis->points[i].file == file &&
		    (i < point || analysis->points[i].has_packets))
			return;
	dec_append(
		buf,
		"%s has no RoCE packet: either none reached that point, or the capture was taken "
		"on another interface, with another filter or at another time.",
		dec_file_name(analysis, file).text);
}

static void describe_clock(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			   uint32_t index)
{
	const struct dec_point *point = &analysis->points[index];
	bool is_one_file = dec_file_count(analysis->options) == 1;

	if (point->clock == DEC_CLOCK_OWN) {
		if (is_one_file || is_first_with_packets(analysis, index) ||
		    shares_clock(analysis, index))
			return;
		dec_append(buf, shares_packets(analysis, index)
					? "Apart from resent packets, the other points share too "
					  "few packets with "
					: "No other point saw the packets of ");
		dec_describe_point(buf, analysis, index);
		dec_append(buf, ", so its clock is not corrected.");
		return;
	}
	if (is_one_file && point->offset_ns == 0 && point->drift == 0)
		return;
	dec_append(buf, "The clock of ");
	dec_describe_point(buf, analysis, index);
	if (point->offset_ns == 0)
		dec_append(buf, " agrees with that of ");
	else
		dec_append(buf, " is %s %s that of ", magnitude(point->offset_ns).text,
			   point->offset_ns > 0 ? "ahead of" : "behind");
	dec_describe_point(buf, analysis, point->reference);
	if (point->clock == DEC_CLOCK_TWO_WAY)
		dec_append(buf, ", to within %s", magnitude(point->error_ns).text);
	else
		dec_append(buf, ", give or take the travel time, because the two share packets of "
				"only one direction");
	if (point->drift != 0)
		dec_append(buf, ", and %s %.3g ppm", point->drift > 0 ? "gains" : "loses",
			   fabs(point->drift) * 1e6);
	dec_append(buf, point->offset_ns == 0 && point->drift == 0 ? "." : ": corrected.");
}

static void describe_missed(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			    uint32_t index)
{
	if (!analysis->points[index].missed)
		return;
	dec_append(buf, "%s delivered, and seen elsewhere but not at ",
		   dec_count(analysis->points[index].missed, "request packet").text);
	dec_describe_point(buf, analysis, index);
	dec_append(buf, ": either the capture there misses packets, or some packets take a path "
			"that does not pass it.");
}

static void describe_delay(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			   uint32_t from, uint32_t to)
{
	const struct dec_hop *hop =
		analysis->hops ? &analysis->hops[from * DEC_MAX_POINTS + to] : NULL;

	if (!hop || hop->max_ns < (int64_t)SN_MS_NS || hop->max_ns / DELAY_FACTOR < hop->min_ns)
		return;
	dec_append(buf, "Packets were delayed between ");
	dec_describe_point(buf, analysis, from);
	dec_append(buf, " and ");
	dec_describe_point(buf, analysis, to);
	dec_append(buf, ": ");
	dec_describe_frame(buf, analysis, &hop->slowest);
	dec_append(buf, " took %s, the fastest took %s, and the mean is %s.",
		   dec_duration(hop->max_ns).text, dec_duration(hop->min_ns).text,
		   magnitude(hop->total_ns / hop->packets).text);
}

static void describe_vanished(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			      uint32_t from, uint32_t to)
{
	uint64_t count = analysis->hops ? analysis->hops[from * DEC_MAX_POINTS + to].vanished : 0;

	if (!count)
		return;
	dec_append(buf, "%s of UC or UD seen at ", dec_count(count, "packet").text);
	dec_describe_point(buf, analysis, from);
	dec_append(buf, " but not at ");
	dec_describe_point(buf, analysis, to);
	dec_append(buf, ": either the network dropped packets between the two points, or the "
			"capture at the second point missed them or was not running. UC and UD "
			"have no NAK that could tell "
			"which. After a real loss, the receiver loses the whole message.");
}

int dec_point_note_count(const struct dec_analysis *analysis)
{
	return (int)(analysis->point_count * (2 * analysis->point_count + 2));
}

void dec_describe_point_note(struct dec_strbuf *buf, const struct dec_analysis *analysis, int nth)
{
	uint32_t row = nth / analysis->point_count, point = nth % analysis->point_count;

	if (row == 0 && !analysis->points[point].has_packets)
		describe_empty_file(buf, analysis, point);
	else if (row == 0)
		describe_clock(buf, analysis, point);
	else if (row == 1)
		describe_missed(buf, analysis, point);
	else if (row % 2 == 0)
		describe_vanished(buf, analysis, row / 2 - 1, point);
	else
		describe_delay(buf, analysis, row / 2 - 1, point);
}
