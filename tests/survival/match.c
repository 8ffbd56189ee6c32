#include "tests/survival/match.h"

#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/verbs/fixture/said.h"

struct match *match_create(void)
{
	abort_on_failure();
	setvbuf(stdout, NULL, _IOLBF, 0);
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	return map_shared(sizeof(struct match));
}

void match_reset(struct match *match, uint32_t rounds)
{
	*match = (struct match){ .talk = { .port = 7471, .rounds = rounds },
				 .server.match = match,
				 .client.match = match };
}

static void play(void *arg)
{
	struct side *side = arg;
	struct match *match = side->match;

	if (side->handicap)
		side->handicap(true);

	struct talk_result result = (side == &match->server ? talk_serve : talk_call)(&match->talk);

	if (side->handicap)
		side->handicap(false);
	side->result = result;
	for (const char *line; (line = said_claim("")); side->explanations++)
		puts(line);
	/* librdmacm and libibverbs have their own complaints about a failed call. */
	if (result.end == TALK_CALL_FAILED)
		said_start();
}

void side_start(struct side *side)
{
	side->pid = child_start(play, side);
}

static bool has_ended(pid_t pid)
{
	siginfo_t info = { 0 };

	return !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) && info.si_pid;
}

/* A child's own alarm bounds this. */
void match_await(struct match *match, enum talk_stage stage, const struct side *side)
{
	while (match->talk.stage < stage && !has_ended(side->pid))
		usleep(20);
}

static void side_finish(const struct side *side, const char *name)
{
	int status = side->pid ? child_wait(side->pid) : 0;

	require(!status || (side->is_killed && status == SIGKILL), "the %s ended with status %#x",
		name, status);
}

void match_finish(struct match *match)
{
	side_finish(&match->client, "client");
	match->talk.called_off = true;
	side_finish(&match->server, "server");
}

bool match_went_well(const struct match *match)
{
	return match->server.result.end == TALK_DONE && match->client.result.end == TALK_DONE;
}

void match_expect_normal(struct match *match)
{
	match_reset(match, 3);
	side_start(&match->server);
	match_await(match, TALK_LISTENS, &match->server);
	side_start(&match->client);
	match_finish(match);
	require(match_went_well(match), "new programs ended as %d and %d", match->server.result.end,
		match->client.result.end);
	assert_int_equal(match->server.explanations + match->client.explanations, 0);
}

static pid_t our_daemon_at(const char *stat_path)
{
	static const char name[] = " (softnic-daemon) ";
	FILE *file = fopen(stat_path, "re");
	char text[128] = "", *rest;

	if (!file)
		return 0;
	(void)!fread(text, 1, sizeof(text) - 1, file);
	fclose(file);

	pid_t pid = strtol(text, &rest, 10);

	/* The name is followed by a letter for the state, and the parent. */
	return !strncmp(rest, name, strlen(name)) &&
			       strtol(rest + sizeof(name), NULL, 10) == getpid()
		       ? pid
		       : 0;
}

unsigned int kill_daemons(void)
{
	unsigned int count = 0;
	glob_t found;

	assert_int_equal(glob("/proc/[0-9]*/stat", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		pid_t pid = our_daemon_at(found.gl_pathv[i]);

		if (pid && !kill(pid, SIGKILL))
			count += child_wait(pid) == SIGKILL;
	}
	globfree(&found);
	return count;
}

static bool has_no_children(void)
{
	pid_t pid;

	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
		;
	return pid < 0;
}

/* Each table has a heading. The network namespace is the test's own. */
static bool has_no_sockets(void)
{
	static const char *const tables[] = { "/proc/net/unix", "/proc/net/udp", "/proc/net/udp6" };
	unsigned int sockets = 0;
	char line[512];

	for_each_row(table, tables) {
		FILE *file = fopen(*table, "re");

		for (int row = 0; file && fgets(line, sizeof(line), file); row++)
			sockets += row > 0;
		if (file)
			fclose(file);
	}
	return !sockets;
}

void expect_nothing_left(void)
{
	await(has_no_children(), "a process is left");
	await(has_no_sockets(), "a socket is left");
}
