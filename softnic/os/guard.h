/*
 * Memory may be gone when the NIC touches it: an on-demand MR follows its address, a file may be
 * truncated, and a system call in assembly passes every hook. The guard turns a fault in such an
 * access into a failure. Every other SIGSEGV and SIGBUS goes where it would have gone without us.
 */
#ifndef SOFTNIC_OS_GUARD_H
#define SOFTNIC_OS_GUARD_H

#include <signal.h>

#include "softnic/util/dma.h"

/* Once per process; later calls do nothing. */
void sn_guard_install(void);

/*
 * sigaction() for the handler that comes after the guard. Returns false, and does nothing, unless
 * the guard has this signal.
 */
bool sn_guard_chain(int signal_number, const struct sigaction *action, struct sigaction *before);

/*
 * Do the @len_bytes of @dma from @offset_bytes on, which are at @addr. Returns false if that memory
 * faulted.
 */
bool sn_guard_transfer(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
		       size_t len_bytes);

/*
 * Do all of @dma, on memory that may well be unmapped. Unlike sn_guard_transfer(), this survives a
 * fault in a thread that blocks SIGSEGV, where it costs two system calls.
 */
bool sn_guard_transfer_unpinned(const struct sn_dma *dma);

/* The calling thread is changing its signal mask. Safe in a signal handler. */
void sn_guard_forget_mask(void);

#endif
