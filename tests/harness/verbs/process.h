/* The test's own process: its children, descriptors and threads. */
#ifndef TESTS_HARNESS_VERBS_PROCESS_H
#define TESTS_HARNESS_VERBS_PROCESS_H

#include <sys/types.h>

#include "tests/harness/test.h"
#include "tests/harness/verbs/deadline.h"

enum {
	/* If a call blocks for good, SIGALRM ends the program after this time. */
	WATCHDOG_SECONDS = 60
};

/*
 * Run @body in a forked child, and return its PID. The child has default signal handlers and its
 * own capture of standard error, and it dies with its parent or after half of WATCHDOG_SECONDS. A
 * failed assertion aborts the child, and so does a line that it leaves unclaimed.
 */
pid_t child_start(void (*body)(void *arg), void *arg);

/*
 * Run @body as a child of vfork() would run, in this process's memory. What @body returns is the
 * child's exit status. Returns the child's PID, or -1 on failure.
 */
pid_t child_vfork(int (*body)(void *arg), void *arg);

/* Wait for the child @pid to end or stop, and return its wait status. */
int child_wait(pid_t pid);

/* Run @body in a child of child_start(), and fail unless the child exits with status 0. */
void child_run(void (*body)(void *arg), const void *arg);

/* Return @len_bytes of zeroed memory that later children share. Free it with munmap(). */
void *map_shared(size_t len_bytes);

/*
 * Make every later failure abort the process. A test with threads needs this, because cmocka can
 * leave a test only from its main thread.
 */
void abort_on_failure(void);

/* Return the number of this process's open descriptors, including the one that lists them. */
unsigned int count_descriptors(void);

/* Return the number of this process's threads. */
unsigned int count_threads(void);

/* Return how often threads other than the caller have left a core, for any reason. */
uint64_t background_switches(void);

#endif
