/* Opening a device through public libibverbs. A process may hold any number of devices. */
#ifndef TESTS_HARNESS_VERBS_DEVICE_H
#define TESTS_HARNESS_VERBS_DEVICE_H

#include <infiniband/verbs.h>

enum {
	DEVICE_PORT = 1
};

/*
 * Open the device called @name, or the first device if @name is NULL. Fails if there is no such
 * device or it does not open. The caller closes it with ibv_close_device().
 */
struct ibv_context *open_device(const char *name);

#endif
