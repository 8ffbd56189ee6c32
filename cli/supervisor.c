#include "cli/supervisor.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "softnic/core/check_ops.h"
#include "softnic/os/report.h"

/* The sender may be between one member of the group and the next. */
#define WITNESS_TIMEOUT_NS (20 * SN_MS_NS)

/*
 * Each process with a finding adds a byte to this file. A descriptor would not reach those whose
 * parents close them all, nor a socket those in another network namespace.
 */
struct tally {
	char path[PATH_MAX];
	char enclosing_path[PATH_MAX]; /* of an outer run; or empty */
	int fd;
};

/* A descendant may be another user, who then learns the file's name only from the environment. */
static void open_tally(struct tally *tally)
{
	const char *folder = getenv("TMPDIR"), *enclosing = getenv(SN_FINDINGS_VARIABLE);
	char made[PATH_MAX / 2];

	folder = folder && folder[0] == '/' ? folder : "/tmp";
	snprintf(tally->enclosing_path, sizeof(tally->enclosing_path), "%s",
		 enclosing ? enclosing : "");
	snprintf(made, sizeof(made), "%s/softnic-check.XXXXXX", folder);
	if (!mkdtemp(made) || chmod(made, 0711))
		sn_cli_die("--check: cannot make a folder in %s: %m; set TMPDIR", folder);
	snprintf(tally->path, sizeof(tally->path), "%s/XXXXXX", made);
	tally->fd = mkostemp(tally->path, O_CLOEXEC);
	if (tally->fd < 0 || fchmod(tally->fd, 0622) ||
	    setenv(SN_FINDINGS_VARIABLE, tally->path, true))
		sn_cli_die("--check: cannot make a file in %s: %m; set TMPDIR", made);
}

/* Returns how many processes had a finding. */
static long close_tally(struct tally *tally)
{
	long count = lseek(tally->fd, 0, SEEK_END);

	unlink(tally->path);
	rmdir(dirname(tally->path));
	if (count)
		sn_report_finding(tally->enclosing_path);
	return count;
}

/*
 * Nothing in a signal says whether it went to the whole process group, and so to the program too.
 * A witness in that group is asked whether it got the same one.
 */
static _Noreturn void bear_witness(int fd)
{
	const struct timespec timeout_budget = { .tv_nsec = WITNESS_TIMEOUT_NS };
	int signal_number;

	dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	while (read(STDIN_FILENO, &signal_number, sizeof(signal_number)) > 0) {
		sigset_t only;

		sigemptyset(&only);
		sigaddset(&only, signal_number);

		bool got_it = sigtimedwait(&only, NULL, &timeout_budget) > 0;

		send(STDIN_FILENO, &got_it, sizeof(got_it), MSG_NOSIGNAL);
	}
	_exit(0);
}

struct witness {
	pid_t pid;
	int fd;
};

/* Without one, every signal is passed on. */
static struct witness call_witness(void)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return (struct witness){ -1, -1 };

	pid_t pid = fork();

	if (!pid) {
		close(pair[0]);
		bear_witness(pair[1]);
	}
	close(pair[1]);
	return (struct witness){ pid, pair[0] };
}

static void dismiss(struct witness witness)
{
	if (witness.pid > 0 && !kill(witness.pid, SIGKILL))
		waitpid(witness.pid, NULL, 0);
}

static bool has_reached(pid_t child, struct witness witness, const siginfo_t *info)
{
	bool got_it = false;

	if (send(witness.fd, &info->si_signo, sizeof(info->si_signo), MSG_NOSIGNAL) > 0)
		recv(witness.fd, &got_it, sizeof(got_it), 0);
	return info->si_pid == child || (got_it && getpgid(child) == getpgrp());
}

static int wait_for(pid_t child, const sigset_t *signals)
{
	struct witness witness = call_witness();
	siginfo_t info;
	int status = 0;

	while (!waitpid(child, &status, WNOHANG))
		if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
		    !has_reached(child, witness, &info))
			kill(child, info.si_signo);
	dismiss(witness);
	return status;
}

static _Noreturn void die_of(int signal_number)
{
	sigset_t only;

	/* The core that matters is the program's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	prctl(PR_SET_DUMPABLE, 0);
	signal(signal_number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, signal_number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(signal_number);
	exit(128 + signal_number); /* as the first process of a container */
}

static _Noreturn void end_as(int status, long findings)
{
	const char *log = getenv("SOFTNIC_LOG");

	if (findings)
		sn_report("",
			  "--check had findings in %ld process%s; look for " SN_FINDING_MARKER
			  " %s%s",
			  findings, findings > 1 ? "es" : "", log && log[0] ? "in " : "above",
			  log ? log : "");
	if (WIFSIGNALED(status))
		die_of(WTERMSIG(status));
	exit(!status && findings ? SN_EXIT_FINDING : WEXITSTATUS(status));
}

void sn_cli_supervise(void)
{
	static struct tally tally;
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	pid_t parent = getpid();
	sigset_t signals, before;

	/* Those of job control must stop us too, or the shell would not notice. */
	sigfillset(&signals);
	sigdelset(&signals, SIGTSTP);
	sigdelset(&signals, SIGTTIN);
	sigdelset(&signals, SIGTTOU);
	sigprocmask(SIG_BLOCK, &signals, &before);
	open_tally(&tally);

	pid_t child = fork();

	if (child < 0) {
		close_tally(&tally);
		sn_cli_die("--check: cannot start a process for the program");
	}
	if (child) {
		int status = wait_for(child, &signals);

		end_as(status, close_tally(&tally));
	}
	/* SIGKILL cannot be passed on, but should end the program as it does without --check. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(SN_EXIT_OURS);
	signal(SIGCHLD, on_child);
	sigprocmask(SIG_SETMASK, &before, NULL);
}
