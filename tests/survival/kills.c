/* kills ROUNDS SEED: kill -9 a side of a talk, the daemon or both, at seeded points. */
#include <signal.h>
#include <unistd.h>

#include "tests/survival/match.h"

enum victim {
	SERVER = 1,
	CLIENT = 2,
	DAEMON = 4
};

static const unsigned int victims[] = { SERVER, SERVER, CLIENT,		 CLIENT,
					DAEMON, DAEMON, SERVER | DAEMON, CLIENT | DAEMON };

/* The kill comes up to @within_us after the talk has reached @stage. */
static const struct point {
	enum talk_stage stage;
	uint32_t within_us;
} points[] = {
	{ TALK_SERVER_STARTS, 8000 }, { TALK_CLIENT_STARTS, 8000 }, { TALK_DIALS, 300 },
	{ TALK_DIALS, 1500 },	      { TALK_CONNECTED, 500 },	    { TALK_CONNECTED, 20000 },
};

static unsigned int ends[TALK_NOT_CALLED + 1], daemons_killed;

static void start_client(struct match *match)
{
	match_await(match, TALK_LISTENS, &match->server);
	side_start(&match->client);
}

static void strike(struct match *match, unsigned int victim, bool daemon_first)
{
	struct side *side = victim & SERVER ? &match->server : &match->client;

	if (victim & DAEMON && daemon_first)
		daemons_killed += kill_daemons();
	if (victim != DAEMON) {
		side->is_killed = true;
		assert_int_equal(kill(side->pid, SIGKILL), 0);
	}
	if (victim & DAEMON && !daemon_first)
		daemons_killed += kill_daemons();
}

static void judge(const struct match *match, unsigned int victim)
{
	const struct talk_result *left =
		victim & SERVER ? &match->client.result : &match->server.result;

	if (victim == DAEMON) {
		require(match_went_well(match), "the sides ended as %d and %d",
			match->server.result.end, match->client.result.end);
		assert_int_equal(match->server.explanations + match->client.explanations, 0);
	} else {
		require(left->end >= TALK_REFUSED, "the survivor ended as %d: %s: %s", left->end,
			left->call ? left->call : "", strerror(left->err));
	}
	ends[left->end]++;
}

static void play_round(struct match *match, uint64_t *seed)
{
	unsigned int victim = victims[random_below(seed, SN_ARRAY_SIZE(victims))];
	const struct point *point = &points[random_below(seed, SN_ARRAY_SIZE(points))];
	uint32_t delay_us = random_below(seed, point->within_us);

	if (victim & CLIENT && point->stage == TALK_SERVER_STARTS)
		point++;
	printf("victim %u, %u us after stage %d\n", victim, delay_us, point->stage);
	match_reset(match, UINT32_MAX);
	match->talk.client_spins = random_percent(seed, 50);
	side_start(&match->server);
	if (point->stage > TALK_LISTENS)
		start_client(match);
	match_await(match, point->stage, &match->server);
	usleep(delay_us);
	strike(match, victim, random_percent(seed, 50));
	if (victim == DAEMON)
		match->talk.rounds = match->talk.rounds_done + 10;
	if (!match->client.pid)
		start_client(match);
	match_finish(match);
	judge(match, victim);
}

int main(int argc, char **argv)
{
	struct match *match = match_create();

	require(argc == 3, "give the number of rounds, and a seed");

	uint64_t seed = strtoull(argv[2], NULL, 10);

	for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
		play_round(match, &seed);
	match_expect_normal(match);
	expect_nothing_left();
	printf("%u daemons killed; survivors: %u done, %u refused, %u disconnected, %u not "
	       "called\n",
	       daemons_killed, ends[TALK_DONE], ends[TALK_REFUSED], ends[TALK_PEER_LEFT],
	       ends[TALK_NOT_CALLED]);
	return 0;
}
