/* One access to the program's memory, as the core asks for it and as softnic/os/ carries it out. */
#ifndef SOFTNIC_UTIL_DMA_H
#define SOFTNIC_UTIL_DMA_H

#include "softnic/util/util.h"

/* The pages of one MR, wherever they are now. */
struct sn_pin;

struct sn_dma {
	uintptr_t addr; /* where the bytes were when they were registered */
	size_t len_bytes;
	bool writes;
	/*
	 * Called for each part of the range, upwards. The @len_bytes at @bytes are those from
	 * @offset_bytes on. Parts end only at cache line boundaries, and there is usually one.
	 */
	void (*transfer)(const struct sn_dma *dma, void *bytes, size_t offset_bytes,
			 size_t len_bytes);
	/* Set to the name of the call that took any of these pages from their address. */
	const char *unmapped_by;
};

enum sn_dma_result {
	SN_DMA_DONE,
	SN_DMA_FAULTED,	      /* the pages went by a way that could not be seen in time */
	SN_DMA_NOT_PRESERVED, /* they were unmapped, and the system had no means to keep them */
	SN_DMA_PROTECTED, /* the program protected them, and the system allows no way past that */
	SN_DMA_BUSY,	  /* the call that is changing their mapping does not return */
};

#endif
