/*
 * A hash table whose nodes are members of the items. Items with equal keys stay in the order in
 * which they were added. Adding cannot fail, and an empty table holds no memory.
 */
#ifndef FABRIC_PROV_COMMON_HASH_H
#define FABRIC_PROV_COMMON_HASH_H

#include "fabric_prov/common/base.h"

struct sf_hash_node {
	struct sf_list list;
	uint64_t key;
};

struct sf_hash {
	struct sf_list *buckets; /* A small table has only first_bucket. */
	size_t mask, count;
	struct sf_list first_bucket;
};

/* Make @hash an empty table. It must not be moved afterwards. */
void sf_hash_init(struct sf_hash *hash);

/* Add @node to @hash under @key, behind any other node with that key. */
void sf_hash_add(struct sf_hash *hash, struct sf_hash_node *node, uint64_t key);

/* Remove @node, which must be in @hash. */
void sf_hash_remove(struct sf_hash *hash, struct sf_hash_node *node);

/* Return a key that depends on both @key and @value. */
static inline uint64_t sf_hash_combine(uint64_t key, uint64_t value)
{
	key = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return key ^ value;
}

/* Return the list that holds the nodes with @key, among others. */
static inline struct sf_list *sf_hash_bucket(const struct sf_hash *hash, uint64_t key)
{
	return &hash->buckets[sf_hash_combine(key, 0) >> 32 & hash->mask];
}

/* Loop over the items of @hash that have the key @wanted. A body that changes @hash must leave. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type or a declared name cannot have parentheses. */
#define sf_hash_for_each(type, item, hash, wanted, member)                      \
	sf_list_for_each(type, item, sf_hash_bucket(hash, wanted), member.list) \
		if (item->member.key == (wanted))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
