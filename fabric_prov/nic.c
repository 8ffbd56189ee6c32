#include "fabric_prov/nic.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define ID_BYTES sizeof("0x12345678")

/* One block holds all the attributes and their strings, so that it can be copied as a whole. */
struct nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	char name[IBV_SYSFS_NAME_MAX], driver[NAME_MAX + 1],
		firmware[sizeof(((struct ibv_device_attr *)0)->fw_ver) + 1];
	char device_id[ID_BYTES], device_version[ID_BYTES], vendor_id[ID_BYTES];
	char address[INET6_ADDRSTRLEN], network_type[sizeof("InfiniBand")];
};

static void point_into_block(struct nic *nic)
{
	nic->fid.device_attr = &nic->device;
	nic->fid.bus_attr = &nic->bus;
	nic->fid.link_attr = &nic->link;
	nic->device = (struct fi_device_attr){ nic->name,      nic->device_id, nic->device_version,
					       nic->vendor_id, nic->driver,    nic->firmware };
	nic->link.address = nic->address;
	nic->link.network_type = nic->network_type;
}

static int close_nic(struct fid *fid)
{
	free(fid);
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	if (command != FI_DUP)
		return -FI_ENOSYS;

	struct nic *copy = malloc(sizeof(*copy));

	if (!copy)
		return -FI_ENOMEM;
	*copy = *(struct nic *)fid;
	point_into_block(copy);
	*(struct fid_nic **)arg = &copy->fid;
	return 0;
}

/* fi_tostr() expects the text to be appended to what @buf already holds. */
static int nic_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct nic *nic = (const struct nic *)fid;
	const struct fi_pci_attr *pci = &nic->bus.attr.pci;
	char bus[sizeof("PCI 0000:00:00.00")] = "unknown";
	size_t used = strnlen(buf, len);

	if (nic->bus.bus_type == FI_BUS_PCI)
		snprintf(bus, sizeof(bus), "PCI %04x:%02x:%02x.%x", pci->domain_id, pci->bus_id,
			 pci->device_id, pci->function_id);
	snprintf(buf + used, len - used,
		 "    nic:\n        name: %s\n        vendor_id: %s\n        device_id: %s\n"
		 "        driver: %s\n        firmware: %s\n        bus: %s\n        address: %s\n"
		 "        mtu: %zu\n        speed: %zu\n        network_type: %s\n",
		 nic->name, nic->vendor_id, nic->device_id, nic->driver, nic->firmware, bus,
		 nic->address, nic->link.mtu, nic->link.speed, nic->network_type);
	return 0;
}

static struct fi_ops fid_ops = { .size = sizeof(fid_ops),
				 .close = close_nic,
				 .bind = SF_ENOSYS,
				 .control = nic_control,
				 .ops_open = SF_ENOSYS,
				 .tostr = nic_tostr,
				 .ops_set = SF_ENOSYS };

/* Store in @name the last part of the target of the link @file in sysfs, or "" without that link.
 */
static void read_link_name(const struct sf_device *device, const char *file,
			   char name[NAME_MAX + 1])
{
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(path, sizeof(path), "%s/%s", device->sysfs_path, file);
	name[0] = '\0';
	if (readlink(path, target, sizeof(target) - 1) > 0)
		snprintf(name, NAME_MAX + 1, "%s", basename(target));
}

static struct fi_bus_attr bus_of(const struct sf_device *device)
{
	static const char separators[] = "::.";
	char name[NAME_MAX + 1], *next = name;
	unsigned long fields[sizeof(separators)];

	read_link_name(device, "device", name);
	for (size_t i = 0; i < SF_ARRAY_SIZE(fields); i++) {
		fields[i] = strtoul(next, &next, 16);
		if (*next++ != separators[i])
			return (struct fi_bus_attr){ .bus_type = FI_BUS_UNSPEC };
	}
	return (struct fi_bus_attr){ FI_BUS_PCI,
				     { { fields[0], fields[1], fields[2], fields[3] } } };
}

/* A port reports its width and the speed of each lane as one bit each. */
static size_t bits_per_second(const struct ibv_port_attr *port)
{
	static const unsigned lanes[] = { 1, 4, 8, 12, 2 };
	static const unsigned lane_mbps[] = {
		2000, 4000, 8000, 10000, 14000, 25000, 50000, 100000
	};
	size_t width = ffs(port->active_width), speed = ffs(port->active_speed);

	if (!width || width > SF_ARRAY_SIZE(lanes) || !speed)
		return 0;
	return (size_t)lanes[width - 1] * lane_mbps[speed - 1] * 1000000;
}

struct fid_nic *sf_nic_new(const struct sf_device *device)
{
	struct nic *nic = calloc(1, sizeof(*nic));

	if (!nic)
		return NULL;
	nic->fid.fid = (struct fid){ FI_CLASS_NIC, NULL, &fid_ops };
	nic->bus = bus_of(device);
	nic->link = (struct fi_link_attr){ .mtu = sf_device_mtu_bytes(device),
					   .speed = bits_per_second(&device->port_attr),
					   .state = FI_LINK_UP };
	memcpy(nic->name, device->verbs_name, sizeof(nic->name));
	memcpy(nic->firmware, device->attr.fw_ver, sizeof(device->attr.fw_ver));
	read_link_name(device, "device/driver", nic->driver);
	snprintf(nic->device_id, ID_BYTES, "0x%04x", device->attr.vendor_part_id);
	snprintf(nic->device_version, ID_BYTES, "0x%x", device->attr.hw_ver);
	snprintf(nic->vendor_id, ID_BYTES, "0x%04x", device->attr.vendor_id);
	inet_ntop(AF_INET6, &device->gid, nic->address, sizeof(nic->address));
	sf_copy_text(sf_device_is_infiniband(device) ? "InfiniBand" : "Ethernet", nic->network_type,
		     sizeof(nic->network_type));
	point_into_block(nic);
	return &nic->fid;
}
