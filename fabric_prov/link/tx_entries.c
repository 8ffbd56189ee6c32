/*
 * Sharing a link's tx_entries among its peers.
 *
 * An entry stays in flight for seconds if its peer is stopped or its host is dead. Neither must
 * starve the others, so each takes entries only while it holds fewer than it leaves.
 */
#include "fabric_prov/link/host.h"

/*
 * Even for the first entries of its peers, a host takes at most this many entries for each one that
 * it leaves, so that a second dead host leaves some as well.
 */
#define HOST_RATIO 3
/* Hellos may take more, and data leaves some entries to them, so that a link can always connect. */
#define HOST_RATIO_WITH_HELLOS 7
#define HELLO_ENTRIES 16

static int create_pool(struct sf_link *link, enum sf_tx_size size, size_t count,
		       size_t buffer_bytes, size_t entry_bytes)
{
	struct sf_tx_pool *pool = &link->tx_pools[size];
	int error = sf_pool_open(&pool->buffers, link->domain->pd, count, buffer_bytes);

	if (error)
		return error;
	pool->entries = calloc(count, entry_bytes);
	if (!pool->entries)
		return -FI_ENOMEM;
	pool->free_count = count;
	sf_list_init(&pool->free_entries);
	sf_list_init(&pool->stalled);
	for (size_t i = 0; i < count; i++) {
		struct sf_tx_entry *entry = (void *)(pool->entries + i * entry_bytes);

		entry->wr.buffer = sf_pool_buffer(&pool->buffers, i);
		entry->size = size;
		sf_list_append(&pool->free_entries, &entry->node);
	}
	return 0;
}

int sf_link_create_tx_entries(struct sf_link *link, size_t entry_bytes)
{
	size_t large_bytes = link->ops->headroom_bytes + link->packet_bytes;
	size_t large_count =
		MIN(SF_LINK_LARGE_TX_POOL_BYTES / large_bytes, SF_LINK_MAX_LARGE_TX_ENTRIES);
	int error = create_pool(link, SF_TX_SMALL, SF_LINK_SMALL_TX_ENTRIES, SF_LINK_SMALL_TX_BYTES,
				entry_bytes);

	return error ?: create_pool(link, SF_TX_LARGE, large_count, large_bytes, entry_bytes);
}

static bool may_take_entry(const struct sf_link *link, const struct sf_link_peer *peer,
			   enum sf_tx_size size)
{
	const struct sf_tx_pool *pool = &link->tx_pools[size];
	size_t reserve = size == SF_TX_SMALL ? HELLO_ENTRIES : 0;
	size_t by_peer = peer->held_entries[size], by_host = peer->host->shares[size].held_entries;

	if (by_peer)
		return by_peer + by_host + reserve < pool->free_count;
	return pool->free_count > reserve &&
	       by_host <= HOST_RATIO * (pool->free_count - reserve - 1);
}

/* Take the entry that was freed last, because its buffer is likely to be in the CPU's cache. */
static struct sf_tx_entry *take_entry(struct sf_link *link, struct sf_link_peer *peer,
				      enum sf_tx_size size)
{
	struct sf_tx_pool *pool = &link->tx_pools[size];
	struct sf_tx_entry *entry =
		SF_CONTAINER_OF(pool->free_entries.prev, struct sf_tx_entry, node);

	sf_list_remove(&entry->node);
	pool->free_count--;
	peer->held_entries[size]++;
	peer->host->shares[size].held_entries++;
	entry->peer = peer;
	return entry;
}

static void stall_peer(struct sf_link *link, struct sf_link_peer *peer, enum sf_tx_size size)
{
	struct sf_host_share *share = &peer->host->shares[size];

	sf_list_remove(&peer->wait_node);
	sf_list_append(&share->stalled, &peer->wait_node);
	if (sf_list_empty(&share->node))
		sf_list_append(&link->tx_pools[size].stalled, &share->node);
}

struct sf_tx_entry *sf_link_alloc_tx_entry(struct sf_link *link, struct sf_link_peer *peer,
					   size_t len)
{
	enum sf_tx_size size = link->ops->headroom_bytes + len > SF_LINK_SMALL_TX_BYTES
				       ? SF_TX_LARGE
				       : SF_TX_SMALL;

	if (may_take_entry(link, peer, size))
		return take_entry(link, peer, size);
	/* A peer with requests in flight tries again when one of them completes. */
	if (!link->callbacks->has_tx_entries(peer))
		stall_peer(link, peer, size);
	return NULL;
}

struct sf_tx_entry *sf_link_alloc_hello_entry(struct sf_link *link, struct sf_link_peer *peer)
{
	size_t free_count = link->tx_pools[SF_TX_SMALL].free_count;
	bool is_allowed = free_count && peer->host->shares[SF_TX_SMALL].held_entries <=
						HOST_RATIO_WITH_HELLOS * (free_count - 1);

	return is_allowed ? take_entry(link, peer, SF_TX_SMALL) : NULL;
}

/* On a link that has stopped, the peer may have lost its host before it frees its entries. */
void sf_link_free_tx_entry(struct sf_link *link, struct sf_tx_entry *entry)
{
	struct sf_tx_pool *pool = &link->tx_pools[entry->size];

	sf_list_append(&pool->free_entries, &entry->node);
	pool->free_count++;
	entry->peer->held_entries[entry->size]--;
	if (entry->peer->host)
		entry->peer->host->shares[entry->size].held_entries--;
}

static void resume_host(struct sf_link *link, struct sf_host_share *share, enum sf_tx_size size)
{
	while (!sf_list_empty(&share->stalled)) {
		struct sf_link_peer *peer =
			SF_CONTAINER_OF(share->stalled.next, struct sf_link_peer, wait_node);

		if (!may_take_entry(link, peer, size))
			return;
		sf_list_remove(&peer->wait_node);
		link->callbacks->can_transmit(peer);
	}
	sf_list_remove(&share->node);
}

void sf_link_resume_peers(struct sf_link *link)
{
	for (enum sf_tx_size size = 0; size < SF_TX_SIZE_COUNT; size++)
		sf_list_for_each(struct sf_host_share, share, &link->tx_pools[size].stalled, node) {
			if (!link->tx_pools[size].free_count)
				break;
			resume_host(link, share, size);
		}
}
