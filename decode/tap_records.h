/*
 * A tap record is one appearance of a packet in a capture. A sending is one transmission of a
 * packet by its sender, and may have been captured several times: at several capture points, or at
 * one.
 *
 * The reader stores every tap record of every file. clocks.c then estimates the clock of each
 * point, and merge.c makes one record for each sending, in the order of the corrected times.
 */
#ifndef DECODE_TAP_RECORDS_H
#define DECODE_TAP_RECORDS_H

#include "decode/copies.h"

struct dec_tap_record {
	struct dec_record record; /* Its time is by the clock of its own point. */
	uint64_t hash;		  /* of the fields that no switch or router changes */
	struct dec_path *path;	  /* at its point, or NULL for a pause frame */
	uint32_t framing;	  /* an index into dec_tap_records.framings */
	uint32_t mad;		  /* an index into dec_tap_records.mads, or DEC_NONE */
	uint32_t next;		  /* the next tap record at the same point, or DEC_NONE */
	uint32_t label;		  /* see tenants.h */
	uint16_t place;		  /* a hash of its point, its link headers and its TTL */
	bool has_identical;	  /* Another tap record at the same place looks the same. */
};

struct dec_tap_records {
	struct dec_analysis *analysis;
	struct dec_spool spool;
	/* Each item is a struct sn_frame, without what differs from one packet to the next. */
	struct dec_spool framings;
	struct dec_known_framing *known_framings;
	struct dec_spool mads;				      /* the bytes of the packets to QP1 */
	uint32_t first[DEC_MAX_POINTS], last[DEC_MAX_POINTS]; /* by point, or DEC_NONE */
	struct dec_copies copies;
};

/* Make the empty @tap_records of @analysis. dec_tap_records_free() frees them. */
void dec_tap_records_init(struct dec_tap_records *tap_records, struct dec_analysis *analysis);

/* Free everything that @tap_records holds. */
void dec_tap_records_free(struct dec_tap_records *tap_records);

/*
 * Store @packet, whose bytes are in @segment and which was captured on the file's @interface. Its
 * record must have its time, its frame and its point.
 */
void dec_tap_records_add(struct dec_tap_records *tap_records, const struct dec_packet *packet,
			 const struct sn_segment *segment, uint32_t interface);

/* Store the pause @frame, whose time, frame number and point are in @record. */
void dec_tap_records_add_pause(struct dec_tap_records *tap_records, const struct dec_record *record,
			       const struct sn_frame *frame);

/*
 * Rebuild the @frame and the @segment of @tap_record for dec_classify_packet(). The pointers of
 * @frame are NULL, except for the LRH. The bytes of @segment are only its headers, unless it is a
 * packet to QP1, and are valid until the next call.
 */
void dec_tap_record_unpack(struct dec_tap_records *tap_records,
			   const struct dec_tap_record *tap_record, struct sn_frame *frame,
			   struct sn_segment *segment);

/* Set the clock of each of the analysis's points, from the packets that several points saw. */
void dec_estimate_clocks(struct dec_tap_records *tap_records);

/* Classify each sending, and append its record to the analysis. The clocks must be set. */
void dec_merge_tap_records(struct dec_tap_records *tap_records);

#endif
