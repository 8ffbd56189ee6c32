/*
 * The descriptors on which libibverbs writes commands for softnic's devices. Every write() and
 * close() of the program consults this table, even in a signal handler or a forked child. So
 * nothing here takes a lock or reads the heap.
 */
#ifndef VERBS_PROVIDER_COMMAND_FDS_H
#define VERBS_PROVIDER_COMMAND_FDS_H

#include <stdbool.h>

/* Record @fd as the command descriptor of a device that has just been opened. */
void sn_command_fds_add(int fd);

/* Forget the command descriptors from @first to @last, which the program is about to close. */
void sn_command_fds_remove(unsigned int first, unsigned int last);

/* Whether @fd, which may be any number, is a recorded command descriptor. */
bool sn_is_command_fd(int fd);

#endif
