/* The test's own process: its children, descriptors and threads. */
#ifndef TESTS_HARNESS_VERBS_PROCESS_H
#define TESTS_HARNESS_VERBS_PROCESS_H

#include <sys/types.h>

#include "tests/harness/verbs/wait.h"

/*
 * Run @body in a forked child that has default signal handlers and its own capture of standard
 * error. A failed assertion aborts the child, and so does a line that it leaves unclaimed.
 */
pid_t child_start(void (*body)(void *arg), void *arg);

/* Run @body as a child of vfork() would, in our memory. What it returns is the exit status. */
pid_t child_vfork(int (*body)(void *arg), void *arg);

/* Wait for the child to end or stop, and return its wait status. */
int child_wait(pid_t pid);

/* Run @body as child_start() does, and fail unless the child ends with status 0. */
void child_run(void (*body)(void *arg), const void *arg);

/* Zeroed memory that a child shares. Free it with munmap(). */
void *map_shared(size_t len_bytes);

/* cmocka can leave a test only from its main thread. From now on, a failure aborts instead. */
void abort_on_failure(void);

unsigned int count_descriptors(void);
unsigned int count_threads(void);

/* How often the threads other than the main one have left a core, for any reason. */
uint64_t background_switches(void);

#endif
