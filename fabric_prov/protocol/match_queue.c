/*
 * A posted receive is hashed by what its own pattern leaves of its source and tag, and a message
 * tries each pattern that is posted. An unexpected message is hashed once for each pattern whose
 * receives have had to search far.
 */
#include "fabric_prov/protocol/protocol.h"

/* A receive looks at this many of the oldest messages before it uses an index. */
#define SCANNED_MESSAGES 8

struct sf_posted_pattern {
	struct sf_list node;
	struct sf_pattern pattern;
	size_t receive_count;
};

static struct sf_pattern pattern_of(const struct sf_op *op)
{
	return (struct sf_pattern){ op->ignore, op->peer };
}

static bool is_same_pattern(struct sf_pattern a, struct sf_pattern b)
{
	return a.ignore == b.ignore && a.is_directed == b.is_directed;
}

static uint64_t key_of(struct sf_pattern pattern, const struct sf_peer *peer, uint64_t tag)
{
	return sf_hash_combine(sf_hash_combine(pattern.ignore, tag & ~pattern.ignore),
			       pattern.is_directed ? (uintptr_t)peer : 0);
}

/* An untagged receive and an untagged message both have the tag 0. */
static bool matches(const struct sf_op *op, const struct sf_peer *peer, uint64_t tag)
{
	return (!op->peer || op->peer == peer) && !((op->tag ^ tag) & ~op->ignore);
}

void sf_match_queue_init(struct sf_match_queue *queue)
{
	sf_list_init(&queue->posted);
	sf_hash_init(&queue->posted_by_key);
	sf_list_init(&queue->posted_patterns);
	sf_list_init(&queue->unexpected);
}

static struct sf_posted_pattern *find_or_add_pattern(struct sf_match_queue *queue,
						     struct sf_pattern pattern)
{
	sf_list_for_each(struct sf_posted_pattern, known, &queue->posted_patterns, node)
		if (is_same_pattern(known->pattern, pattern))
			return known;

	struct sf_posted_pattern *added = malloc(sizeof(*added));

	if (!added)
		return NULL;
	*added = (struct sf_posted_pattern){ .pattern = pattern };
	sf_list_append(&queue->posted_patterns, &added->node);
	return added;
}

bool sf_match_queue_post(struct sf_match_queue *queue, struct sf_op *op)
{
	op->pattern = find_or_add_pattern(queue, pattern_of(op));
	if (!op->pattern)
		return false;
	op->pattern->receive_count++;
	op->post_order = ++queue->clock;
	sf_list_append(&queue->posted, &op->node);
	sf_hash_add(&queue->posted_by_key, &op->hash_node,
		    key_of(pattern_of(op), op->peer, op->tag));
	return true;
}

void sf_match_queue_unpost(struct sf_match_queue *queue, struct sf_op *op)
{
	sf_list_remove(&op->node);
	sf_hash_remove(&queue->posted_by_key, &op->hash_node);
	if (--op->pattern->receive_count)
		return;
	sf_list_remove(&op->pattern->node);
	free(op->pattern);
}

void sf_match_queue_redirect(struct sf_match_queue *queue, struct sf_op *op, struct sf_peer *peer)
{
	sf_hash_remove(&queue->posted_by_key, &op->hash_node);
	op->peer = peer;
	sf_hash_add(&queue->posted_by_key, &op->hash_node, key_of(pattern_of(op), peer, op->tag));
}

static struct sf_op *find_receive_of_pattern(struct sf_match_queue *queue,
					     const struct sf_posted_pattern *posted,
					     const struct sf_peer *peer, uint64_t tag)
{
	uint64_t key = key_of(posted->pattern, peer, tag);

	sf_hash_for_each(struct sf_op, op, &queue->posted_by_key, key, hash_node)
		if (op->pattern == posted && matches(op, peer, tag))
			return op;
	return NULL;
}

struct sf_op *sf_match_queue_find_receive(struct sf_match_queue *queue, const struct sf_peer *peer,
					  const struct sf_header *header)
{
	struct sf_op *oldest = SF_CONTAINER_OF(queue->posted.next, struct sf_op, node);

	if (!sf_list_empty(&queue->posted) && matches(oldest, peer, header->tag))
		return oldest;
	oldest = NULL;
	sf_list_for_each(struct sf_posted_pattern, posted, &queue->posted_patterns, node) {
		struct sf_op *op = find_receive_of_pattern(queue, posted, peer, header->tag);

		if (op && (!oldest || op->post_order < oldest->post_order))
			oldest = op;
	}
	return oldest;
}

static void add_to_index(struct sf_match_queue *queue, size_t i, struct sf_buffered_pkt *msg)
{
	struct sf_match_index *index = &queue->indexes[i];

	sf_hash_add(&index->messages, &msg->index_nodes[i],
		    key_of(index->pattern, msg->peer, msg->header.tag));
}

void sf_match_queue_add_message(struct sf_match_queue *queue, struct sf_buffered_pkt *msg)
{
	sf_list_append(&queue->unexpected, &msg->node);
	for (size_t i = 0; i < queue->index_count; i++)
		add_to_index(queue, i, msg);
}

void sf_match_queue_remove_message(struct sf_match_queue *queue, struct sf_buffered_pkt *msg)
{
	sf_list_remove(&msg->node);
	for (size_t i = 0; i < queue->index_count; i++)
		sf_hash_remove(&queue->indexes[i].messages, &msg->index_nodes[i]);
	if (sf_list_empty(&queue->unexpected))
		queue->index_count = 0;
}

/* Return the number of the index for @pattern, which may replace the least recently used one. */
static size_t find_or_build_index(struct sf_match_queue *queue, struct sf_pattern pattern)
{
	size_t chosen = 0;

	for (size_t i = 0; i < queue->index_count; i++) {
		if (is_same_pattern(queue->indexes[i].pattern, pattern))
			return i;
		if (queue->indexes[i].last_use < queue->indexes[chosen].last_use)
			chosen = i;
	}
	if (queue->index_count < SF_MATCH_INDEXES)
		chosen = queue->index_count++;
	else
		sf_list_for_each(struct sf_buffered_pkt, msg, &queue->unexpected, node)
			sf_hash_remove(&queue->indexes[chosen].messages, &msg->index_nodes[chosen]);
	queue->indexes[chosen].pattern = pattern;
	sf_hash_init(&queue->indexes[chosen].messages);
	sf_list_for_each(struct sf_buffered_pkt, msg, &queue->unexpected, node)
		add_to_index(queue, chosen, msg);
	return chosen;
}

static struct sf_buffered_pkt *find_message_by_index(struct sf_match_queue *queue,
						     const struct sf_op *op)
{
	size_t i = find_or_build_index(queue, pattern_of(op));
	uint64_t key = key_of(pattern_of(op), op->peer, op->tag);

	queue->indexes[i].last_use = ++queue->clock;
	sf_hash_for_each(struct sf_buffered_pkt, msg, &queue->indexes[i].messages, key,
			 index_nodes[i])
		if (matches(op, msg->peer, msg->header.tag))
			return msg;
	return NULL;
}

struct sf_buffered_pkt *sf_match_queue_find_message(struct sf_match_queue *queue,
						    const struct sf_op *op)
{
	size_t scanned = 0;

	sf_list_for_each(struct sf_buffered_pkt, msg, &queue->unexpected, node) {
		if (matches(op, msg->peer, msg->header.tag))
			return msg;
		if (++scanned == SCANNED_MESSAGES)
			return find_message_by_index(queue, op);
	}
	return NULL;
}
