/* What the program's threads are doing, as /proc shows it. */
#ifndef SOFTNIC_OS_THREADS_H
#define SOFTNIC_OS_THREADS_H

#include <stdbool.h>

/*
 * Return how many threads still run after the process's main thread has ended. Returns -1 if the
 * main thread still runs, or if /proc does not tell.
 */
int sn_count_threads_after_main(void);

/*
 * Return whether a thread of this process is blocked in read() on @fd. Returns false if /proc does
 * not tell.
 */
bool sn_is_being_read(int fd);

#endif
