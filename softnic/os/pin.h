/*
 * Pinning, as far as a process can do it for itself. A pin goes on reaching the pages that it was
 * made for, whatever the program does to their address, as long as hooks.h sees the call.
 */
#ifndef SOFTNIC_OS_PIN_H
#define SOFTNIC_OS_PIN_H

#include "softnic/util/dma.h"

/*
 * Fault in the pages of the @len_bytes at @addr. Returns false where hardware's registration fails:
 * if any is not mapped, not readable, or with @for_writing not writable.
 */
bool sn_pages_populate(uintptr_t addr, size_t len_bytes, bool for_writing);

/* Pin the pages of the @len_bytes at @addr, which are mapped. Returns NULL for lack of memory. */
struct sn_pin *sn_pin_create(uintptr_t addr, size_t len_bytes);

/* Free @pin, and the pages that only it has kept. A forked child may free a pin of its parent's. */
void sn_pin_destroy(struct sn_pin *pin);

/*
 * Carry out @dma, which lies within @pin. With a NULL @pin it reaches whatever is mapped there now.
 * After a failure, the bytes below some point have been transferred. Only one thread at a time may
 * access or destroy a pin.
 */
enum sn_dma_result sn_pin_access(struct sn_pin *pin, struct sn_dma *dma);

#endif
