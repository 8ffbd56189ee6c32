/* The state of a device's port, which a program may ask for without opening the device. */
#ifndef SOFTNIC_DEVICE_PORT_QUERY_H
#define SOFTNIC_DEVICE_PORT_QUERY_H

#include "softnic/device/device.h"

/*
 * Whether the port of the device of @config is down, because its interface has no carrier or by an
 * injected fault. The device need not be open. This needs no lock, and keeps errno.
 */
bool sn_device_is_port_down(const struct sn_device_config *config);

/*
 * Return the GID @index of the device of @config, which is all zeros if it is not in use. The
 * device need not be open. This needs no lock, and keeps errno.
 */
struct sn_gid sn_device_gid(const struct sn_device_config *config, unsigned int index);

#endif
