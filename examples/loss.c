/*
 * Loss recovery. RC numbers its packets by PSN, and the NICs repair a loss in one of two ways:
 *
 *   Nothing follows the lost packet: the requester waits for its timeout, and sends again. If it
 *   was only the answer that got lost, the responder repeats that, and not the operation.
 *
 *   A later packet arrives: the responder sees the gap and sends a NAK at once. The requester goes
 *   back to the missing PSN, and sends everything from there again.
 *
 * No completion tells of either. A program sees only the delay, and the device's counters.
 * These rules cause one loss of each kind: drop,opcode=atomic-ack,nth=1 and
 * drop,opcode=write-middle,nth=2
 *
 * Build: cc -o loss loss.c common.c -libverbs
 * Run:   softnic run [--fault RULE]... -- ./loss [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <unistd.h>

enum {
	BLOCK_BYTES = 5 * 1024, /* five packets */
	COUNTERS = 3,
	COUNTER_LAG_MS = 1100,
};

struct memory {
	_Alignas(8) uint64_t counter;
	char block[BLOCK_BYTES];
};

struct counter {
	const char *meaning;
	const char *names[4]; /* drivers differ: softnic's, mlx5's and Soft-RoCE's nearest */
};

static const struct counter counters[COUNTERS] = {
	{ "timeouts", { "timeouts", "local_ack_timeout_err", "completer_retry_err" } },
	{ "repeated requests", { "duplicate_requests", "duplicate_request" } },
	{ "NAKs for a gap", { "sequence_naks_seen", "packet_seq_err", "rcvd_seq_err" } },
};

/*
 * Reads a counter, which covers all programs on the port. Returns -1 if the device has none of
 * @names.
 */
static long long read_counter(const struct side *side, const char *const *names)
{
	char path[512], text[32];

	for (; *names; names++) {
		snprintf(path, sizeof(path), "%s/ports/%d/hw_counters/%s",
			 side->context->device->ibdev_path, PORT, *names);

		FILE *file = fopen(path, "r");

		if (!file)
			continue;
		require(fgets(text, sizeof(text), file), "cannot read a counter");
		fclose(file);
		return strtoll(text, NULL, 10);
	}
	return -1;
}

/* Drivers bring their counters up to date only now and then. */
static void report_losses(const struct side *side, const long long *before)
{
	double deadline_ms = now_ms() + COUNTER_LAG_MS;
	bool has_lost = false;

	for (int i = 0; i < COUNTERS; i++) {
		long long rise;

		if (before[i] < 0) {
			printf("This device does not count %s, so we cannot tell what was lost.\n",
			       counters[i].meaning);
			return;
		}
		while (!(rise = read_counter(side, counters[i].names) - before[i]) &&
		       now_ms() < deadline_ms)
			usleep(20 * 1000);
		printf("The device's count of %s rose by %lld.\n", counters[i].meaning, rise);
		has_lost |= rise > 0;
	}
	puts(has_lost ? "So packets went astray, and the NICs repaired that by themselves."
		      : "So nothing was lost. 'softnic demo loss' drops two packets.");
}

/* Returns how many milliseconds the request took. */
static double post_and_wait(struct side *side, struct ibv_send_wr wr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, length, side->mr->lkey };
	struct ibv_send_wr *refused;
	double start_ms = now_ms();

	wr.send_flags = IBV_SEND_SIGNALED;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a request");
	await_completion(side->cq, IBV_WC_SUCCESS);
	return now_ms() - start_ms;
}

static void add_one(struct side *side, const struct memory *remote, uint32_t rkey)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic.remote_addr = (uintptr_t)&remote->counter,
		.wr.atomic.rkey = rkey,
		.wr.atomic.compare_add = 1,
	};
	double took_ms = post_and_wait(side, wr, sizeof(uint64_t));
	uint64_t held;

	memcpy(&held, side->buffer, sizeof(held));
	printf("Fetch-and-add: success after %.2f ms. The counter went from %" PRIu64 " to %" PRIu64
	       ".\n",
	       took_ms, held, remote->counter);
	require(held == 41 && remote->counter == 42, "it was not executed exactly once");
}

static void write_block(struct side *side, const struct memory *remote, uint32_t rkey)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma = { .remote_addr = (uintptr_t)remote->block, .rkey = rkey },
	};
	double took_ms;

	for (int i = 0; i < BLOCK_BYTES; i++)
		side->buffer[i] = 'a' + i % 26;
	took_ms = post_and_wait(side, wr, BLOCK_BYTES);
	require(!memcmp(remote->block, side->buffer, BLOCK_BYTES), "the WRITE left wrong bytes");
	printf("WRITE: success after %.2f ms. All %d bytes are right.\n", took_ms, BLOCK_BYTES);
}

int main(int argc, char **argv)
{
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	struct memory memory = { .counter = 41 };
	long long before[COUNTERS];
	struct side requester, responder;
	struct ibv_mr *mr;

	open_connection(&requester, &responder, start_lesson(argc, argv));
	mr = ibv_reg_mr(responder.pd, &memory, sizeof(memory), access);
	require(mr, "cannot register memory");
	for (int i = 0; i < COUNTERS; i++)
		before[i] = read_counter(&requester, counters[i].names);

	add_one(&requester, &memory, mr->rkey);
	write_block(&requester, &memory, mr->rkey);
	report_losses(&requester, before);

	require(!ibv_dereg_mr(mr), "cannot deregister memory");
	close_side(&requester);
	close_side(&responder);
	return EXIT_SUCCESS;
}
