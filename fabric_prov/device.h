/* The verbs devices that the provider can use, and what each says of itself. */
#ifndef FABRIC_PROV_DEVICE_H
#define FABRIC_PROV_DEVICE_H

#include <infiniband/efadv.h>

#include "fabric_prov/base.h"

struct sf_device {
	char name[IBV_SYSFS_NAME_MAX];
	uint8_t port, gid_index;
	union ibv_gid gid;
	struct ibv_device_attr attr;
	struct ibv_port_attr port_attr;
	bool reads_on_demand; /* RC reads work on memory with on-demand paging */
	bool has_srd;
	struct efadv_device_attr efa; /* if so */
};

/* Probes until it has found a device. The list then stays as it is for the process's life. */
const struct sf_device *sf_devices(size_t *count);

struct ibv_context *sf_device_open(const struct sf_device *device);

static inline size_t sf_device_mtu_bytes(const struct sf_device *device)
{
	return (size_t)128 << device->port_attr.active_mtu;
}

#endif
