/*
 * The descriptors from which libibverbs reads events. A forked child shares them with its parent,
 * so its read() would take the parent's events, or block for good. In a child, each is therefore
 * replaced by one on which read() fails at once.
 */
#ifndef VERBS_PROVIDER_EVENT_FDS_H
#define VERBS_PROVIDER_EVENT_FDS_H

/* Have the socket @fd replaced in every child, for as long as that number names this socket. */
void sn_event_fds_add(int fd);

#endif
