/* Finding the usable verbs devices, and choosing a port and a GID on each. */
#include "fabric_prov/common/device.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>

#define MAX_DEVICES 32

/*
 * Return the index of the GID to use. RoCEv2 with IPv4 is preferred, because the first GIDs of a
 * RoCE port are often link-local or of version 1, and neither kind is routable.
 */
static int choose_gid(struct ibv_context *context, const struct sf_device *device)
{
	struct ibv_gid_entry entry;

	if (sf_settings.gid_index >= 0)
		return sf_settings.gid_index;
	for (int i = 0; i < MIN(device->port_attr.gid_tbl_len, UINT8_MAX); i++) {
		int error = ibv_query_gid_ex(context, device->port, i, &entry, 0);

		if (error != ENODATA && !sf_warn_if(error, "read a GID, and so will not use it") &&
		    entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
		    IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&entry.gid))
			return i;
	}
	return 0;
}

static bool query_gid(struct ibv_context *context, struct sf_device *device)
{
	int index = choose_gid(context, device);

	if (index >= MIN(device->port_attr.gid_tbl_len, UINT8_MAX) ||
	    ibv_query_gid(context, device->port, index, &device->gid) ||
	    IN6_IS_ADDR_UNSPECIFIED((struct in6_addr *)&device->gid)) {
		sf_warn("%s has no GID at index %d", device->name, index);
		return false;
	}
	device->gid_index = index;
	return true;
}

static bool find_active_port(struct ibv_context *context, struct sf_device *device)
{
	for (int port = 1; port <= device->attr.phys_port_cnt; port++) {
		device->port = port;
		if (!sf_warn_if(ibv_query_port(context, port, &device->port_attr),
				"query a port") &&
		    device->port_attr.state == IBV_PORT_ACTIVE)
			return query_gid(context, device);
	}
	sf_log(FI_LOG_INFO, "%s has no active port", device->name);
	return false;
}

#if SN_HAS_LIBEFA
static bool query_efa(struct ibv_context *context, struct sf_device *device)
{
	int error = efadv_query_device(context, &device->efa, sizeof(device->efa));

	/* Any other error would leave an EFA device without SRD for the rest of the process. */
	device->has_srd = !error;
	return error == EOPNOTSUPP || !sf_warn_if(error, "query an EFA device");
}
#else
static bool query_efa(struct ibv_context *context, struct sf_device *device)
{
	const uint32_t amazon_vendor_id = 0x1d0f;

	if (device->attr.vendor_id == amazon_vendor_id)
		sf_warn("%s has no FI_EP_RDM, because this provider was built without libefa",
			device->name);
	return true;
}
#endif

static bool query_attributes(struct ibv_context *context, struct sf_device *device)
{
	/*
	 * The device writes to the local buffer of an RDMA read, so writes must be supported too.
	 */
	const uint32_t needed = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
	struct ibv_device_attr_ex attr;

	if (sf_warn_if(ibv_query_device_ex(context, NULL, &attr), "query a device"))
		return false;
	device->attr = attr.orig_attr;
	device->has_odp_read = attr.odp_caps.general_caps & IBV_ODP_SUPPORT &&
			       (attr.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed;
	return query_efa(context, device);
}

/* Fill in @device from @verbs. Returns false if the provider cannot or must not use the device. */
static bool probe_device(struct ibv_device *verbs, struct sf_device *device)
{
	snprintf(device->name, sizeof(device->name), "%s", ibv_get_device_name(verbs));
	if (sf_settings.device && strcmp(sf_settings.device, device->name) != 0) {
		sf_log(FI_LOG_INFO, "%s is not FI_SOFTNIC_DEVICE, %s", device->name,
		       sf_settings.device);
		return false;
	}
	/* Every link needs a datagram QP, which iWARP does not have. */
	if (verbs->transport_type == IBV_TRANSPORT_IWARP)
		return false;

	struct ibv_context *context = ibv_open_device(verbs);

	if (!context) {
		sf_warn("cannot open %s: %s", device->name, strerror(errno));
		return false;
	}

	bool usable = query_attributes(context, device) && find_active_port(context, device);

	ibv_close_device(context);
	return usable;
}

const struct sf_device *sf_devices(size_t *count)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct sf_device devices[MAX_DEVICES];
	static size_t found;

	pthread_mutex_lock(&lock);

	struct ibv_device **list = found ? NULL : ibv_get_device_list(NULL);

	for (size_t i = 0; list && list[i] && found < MAX_DEVICES; i++)
		found += probe_device(list[i], &devices[found]);
	if (list)
		ibv_free_device_list(list);
	*count = found;
	pthread_mutex_unlock(&lock);
	return devices;
}

struct ibv_context *sf_device_open(const struct sf_device *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	if (!list)
		return NULL;
	for (size_t i = 0; list[i] && !context; i++)
		if (!strcmp(ibv_get_device_name(list[i]), device->name))
			context = ibv_open_device(list[i]);
	ibv_free_device_list(list);
	return context;
}
