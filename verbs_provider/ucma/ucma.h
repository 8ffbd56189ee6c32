/*
 * The kernel's rdma_cm device (ucma), as librdmacm uses it: each event channel is a descriptor, and
 * each command is a write() on it. The preload reaches these functions through struct sn_provider.
 */
#ifndef VERBS_PROVIDER_UCMA_UCMA_H
#define VERBS_PROVIDER_UCMA_UCMA_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Make an event channel, and return its descriptor. @kernel_fd is the kernel's own rdma_cm device,
 * or -1, and belongs to the channel from now on. This opens no softnic device yet. On failure it
 * closes @kernel_fd, and returns -1 with errno set.
 */
int sn_ucma_open(int kernel_fd);

/* Whether @fd, which may be any number, is an event channel. This keeps errno. */
bool sn_ucma_is_channel(int fd);

/*
 * If @fd is an event channel, run the command in @bytes, set *@result and errno as write() does,
 * and return true. A command that reads an event may block. Returns false for any other descriptor.
 */
bool sn_ucma_write(int fd, const void *bytes, size_t len_bytes, ssize_t *result);

/*
 * End the channels among the descriptors @first to @last, which the program is about to close.
 * Their ids are destroyed, unless the channel was inherited through fork().
 */
void sn_ucma_close(unsigned int first, unsigned int last);

struct sn_fd_move;

/*
 * Apply @move to the private descriptors of every channel. The caller holds SN_LOCK_CM_CHANNELS and
 * the locks of all open devices.
 */
void sn_ucma_renumber(struct sn_fd_move *move);

#endif
