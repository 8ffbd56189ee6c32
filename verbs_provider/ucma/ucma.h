/*
 * The rdma_cm device, as librdmacm knows it from the kernel: a descriptor for each event channel,
 * on which each command is a write(). These are struct sn_provider's operations of the same names.
 */
#ifndef VERBS_PROVIDER_UCMA_UCMA_H
#define VERBS_PROVIDER_UCMA_UCMA_H

#include <stdbool.h>
#include <sys/types.h>

int sn_ucma_open(int kernel_fd);
bool sn_ucma_is_channel(int fd);
bool sn_ucma_write(int fd, const void *bytes, size_t len_bytes, ssize_t *result);
void sn_ucma_close(unsigned int first, unsigned int last);

struct sn_fd_move;

/* Update every channel. The caller holds SN_LOCK_CM_CHANNELS, and the lock of any device. */
void sn_ucma_renumber(struct sn_fd_move *move);

#endif
