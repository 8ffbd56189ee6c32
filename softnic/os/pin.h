/*
 * Page pinning, emulated in user space. A pin keeps reaching the pages that it was created for,
 * whatever the program does to their address, as long as hooks.h sees the call.
 *
 * Each pin belongs to one MR, and the lock of that MR's device protects it. Several pins may cover
 * the same pages, and different threads may use different pins at the same time.
 */
#ifndef SOFTNIC_OS_PIN_H
#define SOFTNIC_OS_PIN_H

#include "softnic/util/dma.h"

/*
 * Fault in the pages of the @len_bytes at @addr. Returns false where registration fails on
 * hardware: if a page is not mapped, is not readable, or with @for_writing is not writable.
 */
bool sn_pages_populate(uintptr_t addr, size_t len_bytes, bool for_writing);

/* Pin the pages of the @len_bytes at @addr, which are mapped. Returns NULL for lack of memory. */
struct sn_pin *sn_pin_create(uintptr_t addr, size_t len_bytes);

/*
 * Free @pin, and the preserved pages that no other pin uses. A forked child may free a pin that it
 * has inherited.
 */
void sn_pin_destroy(struct sn_pin *pin);

/*
 * Carry out @dma, which lies within @pin. With a NULL @pin, it accesses whatever is mapped at the
 * address now. Only one thread at a time may access or destroy a pin. Returns SN_DMA_DONE or the
 * cause of the failure. After a failure, a leading part of the bytes may have been transferred.
 */
enum sn_dma_result sn_pin_access(struct sn_pin *pin, struct sn_dma *dma);

#endif
