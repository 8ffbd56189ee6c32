#include "verbs_provider/sysfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "config.h"
#include "softnic/device/port_query.h"
#include "verbs_provider/lost_device.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/port_tables.h"
#include "verbs_provider/sysfs_state.h"
#include "wire/bytes.h"

/* In the table's paths and texts, an @ stands for the name of the device. */
#define NAME "@"
#define DEVICE SN_SYSFS_CLASS "/" NAME
#define PORT DEVICE "/ports/1"
/*
 * Software for EFA reads a PCI address and a driver's name from the targets of a device's links.
 * MPICH crashes unless the host has something at that address, so this is the host bridge's.
 */
#define PCI DEVICE "/0000:00:00.0"
#define UVERBS SN_SYSFS_CLASS "_verbs"

/* Each of these fills @text, which starts empty, and returns 0 or an errno. */
typedef int show_function(char *text, const struct sn_device_config *device, size_t index);

static bool is_ib(const struct sn_device_config *device)
{
	return sn_profile_is_ib(sn_settings_profile(&device->process->settings));
}

static int show_hex_groups(char *text, const uint8_t *bytes, size_t len_bytes)
{
	for (size_t at = 0; at < len_bytes; at += 2)
		text += sprintf(text, "%04x%c", sn_get16(bytes + at),
				at + 2 < len_bytes ? ':' : '\n');
	return 0;
}

static int show_guid(char *text, const struct sn_device_config *device, size_t index)
{
	uint8_t guid[8];

	(void)index;
	sn_put64(guid, device->guid);
	return show_hex_groups(text, guid, sizeof(guid));
}

static int show_vendor(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "%#06x\n", sn_settings_profile(&device->process->settings)->vendor_id);
	return 0;
}

static int show_part(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "%#06x\n", sn_settings_profile(&device->process->settings)->part_id);
	return 0;
}

static int show_state(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "%s\n", sn_sysfs_is_port_down(device) ? "1: DOWN" : "4: ACTIVE");
	return 0;
}

static int show_phys_state(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "%s\n", sn_sysfs_is_port_down(device) ? "3: Disabled" : "5: LinkUp");
	return 0;
}

static int show_gid(char *text, const struct sn_device_config *device, size_t index)
{
	struct sn_gid gid = sn_sysfs_gid(device, index);

	return show_hex_groups(text, gid.addr.s6_addr, sizeof(struct in6_addr));
}

/* libibverbs expects reading an unused GID's attribute to fail. Here the open fails instead. */
static int show_gid_type(char *text, const struct sn_device_config *device, size_t index)
{
	struct sn_gid gid = sn_sysfs_gid(device, index);

	sprintf(text, "%s\n", gid.is_roce_v1 || is_ib(device) ? "IB/RoCE v1" : "RoCE v2");
	return IN6_IS_ADDR_UNSPECIFIED(&gid.addr) ? EINVAL : 0;
}

static uint16_t lid_of(const struct sn_device_config *device)
{
	struct sn_gid gid = is_ib(device) ? sn_sysfs_gid(device, 0) : (struct sn_gid){ 0 };
	struct in6_addr addr;

	return sn_addr_of_port_gid(&gid.addr, &addr) ? sn_lid_of_addr(&addr) : 0;
}

static int show_lid(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "0x%x\n", lid_of(device));
	return 0;
}

static int show_sm_lid(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "0x%x\n", is_ib(device) ? SN_SM_LID : 0);
	return 0;
}

static int show_pkey(char *text, const struct sn_device_config *device, size_t index)
{
	struct sn_port_config port = sn_settings_port_config(&device->process->settings);

	sprintf(text, "0x%04x\n", sn_port_pkey(&port, index));
	return 0;
}

static int show_cap_mask(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "0x%08x\n", sn_settings_profile(&device->process->settings)->port.cap_flags);
	return 0;
}

static int show_link_layer(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "%s\n", is_ib(device) ? "InfiniBand" : "Ethernet");
	return 0;
}

static int show_gid_interface(char *text, const struct sn_device_config *device, size_t index)
{
	struct sn_gid gid = sn_sysfs_gid(device, index);

	sprintf(text, "%s\n", gid.ifname);
	return gid.ifname[0] ? 0 : EINVAL;
}

static int show_interface(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "%s\n", device->ifname);
	return 0;
}

static int show_interface_link(char *text, const struct sn_device_config *device, size_t index)
{
	(void)index;
	sprintf(text, "/sys/class/net/%s", device->ifname);
	return 0;
}

