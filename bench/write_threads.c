/*
 * usage: write-threads THREADS BYTES
 * Threads of one process stream WRITEs on one device. Each has its own CQ, its own memory and its
 * own pair of connected QPs. The program checks the data, and prints the total in M/s and in Gb/s.
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/clock.h"
#include "cli/doctor/own_qp.h"

enum {
	MAX_THREADS = 16,
	MAX_BYTES = 1 << 24,
	PAGE_BYTES = 4096,
	DEPTH = 128,
	WRITES_PER_COMPLETION = 32,
	LIMIT_S = 30
};
#define WARM_UP_S 0.03
#define MEASURE_S 0.2

struct writer {
	pthread_t thread;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *source, *target;
	long timed_writes;
};

static size_t message_bytes;
static double start_s; /* Every thread counts its completions in the same MEASURE_S from then. */

static struct ibv_mr *register_buffer(struct ibv_pd *pd, int fill)
{
	size_t pages = (message_bytes + PAGE_BYTES - 1) / PAGE_BYTES;
	void *buffer = must(aligned_alloc(PAGE_BYTES, pages * PAGE_BYTES), "aligned_alloc");

	memset(buffer, fill, message_bytes);
	return must(ibv_reg_mr(pd, buffer, message_bytes,
			       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
		    "ibv_reg_mr");
}

static void set_up_writer(struct writer *writer, const struct own_device *device, int fill)
{
	writer->cq =
		must(ibv_create_cq(device->pd->context, DEPTH, NULL, NULL, 0), "ibv_create_cq");

	struct ibv_qp_init_attr init = { .send_cq = writer->cq,
					 .recv_cq = writer->cq,
					 .cap = { DEPTH, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *responder = must(ibv_create_qp(device->pd, &init), "ibv_create_qp");

	writer->qp = must(ibv_create_qp(device->pd, &init), "ibv_create_qp");
	connect_qp_to(device, writer->qp, responder->qp_num);
	connect_qp_to(device, responder, writer->qp->qp_num);
	writer->source = register_buffer(device->pd, fill);
	writer->target = register_buffer(device->pd, 0);
}

/* Post WRITES_PER_COMPLETION WRITEs, each with its own call. Only the last is signalled. */
static void post_writes(const struct writer *writer)
{
	struct ibv_sge sge = { (uintptr_t)writer->source->addr, message_bytes,
			       writer->source->lkey };
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma = { (uintptr_t)writer->target->addr, writer->target->rkey },
	};
	struct ibv_send_wr *bad;

	for (int i = 1; i <= WRITES_PER_COMPLETION; i++) {
		wr.send_flags = i == WRITES_PER_COMPLETION ? IBV_SEND_SIGNALED : 0;
		if (ibv_post_send(writer->qp, &wr, &bad))
			errx(1, "ibv_post_send failed");
	}
}

static void await_completion(const struct writer *writer)
{
	struct ibv_wc wc;
	int count = 0;

	while (!count)
		count = ibv_poll_cq(writer->cq, 1, &wc);
	if (count < 0 || wc.status)
		errx(1, "a WRITE failed");
}

static void *stream_writes(void *argument)
{
	struct writer *writer = argument;
	long timed_writes = 0;
	int outstanding = 0;

	for (double elapsed_s = 0; outstanding || elapsed_s < MEASURE_S;) {
		for (; outstanding < DEPTH && elapsed_s < MEASURE_S;
		     outstanding += WRITES_PER_COMPLETION)
			post_writes(writer);
		await_completion(writer);
		outstanding -= WRITES_PER_COMPLETION;
		elapsed_s = now_s() - start_s;
		if (elapsed_s >= 0 && elapsed_s < MEASURE_S)
			timed_writes += WRITES_PER_COMPLETION;
	}
	if (memcmp(writer->source->addr, writer->target->addr, message_bytes) != 0)
		errx(1, "the WRITEs left wrong data");
	writer->timed_writes = timed_writes;
	return NULL;
}

int main(int argc, char **argv)
{
	static struct writer writers[MAX_THREADS];
	size_t threads = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	double writes_per_s = 0;

	message_bytes = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	if (!threads || threads > MAX_THREADS || !message_bytes || message_bytes > MAX_BYTES)
		errx(2, "usage: write-threads THREADS BYTES, with at most %d threads and %d bytes",
		     MAX_THREADS, MAX_BYTES);
	alarm(LIMIT_S);

	struct own_device device = open_own_device(find_own_device());

	for (size_t i = 0; i < threads; i++)
		set_up_writer(&writers[i], &device, i + 1);
	start_s = now_s() + WARM_UP_S;
	for (size_t i = 0; i < threads; i++)
		if (pthread_create(&writers[i].thread, NULL, stream_writes, &writers[i]))
			errx(1, "cannot start a thread");
	for (size_t i = 0; i < threads; i++) {
		pthread_join(writers[i].thread, NULL);
		writes_per_s += writers[i].timed_writes / MEASURE_S;
	}
	printf("%f M/s\n%f Gb/s\n", writes_per_s / 1e6, writes_per_s * message_bytes * 8e-9);
	return 0;
}
