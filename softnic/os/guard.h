/*
 * The fault guard, which is a handler for SIGSEGV and SIGBUS. Memory may be gone when a NIC
 * accesses it: an on-demand MR follows its address, a file may be truncated, and a system call in
 * assembly bypasses every hook. The guard turns a fault in such an access into an error return. It
 * passes every other SIGSEGV and SIGBUS to the program's handler or to the default action.
 *
 * The access in progress is recorded for each thread, so several NICs may use the guard at once.
 */
#ifndef SOFTNIC_OS_GUARD_H
#define SOFTNIC_OS_GUARD_H

#include <signal.h>

#include "softnic/util/dma.h"

/* Install the guard in front of the program's handlers. Only the first call has any effect. */
void sn_guard_install(void);

/*
 * Do what sigaction() does, but for the program's handler behind the guard. Returns false, and does
 * nothing, unless the guard is installed for @signal_number.
 */
bool sn_guard_chain(int signal_number, const struct sigaction *action, struct sigaction *before);

/*
 * Transfer the @len_bytes of @dma that start at @offset_bytes, and that are now mapped at @addr.
 * Returns false if that memory faulted. A fault ends the process if the thread blocks the signal.
 */
bool sn_guard_transfer(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
		       size_t len_bytes);

/*
 * Transfer all of @dma, whose memory may be unmapped. Returns false if it faulted. This survives a
 * fault even in a thread that blocks SIGSEGV, where it costs two system calls.
 */
bool sn_guard_transfer_unpinned(const struct sn_dma *dma);

/*
 * Discard what the guard knows of the calling thread's signal mask, because the thread is changing
 * that mask. It is safe in a signal handler.
 */
void sn_guard_forget_mask(void);

#endif