static int show_in_units(char *text, const struct sn_device_config *device, size_t index,
			 unsigned int unit)
{
	union {
		struct sn_counters named;
		uint64_t values[SN_COUNTER_COUNT];
	} sum;
	int err = sn_sysfs_counters(device, &sum.named);

	sprintf(text, "%" PRIu64 "\n", sum.values[index] / unit);
	return err;
}

static int show_counter(char *text, const struct sn_device_config *device, size_t index)
{
	return show_in_units(text, device, index, 1);
}

/* InfiniBand counts data in words of four bytes. */
static int show_counter_in_words(char *text, const struct sn_device_config *device, size_t index)
{
	return show_in_units(text, device, index, 4);
}

/* RC answers a message that finds no receive with an RNR NAK, and UC and UD drop it. */
static int show_out_of_buffer(char *text, const struct sn_device_config *device, size_t index)
{
	struct sn_counters sum;
	int err = sn_sysfs_counters(device, &sum);

	(void)index;
	sprintf(text, "%" PRIu64 "\n", sum.rnr_naks_sent + sum.no_receive);
	return err;
}

#define INDEX_OF(counter) (offsetof(struct sn_counters, counter) / sizeof(uint64_t))
#define COUNTS(counter) .show = show_counter, .index = INDEX_OF(counter)
#define HW_COUNTER(name) { PORT "/hw_counters/" #name, COUNTS(name) },

enum shape {
	ONE_FILE,
	FILE_PER_GID,
	FILE_PER_PKEY,
	LINK_TO_INTERFACE,
	LINK_TO_TEXT
};

enum device_kind {
	ANY_DEVICE,
	NOT_EFA,
	ONLY_MLX5,
	ONLY_EFA
};

