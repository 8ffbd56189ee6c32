/* The core's interface to memory, implemented with softnic/os/. */
#ifndef SOFTNIC_DEVICE_MEMORY_OPS_H
#define SOFTNIC_DEVICE_MEMORY_OPS_H

#include "softnic/core/nic.h"

/* The operations for a NIC whose registered memory is this process's own. */
extern const struct sn_memory_ops sn_process_memory;

#endif
