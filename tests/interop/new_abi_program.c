/* Check that listing the devices, which may start the self-test, leaves no trace in the program. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t has_had_sigchld;

static void on_sigchld(int number)
{
	has_had_sigchld = number;
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 64; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int devices = 0;
	sigset_t blocked;

	signal(SIGCHLD, strcmp(mode, "ignores-children") != 0 ? on_sigchld : SIG_IGN);
	if (!strcmp(mode, "subreaper"))
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!strcmp(mode, "changes-folder") && chdir("/"))
		err(5, "chdir");
	for (int fd = 0; !strcmp(mode, "no-stdio") && fd <= STDERR_FILENO; fd++)
		close(fd);

	int descriptors = count_descriptors();

	ibv_get_device_list(&devices);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	if (!devices)
		errx(1, "there is no device");
	if (has_had_sigchld || waitpid(-1, NULL, WNOHANG | __WALL) >= 0 || errno != ECHILD)
		errx(2, "the program has had a child");
	if (sigismember(&blocked, SIGTERM))
		errx(3, "signals are still blocked");
	if (count_descriptors() != descriptors)
		errx(4, "the descriptors have changed");
	return 0;
}
