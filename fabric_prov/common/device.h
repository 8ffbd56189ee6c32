/* The ports of the verbs devices that the provider can use, and their attributes. */
#ifndef FABRIC_PROV_COMMON_DEVICE_H
#define FABRIC_PROV_COMMON_DEVICE_H

#include <netinet/in.h>

#include "fabric_prov/common/efa.h"

#define SF_NETWORK_NAME_BYTES 64

/* Where a port is in the IP network. An IPv4 address is held in its IPv4-mapped form. */
struct sf_network {
	char name[SF_NETWORK_NAME_BYTES]; /* This is the name of its libfabric fabric. */
	struct in6_addr ip;		  /* Peers reach the host by this address. */
	unsigned prefix_bits;		  /* It counts from the start of ip. */
	unsigned ifindex;		  /* It is 0 unless ip is the port's own GID. */
};

/* One port of a device, which libfabric calls a domain. */
struct sf_device {
	char name[IBV_SYSFS_NAME_MAX + sizeof(":255")];
	char verbs_name[IBV_SYSFS_NAME_MAX], sysfs_path[IBV_SYSFS_PATH_MAX];
	uint8_t port, gid_index;
	uint16_t pkey_index;
	union ibv_gid gid;
	struct ibv_device_attr attr;
	struct ibv_port_attr port_attr;
	struct sf_network network;
	bool has_odp_read; /* RDMA read over RC works with on-demand paging. */
	bool has_srd;
	struct sf_efa_attr efa; /* This is valid only if has_srd is set. */
};

/*
 * Store in @devices an array of the usable ports, which the caller must free. Returns its length,
 * which may be 0, or -FI_ENOMEM.
 *
 * The devices are probed if @rescans is set, or if no earlier call has found any. Any thread may
 * call this function.
 */
int sf_devices(bool rescans, struct sf_device **devices);

/* Copy to @device the port called @name, or the first if @name is NULL. Returns false if none is.
 */
bool sf_device_find(const char *name, struct sf_device *device);

/* Open a verbs context on @device, which the caller must close. Returns NULL on failure. */
struct ibv_context *sf_device_open(const struct sf_device *device);

/* Return the active MTU of @device. */
static inline size_t sf_device_mtu_bytes(const struct sf_device *device)
{
	return (size_t)128 << device->port_attr.active_mtu;
}

/* Return whether @device is a port of native InfiniBand. */
static inline bool sf_device_is_infiniband(const struct sf_device *device)
{
	return device->port_attr.link_layer == IBV_LINK_LAYER_INFINIBAND;
}

#endif
