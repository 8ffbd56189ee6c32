/* The verbs devices that the provider can use, and their attributes. */
#ifndef FABRIC_PROV_COMMON_DEVICE_H
#define FABRIC_PROV_COMMON_DEVICE_H

#include <infiniband/verbs.h>

#include "config.h"
#include "fabric_prov/common/base.h"

#if SN_HAS_LIBEFA
#include <infiniband/efadv.h>
#endif

struct sf_device {
	char name[IBV_SYSFS_NAME_MAX];
	uint8_t port, gid_index;
	union ibv_gid gid;
	struct ibv_device_attr attr;
	struct ibv_port_attr port_attr;
	bool has_odp_read; /* RDMA read over RC works with on-demand paging. */
	bool has_srd;
#if SN_HAS_LIBEFA
	struct efadv_device_attr efa; /* This is valid only if has_srd is set. */
#endif
};

/*
 * Return the array of usable devices, and store its length, which may be 0, in @count.
 *
 * Each call probes the devices until one call has found any. From then on the array does not change
 * for the life of the process. Any thread may call this function.
 */
const struct sf_device *sf_devices(size_t *count);

/* Open a verbs context on @device, which the caller must close. Returns NULL on failure. */
struct ibv_context *sf_device_open(const struct sf_device *device);

/* Return the active MTU of the port that the provider uses on @device. */
static inline size_t sf_device_mtu_bytes(const struct sf_device *device)
{
	return (size_t)128 << device->port_attr.active_mtu;
}

#endif