static const struct attribute {
	const char *path; /* of the folder, unless it is ONE_FILE */
	const char *text;
	show_function *show;
	size_t index;
	enum shape shape;
	enum device_kind on;
} attributes[] = {
	/* ConnectX has these two, and without them node_exporter 1.5 reports no device. */
	{ DEVICE "/board_id", .text = "softnic", .on = NOT_EFA },
	{ DEVICE "/hca_type", .text = "softnic", .on = NOT_EFA },
	{ DEVICE "/fw_ver", .text = PACKAGE_VERSION },
	{ DEVICE "/node_desc", .text = "softnic" },
	{ DEVICE "/node_guid", .show = show_guid },
	{ DEVICE "/node_type", .text = "1: CA", .on = NOT_EFA },
	{ DEVICE "/parent", .show = show_interface },
	{ DEVICE "/sys_image_guid", .show = show_guid },
	{ DEVICE "/uevent", .text = "NAME=" NAME },
	{ DEVICE "/device/net", .show = show_interface_link, .shape = LINK_TO_INTERFACE,
	  .on = NOT_EFA },
	{ DEVICE "/device/numa_node", .text = "-1", .on = NOT_EFA },

	/* These agree with ibv_query_port(). */
	{ PORT "/cap_mask", .show = show_cap_mask },
	{ PORT "/lid", .show = show_lid },
	{ PORT "/lid_mask_count", .text = "0", .on = NOT_EFA },
	{ PORT "/link_layer", .show = show_link_layer, .on = NOT_EFA },
	{ PORT "/phys_state", .show = show_phys_state },
	{ PORT "/rate", .text = "100 Gb/sec (4X EDR)" },
	{ PORT "/sm_lid", .show = show_sm_lid },
	{ PORT "/sm_sl", .text = "0" },
	{ PORT "/state", .show = show_state },
	{ PORT "/pkeys", .show = show_pkey, .shape = FILE_PER_PKEY },
	{ PORT "/gids", .show = show_gid, .shape = FILE_PER_GID },
	{ PORT "/gid_attrs/types", .show = show_gid_type, .shape = FILE_PER_GID, .on = NOT_EFA },
	{ PORT "/gid_attrs/ndevs", .show = show_gid_interface, .shape = FILE_PER_GID,
	  .on = NOT_EFA },

	{ DEVICE "/node_type", .text = "7: unspecified", .on = ONLY_EFA },
	{ DEVICE "/device", .text = PCI, .shape = LINK_TO_TEXT, .on = ONLY_EFA },
	{ PCI "/driver", .text = PCI "/efa", .shape = LINK_TO_TEXT, .on = ONLY_EFA },
	{ PCI "/efa/version", .text = PACKAGE_VERSION, .on = ONLY_EFA },
	{ PCI "/numa_node", .text = "-1", .on = ONLY_EFA },
	{ PCI "/vendor", .show = show_vendor, .on = ONLY_EFA },
	{ PCI "/device", .show = show_part, .on = ONLY_EFA },
	{ PORT "/lid_mask_count", .text = "1", .on = ONLY_EFA },
	{ PORT "/link_layer", .text = "Unknown", .on = ONLY_EFA },
	{ PORT "/gid_attrs/types/0", .text = "IB/RoCE v1", .on = ONLY_EFA },

	{ PORT "/counters/port_xmit_data", .show = show_counter_in_words,
	  .index = INDEX_OF(sent_bytes) },
	{ PORT "/counters/port_rcv_data", .show = show_counter_in_words,
	  .index = INDEX_OF(received_bytes) },
	{ PORT "/counters/port_xmit_packets", COUNTS(sent_packets) },
	{ PORT "/counters/port_rcv_packets", COUNTS(received_packets) },
	{ PORT "/counters/port_xmit_discards", COUNTS(send_errors) },
	{ PORT "/counters/port_rcv_errors", COUNTS(malformed) },
	{ PORT "/counters/port_rcv_remote_physical_errors", COUNTS(bad_icrc) },
	{ PORT "/counters/port_rcv_constraint_errors", COUNTS(bad_pkey) },
	{ PORT "/counters/excessive_buffer_overrun_errors", COUNTS(socket_overflows) },
	{ PORT "/counters/link_downed", COUNTS(injected_port_downs) },
	/* Monitors expect these, though they count what cannot happen without a cable. */
	{ PORT "/counters/link_error_recovery", .text = "0" },
	{ PORT "/counters/local_link_integrity_errors", .text = "0" },
	{ PORT "/counters/port_rcv_switch_relay_errors", .text = "0" },
	{ PORT "/counters/port_xmit_constraint_errors", .text = "0" },
	{ PORT "/counters/symbol_error", .text = "0" },
	{ PORT "/counters/VL15_dropped", .text = "0" },

	/* These have mlx5's names. Its out_of_sequence is among softnic's own counters. */
	{ DEVICE "/hw_rev", .text = "0", .on = ONLY_MLX5 },
	{ PORT "/counters/port_xmit_wait", .text = "0", .on = ONLY_MLX5 },
	{ PORT "/hw_counters/duplicate_request", COUNTS(duplicate_requests), .on = ONLY_MLX5 },
	{ PORT "/hw_counters/implied_nak_seq_err", COUNTS(response_gaps), .on = ONLY_MLX5 },
	{ PORT "/hw_counters/local_ack_timeout_err", COUNTS(timeouts), .on = ONLY_MLX5 },
	{ PORT "/hw_counters/out_of_buffer", .show = show_out_of_buffer, .on = ONLY_MLX5 },
	{ PORT "/hw_counters/packet_seq_err", COUNTS(sequence_naks_seen), .on = ONLY_MLX5 },
	{ PORT "/hw_counters/rnr_nak_retry_err", COUNTS(rnr_naks_seen), .on = ONLY_MLX5 },

	{ UVERBS "/" SN_UVERBS_PREFIX NAME "/abi_version", .text = "1" },
	{ UVERBS "/" SN_UVERBS_PREFIX NAME "/dev", .text = "1:3" }, /* the node is /dev/null */
	{ UVERBS "/" SN_UVERBS_PREFIX NAME "/ibdev", .text = NAME },

	SN_COUNTERS(HW_COUNTER)
};

/* The one file that belongs to no device. */
static const struct attribute abi_version = { .text = "6" };

enum {
	MAX_FOLDERS = 32,
	MAX_NODES = SN_MAX_DEVICES * (SN_ARRAY_SIZE(attributes) + 3 * (size_t)SN_MAX_GID_INDEXES +
				      SN_MAX_PKEYS + MAX_FOLDERS)
};

/* Both arrays are written once. The text of nodes[i] comes from sources[i]. */
static struct sn_node nodes[MAX_NODES];
static struct source {
	const struct attribute *attribute;
	const struct sn_device_config *device;
	size_t index;
} sources[MAX_NODES];

/* Copy @pattern to @text, which has room for @size bytes, with the name of @device filled in. */
static void fill_in_name(char *text, size_t size, const char *pattern,
			 const struct sn_device_config *device)
{
	int len = (int)strcspn(pattern, NAME);

	if (pattern[len])
		snprintf(text, size, "%.*s%s%s", len, pattern, device->name, pattern + len + 1);
	else
		snprintf(text, size, "%s", pattern);
}

static int show_node(const struct sn_node *node, char *text)
{
	const struct source *source = &sources[node - nodes];

	text[0] = '\0';
	if (source->attribute->show)
		return source->attribute->show(text, source->device, source->index);
	fill_in_name(text, SN_TEXT_BYTES - 1, source->attribute->text, source->device);
	if (!S_ISLNK(node->mode))
		sprintf(text + strlen(text), "\n");
	return 0;
}

