#include "cli/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/run_file.h"
#include "cli/summary.h"
#include "softnic/core/check_ops.h"
#include "softnic/os/report.h"

/* A signal to a process group may reach this process a moment before it reaches the monitor. */
#define MONITOR_TIMEOUT_NS (20 * SN_MS_NS)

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

/* Each process with a finding has appended a byte to @file. Returns whether there was none. */
static bool end_check(struct sn_run_file *file)
{
	const char *log = getenv("SOFTNIC_LOG");
	long findings = lseek(file->fd, 0, SEEK_END);

	sn_run_file_remove(file);
	if (!findings)
		return true;
	sn_report_finding(file->enclosing_path);
	sn_report("", "--check had findings in %ld process%s; look for " SN_FINDING_MARKER " %s%s",
		  findings, sn_plural(findings, "", "es"), log && log[0] ? "in " : "above",
		  log ? log : "");
	return false;
}

void sn_cli_supervise(const struct sn_settings *settings, const char *folder)
{
	static struct sn_run_file findings;
	static struct sn_summary summary;
	bool has_totals = settings->summary || settings->required_bytes;

	if (!settings->check && !has_totals)
		return;

	struct sn_cli_signals before = sn_cli_block_signals();
	pid_t parent = getpid();

	if (has_totals)
		sn_summary_begin(&summary, settings, folder);
	if (settings->check)
		sn_run_file_create(&findings, folder, 0622, SN_FINDINGS_VARIABLE, "--check");

	pid_t child = sn_cli_fork("the program");

	if (child) {
		int status = sn_cli_wait_and_forward_signals(child, child);
		bool has_no_finding = !settings->check || end_check(&findings);
		bool has_moved_enough = !has_totals || sn_summary_end(&summary, !status);

		if (!status && !(has_no_finding && has_moved_enough))
			exit(has_no_finding ? SN_EXIT_TOO_LITTLE_RDMA : SN_EXIT_FINDING);
		sn_cli_exit_with(status);
	}
	/* SIGKILL cannot be passed on, but should end the program as it does without a parent. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(SN_EXIT_OURS);
	sn_cli_restore_signals(&before);
}
