/* Traces a packet along the capture points, to find between which two it was lost or delayed. */
#include "decode/paths.h"
#include "decode/points.h"

enum {
	REMEMBERED_SENDINGS = 1 << 18
};

/* A slot holds two indexes, each plus 1: of the latest sending, and of the one before it. */
static uint32_t *slot_of(struct dec_analysis *analysis, const struct dec_flow *flow, uint32_t psn,
			 bool of_response)
{
	uint32_t start = (2 * flow->index + of_response) * 0x9e3779b1U >> 14;

	return &analysis->latest_sendings[2 * (size_t)((start + psn) % REMEMBERED_SENDINGS)];
}

void dec_remember_sending(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	if (analysis->point_count < 2 || !packet->flags || packet->parsed.opcode == SN_OP_ACK ||
	    packet->parsed.opcode == SN_OP_CNP)
		return;
	if (!analysis->latest_sendings)
		analysis->latest_sendings = dec_alloc(REMEMBERED_SENDINGS, 2 * sizeof(uint32_t));

	uint32_t *slot =
		slot_of(analysis, packet->flow, packet->parsed.psn, packet->flags & SN_IS_RESPONSE);

	slot[1] = slot[0];
	slot[0] = packet->index + 1;
}

static uint32_t nth_latest_sending(struct dec_analysis *analysis, const struct dec_flow *flow,
				   uint32_t psn, bool of_response, int nth)
{
	struct dec_packet packet;

	if (!analysis->latest_sendings || !flow || !slot_of(analysis, flow, psn, of_response)[nth])
		return DEC_NONE;
	dec_packet_load(analysis, slot_of(analysis, flow, psn, of_response)[nth] - 1, &packet);
	return packet.flow == flow && packet.parsed.psn == psn &&
			       !!(packet.flags & SN_IS_RESPONSE) == of_response
		       ? packet.index
		       : DEC_NONE;
}

uint32_t dec_latest_sending(struct dec_analysis *analysis, const struct dec_flow *flow,
			    uint32_t psn, bool of_response)
{
	return nth_latest_sending(analysis, flow, psn, of_response, 0);
}

bool dec_point_was_capturing(const struct dec_analysis *analysis, uint32_t point, int64_t time_ns)
{
	const struct dec_point *at = &analysis->points[point];

	return time_ns >= dec_point_time_ns(analysis, point, at->first_ns) &&
	       time_ns <= dec_point_time_ns(analysis, point, at->last_ns);
}

/* Return the last of @points that the packets of @path pass. @points must not be empty. */
static uint32_t last_point(const struct dec_path *path, uint32_t points)
{
	uint32_t last = __builtin_ctz(points);

	for (; points; points &= points - 1)
		if (dec_path_passes_before(path, last, __builtin_ctz(points)))
			last = __builtin_ctz(points);
	return last;
}

/*
 * Return the next point after @from on @path, or DEC_NONE. Unless @record is NULL, only the points
 * that were capturing at its time count.
 */
static uint32_t next_point(const struct dec_analysis *analysis, const struct dec_path *path,
			   const struct dec_record *record, uint32_t from)
{
	uint32_t next = DEC_NONE;

	for (uint32_t point = 0; point < analysis->point_count; point++)
		if (dec_path_passes_before(path, from, point) &&
		    (!record || dec_point_was_capturing(analysis, point, record->time_ns)) &&
		    (next == DEC_NONE || dec_path_passes_before(path, point, next)))
			next = point;
	return next;
}

static struct dec_place slow_hop(const struct dec_record *record, enum dec_fate fate)
{
	return (struct dec_place){ fate, record->slow_from, record->slow_to, record->transit_ns };
}

struct dec_place dec_trace_packet(struct dec_analysis *analysis, uint32_t index, int64_t wait_ns)
{
	struct dec_packet packet;

	if (analysis->point_count < 2 || index == DEC_NONE)
		return (struct dec_place){ 0 };
	dec_packet_load(analysis, index, &packet);

	const struct dec_path *path = dec_path_of(analysis, &packet);

	if (!path->passages)
		return (struct dec_place){ 0 };

	uint32_t from = last_point(path, packet.record.points);
	uint32_t to = next_point(analysis, path, &packet.record, from);

	if (to != DEC_NONE)
		return (struct dec_place){ packet.record.icrc_verdict == SN_ICRC_WRONG &&
							   packet.record.was_intact
						   ? DEC_FATE_DAMAGED
						   : DEC_FATE_LOST_BETWEEN,
					   from, to, 0 };
	if (wait_ns > 0 && packet.record.transit_ns > wait_ns / 2)
		return slow_hop(&packet.record, DEC_FATE_DELAYED);
	return (struct dec_place){ 0 };
}

/* Return where the packet at @later overtook the one at @earlier. Either may be DEC_NONE. */
static struct dec_place trace_overtaking(struct dec_analysis *analysis, uint32_t earlier,
					 uint32_t later)
{
	if (earlier == DEC_NONE || later == DEC_NONE || later < earlier)
		return (struct dec_place){ 0 };

	struct dec_record slow =
		*(const struct dec_record *)dec_spool_read(&analysis->records, earlier);
	const struct dec_record *fast = dec_spool_read(&analysis->records, later);

	if (slow.points != fast->points || !slow.transit_ns ||
	    slow.time_ns + slow.transit_ns <= fast->time_ns + fast->transit_ns)
		return (struct dec_place){ 0 };
	return slow_hop(&slow, DEC_FATE_REORDERED);
}

