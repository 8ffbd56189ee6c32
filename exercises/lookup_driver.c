/* The driver of the exercise lookup. It builds the server's table, and asks for keys. */
#include "driver.h"
#include "lookup.h"

enum {
	KEYS = 20,
	ABSENT_KEYS = 6,
	WRAPPING_KEYS = 3, /* They start at the last bucket, so two searches go on at the first. */
	SPARE_BUCKETS = 8, /* A client may fetch this many more than its search needs. */
};

static struct {
	char values[KEYS][LOOKUP_MAX_VALUE_BYTES];
	struct bucket buckets[LOOKUP_BUCKETS]; /* last, so that a READ past them is refused */
} memory;

static uint64_t fetched_bytes;

static void count_bytes(const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++)
		fetched_bytes += wr->sg_list[i].length;
}

/* Returns the bucket at which the search for @key ends, and how many it visits in @visited. */
static struct bucket *search(uint64_t key, unsigned int *visited)
{
	for (*visited = 1;; ++*visited) {
		struct bucket *bucket = &memory.buckets[(key + *visited - 1) % LOOKUP_BUCKETS];

		if (!bucket->key || bucket->key == key)
			return bucket;
	}
}

static const char *value_of(const struct bucket *bucket)
{
	return (char *)memory.values + (bucket->value_addr - driver_remote_addr(memory.values));
}

static void ask_for_key(struct side *client, const struct table *table, uint64_t key)
{
	unsigned int visited;
	const struct bucket *bucket = search(key, &visited);
	char value[LOOKUP_MAX_VALUE_BYTES] = { 0 };
	int len_bytes;

	fetched_bytes = 0;
	driver_begin_call("lookup_value(), for a key whose search starts at bucket %u and ends at "
			  "bucket %td",
			  (unsigned int)(key % LOOKUP_BUCKETS), bucket - memory.buckets);
	len_bytes = lookup_value(client, table, key, value);
	require(bucket->key || len_bytes == -1,
		"the key is absent, so the result must be -1; compare each bucket's key");
	require(!bucket->key || len_bytes != -1,
		"the key is in the table, but was not found; wait for each READ to complete, and "
		"go on to the next bucket if a bucket holds another key");
	require(!bucket->key || (len_bytes == (int)bucket->value_bytes &&
				 !memcmp(value, value_of(bucket), len_bytes)),
		"the value is wrong; find the bucket with the same key, and READ value_bytes bytes "
		"from its value_addr");
	DRIVER_EXPECT(fetched_bytes <=
			      (visited + SPARE_BUCKETS) * sizeof(*bucket) + bucket->value_bytes,
		      "the lookup fetched %" PRIu64 " bytes, far more than it needs; start at the "
		      "key's own bucket, and stop at an empty one",
		      fetched_bytes);
	driver_end_call();
}

/* Each key has its own high bits, so that no two are equal. */
static uint64_t make_key(unsigned int number)
{
	bool wraps = number < WRAPPING_KEYS || number == KEYS;

	return (uint64_t)(number + 1) << 32 | driver_random(0, 0xffffff) * LOOKUP_BUCKETS |
	       (wraps ? LOOKUP_BUCKETS - 1 : driver_random(0, LOOKUP_BUCKETS - 1));
}

int main(int argc, char **argv)
{
	uint64_t keys[KEYS + ABSENT_KEYS];
	struct side client, server;
	unsigned int visited;
	struct ibv_mr *mr;

	open_connection(&client, &server, driver_start(argc, argv));
	driver_fill(memory.values, sizeof(memory.values));
	for (int i = 0; i < KEYS + ABSENT_KEYS; i++)
		keys[i] = make_key(i);
	for (int i = 0; i < KEYS; i++)
		*search(keys[i], &visited) =
			(struct bucket){ keys[i], driver_remote_addr(memory.values[i]),
					 driver_random(1, LOOKUP_MAX_VALUE_BYTES) };
	mr = driver_register(&server, &memory, sizeof(memory), IBV_ACCESS_REMOTE_READ);
	/* A SEND is against the rules, but it should not wait for ever. */
	driver_post_receive(&server, 0, BUFFER_BYTES);
	driver_watch(&client);
	driver_before_send = count_bytes;
	for (int i = 0; i < KEYS + ABSENT_KEYS; i++)
		ask_for_key(&client,
			    &(struct table){ driver_remote_addr(memory.buckets), mr->rkey },
			    keys[i]);
	driver_deregister(mr);
	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
