/* Making way for a dup2() onto one of the NIC's own descriptors. */
#ifndef VERBS_PROVIDER_RENUMBER_H
#define VERBS_PROVIDER_RENUMBER_H

/*
 * Give the kept descriptor @fd another number, and leave a copy of the program's @replacement at
 * @fd, so that nothing else takes that number meanwhile. errno is left alone.
 *
 * Returns 0, or EMFILE if no number is free. Returns EBUSY in a signal handler that has interrupted
 * a verb, and for the board's descriptor if /proc is not mounted.
 */
int sn_vacate_fd(int fd, int replacement);

#endif