static struct dec_place before_first_point(struct dec_analysis *analysis,
					   const struct dec_flow *flow)
{
	const struct dec_path *path =
		dec_path_get(analysis, &flow->key.src, &flow->key.dst, DEC_ALL_POINTS);
	uint32_t first = DEC_NONE;

	for (uint32_t point = 0; path->passages && point < analysis->point_count; point++)
		if (path->passages[point].packets &&
		    (first == DEC_NONE || dec_path_passes_before(path, point, first)))
			first = point;
	if (first == DEC_NONE)
		return (struct dec_place){ 0 };
	return (struct dec_place){ .fate = DEC_FATE_LOST_BEFORE, .to = first };
}

struct dec_place dec_trace_loss(struct dec_analysis *analysis, const struct dec_flow *flow,
				uint32_t psn, bool of_response)
{
	if (analysis->point_count < 2 || !flow)
		return (struct dec_place){ 0 };

	uint32_t index = dec_latest_sending(analysis, flow, psn, of_response);
	uint32_t before = dec_latest_sending(analysis, flow, (psn - 1) & SN_24_BITS, of_response);
	uint32_t after = dec_latest_sending(analysis, flow, sn_psn_add(psn, 1), of_response);
	uint32_t previous = nth_latest_sending(analysis, flow, psn, of_response, 1);
	struct dec_packet packet;

	if (index == DEC_NONE)
		return before_first_point(analysis, flow);

	struct dec_place place = dec_trace_packet(analysis, index, 0);

	/* The receiver may have asked before it read a sending that closely follows the lost one.
	 */
	if (!place.fate && previous != DEC_NONE &&
	    dec_packet_time_ns(analysis, index) - dec_packet_time_ns(analysis, previous) <
		    DEC_DUPLICATE_NS)
		place = dec_trace_packet(analysis, previous, 0);
	if (!place.fate)
		place = trace_overtaking(analysis, index, after);
	if (!place.fate)
		place = trace_overtaking(analysis, before, index);
	dec_packet_load(analysis, index, &packet);

	const struct dec_path *path = dec_path_of(analysis, &packet);

	if (place.fate || !path->passages)
		return place;
	return (struct dec_place){ .fate = DEC_FATE_LOST_AFTER,
				   .from = last_point(path, packet.record.points) };
}

struct dec_place dec_trace_black_hole(const struct dec_analysis *analysis,
				      const struct dec_path *path, uint32_t points)
{
	if (!path->passages || !points)
		return (struct dec_place){ 0 };

	uint32_t from = last_point(path, points), to = next_point(analysis, path, NULL, from);

	if (to == DEC_NONE)
		return (struct dec_place){ 0 };
	return (struct dec_place){ DEC_FATE_LOST_BETWEEN, from, to, 0 };
}

void dec_count_missing_tap_records(struct dec_analysis *analysis, uint32_t index)
{
	struct dec_packet packet;

	if (analysis->point_count < 2)
		return;
	dec_packet_load(analysis, index, &packet);

	const struct dec_path *path = dec_path_of(analysis, &packet);

	/* Points that share no packets, such as the ports of a bond, are on different ways. */
	for (uint32_t point = 0; path->passages && point < analysis->point_count; point++)
		if (!(packet.record.points & 1U << point) && path->passages[point].packets &&
		    (path->passages[point].later_packets ||
		     path->passages[packet.record.point].later_packets) &&
		    dec_point_was_capturing(analysis, point, packet.record.time_ns))
			analysis->points[point].missed++;
}

/* Packets in one direction do not prove the order of two points whose clocks differ. */
static uint32_t point_of_unknown_order(const struct dec_analysis *analysis,
				       const struct dec_path *path, uint32_t points, uint32_t from)
{
	for (uint32_t point = 0; point < analysis->point_count; point++)
		if (!(points & 1U << point) && dec_path_passes_before(path, point, from) &&
		    (analysis->points[point].clock == DEC_CLOCK_ONE_WAY ||
		     analysis->points[from].clock == DEC_CLOCK_ONE_WAY))
			return point;
	return DEC_NONE;
}

void dec_count_vanished(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	const struct dec_path *path =
		analysis->point_count < 2 ? NULL : dec_path_of(analysis, packet);

	if (!path || !path->passages)
		return;

	uint32_t from = last_point(path, packet->record.points);
	uint32_t to = next_point(analysis, path, NULL, from);

	if (to == DEC_NONE)
		to = point_of_unknown_order(analysis, path, packet->record.points, from);
	if (to != DEC_NONE)
		dec_hop_between(analysis, from, to)->vanished++;
}

void dec_describe_place(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			const struct dec_place *place)
{
	static const char *const phrases[] = {
		[DEC_FATE_LOST_BEFORE] = "was lost before",
		[DEC_FATE_LOST_AFTER] = "was lost after",
		[DEC_FATE_LOST_BETWEEN] = "was lost between",
		[DEC_FATE_DAMAGED] = "was damaged between",
		[DEC_FATE_DELAYED] = "was delayed between",
		[DEC_FATE_REORDERED] = "was reordered between",
	};

	dec_append(buf, "%s ", phrases[place->fate]);
	if (dec_place_has_from(place))
		dec_describe_point(buf, analysis, place->from);
	if (dec_place_has_from(place) && dec_place_has_to(place))
		dec_append(buf, " and ");
	if (dec_place_has_to(place))
		dec_describe_point(buf, analysis, place->to);
	if (place->fate == DEC_FATE_DELAYED)
		dec_append(buf, ", and took %s", dec_duration(place->transit_ns).text);
	if ((place->fate == DEC_FATE_LOST_BEFORE || place->fate == DEC_FATE_LOST_BETWEEN) &&
	    (analysis->points[place->to].missed || analysis->counts.missed))
		dec_append(buf, ", or later if the capture there missed it");
}
