#include "tests/stress/process_pair.h"

#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/explanations.h"

struct process_pair *process_pair_create(void)
{
	abort_on_failure();
	setvbuf(stdout, NULL, _IOLBF, 0);
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	return map_shared(sizeof(struct process_pair));
}

void process_pair_reset(struct process_pair *pair, uint32_t rounds)
{
	*pair = (struct process_pair){ .transfer = { .port = 7471, .rounds = rounds },
				       .server.pair = pair,
				       .client.pair = pair };
}

static void run_process(void *arg)
{
	struct process *process = arg;
	struct process_pair *pair = process->pair;

	if (process->restrict_resources)
		process->restrict_resources(true);

	struct transfer_result result =
		(process == &pair->server ? transfer_run_server
					  : transfer_run_client)(&pair->transfer);

	if (process->restrict_resources)
		process->restrict_resources(false);
	process->result = result;
	for (const char *line; (line = claim_explanation("")); process->explanations++)
		puts(line);
	/* librdmacm and libibverbs have their own complaints about a failed call. */
	if (result.outcome == TRANSFER_CALL_FAILED)
		capture_stderr();
}

void process_start(struct process *process)
{
	process->pid = child_start(run_process, process);
}

static bool has_ended(pid_t pid)
{
	siginfo_t info = { 0 };

	return !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) && info.si_pid;
}

/* The child's own alarm bounds this loop. */
void process_pair_await(struct process_pair *pair, enum transfer_stage stage,
			const struct process *process)
{
	while (pair->transfer.stage < stage && !has_ended(process->pid))
		usleep(20);
}

static void process_finish(const struct process *process, const char *name)
{
	int status = process->pid ? child_wait(process->pid) : 0;

	require(!status || (process->is_killed && status == SIGKILL),
		"the %s ended with status %#x", name, status);
}

void process_pair_finish(struct process_pair *pair)
{
	process_finish(&pair->client, "client");
	pair->transfer.is_cancelled = true;
	process_finish(&pair->server, "server");
}

bool process_pair_succeeded(const struct process_pair *pair)
{
	return pair->server.result.outcome == TRANSFER_DONE &&
	       pair->client.result.outcome == TRANSFER_DONE;
}

void process_pair_expect_success(struct process_pair *pair)
{
	process_pair_reset(pair, 3);
	process_start(&pair->server);
	process_pair_await(pair, TRANSFER_LISTENING, &pair->server);
	process_start(&pair->client);
	process_pair_finish(pair);
	require(process_pair_succeeded(pair), "new programs ended as %d and %d",
		pair->server.result.outcome, pair->client.result.outcome);
	assert_int_equal(pair->server.explanations + pair->client.explanations, 0);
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
