/* Finding the usable ports of the verbs devices, and choosing a GID and a P_Key on each. */
#include "fabric_prov/common/device.h"

#include <pthread.h>
#include <stdio.h>

#include "fabric_prov/common/network.h"

#define PKEY_FULL_MEMBER 0x8000

struct device_list {
	struct sf_device *devices;
	int count;
};

/*
 * The first GIDs of a RoCE port are often link-local or of version 1, and neither kind is routable.
 * Returns a higher number for a better GID.
 */
static int rank_gid(const struct ibv_gid_entry *entry)
{
	const struct in6_addr *address = (const struct in6_addr *)&entry->gid;

	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
		return 0;
	if (IN6_IS_ADDR_LINKLOCAL(address))
		return 1;
	return IN6_IS_ADDR_V4MAPPED(address) ? 3 : 2;
}

static int choose_gid(struct ibv_context *context, const struct sf_device *device)
{
	struct ibv_gid_entry entry;
	int best = 0, best_rank = 0;

	if (sf_settings.gid_index >= 0)
		return sf_settings.gid_index;
	for (int i = 0; i < MIN(device->port_attr.gid_tbl_len, UINT8_MAX); i++) {
		int error = ibv_query_gid_ex(context, device->port, i, &entry, 0);

		if (error != ENODATA && !sf_warn_if(error, "read a GID, and so will not use it") &&
		    rank_gid(&entry) > best_rank) {
			best = i;
			best_rank = rank_gid(&entry);
		}
	}
	return best;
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

/*
 * Choose the first full member of any partition, or of FI_SOFTNIC_PKEY's, because two limited
 * members cannot talk to each other. A port that has no full member gets its first limited one.
 */
static bool choose_pkey(struct ibv_context *context, struct sf_device *device)
{
	int limited = -1;
	__be16 entry;

	if (!sf_device_is_infiniband(device))
		return true;
	for (int i = 0; i < device->port_attr.pkey_tbl_len; i++) {
		if (ibv_query_pkey(context, device->port, i, &entry))
			return !sf_warn_errno("read a P_Key");

		int partition = be16toh(entry) & ~PKEY_FULL_MEMBER;

		if (!partition ||
		    (sf_settings.pkey && partition != (sf_settings.pkey & ~PKEY_FULL_MEMBER)))
			continue;
		device->pkey_index = i;
		if (be16toh(entry) & PKEY_FULL_MEMBER)
			return true;
		limited = limited < 0 ? i : limited;
	}
	if (limited < 0)
		sf_warn("%s has no P_Key%s", device->name,
			sf_settings.pkey ? " of the partition in FI_SOFTNIC_PKEY" : "");
	device->pkey_index = limited;
	return limited >= 0;
}

/* Complete @device for device->port. Returns false if the provider cannot or must not use it. */
static bool probe_port(struct ibv_context *context, struct sf_device *device)
{
	const char *only = sf_settings.device;

	snprintf(device->name, sizeof(device->name), "%s:%u", device->verbs_name, device->port);
	if (only && strcmp(only, device->name) != 0 && strcmp(only, device->verbs_name) != 0)
		return false;
	/* The first port has the name of its device. */
	if (device->port == 1)
		device->name[strlen(device->verbs_name)] = '\0';
	if (sf_warn_if(ibv_query_port(context, device->port, &device->port_attr), "query a port"))
		return false;
	if (device->port_attr.state == IBV_PORT_ACTIVE)
		return query_gid(context, device) && choose_pkey(context, device);
	sf_log(FI_LOG_INFO, "the port of %s is not active", device->name);
	return false;
}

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
	device->has_srd = device->attr.vendor_id == SF_EFA_VENDOR_ID;
	return !device->has_srd ||
	       !sf_warn_if(sf_efa_query_device(context, &device->efa), "query EFA through libefa");
}

static void append_device(struct device_list *list, const struct sf_device *device)
{
	struct sf_device *devices = reallocarray(list->devices, list->count + 1, sizeof(*devices));

	if (!devices) {
		sf_warn("there is no memory to list %s", device->name);
		return;
	}
	list->devices = devices;
	devices[list->count++] = *device;
}

/* Return whether FI_SOFTNIC_DEVICE allows the device called @name, or one of its ports. */
static bool is_selected(const char *name)
{
	const char *only = sf_settings.device;

	if (!only || (strlen(name) == strcspn(only, ":") && !strncmp(only, name, strlen(name))))
		return true;
	sf_log(FI_LOG_INFO, "%s is left out, because FI_SOFTNIC_DEVICE is %s", name, only);
	return false;
}

static void add_usable_ports(struct ibv_device *verbs, struct device_list *list)
{
	struct sf_device device = { 0 };

	snprintf(device.verbs_name, sizeof(device.verbs_name), "%s", ibv_get_device_name(verbs));
	snprintf(device.sysfs_path, sizeof(device.sysfs_path), "%s", verbs->ibdev_path);
	/* Every link needs a datagram QP, which iWARP does not have. */
	if (!is_selected(device.verbs_name) || verbs->transport_type == IBV_TRANSPORT_IWARP)
		return;

	struct ibv_context *context = ibv_open_device(verbs);

	if (!context) {
		sf_warn("cannot open %s: %s", device.verbs_name, strerror(errno));
		return;
	}

	int port_count = query_attributes(context, &device) ? device.attr.phys_port_cnt : 0;

	for (int port = 1; port <= port_count; port++) {
		device.port = port;
		if (probe_port(context, &device))
			append_device(list, &device);
	}
	ibv_close_device(context);
}

static void probe_devices(struct device_list *list)
{
	struct ibv_device **verbs = ibv_get_device_list(NULL);

	list->count = 0;
	if (!verbs)
		return;
	for (size_t i = 0; verbs[i]; i++)
		add_usable_ports(verbs[i], list);
	ibv_free_device_list(verbs);
	sf_networks_find(list->devices, list->count);
}

int sf_devices(bool rescans, struct sf_device **devices)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct device_list list;

	pthread_mutex_lock(&lock);
	if (rescans || !list.count)
		probe_devices(&list);

	int count = list.count;

	*devices = count ? reallocarray(NULL, count, sizeof(**devices)) : NULL;
	if (*devices)
		memcpy(*devices, list.devices, count * sizeof(**devices));
	pthread_mutex_unlock(&lock);
	return count && !*devices ? -FI_ENOMEM : count;
}

bool sf_device_find(const char *name, struct sf_device *device)
{
	struct sf_device *devices;
	int count = sf_devices(false, &devices), i = 0;

	while (i < count && name && strcmp(name, devices[i].name) != 0)
		i++;
	if (i < count)
		*device = devices[i];
	free(devices);
	return i < count;
}

struct ibv_context *sf_device_open(const struct sf_device *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	if (!list)
		return NULL;
	for (size_t i = 0; list[i] && !context; i++)
		if (!strcmp(ibv_get_device_name(list[i]), device->verbs_name))
			context = ibv_open_device(list[i]);
	ibv_free_device_list(list);
	return context;
}
