/* The RC cases with traffic in both directions at once: on one QP, on many, and from threads. */
#include <pthread.h>

#include "tests/harness/programs/verbs_compare/cases.h"
#include "tests/harness/programs/verbs_compare/mix.h"
#include "tests/harness/verbs/fail.h"

enum {
	MANY_QPS = 64,
	THREADS = 4,
};

struct load {
	size_t qps;   /* at most MANY_QPS */
	uint32_t ops; /* for each QP, direction and round */
	int rounds;
};

struct worker {
	pthread_t thread;
	struct link link; /* the shared context and PD, with a side channel of its own */
	struct turn turn;
};

static void run_load(const struct turn *turn, struct load load)
{
	struct endpoint_config config = { .depth = load.ops, .wants_inline = true };
	struct batch *batches[2 * MANY_QPS];

	for (size_t i = 0; i < load.qps; i++) {
		struct endpoint *endpoint = endpoint_open(turn->link, config);

		batches[2 * i] = batch_new(endpoint, turn->leads, turn->seed + 2 * i);
		batches[2 * i + 1] = batch_new(endpoint, !turn->leads, turn->seed + 2 * i + 1);
	}
	for (int round = 0; round < load.rounds; round++) {
		for (size_t i = 0; i < 2 * load.qps; i++)
			mix_add(batches[i], load.ops);
		batch_run_together(batches, 2 * load.qps);
	}
	for (size_t i = 0; i < load.qps; i++) {
		endpoint_close(batches[2 * i]->endpoint);
		batch_free(batches[2 * i]);
		batch_free(batches[2 * i + 1]);
	}
}

const char *case_duplex(const struct turn *turn)
{
	run_load(turn, (struct load){ .qps = 1, .ops = 128, .rounds = 2 });
	return NULL;
}

const char *case_many_qps(const struct turn *turn)
{
	run_load(turn, (struct load){ .qps = MANY_QPS, .ops = 4, .rounds = 2 });
	return NULL;
}

static void *work(void *turn)
{
	run_load(turn, (struct load){ .qps = 1, .ops = 32, .rounds = 6 });
	return NULL;
}

const char *case_threads(const struct turn *turn)
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		struct worker *worker = &workers[i];

		worker->link = *turn->link;
		worker->link.channel = channel_open_another(&turn->link->channel);
		channel_agree(&worker->link.channel, "the thread of a side channel", i);
		worker->turn = *turn;
		worker->turn.link = &worker->link;
		worker->turn.seed += 2 * i;
	}
	for (int i = 0; i < THREADS; i++)
		must_succeed("pthread_create",
			     pthread_create(&workers[i].thread, NULL, work, &workers[i].turn));
	/* Each of a worker's waits is bounded, so joining is too. */
	for (int i = 0; i < THREADS; i++) {
		must_succeed("pthread_join", pthread_join(workers[i].thread, NULL));
		channel_close(&workers[i].link.channel);
	}
	return NULL;
}
