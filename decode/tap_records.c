#include "decode/tap_records.h"

#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>

#include "decode/tenants.h"

enum {
	MIB = 1 << 20,
	KNOWN_FRAMINGS = 1 << 12,
	MAD_PACKET_BYTES = DEC_KEPT_BYTES + SN_MAD_BYTES,
	CONGESTION_BITS_AT = 4,
};

struct dec_known_framing {
	uint64_t hash;
	uint32_t index;
	struct dec_path *path; /* NULL in a free entry */
};

void dec_tap_records_init(struct dec_tap_records *tap_records, struct dec_analysis *analysis)
{
	*tap_records = (struct dec_tap_records){
		.analysis = analysis,
		.known_framings = dec_alloc(KNOWN_FRAMINGS, sizeof(struct dec_known_framing))
	};
	dec_spool_init(&tap_records->spool, sizeof(struct dec_tap_record), 32 * MIB);
	dec_spool_init(&tap_records->framings, sizeof(struct sn_frame), 4 * MIB);
	dec_spool_init(&tap_records->mads, MAD_PACKET_BYTES, 2 * MIB);
	for (int point = 0; point < DEC_MAX_POINTS; point++)
		tap_records->first[point] = tap_records->last[point] = DEC_NONE;
	dec_copies_init(&tap_records->copies, analysis);
}

void dec_tap_records_free(struct dec_tap_records *tap_records)
{
	dec_spool_free(&tap_records->spool);
	dec_spool_free(&tap_records->framings);
	dec_spool_free(&tap_records->mads);
	free(tap_records->known_framings);
	dec_copies_free(&tap_records->copies);
}

/* Two files may have different snap lengths, so nothing after the BTH is part of the hash. */
static uint64_t hash_invariants(const struct dec_record *record, const struct sn_segment *segment)
{
	struct {
		struct in6_addr src, dst;
		uint32_t ip_id;
		uint8_t bth[SN_BTH_BYTES];
	} invariants = { segment->ip_udp.src, segment->ip_udp.dst, record->ip_id, { 0 } };

	memcpy(invariants.bth, record->headers, SN_BTH_BYTES);
	invariants.bth[CONGESTION_BITS_AT] = 0;
	return crc64_ecma_refl(0, (const uint8_t *)&invariants, sizeof(invariants));
}

/* Most packets share their outer headers with many others, so those are stored once. */
static const struct dec_known_framing *store_framing(struct dec_tap_records *tap_records,
						     const struct sn_frame *frame, uint32_t point)
{
	struct sn_frame framing;

	memcpy(&framing, frame, sizeof(framing));
	framing.ip = framing.lrh = framing.payload = NULL;
	framing.len_bytes = framing.captured_bytes = 0;
	framing.ip_udp.ip_id = framing.ip_udp.src_port = framing.ip_udp.tos = 0;

	uint64_t hash = crc64_ecma_refl(point, (const uint8_t *)&framing, sizeof(framing));
	struct dec_known_framing *known = &tap_records->known_framings[hash % KNOWN_FRAMINGS];

	if (!known->path || known->hash != hash)
		*known = (struct dec_known_framing){
			hash, dec_spool_append(&tap_records->framings, &framing),
			dec_path_get(tap_records->analysis, &frame->ip_udp.src, &frame->ip_udp.dst,
				     point)
		};
	return known;
}

static uint32_t store_mad(struct dec_tap_records *tap_records, const struct sn_segment *segment)
{
	uint8_t bytes[MAD_PACKET_BYTES] = { 0 };

	memcpy(bytes, segment->bytes, sn_min(segment->captured_bytes, sizeof(bytes)));
	return dec_spool_append(&tap_records->mads, bytes);
}

static void append_tap_record(struct dec_tap_records *tap_records,
			      const struct dec_tap_record *tap_record)
{
	uint32_t point = tap_record->record.point;
	uint32_t index = dec_spool_append(&tap_records->spool, tap_record);

	if (tap_records->last[point] == DEC_NONE) {
		tap_records->first[point] = index;
	} else {
		struct dec_tap_record *last =
			dec_spool_modify(&tap_records->spool, tap_records->last[point]);

		last->next = index;
	}
	tap_records->last[point] = index;
}

void dec_tap_records_add(struct dec_tap_records *tap_records, const struct dec_packet *packet,
			 const struct sn_segment *segment, uint32_t interface)
{
	uint32_t point = packet->record.point;
	const struct dec_known_framing *framing = store_framing(tap_records, segment->frame, point);
	uint32_t place = segment->frame->capture_point + 257 * point + 8209 * interface;
	struct dec_tap_record tap_record = {
		.record = packet->record,
		.hash = hash_invariants(&packet->record, segment),
		.path = framing->path,
		.framing = framing->index,
		.mad = packet->parsed.dest_qpn == SN_CM_QPN ? store_mad(tap_records, segment)
							    : DEC_NONE,
		.next = DEC_NONE,
		.label = dec_label_of(segment->frame),
		.place = place + (place >> 16),
	};
	uint32_t identical = dec_copies_survey(&tap_records->copies, &tap_record,
					       tap_records->spool.count, packet);

	if (identical != DEC_NONE) {
		struct dec_tap_record *earlier = dec_spool_modify(&tap_records->spool, identical);

		earlier->has_identical = tap_record.has_identical = true;
	}
	append_tap_record(tap_records, &tap_record);
}

void dec_tap_records_add_pause(struct dec_tap_records *tap_records, const struct dec_record *record,
			       const struct sn_frame *frame)
{
	append_tap_record(
		tap_records,
		&(struct dec_tap_record){
			.record = *record,
			.framing = store_framing(tap_records, frame, record->point)->index,
			.mad = DEC_NONE,
			.next = DEC_NONE });
}

void dec_tap_record_unpack(struct dec_tap_records *tap_records,
			   const struct dec_tap_record *tap_record, struct sn_frame *frame,
			   struct sn_segment *segment)
{
	const struct dec_record *record = &tap_record->record;
	bool has_mad = tap_record->mad != DEC_NONE;

	*frame = *(const struct sn_frame *)dec_spool_read(&tap_records->framings,
							  tap_record->framing);
	frame->ip_udp.ip_id = record->ip_id;
	frame->ip_udp.src_port = record->src_port;
	frame->ip_udp.tos = record->tos;
	if (record->native.network == DEC_INFINIBAND)
		frame->lrh = record->native.lrh;
	*segment = (struct sn_segment){
		.ip_udp = frame->ip_udp,
		.bytes = has_mad ? dec_spool_read(&tap_records->mads, tap_record->mad)
				 : record->headers,
		.len_bytes = record->len_bytes,
		.captured_bytes =
			sn_min(record->captured_bytes, has_mad ? MAD_PACKET_BYTES : SN_BTH_BYTES),
		.icrc = record->icrc_verdict,
		.frame = frame,
	};
}
