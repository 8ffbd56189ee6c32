#include "tests/harness/verbs/process.h"

#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/explanations.h"

void abort_on_failure(void)
{
	setenv("CMOCKA_TEST_ABORT", "1", true);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
}

pid_t child_start(void (*body)(void *arg), void *arg)
{
	static const int caught_by_cmocka[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };

	fflush(NULL);

	pid_t pid = fork();

	require(pid >= 0, "fork: %s", strerror(errno));
	if (pid)
		return pid;
	abort_on_failure();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(WATCHDOG_SECONDS / 2);
	for_each_row(number, caught_by_cmocka)
		signal(*number, SIG_DFL);
	capture_stderr();
	body(arg);
	expect_silence();
	exit(0);
}

pid_t child_vfork(int (*body)(void *arg), void *arg)
{
	static _Alignas(16) char stack[64 * KIB];

	return clone(body, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, arg);
}

int child_wait(pid_t pid)
{
	int status = 0;

	assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
	return status;
}

void child_run(void (*body)(void *arg), const void *arg)
{
	assert_int_equal(child_wait(child_start(body, (void *)arg)), 0);
}

void *map_shared(size_t len_bytes)
{
	return map_pages(NULL, len_bytes, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static unsigned int count_paths(const char *pattern)
{
	glob_t found;

	require(!glob(pattern, 0, NULL, &found), "nothing matches %s", pattern);

	unsigned int count = found.gl_pathc;

	globfree(&found);
	return count;
}

unsigned int count_descriptors(void)
{
	return count_paths("/proc/self/fd/*");
}

unsigned int count_threads(void)
{
	return count_paths("/proc/self/task/*");
}

uint64_t background_switches(void)
{
	struct rusage all, own;

	/* In this order, a switch between the two calls cannot make the difference negative. */
	getrusage(RUSAGE_THREAD, &own);
	getrusage(RUSAGE_SELF, &all);
	return all.ru_nvcsw + all.ru_nivcsw - own.ru_nvcsw - own.ru_nivcsw;
}
