/* Moving one of softnic's own descriptors away, because the program's dup2() wants its number. */
#ifndef VERBS_PROVIDER_RENUMBER_H
#define VERBS_PROVIDER_RENUMBER_H

/*
 * Give softnic's descriptor @fd another number, and leave a copy of the program's @replacement at
 * @fd, so that nothing else takes that number meanwhile. This pauses every open device, and keeps
 * errno.
 *
 * Returns 0, or EMFILE if no number is free. Returns EBUSY in a signal handler that has interrupted
 * a verb, if nothing claims @fd within a second, or if @fd is the host's shared memory and /proc is
 * not mounted.
 */
int sn_vacate_fd(int fd, int replacement);

#endif
