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

/* A signal to a process group may reach this process a moment before it reaches the monitor. */
#define MONITOR_TIMEOUT_NS (20 * SN_MS_NS)

/*
 * Each process with a finding appends a byte to this file. An inherited descriptor would not reach
 * a process whose parent closes all descriptors, and a socket would not reach another network
 * namespace.
 */
struct findings_file {
	char path[PATH_MAX];
	char enclosing_path[PATH_MAX]; /* of an outer run; or empty */
	int fd;
};

/* A descendant may be another user, who then learns the file's name only from the environment. */
static void open_findings_file(struct findings_file *file, const char *folder)
{
	const char *enclosing = getenv(SN_FINDINGS_VARIABLE);
	char run_folder[PATH_MAX / 2];

	folder = folder && folder[0] == '/' ? folder : "/tmp";
	snprintf(file->enclosing_path, sizeof(file->enclosing_path), "%s",
		 enclosing ? enclosing : "");
	snprintf(run_folder, sizeof(run_folder), "%s/softnic-check.XXXXXX", folder);
	if (!mkdtemp(run_folder) || chmod(run_folder, 0711))
		sn_cli_die("--check: cannot make a folder in %s: %m; set TMPDIR", folder);
	snprintf(file->path, sizeof(file->path), "%s/XXXXXX", run_folder);
	file->fd = mkostemp(file->path, O_CLOEXEC);
	if (file->fd < 0 || fchmod(file->fd, 0622) ||
	    setenv(SN_FINDINGS_VARIABLE, file->path, true))
		sn_cli_die("--check: cannot make a file in %s: %m; set TMPDIR", run_folder);
}

/* Returns how many processes had a finding. */
static long close_findings_file(struct findings_file *file)
{
	long count = lseek(file->fd, 0, SEEK_END);

	unlink(file->path);
	rmdir(dirname(file->path));
	if (count)
		sn_report_finding(file->enclosing_path);
	return count;
}

/*
 * Nothing in a signal says whether it went to the whole process group, and so to the program too.
 * The monitor is another process in that group, which answers whether it got the same signal.
 */
static _Noreturn void run_signal_monitor(int fd)
{
	const struct timespec timeout = { .tv_nsec = MONITOR_TIMEOUT_NS };
	int signal_number;

	dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	while (read(STDIN_FILENO, &signal_number, sizeof(signal_number)) > 0) {
		sigset_t only;

		sigemptyset(&only);
		sigaddset(&only, signal_number);

		bool was_received = sigtimedwait(&only, NULL, &timeout) > 0;

		send(STDIN_FILENO, &was_received, sizeof(was_received), MSG_NOSIGNAL);
	}
	_exit(0);
}

struct signal_monitor {
	pid_t pid;
	int fd;
};

/* If the monitor cannot start, every signal is passed on. */
static struct signal_monitor start_signal_monitor(void)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return (struct signal_monitor){ -1, -1 };

	pid_t pid = fork();

	if (!pid) {
		close(pair[0]);
		run_signal_monitor(pair[1]);
	}
	close(pair[1]);
	return (struct signal_monitor){ pid, pair[0] };
}

static void stop_signal_monitor(struct signal_monitor monitor)
{
	if (monitor.pid > 0 && !kill(monitor.pid, SIGKILL))
		waitpid(monitor.pid, NULL, 0);
}

/* SIGCHLD concerns only this process. */
static bool has_monitor_got_signal(struct signal_monitor monitor, int signal_number)
{
	bool was_received = false;

	if (signal_number != SIGCHLD &&
	    send(monitor.fd, &signal_number, sizeof(signal_number), MSG_NOSIGNAL) > 0)
		recv(monitor.fd, &was_received, sizeof(was_received), 0);
	return was_received;
}

/* The signals of job control must stop this process too, or the shell would not notice. */
static sigset_t forwarded_signals(void)
{
	sigset_t signals;

	sigfillset(&signals);
	sigdelset(&signals, SIGTSTP);
	sigdelset(&signals, SIGTTIN);
	sigdelset(&signals, SIGTTOU);
	return signals;
}

struct sn_cli_signals sn_cli_block_signals(void)
{
	struct sn_cli_signals before = { .on_child = signal(SIGCHLD, SIG_DFL) };
	sigset_t signals = forwarded_signals();

	sigprocmask(SIG_BLOCK, &signals, &before.mask);
	return before;
}

void sn_cli_restore_signals(const struct sn_cli_signals *before)
{
	signal(SIGCHLD, before->on_child);
	sigprocmask(SIG_SETMASK, &before->mask, NULL);
}

int sn_cli_wait_and_handle_signals(pid_t child, sn_cli_signal_handler *handler, void *context)
{
	struct signal_monitor monitor = start_signal_monitor();
	sigset_t blocked;
	siginfo_t info;
	int status = 0;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	while (!waitpid(child, &status, WNOHANG))
		if (sigwaitinfo(&blocked, &info) > 0)
			handler(context, &info, has_monitor_got_signal(monitor, info.si_signo));
	stop_signal_monitor(monitor);
	return status;
}

static void forward_signal(void *context, const siginfo_t *info, bool was_for_group)
{
	pid_t program = *(pid_t *)context;

	if (info->si_signo != SIGCHLD && info->si_pid != program &&
	    !(was_for_group && getpgid(program) == getpgrp()))
		kill(program, info->si_signo);
}

int sn_cli_wait_and_forward_signals(pid_t child, pid_t program)
{
	return sn_cli_wait_and_handle_signals(child, forward_signal, &program);
}

static _Noreturn void exit_by_signal(int signal_number)
{
	sigset_t only;

	/* Only the program should dump core. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	prctl(PR_SET_DUMPABLE, 0);
	signal(signal_number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, signal_number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(signal_number);
	exit(128 + signal_number); /* The first process of a container survives its own signal. */
}

void sn_cli_exit_with(int status)
{
	if (WIFSIGNALED(status))
		exit_by_signal(WTERMSIG(status));
	exit(WEXITSTATUS(status));
}

static _Noreturn void exit_like_child(int status, long findings)
{
	const char *log = getenv("SOFTNIC_LOG");

	if (findings)
		sn_report("",
			  "--check had findings in %ld process%s; look for " SN_FINDING_MARKER
			  " %s%s",
			  findings, findings > 1 ? "es" : "", log && log[0] ? "in " : "above",
			  log ? log : "");
	if (!status && findings)
		exit(SN_EXIT_FINDING);
	sn_cli_exit_with(status);
}

void sn_cli_supervise(const char *folder)
{
	static struct findings_file file;
	struct sn_cli_signals before = sn_cli_block_signals();
	pid_t parent = getpid();

	open_findings_file(&file, folder);

	pid_t child = fork();

	if (child < 0) {
		close_findings_file(&file);
		sn_cli_die("--check: cannot start a process for the program");
	}
	if (child) {
		int status = sn_cli_wait_and_forward_signals(child, child);

		exit_like_child(status, close_findings_file(&file));
	}
	/* SIGKILL cannot be passed on, but should end the program as it does without --check. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(SN_EXIT_OURS);
	sn_cli_restore_signals(&before);
}
