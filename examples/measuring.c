/*
 * Measuring latency and bandwidth.
 *
 * Latency is the time that one small message takes. Two hosts share no clock, so one end times a
 * round trip and halves it. The median and a high percentile say more than the mean, which a few
 * slow samples distort.
 *
 * Bandwidth is the payload that arrives in a given time. It grows with the size of the messages,
 * and with the number in flight. The clock stops at the last completion, and not at the last post.
 *
 * Both measurements leave out the set-up and a first run that warms the caches, and check the data.
 * On softnic they measure a CPU that does a NIC's work. The method carries over to hardware, but
 * the figures do not.
 *
 * Build: cc -o measuring measuring.c common.c -libverbs
 * Run:   softnic run -- ./measuring [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

enum {
	WARM_UP_TRIPS = 20,
	ROUND_TRIPS = 200,
	WRITES = 128,
	MAX_WRITE_BYTES = 4096,
	MAX_IN_FLIGHT = 16,
};

/* Each WRITE of a run has its own part of these, so that every byte can be checked afterwards. */
static uint8_t source[WRITES * MAX_WRITE_BYTES], target[WRITES * MAX_WRITE_BYTES];

struct stream {
	struct side *writer;
	struct ibv_mr *source_mr, *target_mr;
};

/* Sends element @index of the side's buffer. */
static void post_number(struct side *side, uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)number_at(side, index), sizeof(uint64_t),
			       side->mr->lkey };

	post_signaled_send(side->qp, sge, 0);
}

/* Waits for a message. Returns how many completions it took from the CQ, the message's included. */
static int await_message(struct side *side)
{
	int completions = 1;

	while (await_completion(side->cq, IBV_WC_SUCCESS).opcode != IBV_WC_RECV)
		completions++;
	return completions;
}

/* The client sends @number, and the server sends it back. Returns the time in microseconds. */
static double time_round_trip(struct side *client, struct side *server, uint64_t number)
{
	int client_completions;
	double start_ms, end_ms;

	*number_at(client, 0) = number;
	post_number_receive(client, 1);
	post_number_receive(server, 0);

	start_ms = now_ms();
	post_number(client, 0);
	await_message(server);
	post_number(server, 0);
	client_completions = await_message(client);
	end_ms = now_ms();

	/* The completions of the two sends are no part of the round trip. */
	if (client_completions == 1)
		await_completion(client->cq, IBV_WC_SUCCESS);
	await_completion(server->cq, IBV_WC_SUCCESS);
	require(*number_at(client, 1) == number, "the wrong number came back");
	return (end_ms - start_ms) * 1e3;
}

static int compare_times(const void *a, const void *b)
{
	double first = *(const double *)a, second = *(const double *)b;

	return (first > second) - (first < second);
}

static void measure_latency(struct side *client, struct side *server)
{
	double one_way_us[ROUND_TRIPS];
	uint64_t number = 0;

	for (int i = 0; i < WARM_UP_TRIPS; i++)
		time_round_trip(client, server, ++number);
	for (int i = 0; i < ROUND_TRIPS; i++)
		one_way_us[i] = time_round_trip(client, server, ++number) / 2;
	qsort(one_way_us, ROUND_TRIPS, sizeof(one_way_us[0]), compare_times);
	printf("Latency of an 8-byte SEND, as half of each of %d round trips:\n", ROUND_TRIPS);
	printf("least %.1f us, median %.1f us, 99th percentile %.1f us, most %.1f us\n\n",
	       one_way_us[0], one_way_us[ROUND_TRIPS / 2], one_way_us[ROUND_TRIPS * 99 / 100 - 1],
	       one_way_us[ROUND_TRIPS - 1]);
}

static void post_write(struct stream *stream, uint64_t index, uint32_t bytes)
{
	struct ibv_sge sge = { (uintptr_t)&source[index * bytes], bytes, stream->source_mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = index,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)&target[index * bytes], stream->target_mr->rkey },
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(stream->writer->qp, &wr, &refused), "cannot post a WRITE");
}

/* Keeps @in_flight WRITEs of @bytes going until all are done. Returns their bandwidth in Mb/s. */
static double time_writes(struct stream *stream, uint32_t bytes, uint64_t in_flight)
{
	double start_ms, elapsed_ms;
	uint64_t posted = 0;

	memset(target, 0, sizeof(target));
	start_ms = now_ms();
	for (uint64_t completed = 0; completed < WRITES; completed++) {
		while (posted < WRITES && posted - completed < in_flight)
			post_write(stream, posted++, bytes);
		require(await_completion(stream->writer->cq, IBV_WC_SUCCESS).wr_id == completed,
			"a completion is missing or out of order");
	}
	elapsed_ms = now_ms() - start_ms;
	require(!memcmp(target, source, (size_t)WRITES * bytes), "the WRITEs left wrong bytes");
	return 8e-3 * WRITES * bytes / elapsed_ms;
}

static void measure_bandwidth(struct side *client, struct side *server)
{
	struct stream stream = {
		.writer = client,
		.source_mr = ibv_reg_mr(client->pd, source, sizeof(source), 0),
		.target_mr = ibv_reg_mr(server->pd, target, sizeof(target),
					IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
	};

	require(stream.source_mr && stream.target_mr, "cannot register memory");
	time_writes(&stream, MAX_WRITE_BYTES, MAX_IN_FLIGHT); /* to warm up */
	printf("Bandwidth of %d WRITEs, in Mb/s:\n", WRITES);
	printf("bytes each   1 in flight  %d in flight\n", MAX_IN_FLIGHT);
	for (uint32_t bytes = 64; bytes <= MAX_WRITE_BYTES; bytes *= 8) {
		double one_mbps = time_writes(&stream, bytes, 1);
		double many_mbps = time_writes(&stream, bytes, MAX_IN_FLIGHT);

		printf("%10u%14.1f%14.1f\n", bytes, one_mbps, many_mbps);
	}
	require(!ibv_dereg_mr(stream.source_mr) && !ibv_dereg_mr(stream.target_mr),
		"cannot deregister memory");
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct side client, server;

	for (size_t i = 0; i < sizeof(source); i++)
		source[i] = 1 + i % 251;
	options.queue_depth = MAX_IN_FLIGHT;
	open_connection(&client, &server, options);

	measure_latency(&client, &server);
	measure_bandwidth(&client, &server);
	puts("\nEvery request completed, and all data is right.");
	puts("On softnic, these figures measure this machine's CPU. They are not those of RDMA "
	     "hardware.");

	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
