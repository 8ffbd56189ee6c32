/*
 * softnic lab. This process stays outside the lab, passes signals to the command, and ends as the
 * command does. Its child is the first process of the lab's PID namespace: it builds the lab,
 * starts the command and reaps orphans. When that child ends, the kernel kills every process of the
 * lab.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/job.h"
#include "cli/lab/layout.h"
#include "cli/lab/namespaces.h"
#include "cli/lab/privilege.h"
#include "cli/lab/setup.h"
#include "cli/lab/shell.h"
#include "cli/lab/variables.h"
#include "cli/middleware.h"
#include "cli/supervisor.h"

enum {
	DEFAULT_HOSTS = 2
};

static unsigned int read_host_count(const char *option)
{
	const char *value = option ? option : getenv("SOFTNIC_HOSTS");
	char *end;

	if (!option && (!value || !value[0]))
		return DEFAULT_HOSTS;

	long count = strtol(value, &end, 10);

	if (*end || count < 1 || count > SN_LAB_MAX_HOSTS)
		sn_cli_die("%s is '%.100s'; it must be a number from 1 to %d",
			   option ? "--hosts" : "SOFTNIC_HOSTS", value, SN_LAB_MAX_HOSTS);
	return count;
}

static struct sn_lab read_lab_options(const struct sn_cli_arguments *arguments)
{
	if (arguments->has_netdev_option)
		sn_cli_die(
			"softnic lab does not take --netdev, because its hosts have interfaces of "
			"their own; --devices N gives each host N of them");
	unsetenv("SOFTNIC_NETDEV");
	return (struct sn_lab){ .host_count = read_host_count(arguments->hosts),
				.device_count = sn_settings_device_count(sn_cli_load_settings()) };
}

struct launch {
	struct sn_lab lab;
	struct sn_cli_arguments arguments;
	struct sn_cli_signals signals;
	struct sn_lab_job job;
};

static _Noreturn void start_command(const struct launch *launch)
{
	const struct sn_settings *settings = sn_cli_load_settings();
	char **command = launch->arguments.operands;
	char *shell[] = { (char *)sn_lab_find_shell(), NULL };

	sn_lab_enter_host(1);
	sn_cli_begin_run(settings);
	sn_lab_job_enter(&launch->job);
	/* This message carries the PID out of the lab. */
	send(launch->job.socket_fd, "", 1, MSG_NOSIGNAL);
	sn_cli_restore_signals(&launch->signals);
	if (command[0])
		sn_cli_warn_of_linking(command[0], settings);
	sn_cli_supervise(settings, "/run");
	sn_lab_save_variables();
	sn_cli_yield_to_mpirun_flags(command);
	exit(sn_cli_exec(command[0] ? command : shell));
}

static _Noreturn void run_init(const struct launch *launch)
{
	int status = 0, options = __WALL | (launch->job.terminal_fd >= 0 ? WUNTRACED : 0);

	sn_lab_set_up(&launch->lab, launch->arguments.has_pcap_option);

	pid_t command = sn_cli_fork("the command");

	if (!command)
		start_command(launch);
	/* The first process of a PID namespace cannot stop or end by a signal, as the command may.
	 */
	do {
		while (waitpid(-1, &status, options) != command)
			;
		send(launch->job.socket_fd, &status, sizeof(status), MSG_NOSIGNAL);
	} while (WIFSTOPPED(status));
	_exit(0);
}

/* Wait until the command starts, and return its PID. Returns 0 if the lab fails before that. */
static pid_t receive_command_pid(int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct ucred))];
	} control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct ucred sender = { 0 };

	if (recvmsg(fd, &message, MSG_PEEK | MSG_TRUNC) == 1 && recvmsg(fd, &message, 0) >= 0)
		memcpy(&sender, CMSG_DATA(&control.header), sizeof(sender));
	return sender.pid;
}

int sn_cli_lab(int argc, char **argv)
{
	struct launch launch = { .arguments = sn_cli_parse_options(argc, argv) };

	launch.lab = read_lab_options(&launch.arguments);
	launch.job = sn_lab_job_prepare();
	launch.signals = sn_cli_block_signals();

	pid_t init = sn_lab_fork_init(&launch.job.socket_fd);

	if (!init)
		run_init(&launch);
	launch.job.command = receive_command_pid(launch.job.socket_fd);
	sn_cli_exit_with(sn_lab_job_wait(&launch.job, init));
}
