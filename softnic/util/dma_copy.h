/*
 * Copies to and from memory that another thread uses at the same time. A NIC's DMA moves whole
 * cache lines, so it never tears an aligned word of 2, 4 or 8 bytes, and it stores in order.
 * memcpy() promises neither.
 */
#ifndef SOFTNIC_UTIL_DMA_COPY_H
#define SOFTNIC_UTIL_DMA_COPY_H

#include "softnic/util/util.h"

/*
 * Copy @len_bytes out of the program's memory at @from, in ascending order. Each aligned word of
 * @from is read once, and in one piece. @to may have any alignment, and no other thread may use it.
 * No byte outside the two ranges is touched.
 */
void sn_dma_copy_from(void *to, const void *from, size_t len_bytes);

/*
 * Copy @len_bytes into the program's memory at @to, in ascending order. Each aligned word of @to is
 * stored once, and in one piece. A thread that sees a byte also sees all the bytes below it. @from
 * may have any alignment, and must not change during the call.
 */
void sn_dma_copy_to(void *to, const void *from, size_t len_bytes);

#endif
