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

/* clone() itself. TSan takes the other name for a fork, and resets the memory that is shared. */
int __clone(int (*run)(void *arg), void *stack, int flags, void *arg, ...);

enum {
	STACK_BYTES = 256 << 10
};

struct launch {
	char *argv[3];
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	int err;
};

static void launch_daemon(struct launch *launch)
{
	char *no_environment[] = { NULL };
	pid_t pid;

	launch->err = posix_spawn(&pid, launch->argv[0], &launch->files, &launch->attributes,
				  launch->argv, no_environment);
}

static long exit_at_once(void)
{
	return syscall(SYS_exit_group, 0);
}

/* To valgrind a go-between is a copy of the program, on whose end it would report. */
static int leave_unseen(void)
{
	return (int)VALGRIND_NON_SIMD_CALL0(exit_at_once);
}

/* Runs in a go-between that shares our memory, while the calling thread is held. */
static int launch_and_leave(void *launch)
{
	launch_daemon(launch);
	return leave_unseen();
}

/* Runs in a go-between that has a copy of our memory, and stays the daemon's parent. */
static int launch_and_stay(void *launch)
{
	launch_daemon(launch);
	closefrom(0);
	if (!chdir("/"))
		syscall(SYS_wait4, -1, NULL, 0, NULL);
	return leave_unseen();
}

/* As in a container's first process, where the daemon would come back to us as a child. */
static bool adopts_orphans(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
}

/* A child that is cloned with no exit signal is hidden from the program's own wait(). */
static int run_go_between(struct launch *launch)
{
	char *stack = malloc(STACK_BYTES);
	bool stays = adopts_orphans();
	sigset_t all, before;

	if (!stack)
		return ENOMEM;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	pid_t pid = stays ? __clone(launch_and_stay, stack + STACK_BYTES, 0, launch)
			  : __clone(launch_and_leave, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK,
				    launch);
	int err = pid < 0 ? errno : 0;

	if (pid > 0 && !stays && waitpid(pid, NULL, __WALL) == pid)
		err = launch->err;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	free(stack);
	return err;
}

int sn_daemon_spawn(const char *path, uint16_t port, int listener_fd)
{
	char port_text[8];
	struct launch launch = { .argv = { (char *)path, port_text } };
	sigset_t all, none;

	if (access(path, X_OK))
		return errno;
	snprintf(port_text, sizeof(port_text), "%u", port);
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&launch.attributes);
	posix_spawnattr_setsigdefault(&launch.attributes, &all);
	posix_spawnattr_setsigmask(&launch.attributes, &none);
	posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
							     POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&launch.files);

	int err =
		posix_spawn_file_actions_adddup2(&launch.files, listener_fd, SN_DAEMON_LISTENER_FD);

	for (int fd = STDIN_FILENO; !err && fd <= STDERR_FILENO; fd++)
		err = posix_spawn_file_actions_addopen(&launch.files, fd, "/dev/null", O_RDWR, 0);
	if (!err)
		err = run_go_between(&launch);
	posix_spawn_file_actions_destroy(&launch.files);
	posix_spawnattr_destroy(&launch.attributes);
	return err;
}
