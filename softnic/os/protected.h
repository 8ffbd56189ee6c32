/* Reaching pinned pages that the program has since protected, which does not stop a NIC. */
#ifndef SOFTNIC_OS_PROTECTED_H
#define SOFTNIC_OS_PROTECTED_H

#include "softnic/util/dma.h"

/*
 * Do the @len_bytes of @dma from @offset_bytes on, which are at @addr, without changing the
 * protection there. The caller holds the change lock. Returns false if the system refuses.
 */
bool sn_protected_transfer(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
			   size_t len_bytes);

#endif
