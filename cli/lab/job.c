#include "cli/lab/job.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/supervisor.h"

static bool is_pipe(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static bool is_in_foreground(const struct sn_lab_job *job)
{
	return tcgetpgrp(job->terminal_fd) == getpgrp();
}

static void give_terminal(const struct sn_lab_job *job, pid_t group)
{
	sighandler_t before = signal(SIGTTOU, SIG_IGN);

	tcsetpgrp(job->terminal_fd, group);
	signal(SIGTTOU, before);
}

/* A group that has no number in this PID namespace could not get the terminal back either. */
struct sn_lab_job sn_lab_job_prepare(void)
{
	struct sn_lab_job job = { .terminal_fd =
					  getpgrp() ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1,
				  .is_alone = getpgrp() == getpid() && !is_pipe(STDOUT_FILENO) &&
					      !is_pipe(STDERR_FILENO) };

	job.has_had_terminal = job.is_alone && is_in_foreground(&job);
	return job;
}

/* A script or a pager keeps the terminal, and with it Ctrl-C, until the command asks for it. */
void sn_lab_job_enter(const struct sn_lab_job *job)
{
	if (job->terminal_fd >= 0 && !setpgid(0, 0) && job->has_had_terminal)
		give_terminal(job, getpid());
}

/* Return the signal of the next stop that the lab has reported, or 0. The last status stays. */
static int receive_stop(const struct sn_lab_job *job)
{
	int status;

	if (recv(job->socket_fd, &status, sizeof(status), MSG_DONTWAIT | MSG_PEEK) <= 0 ||
	    !WIFSTOPPED(status))
		return 0;
	recv(job->socket_fd, &status, sizeof(status), 0);
	return WSTOPSIG(status);
}

static void continue_command(struct sn_lab_job *job, bool needs_terminal)
{
	while (receive_stop(job))
		;
	if (needs_terminal && is_in_foreground(job)) {
		give_terminal(job, job->command);
		job->has_had_terminal = true;
	}
	kill(-job->command, SIGCONT);
}

static void mask_stop_key(int how)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, SIGTSTP);
	sigprocmask(how, &only, NULL);
}

static bool is_continue_pending(void)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, SIGCONT);
}

/*
 * Stop @target, which is this process or its group, and afterwards continue the command. An
 * orphaned group cannot be stopped, and so goes on at once.
 */
static void suspend_job(struct sn_lab_job *job, pid_t target)
{
	if (!is_continue_pending()) {
		kill(target, SIGTSTP);
		mask_stop_key(SIG_UNBLOCK);
		mask_stop_key(SIG_BLOCK);
	}
	continue_command(job, job->is_alone);
}

/* A SIGCONT that waits will continue the command, which then asks for the terminal again. */
static void stop_in_background(int cause)
{
	if (!is_continue_pending())
		kill(0, cause);
}

/* The command has stopped by the signal @cause. */
static void follow_stop(struct sn_lab_job *job, int cause)
{
	bool needs_terminal = cause == SIGTTIN || cause == SIGTTOU;

	if (needs_terminal && is_in_foreground(job))
		continue_command(job, true);
	else if (needs_terminal)
		stop_in_background(cause);
	else if (tcgetpgrp(job->terminal_fd) == job->command)
		suspend_job(job, 0);
}

static void handle_signal(void *context, const siginfo_t *info, bool was_for_group)
{
	struct sn_lab_job *job = context;

	if (info->si_signo == SIGCHLD) {
		for (int cause; (cause = receive_stop(job));)
			follow_stop(job, cause);
	} else if (info->si_signo == SIGCONT) {
		continue_command(job, job->is_alone);
	} else if (info->si_signo == SIGTSTP) {
		kill(-job->command, SIGTSTP);
		suspend_job(job, getpid());
	} else {
		kill(was_for_group ? -job->command : job->command, info->si_signo);
	}
}

static int wait_at_terminal(struct sn_lab_job *job, pid_t init)
{
	/* Each message raises SIGCHLD, as the stop of a child would. Some may have come already. */
	fcntl(job->socket_fd, F_SETOWN, getpid());
	fcntl(job->socket_fd, F_SETSIG, SIGCHLD);
	fcntl(job->socket_fd, F_SETFL, O_ASYNC);
	raise(SIGCHLD);
	mask_stop_key(SIG_BLOCK);
	return sn_cli_wait_and_handle_signals(init, handle_signal, job);
}

/* The group that has the terminal may have ended with the lab. */
static void take_terminal_back(const struct sn_lab_job *job)
{
	pid_t group = tcgetpgrp(job->terminal_fd);

	if (job->has_had_terminal && group > 0 && kill(-group, 0))
		give_terminal(job, getpgrp());
}

int sn_lab_job_wait(struct sn_lab_job *job, pid_t init)
{
	int status =
		job->command && job->terminal_fd >= 0
			? wait_at_terminal(job, init)
			: sn_cli_wait_and_forward_signals(init, job->command ? job->command : init);

	for (int sent; recv(job->socket_fd, &sent, sizeof(sent), MSG_DONTWAIT) == sizeof(sent);)
		if (!WIFSTOPPED(sent))
			status = sent;
	take_terminal_back(job);
	return status;
}
