/*
 * RDMA READ. A client looks up a value in a server's memory, and the server's program does nothing:
 * it posts no request and gets no completion. Its NIC checks the key and sends the bytes.
 *
 * The client reads an index entry first, and then the value that it points at. Each READ is a round
 * trip, which is why data structures for RDMA avoid pointers.
 *
 * Build: cc -o read read.c common.c -libverbs
 * Run:   softnic run -- ./read [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <stddef.h>

enum {
	KEYS = 2,
	WANTED_KEY = 1,
};

struct entry {
	uint32_t offset; /* from the start of the store */
	uint32_t length;
};

struct store {
	struct entry index[KEYS];
	char values[4096];
};

static void fill(struct store *store)
{
	store->index[0] = (struct entry){ offsetof(struct store, values), 100 };
	store->index[1] = (struct entry){ offsetof(struct store, values) + 100, 2500 };
	for (size_t i = 0; i < sizeof(store->values); i++)
		store->values[i] = 'a' + i % 26;
}

/* The SGE is where the bytes go, so its region needs IBV_ACCESS_LOCAL_WRITE. */
static void read_remote(struct side *side, uint64_t addr, uint32_t rkey, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, length, side->mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma.remote_addr = addr,
		.wr.rdma.rkey = rkey,
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a read");
	/* Until this returns, the buffer may hold any mix of old and new bytes. */
	require(await_completion(side->cq, IBV_WC_SUCCESS).opcode == IBV_WC_RDMA_READ,
		"the completion is of another kind");
}

/* The client knows only where the store starts, and its key. */
static uint32_t look_up(struct side *client, uint64_t store, uint32_t rkey, int key)
{
	struct entry entry;

	read_remote(client, store + key * sizeof(entry), rkey, sizeof(entry));
	memcpy(&entry, client->buffer, sizeof(entry));
	printf("Client: read entry %d. Its value is %u bytes at offset %u.\n", key, entry.length,
	       entry.offset);

	read_remote(client, store + entry.offset, rkey, entry.length);
	printf("Client: read the value, \"%.10s...\".\n", client->buffer);
	return entry.length;
}

int main(int argc, char **argv)
{
	static struct store store;
	const struct entry *entry = &store.index[WANTED_KEY];
	struct side client, server;
	struct ibv_mr *mr;
	struct ibv_wc wc;
	uint32_t length;

	open_connection(&client, &server, start_lesson(argc, argv));
	fill(&store);
	mr = ibv_reg_mr(server.pd, &store, sizeof(store), IBV_ACCESS_REMOTE_READ);
	require(mr, "cannot register the store");
	printf("Server: offers a store of %zu bytes, for reading only.\n", sizeof(store));

	length = look_up(&client, (uintptr_t)&store, mr->rkey, WANTED_KEY);
	require(length == entry->length &&
			!memcmp(client.buffer, (char *)&store + entry->offset, length),
		"the client read the wrong bytes");
	require(ibv_poll_cq(server.cq, 1, &wc) == 0, "a READ completed at the server");
	puts("Server: posted nothing, and has no completion.");

	require(!ibv_dereg_mr(mr), "cannot deregister the store");
	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
