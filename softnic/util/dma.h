/* One access to the program's memory. The core requests it, and softnic/os/ carries it out. */
#ifndef SOFTNIC_UTIL_DMA_H
#define SOFTNIC_UTIL_DMA_H

#include "softnic/util/util.h"

/* The pages of one MR, wherever they are mapped now. softnic/os/extents.h defines it. */
struct sn_pin;

struct sn_dma {
	uintptr_t addr; /* the address that the bytes had when they were registered */
	size_t len_bytes;
	bool writes;
	/*
	 * Copies one part of the range. The @len_bytes at @bytes are the part that starts at
	 * @offset_bytes. Parts come in ascending order and are split only at cache line boundaries.
	 * There is usually just one.
	 */
	void (*transfer)(const struct sn_dma *dma, void *bytes, size_t offset_bytes,
			 size_t len_bytes);
	/*
	 * If a call such as munmap() has unmapped any of the pages, the access stores its name
	 * here.
	 */
	const char *unmapped_by;
};

enum sn_dma_result {
	SN_DMA_DONE,
	SN_DMA_FAULTED,	      /* the pages were removed in a way that no hook saw in time */
	SN_DMA_NOT_PRESERVED, /* they were unmapped, and could not be preserved */
	SN_DMA_PROTECTED,     /* they were protected, and the system allows no bypass */
	SN_DMA_BUSY,	      /* the call that is changing their mapping has not returned */
};

#endif
