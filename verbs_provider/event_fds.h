/*
 * The descriptors from which libibverbs reads events. A forked child shares them with its parent,
 * so its read() would take the parent's events or block forever. In a child, each one is therefore
 * replaced by a descriptor on which read() fails at once.
 */
#ifndef VERBS_PROVIDER_EVENT_FDS_H
#define VERBS_PROVIDER_EVENT_FDS_H

#include <stdbool.h>

/*
 * Have the socket @fd replaced in every forked child, as long as that number refers to this socket.
 */
void sn_event_fds_add(int fd);

/* Return whether @fd is such a socket. This keeps errno, and is safe in a signal handler. */
bool sn_is_event_fd(int fd);

#endif
