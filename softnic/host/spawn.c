/*
 * A process is started by an intermediate child process, so that it is not a child of the program.
 */
#include "softnic/host/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "softnic/host/protocol.h"
#include "softnic/os/valgrind.h"

/*
 * This is clone() under its other name. TSan intercepts clone(), takes it for a fork, and resets
 * its state in the memory that both processes share.
 */
int __clone(int (*run)(void *arg), void *stack, int flags, void *arg, ...);

enum {
	STACK_BYTES = 256 << 10
};

struct launch {
	char *const *argv, *const *variables;
	bool is_awaited;
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	int err;
};

static void launch_program(struct launch *launch)
{
	pid_t pid;

	launch->err = posix_spawn(&pid, launch->argv[0], &launch->files, &launch->attributes,
				  launch->argv, launch->variables);
	if (!launch->err && launch->is_awaited)
		syscall(SYS_wait4, pid, NULL, 0, NULL);
}

static long exit_at_once(void)
{
	return syscall(SYS_exit_group, 0);
}

/* Exit outside valgrind, which would report on the intermediate child as a copy of the program. */
static int exit_unreported(void)
{
	return (int)VALGRIND_NON_SIMD_CALL0(exit_at_once);
}

/*
 * This runs in an intermediate child that shares the program's memory, while the calling thread is
 * suspended.
 */
static int launch_and_exit(void *launch)
{
	launch_program(launch);
	return exit_unreported();
}

/*
 * This runs in an intermediate child that has a copy of the program's memory, and that stays the
 * daemon's parent until the daemon ends.
 */
static int launch_and_wait(void *launch)
{
	launch_program(launch);
	closefrom(0);
	if (!chdir("/"))
		syscall(SYS_wait4, -1, NULL, 0, NULL);
	return exit_unreported();
}

/*
 * Return whether the daemon would become this process's child once its parent has exited, as it
 * would in a container's first process.
 */
static bool is_reaper(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
}

/* A child that is cloned with no exit signal is hidden from the program's own wait(). */
static int run_intermediate_child(struct launch *launch)
{
	char *stack = malloc(STACK_BYTES);
	bool stays = !launch->is_awaited && is_reaper();
	sigset_t all, before;

	if (!stack)
		return ENOMEM;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	pid_t pid = stays ? __clone(launch_and_wait, stack + STACK_BYTES, 0, launch)
			  : __clone(launch_and_exit, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK,
				    launch);
	int err = pid < 0 ? errno : 0;

	if (pid > 0 && !stays && waitpid(pid, NULL, __WALL) == pid)
		err = launch->err;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	free(stack);
	return err;
}

/* Start the program in a session of its own, with @fd as its descriptor @target_fd. */
static int spawn_with_fd(struct launch *launch, int fd, int target_fd)
{
	sigset_t all, none;

	if (access(launch->argv[0], X_OK))
		return errno;
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&launch->attributes);
	posix_spawnattr_setsigdefault(&launch->attributes, &all);
	posix_spawnattr_setsigmask(&launch->attributes, &none);
	posix_spawnattr_setflags(&launch->attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
							      POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&launch->files);

	int err = posix_spawn_file_actions_adddup2(&launch->files, fd, target_fd);

	for (int stdio_fd = STDIN_FILENO; !err && stdio_fd <= STDERR_FILENO; stdio_fd++)
		if (stdio_fd != target_fd)
			err = posix_spawn_file_actions_addopen(&launch->files, stdio_fd,
							       "/dev/null", O_RDWR, 0);
	/* The daemon closes the other descriptors itself. */
	if (!err && launch->is_awaited)
		err = posix_spawn_file_actions_addclosefrom_np(&launch->files, STDERR_FILENO + 1);
	if (!err)
		err = run_intermediate_child(launch);
	posix_spawn_file_actions_destroy(&launch->files);
	posix_spawnattr_destroy(&launch->attributes);
	return err;
}

int sn_daemon_spawn(const char *path, uint16_t port, int listener_fd)
{
	char port_text[8];
	char *argv[] = { (char *)path, port_text, NULL }, *no_variables[] = { NULL };

	snprintf(port_text, sizeof(port_text), "%u", port);
	return spawn_with_fd(&(struct launch){ .argv = argv, .variables = no_variables },
			     listener_fd, SN_DAEMON_LISTENER_FD);
}

int sn_run_hidden(char *const argv[], char *const variables[], int output_fd)
{
	struct launch launch = { .argv = argv, .variables = variables, .is_awaited = true };

	return spawn_with_fd(&launch, output_fd, STDOUT_FILENO);
}
