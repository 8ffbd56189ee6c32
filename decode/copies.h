/*
 * Decides which tap records are of one sending. Two tap records with the same invariant fields are,
 * if
 *
 *   - their sender counts its IP IDs, so that a second sending would have had another ID; or
 *   - they differ in their point, their link header or their TTL; or
 *   - their point shows most packets of these two hosts that often, or that far apart.
 *
 * Any other repeat gets a record that names its original. repeats.c judges those during the replay,
 * when it is known whether a NAK asked for them.
 */
#ifndef DECODE_COPIES_H
#define DECODE_COPIES_H

#include "decode/paths.h"

enum {
	DEC_SENDING_PLACES = 6
};

struct dec_tap_record;

/* A recent sending. */
struct dec_sending {
	uint64_t hash;
	int64_t time_ns;     /* of its first tap record */
	int64_t last_ns;     /* at the last point that it reached */
	uint32_t older;	     /* the number of the next sending in its hash bucket, or 0 */
	uint32_t packet;     /* its record or DEC_NONE; in the survey, its tap record */
	uint32_t number;     /* During the survey: its number in its path. */
	uint32_t icrc;	     /* or 0 if no right one was captured */
	uint32_t label;	     /* of its first tap record */
	uint32_t naks;	     /* During the survey: the NAKs of its hosts before it. */
	uint32_t ack_number; /* During the survey: its number among its path's ACKs, or 0. */
	uint16_t places[DEC_SENDING_PLACES];
	uint8_t tap_records;
	bool was_slowly_repeated;
	uint8_t first_point, last_point;
};

struct dec_copies {
	struct dec_analysis *analysis;
	struct dec_sending *recent; /* a ring, by the sendings' numbers, which count from 1 */
	uint32_t *buckets;	    /* the number of the newest sending in each */
	uint32_t count;
	struct dec_sending unique; /* the latest sending that needs no place in @recent */
};

/* Allocate the empty tables of @copies. dec_copies_free() frees them. */
void dec_copies_init(struct dec_copies *copies, struct dec_analysis *analysis);

/* Free the tables of @copies. */
void dec_copies_free(struct dec_copies *copies);

/*
 * Count @tap_record, which is of @packet and will be stored at @index, in its path. Call this for
 * all tap records before any is matched. Returns the index of an earlier identical one, or
 * DEC_NONE.
 */
uint32_t dec_copies_survey(struct dec_copies *copies, const struct dec_tap_record *tap_record,
			   uint32_t index, const struct dec_packet *packet);

/* Forget the sendings of the survey, and keep what it has counted. */
void dec_copies_end_survey(struct dec_copies *copies);

/*
 * Return the sending of @tap_record, whose time must be corrected. @whole_path is its path at
 * DEC_ALL_POINTS.
 *
 * A new sending has one tap record, and the caller sets its packet. In that case @original is set
 * to the record of the last sending that looked the same, or to DEC_NONE. The pointer is valid
 * until the next call.
 */
struct dec_sending *dec_copies_match(struct dec_copies *copies,
				     const struct dec_tap_record *tap_record,
				     const struct dec_path *whole_path, uint32_t *original);

#endif
