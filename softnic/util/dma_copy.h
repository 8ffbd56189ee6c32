/*
 * Copies to and from memory that another thread uses at the same time. A NIC moves cache lines, so
 * it never splits an aligned word of 2, 4 or 8 bytes. memcpy() promises neither that nor an order.
 */
#ifndef SOFTNIC_UTIL_DMA_COPY_H
#define SOFTNIC_UTIL_DMA_COPY_H

#include "softnic/util/util.h"

/*
 * Copy @len_bytes upwards, and read each aligned word of @from once and whole. @to may have any
 * alignment, and no other thread may use it. No byte outside either range is touched.
 */
void sn_dma_copy_from(void *to, const void *from, size_t len_bytes);

/*
 * Copy @len_bytes upwards, and store each aligned word of @to once and whole. A thread that sees a
 * byte also sees all those below it. @from may have any alignment, and must not change meanwhile.
 */
void sn_dma_copy_to(void *to, const void *from, size_t len_bytes);

#endif
