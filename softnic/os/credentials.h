/* Which user the process is, and how it is confined, as /proc shows them. */
#ifndef SOFTNIC_OS_CREDENTIALS_H
#define SOFTNIC_OS_CREDENTIALS_H

#include <stdint.h>
#include <sys/types.h>

/*
 * Return the ID that @uid has outside the caller's user namespace, or @uid if it has no mapping.
 * Under `unshare -r` every user is 0 inside, so only the outer ID tells users apart.
 */
uint32_t sn_outer_uid(uid_t uid);

/* Return how many seccomp filters the calling thread runs under, or 0 if /proc does not tell. */
uint32_t sn_count_seccomp_filters(void);

#endif
