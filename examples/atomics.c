/*
 * Atomics. The responder's NIC changes an aligned 64-bit word in one step, and returns what it
 * held:
 *
 *   fetch-and-add      adds a number; here it hands out tickets
 *   compare-and-swap   stores a number if the word has the expected value; here it is a lock
 *
 * A compare-and-swap that finds another value still succeeds. Only the returned word tells.
 *
 * Build: cc -o atomics atomics.c common.c -libverbs
 * Run:   softnic run -- ./atomics [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

enum {
	FREE = 0,
	CLIENT_1 = 1,
	CLIENT_2 = 2,
};

struct words {
	_Alignas(8) uint64_t next_ticket;
	uint64_t lock;
};

/* Each client has its own connection. The server registers the same words once for each client. */
struct client {
	const char *name;
	struct side side, server_side;
	struct ibv_mr *server_mr;
};

static uint64_t post_and_wait(struct client *client, struct ibv_send_wr wr, const uint64_t *word)
{
	struct side *side = &client->side;
	struct ibv_sge sge = { (uintptr_t)side->buffer, sizeof(uint64_t), side->mr->lkey };
	struct ibv_send_wr *refused;
	uint64_t held;

	wr.send_flags = IBV_SEND_SIGNALED;
	wr.sg_list = &sge; /* receives the old value */
	wr.num_sge = 1;
	wr.wr.atomic.remote_addr = (uintptr_t)word;
	wr.wr.atomic.rkey = client->server_mr->rkey;
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post an atomic");
	await_completion(side->cq, IBV_WC_SUCCESS);
	memcpy(&held, side->buffer, sizeof(held));
	return held;
}

static uint64_t fetch_and_add(struct client *client, const uint64_t *word, uint64_t step)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic.compare_add = step,
	};
	uint64_t held = post_and_wait(client, wr, word);

	printf("%s: add %" PRIu64 ". It held %" PRIu64 ".\n", client->name, step, held);
	return held;
}

static bool compare_and_swap(struct client *client, const uint64_t *word, uint64_t expected,
			     uint64_t wanted)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		.wr.atomic.compare_add = expected,
		.wr.atomic.swap = wanted,
	};
	uint64_t held = post_and_wait(client, wr, word);

	printf("%s: if it is %" PRIu64 ", store %" PRIu64 ". It held %" PRIu64 ": %s.\n",
	       client->name, expected, wanted, held, held == expected ? "swapped" : "unchanged");
	return held == expected;
}

static void open_client(struct client *client, struct options options, struct words *words)
{
	struct ibv_device_attr device;

	open_connection(&client->side, &client->server_side, options);
	/* IBV_ATOMIC_HCA means atomic among this NIC's operations, but not against the CPU's. */
	require(!ibv_query_device(client->server_side.context, &device) &&
			device.atomic_cap != IBV_ATOMIC_NONE,
		"the device has no atomics");
	client->server_mr = ibv_reg_mr(client->server_side.pd, words, sizeof(*words),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	require(client->server_mr, "cannot register the words");
}

static void close_client(struct client *client)
{
	require(!ibv_dereg_mr(client->server_mr), "cannot deregister the words");
	close_side(&client->side);
	close_side(&client->server_side);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct client one = { .name = "Client 1" }, two = { .name = "Client 2" };
	struct words words = { .next_ticket = 7, .lock = FREE };

	open_client(&one, options, &words);
	open_client(&two, options, &words);

	puts("Two clients draw tickets:");
	require(fetch_and_add(&one, &words.next_ticket, 1) == 7, "the first ticket is wrong");
	require(fetch_and_add(&two, &words.next_ticket, 1) == 8, "the second ticket is wrong");

	puts("\nThey contend for a lock, which holds its owner's number or 0:");
	require(compare_and_swap(&one, &words.lock, FREE, CLIENT_1), "a free lock was refused");
	require(!compare_and_swap(&two, &words.lock, FREE, CLIENT_2), "the lock has two owners");
	require(compare_and_swap(&one, &words.lock, CLIENT_1, FREE), "the owner cannot unlock");
	require(compare_and_swap(&two, &words.lock, FREE, CLIENT_2), "a freed lock was refused");

	printf("\nServer: the next ticket is %" PRIu64 ", and client %" PRIu64 " has the lock.\n",
	       words.next_ticket, words.lock);
	require(words.next_ticket == 9 && words.lock == CLIENT_2, "the server's words are wrong");

	close_client(&one);
	close_client(&two);
	return EXIT_SUCCESS;
}
