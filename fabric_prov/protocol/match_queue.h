/*
 * The posted receives and the unexpected messages of one receive context, either tagged or not.
 * Each search finds the oldest match, in a time that does not grow with the length of the queues.
 * The caller of each function holds the domain's lock.
 */
#ifndef FABRIC_PROV_PROTOCOL_MATCH_QUEUE_H
#define FABRIC_PROV_PROTOCOL_MATCH_QUEUE_H

#include "fabric_prov/common/hash.h"
#include "fabric_prov/protocol/packet.h"

/*
 * Unexpected messages are indexed for this many patterns at a time. MPI uses five: with and without
 * a source, with and without a tag, and one for the answer to a synchronous send.
 */
#define SF_MATCH_INDEXES 6

struct sf_buffered_pkt;
struct sf_op;
struct sf_peer;

/* What a receive compares. Receives with one pattern can be found by the values that it leaves. */
struct sf_pattern {
	uint64_t ignore;
	bool is_directed;
};

struct sf_match_index {
	struct sf_pattern pattern;
	struct sf_hash messages;
	uint64_t last_use;
};

struct sf_match_queue {
	struct sf_list posted; /* The oldest comes first. */
	struct sf_hash posted_by_key;
	struct sf_list posted_patterns;
	struct sf_list unexpected; /* The oldest comes first. */
	struct sf_match_index indexes[SF_MATCH_INDEXES];
	size_t index_count;
	uint64_t clock; /* It orders the posts, and the uses of the indexes. */
};

/* Initialize the zeroed @queue. */
void sf_match_queue_init(struct sf_match_queue *queue);

/* Append the receive @op to the posted ones. Returns false if memory runs out. */
bool sf_match_queue_post(struct sf_match_queue *queue, struct sf_op *op);

/* Remove the posted receive @op. */
void sf_match_queue_unpost(struct sf_match_queue *queue, struct sf_op *op);

/* Let the posted, directed receive @op match @peer instead. It keeps its place in the order. */
void sf_match_queue_redirect(struct sf_match_queue *queue, struct sf_op *op, struct sf_peer *peer);

/* Return the oldest posted receive that the message at @header from @peer matches, or NULL. */
struct sf_op *sf_match_queue_find_receive(struct sf_match_queue *queue, const struct sf_peer *peer,
					  const struct sf_header *header);

/* Append @msg to the unexpected messages. */
void sf_match_queue_add_message(struct sf_match_queue *queue, struct sf_buffered_pkt *msg);

/* Remove the unexpected message @msg. */
void sf_match_queue_remove_message(struct sf_match_queue *queue, struct sf_buffered_pkt *msg);

/* Return the oldest unexpected message that the receive @op matches, or NULL. */
struct sf_buffered_pkt *sf_match_queue_find_message(struct sf_match_queue *queue,
						    const struct sf_op *op);

#endif
