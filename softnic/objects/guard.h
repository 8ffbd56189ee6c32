/*
 * Hardware pins registered pages and we cannot, so a region may be unmapped under us. The guard
 * turns a fault in one such access into a failure. Every other SIGSEGV and SIGBUS goes where it
 * would have gone without us.
 */
#ifndef SOFTNIC_OBJECTS_GUARD_H
#define SOFTNIC_OBJECTS_GUARD_H

#include <signal.h>

#include "softnic/util/util.h"

/* Once per process; later calls do nothing. */
void sn_guard_install(void);

/*
 * sigaction() for the handler that comes after the guard. Returns false, and does nothing, unless
 * the guard has this signal.
 */
bool sn_guard_chain(int signal_number, const struct sigaction *action, struct sigaction *before);

/* Call @touch. Returns false if it faulted within the @len_bytes at @addr. */
bool sn_guard_run(void *addr, size_t len_bytes, void (*touch)(void *addr, const void *arg),
		  const void *arg);

#endif
