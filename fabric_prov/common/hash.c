#include "fabric_prov/common/hash.h"

#define MIN_BUCKETS 256
#define MAX_UNHASHED_NODES 8

void sf_hash_init(struct sf_hash *hash)
{
	*hash = (struct sf_hash){ .buckets = &hash->first_bucket };
	sf_list_init(&hash->first_bucket);
}

/* Without memory the table keeps its buckets, and is only slower. */
static void grow_table(struct sf_hash *hash)
{
	size_t old_count = hash->mask + 1, count = MAX(4 * old_count, MIN_BUCKETS);
	struct sf_list *old = hash->buckets, *buckets = reallocarray(NULL, count, sizeof(*buckets));

	if (!buckets)
		return;
	for (size_t i = 0; i < count; i++)
		sf_list_init(&buckets[i]);
	hash->buckets = buckets;
	hash->mask = count - 1;
	for (size_t i = 0; i < old_count; i++)
		sf_list_for_each(struct sf_hash_node, node, &old[i], list)
			sf_list_append(sf_hash_bucket(hash, node->key), &node->list);
	if (old != &hash->first_bucket)
		free(old);
}

void sf_hash_add(struct sf_hash *hash, struct sf_hash_node *node, uint64_t key)
{
	if (++hash->count > MAX(hash->mask, MAX_UNHASHED_NODES))
		grow_table(hash);
	node->key = key;
	sf_list_append(sf_hash_bucket(hash, key), &node->list);
}

void sf_hash_remove(struct sf_hash *hash, struct sf_hash_node *node)
{
	sf_list_remove(&node->list);
	if (--hash->count || !hash->mask)
		return;
	free(hash->buckets);
	sf_hash_init(hash);
}
