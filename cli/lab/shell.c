/*
 * A signal to `softnic on` must reach the remote program, although a shell stands in between. If
 * the command line is one program, the shell is told to exec it, and the program has this process's
 * PID. Otherwise this process passes signals to the shell, and a subreaper between the two ends the
 * programs that a killed shell leaves behind.
 */
#include "cli/lab/shell.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/supervisor.h"

#define EXEC_PREFIX "exec "

enum {
	MAX_ORPHANS_AT_ONCE = 1024
};

const char *sn_lab_find_shell(void)
{
	const char *shell = getenv("SHELL");

	if (!shell || !shell[0] || !strcmp(basename(shell), "nologin") ||
	    !strcmp(basename(shell), "false"))
		return "/bin/sh";
	return shell;
}

/* Return EXEC_PREFIX, followed by @words with spaces between them. */
static char *join_after_exec(char **words)
{
	char *line = NULL;
	size_t size;
	FILE *stream = sn_cli_check_alloc(open_memstream(&line, &size));

	for (char **word = words; *word; word++)
		fprintf(stream, "%s%s", word == words ? EXEC_PREFIX : " ", *word);
	return sn_cli_check_alloc(fclose(stream) ? NULL : line);
}

/* Return whether @line is sure to be one program, with only arguments and redirections. */
static bool is_one_program(const char *line)
{
	char name[PATH_MAX], path[PATH_MAX];

	if (strpbrk(line, ";|()`\n"))
		return false;
	for (const char *at = line; (at = strchr(at, '&')); at++)
		if (at == line || !strchr("<>", at[-1]))
			return false;
	line += strspn(line, " \t");
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(line, " \t"), line);
	/* A path may still hold quotes or variables, but is neither a keyword nor a builtin. */
	return !strpbrk(name, "=<>") && (strchr(name, '/') || sn_cli_find_program(name, path));
}

static _Noreturn void exec_shell(char *line)
{
	exit(sn_cli_exec(
		(char *[]){ (char *)sn_lab_find_shell(), line ? "-c" : NULL, line, NULL }));
}

/*
 * Wait for @child, and return its wait status. This reaps other children too if @which is -1, and
 * not if it is @child. If the process @parent ends, @child is killed.
 */
static int wait_or_kill_child(pid_t child, pid_t which, pid_t parent)
{
	sigset_t only_child;
	int status = 0;

	sigemptyset(&only_child);
	sigaddset(&only_child, SIGCHLD);
	for (pid_t ended; (ended = waitpid(which, &status, WNOHANG)) != child && ended >= 0;) {
		if (getppid() != parent)
			kill(child, SIGKILL);
		if (!ended)
			sigwaitinfo(&only_child, NULL);
	}
	return status;
}

/* List the children, but not daemons with a session of their own. Returns their number. */
static size_t list_orphans(pid_t orphans[MAX_ORPHANS_AT_ONCE])
{
	FILE *children = fopen("/proc/thread-self/children", "re");
	size_t count = 0;
	char word[16];

	if (!children)
		return 0;
	while (count < MAX_ORPHANS_AT_ONCE && fscanf(children, "%15s", word) == 1) {
		orphans[count] = (pid_t)strtol(word, NULL, 10);
		count += getsid(orphans[count]) == getsid(0);
	}
	fclose(children);
	return count;
}

/* An orphan that ends may leave orphans of its own. */
static void end_orphans(int signal_number, pid_t parent)
{
	pid_t orphans[MAX_ORPHANS_AT_ONCE];

	for (size_t count; (count = list_orphans(orphans));) {
		for (size_t i = 0; i < count; i++) {
			kill(orphans[i], signal_number);
			kill(orphans[i], SIGCONT);
		}
		for (size_t i = 0; i < count; i++)
			wait_or_kill_child(orphans[i], orphans[i], parent);
	}
}

/* Start the shell, write its PID to @pid_fd, and end as the shell does. */
static _Noreturn void run_subreaper(char *line, const struct sn_cli_signals *signals, pid_t parent,
				    int pid_fd)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGCHLD);

	pid_t shell = sn_cli_fork("the command");

	if (!shell) {
		sn_cli_restore_signals(signals);
		exec_shell(line);
	}
	(void)!write(pid_fd, &shell, sizeof(shell));
	closefrom(STDIN_FILENO);

	int status = wait_or_kill_child(shell, -1, parent);

	/* The programs may ignore the shell's signal, as background jobs do SIGINT and SIGQUIT. */
	if (WIFSIGNALED(status))
		end_orphans(WTERMSIG(status) == SIGKILL ? SIGKILL : SIGTERM, parent);
	sn_cli_exit_with(status);
}

static _Noreturn void supervise_shell(char *line)
{
	struct sn_cli_signals signals = sn_cli_block_signals();
	pid_t parent = getpid(), shell;
	int pid_pipe[2];

	if (pipe2(pid_pipe, O_CLOEXEC))
		sn_cli_die("cannot make a pipe: %m");

	pid_t subreaper = sn_cli_fork("the command");

	if (!subreaper)
		run_subreaper(line, &signals, parent, pid_pipe[1]);
	close(pid_pipe[1]);
	if (read(pid_pipe[0], &shell, sizeof(shell)) != sizeof(shell))
		shell = subreaper;
	/* The other end of a pipe must see when the command closes its own. */
	closefrom(STDIN_FILENO);
	sn_cli_exit_with(sn_cli_wait_and_forward_signals(subreaper, shell));
}

void sn_lab_run_shell(char **words)
{
	if (!words[0])
		exec_shell(NULL);

	char *with_exec = join_after_exec(words), *line = with_exec + strlen(EXEC_PREFIX);

	if (is_one_program(line))
		exec_shell(with_exec);
	supervise_shell(line);
}
