/* kills ROUNDS SEED: kill -9 one side of a transfer, the daemon or both, at seeded points. */
#include <signal.h>
#include <unistd.h>

#include "tests/stress/process_pair.h"

enum victim {
	SERVER = 1,
	CLIENT = 2,
	DAEMON = 4
};

static const unsigned int victims[] = { SERVER, SERVER, CLIENT,		 CLIENT,
					DAEMON, DAEMON, SERVER | DAEMON, CLIENT | DAEMON };

/* The kill comes up to @within_us after the transfer has reached @stage. */
static const struct point {
	enum transfer_stage stage;
	uint32_t within_us;
} points[] = {
	{ TRANSFER_SERVER_STARTING, 8000 }, { TRANSFER_CLIENT_STARTING, 8000 },
	{ TRANSFER_CONNECTING, 300 },	    { TRANSFER_CONNECTING, 1500 },
	{ TRANSFER_CONNECTED, 500 },	    { TRANSFER_CONNECTED, 20000 },
};

static unsigned int outcomes[TRANSFER_NO_REQUEST + 1], daemons_killed;

static void start_client(struct process_pair *pair)
{
	process_pair_await(pair, TRANSFER_LISTENING, &pair->server);
	process_start(&pair->client);
}

static void kill_victim(struct process_pair *pair, unsigned int victim, bool daemon_first)
{
	struct process *process = victim & SERVER ? &pair->server : &pair->client;

	if (victim & DAEMON && daemon_first)
		daemons_killed += kill_daemons();
	if (victim != DAEMON) {
		process->is_killed = true;
		assert_int_equal(kill(process->pid, SIGKILL), 0);
	}
	if (victim & DAEMON && !daemon_first)
		daemons_killed += kill_daemons();
}

static void check_outcome(const struct process_pair *pair, unsigned int victim)
{
	const struct transfer_result *survivor =
		victim & SERVER ? &pair->client.result : &pair->server.result;

	if (victim == DAEMON) {
		require(process_pair_succeeded(pair), "the sides ended as %d and %d",
			pair->server.result.outcome, pair->client.result.outcome);
		assert_int_equal(pair->server.explanations + pair->client.explanations, 0);
	} else {
		require(survivor->outcome >= TRANSFER_REJECTED, "the survivor ended as %d: %s: %s",
			survivor->outcome, survivor->call ? survivor->call : "",
			strerror(survivor->err));
	}
	outcomes[survivor->outcome]++;
}

static void run_round(struct process_pair *pair, uint64_t *seed)
{
	unsigned int victim = victims[random_below(seed, SN_ARRAY_SIZE(victims))];
	const struct point *point = &points[random_below(seed, SN_ARRAY_SIZE(points))];
	uint32_t delay_us = random_below(seed, point->within_us);

	if (victim & CLIENT && point->stage == TRANSFER_SERVER_STARTING)
		point++;
	printf("victim %u, %u us after stage %d\n", victim, delay_us, point->stage);
	process_pair_reset(pair, UINT32_MAX);
	pair->transfer.client_spins = random_percent(seed, 50);
	process_start(&pair->server);
	if (point->stage > TRANSFER_LISTENING)
		start_client(pair);
	process_pair_await(pair, point->stage, &pair->server);
	usleep(delay_us);
	kill_victim(pair, victim, random_percent(seed, 50));
	if (victim == DAEMON)
		pair->transfer.rounds = pair->transfer.rounds_done + 10;
	if (!pair->client.pid)
		start_client(pair);
	process_pair_finish(pair);
	check_outcome(pair, victim);
}

int main(int argc, char **argv)
{
	struct process_pair *pair = process_pair_create();

	require(argc == 3, "give the number of rounds, and a seed");

	uint64_t seed = strtoull(argv[2], NULL, 10);

	for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
		run_round(pair, &seed);
	process_pair_expect_success(pair);
	expect_nothing_left();
	printf("%u daemons killed; survivors: %u done, %u refused, %u disconnected, %u without a "
	       "request\n",
	       daemons_killed, outcomes[TRANSFER_DONE], outcomes[TRANSFER_REJECTED],
	       outcomes[TRANSFER_PEER_LEFT], outcomes[TRANSFER_NO_REQUEST]);
	return 0;
}
