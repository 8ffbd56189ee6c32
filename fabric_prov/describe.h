/* What each type of endpoint supports on a port. */
#ifndef FABRIC_PROV_DESCRIBE_H
#define FABRIC_PROV_DESCRIBE_H

#include "fabric_prov/common/device.h"

/*
 * Return a new entry with all capabilities and maxima of @type on @device, and with no addresses.
 * Returns NULL without memory.
 */
struct fi_info *sf_describe(const struct sf_device *device, enum fi_ep_type type);

#endif
