/*
 * The descriptors on which libibverbs writes commands for our device. Every write() and close() of
 * the program asks, in a signal handler or a forked child too, so nothing here takes a lock or
 * reads the heap.
 */
#ifndef VERBS_PROVIDER_COMMAND_FDS_H
#define VERBS_PROVIDER_COMMAND_FDS_H

#include <stdbool.h>

/* Record @fd as the command descriptor of a device that has just been opened. */
void sn_command_fds_add(int fd);

/* Forget those from @first to @last, which the program is about to close. */
void sn_command_fds_remove(unsigned int first, unsigned int last);

/* Whether @fd, which may be any number, has been recorded and not forgotten. */
bool sn_is_command_fd(int fd);

#endif
