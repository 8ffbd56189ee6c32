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

#define BLANKS " \t"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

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

static char *join_words(char **words)
{
	char *line = NULL;
	size_t size;
	FILE *stream = sn_cli_check_alloc(open_memstream(&line, &size));

	for (char **word = words; *word; word++)
		fprintf(stream, "%s%s", word == words ? "" : " ", *word);
	return sn_cli_check_alloc(fclose(stream) ? NULL : line);
}

/* Return whether @at begins an expansion that has its own rules for quotes and blanks. */
static bool is_nested_expansion(const char *at, char quote)
{
	if (!strncmp(at, "${", 2))
		return at[strcspn(at, "}'\"\\" BLANKS)] != '}';
	return *at == '`' || !strncmp(at, "$(", 2) || (!quote && !strncmp(at, "$'", 2));
}

/*
 * Return the start of the word after the one at @at, or the end of the line. A redirection and its
 * target are one word. Returns NULL if the word may start or end a command.
 */
static const char *skip_word(const char *at)
{
	char quote = 0;

	for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
		if (quote && *at == quote)
			quote = 0;
		else if (quote == '\'')
			continue;
		else if (*at == '\\' && at[1])
			at++;
		else if (is_nested_expansion(at, quote) || (!quote && strchr(";|()&", *at)))
			return NULL;
		else if (!quote && strchr("'\"", *at))
			quote = *at;
		else if (!quote && strchr("<>", *at)) {
			at += at[1] == '&';
			at += strspn(at + 1, BLANKS);
		}
	}
	return quote ? NULL : at + strspn(at, BLANKS);
}

static bool is_assignment_or_redirection(const char *word)
{
	size_t digits = strspn(word, DIGITS), name_bytes = strspn(word, NAME_CHARACTERS);

	return word[digits] == '<' || word[digits] == '>' ||
	       (!digits && name_bytes && word[name_bytes] == '=');
}

static bool is_builtin(const char *name)
{
	static const char *const builtins[] = { ".",	   ":",	      "alias", "builtin",  "cd",
						"command", "declare", "echo",  "eval",	   "exec",
						"exit",	   "export",  "false", "hash",	   "kill",
						"printf",  "pwd",     "read",  "readonly", "set",
						"source",  "test",    "trap",  "true",	   "type",
						"ulimit",  "umask",   "unset", "wait",	   "[" };

	for (size_t i = 0; i < SN_ARRAY_SIZE(builtins); i++)
		if (!strcmp(name, builtins[i]))
			return true;
	return false;
}

/* Return whether @word names a program. If the line @sets_path, only the shell can look it up. */
static bool is_program(const char *word, bool sets_path)
{
	char name[PATH_MAX], path[PATH_MAX];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, BLANKS "<>"), word);
	if (!name[0] || name[0] == '#' || strchr(name, '='))
		return false;
	/* A path may still hold quotes or variables, but is neither a keyword nor a builtin. */
	if (strchr(name, '/'))
		return true;
	if (sets_path)
		return !strpbrk(name, "$'\"\\") && !is_builtin(name);
	return sn_cli_find_program(name, path);
}

/*
 * If @line is sure to be one program, with only assignments, arguments and redirections, return
 * where the program's name is. Otherwise return NULL.
 */
static const char *find_only_program(const char *line)
{
	const char *program = NULL;
	bool sets_path = false;

	if (strchr(line, '\n'))
		return NULL;
	for (const char *word = line + strspn(line, BLANKS), *next; *word; word = next) {
		next = skip_word(word);
		if (!next)
			return NULL;
		if (!program && !is_assignment_or_redirection(word))
			program = word;
		sets_path |= !program && !strncmp(word, "PATH=", strlen("PATH="));
	}
	return program && is_program(program, sets_path) ? program : NULL;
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

	char *line = join_words(words);
	const char *program = find_only_program(line);

	if (program)
		exec_shell(sn_cli_format("%.*sexec %s", (int)(program - line), line, program));
	supervise_shell(line);
}
