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
	struct side side; /* the shared context and PD, with its own TCP connection */
	struct case_params params;
};

static void run_load(const struct case_params *params, struct load load)
{
	struct endpoint_config config = { .depth = load.ops, .wants_inline = true };
	struct batch *batches[2 * MANY_QPS];

	for (size_t i = 0; i < load.qps; i++) {
		struct endpoint *endpoint = endpoint_open(params->side, config);

		batches[2 * i] = batch_new(endpoint, params->is_initiator, params->seed + 2 * i);
		batches[2 * i + 1] =
			batch_new(endpoint, !params->is_initiator, params->seed + 2 * i + 1);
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

const char *case_duplex(const struct case_params *params)
{
	run_load(params, (struct load){ .qps = 1, .ops = 128, .rounds = 2 });
	return NULL;
}

const char *case_many_qps(const struct case_params *params)
{
	run_load(params, (struct load){ .qps = MANY_QPS, .ops = 4, .rounds = 2 });
	return NULL;
}

static void *run_worker(void *params)
{
	run_load(params, (struct load){ .qps = 1, .ops = 32, .rounds = 6 });
	return NULL;
}

const char *case_threads(const struct case_params *params)
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		struct worker *worker = &workers[i];

		worker->side = *params->side;
		worker->side.oob = oob_open_another(&params->side->oob);
		oob_agree(&worker->side.oob, "the thread of a TCP connection", i);
		worker->params = *params;
		worker->params.side = &worker->side;
		worker->params.seed += 2 * i;
	}
	for (int i = 0; i < THREADS; i++)
		must_succeed("pthread_create", pthread_create(&workers[i].thread, NULL, run_worker,
							      &workers[i].params));
	/* Each of a worker's waits is bounded, so joining is too. */
	for (int i = 0; i < THREADS; i++) {
		must_succeed("pthread_join", pthread_join(workers[i].thread, NULL));
		oob_close(&workers[i].side.oob);
	}
	return NULL;
}
