/* Accessing pinned pages that the program has since protected. mprotect() does not stop DMA. */
#ifndef SOFTNIC_OS_PROTECTED_H
#define SOFTNIC_OS_PROTECTED_H

#include "softnic/util/dma.h"

/*
 * Transfer the @len_bytes of @dma that start at @offset_bytes, and that are now mapped at @addr,
 * without changing the protection there. The caller holds the change lock. Returns false if the
 * system allows no way to access the pages.
 */
bool sn_protected_transfer(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
			   size_t len_bytes);

#endif