static bool is_port_down(unsigned int index)
{
	return sn_device_is_port_down(&sn_config.devices[index]);
}

static bool is_removed(const struct sn_node *node)
{
	const char *name = strrchr(node->path, '/') + 1;

	for (unsigned int i = 0; S_ISDIR(node->mode) && i < sn_config.device_count; i++)
		if (sn_uverbs_index(name) == (int)i || !strcmp(name, sn_config.devices[i].name))
			return sn_sysfs_is_removed(i);
	return false;
}

static struct sn_tree tree = { .nodes = nodes,
			       .is_port_down = is_port_down,
			       .netlink_index = sn_listed_netlink_index,
			       .is_removed = is_removed,
			       .read_state = sn_sysfs_read_state,
			       .show = show_node,
			       .on_open = sn_port_table_on_open };

static void add_node(const char *path, mode_t mode, struct source source)
{
	if (tree.count == MAX_NODES)
		return;
	snprintf(nodes[tree.count].path, sizeof(nodes->path), "%s", path);
	nodes[tree.count].mode = mode;
	sources[tree.count++] = source;
}

/* Add a file or a link, after the folders that lead to it. */
static void add_node_with_folders(char *path, mode_t mode, struct source source)
{
	const char *previous = tree.count ? nodes[tree.count - 1].path : "";

	for (char *end = path + strlen(SN_SYSFS_CLASS); (end = strchr(end, '/')); *end++ = '/') {
		/* Most folders are those of the previous node, which spares a search. */
		bool is_known = !strncmp(previous, path, end + 1 - path);

		*end = '\0';
		if (!is_known && !sn_tree_find(&tree, path))
			add_node(path, S_IFDIR | 0555, (struct source){ 0 });
	}
	add_node(path, mode, source);
}

static const struct sn_profile *current_profile(void)
{
	return sn_settings_profile(&sn_config.settings);
}

static bool has_attribute(const struct attribute *attribute)
{
	if (attribute->on == ONLY_MLX5)
		return sn_profile_follows_mlx5(current_profile());
	if (attribute->on == NOT_EFA)
		return current_profile()->port.link_layer != IBV_LINK_LAYER_UNSPECIFIED;
	return attribute->on == ANY_DEVICE || current_profile()->has_efadv;
}

static size_t table_length(enum shape shape)
{
	return shape == FILE_PER_GID ? current_profile()->port.gid_table_len
				     : sn_profile_pkey_count(current_profile());
}

static void add_attribute(const struct attribute *attribute, const struct sn_device_config *device)
{
	struct source source = { attribute, device, attribute->index };
	char path[sizeof(nodes->path)];

	fill_in_name(path, sizeof(path), attribute->path, device);

	size_t len = strlen(path);

	switch (attribute->shape) {
	case ONE_FILE:
		add_node_with_folders(path, S_IFREG | 0444, source);
		break;
	case FILE_PER_GID:
	case FILE_PER_PKEY:
		for (; source.index < table_length(attribute->shape); source.index++) {
			snprintf(path + len, sizeof(path) - len, "/%zu", source.index);
			add_node_with_folders(path, S_IFREG | 0444, source);
		}
		break;
	case LINK_TO_TEXT:
		add_node_with_folders(path, S_IFLNK | 0777, source);
		break;
	case LINK_TO_INTERFACE:
		snprintf(path + len, sizeof(path) - len, "/%s", device->ifname);
		add_node_with_folders(path, S_IFLNK | 0777, source);
		break;
	}
}

static void add_device(const struct sn_device_config *device)
{
	tree.devices[tree.device_count++] =
		(struct sn_tree_device){ device->name, device->ifname, device->guid, lid_of(device),
					 is_ib(device) ? SN_SM_LID : 0 };
	for (size_t i = 0; i < SN_ARRAY_SIZE(attributes); i++)
		if (has_attribute(&attributes[i]))
			add_attribute(&attributes[i], device);
}

static void build_tree(void)
{
	tree.node_type = (uint8_t)current_profile()->node_type;
	tree.protocol = current_profile()->protocol;
	add_node_with_folders((char[]){ UVERBS "/abi_version" }, S_IFREG | 0444,
			      (struct source){ .attribute = &abi_version });
	for (unsigned int i = 0; i < sn_config.device_count; i++)
		add_device(&sn_config.devices[i]);
}

const struct sn_tree *sn_sysfs_tree(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, build_tree);
	return &tree;
}
