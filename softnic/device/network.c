#include "softnic/device/network.h"

#include <stdio.h>
#include <sys/mman.h>

#include "softnic/device/device.h"
#include "softnic/host/lab_file.h"
#include "softnic/os/mapped_file.h"

static void capture_packet(struct sn_nic *nic, const struct sn_tap_record *tap_record)
{
	sn_capture_record(&sn_device_of_nic(nic)->capture, nic, tap_record);
}

static void capture_pause(struct sn_nic *nic, const struct sn_pfc_frame *frame)
{
	sn_capture_record_pause(&sn_device_of_nic(nic)->capture, nic, frame);
}

/* A device without an interface reaches only its own host, even in a lab. */
static struct sn_switch_table map_switch_table(struct sn_device *device)
{
	struct sn_device_network *network = &device->network;
	struct sn_host_shm *host_shm = device->lease.host_shm;

	if (device->config->netdev_index)
		network->lab_ports = sn_file_map(SN_LAB_PORTS_FILE, SN_LAB_PORTS_BYTES);
	return network->lab_ports
		       ? sn_switch_table_at(network->lab_ports, SN_LAB_PORTS_BYTES)
		       : sn_switch_table_at(host_shm->switch_ports, sizeof(host_shm->switch_ports));
}

void sn_device_network_open(struct sn_device *device)
{
	static const struct sn_switch_tap_ops tap = { capture_packet, capture_pause };
	const struct sn_network_spec *spec = &device->config->process->network;
	struct sn_switch_link *link = &device->network.link;

	if (!spec->rate_bps)
		return;
	link->nic = &device->nic;
	link->spec = spec;
	link->table = map_switch_table(device);
	link->tap = device->nic_ops.tap ? &tap : NULL;
	link->udp_port = device->lease.port;
	sn_switch_link_init(link);
	device->switch_link = link;
}

void sn_device_network_close(struct sn_device *device)
{
	struct sn_device_network *network = &device->network;

	if (!device->switch_link)
		return;
	device->switch_link = NULL;
	*(device->faults ? &device->faults->inner : &device->nic.link) = network->link.inner;
	if (network->lab_ports)
		munmap(network->lab_ports, SN_LAB_PORTS_BYTES);
	network->lab_ports = NULL;
}

static void excuse_responses(struct sn_device *device, const struct sn_held_queue *queue)
{
	sn_list_for_each(node, &queue->packets) {
		const struct sn_held *held = sn_container_of(node, struct sn_held, node);
		uint32_t qpn = held->packet.dest_qpn;

		if (held->route.is_on_host && sn_packet_flags(&held->packet) & SN_IS_RESPONSE)
			sn_host_shm_count_delayed_response(
				sn_lease_block(&device->lease, sn_qpn_block(qpn)), qpn);
	}
}

void sn_device_network_excuse_responses(struct sn_device *device)
{
	excuse_responses(device, &device->switch_link->held);
	excuse_responses(device, &device->switch_link->stalled);
}

static struct sn_port_status describe_port(const struct sn_switch_link *link,
					   const struct sn_switch_entry *entry)
{
	const struct sn_switch_port *port = &entry->port;
	uint64_t now_ns = link->nic->now_ns, paused_until_ns = port->paused_until_ns;
	uint64_t pause_left_ns = paused_until_ns - sn_min(now_ns, paused_until_ns);
	uint64_t queue_bytes = sn_switch_queue_bytes(link->spec, port, now_ns);
	uint64_t bytes = port->bytes, paused_ns = port->link_paused_ns;

	return (struct sn_port_status){ .addr = entry->addr,
					.is_return_path = entry->is_return_path,
					.is_link_paused = pause_left_ns,
					.queue_bytes = queue_bytes,
					.max_queue_bytes = port->max_queue_bytes,
					.packets = port->packets,
					.delivered_bytes = bytes - sn_min(queue_bytes, bytes),
					.drops = port->drops,
					.marks = port->marks,
					.pauses = port->pauses,
					.link_bytes = port->link_bytes,
					.link_pauses = port->link_pauses,
					.link_paused_ns =
						paused_ns - sn_min(pause_left_ns, paused_ns) };
}

/* The device's own port comes first, so that it is among those that fit. */
void sn_device_network_describe(const struct sn_device *device, struct sn_network_status *status)
{
	const struct sn_switch_link *link = device->switch_link;
	const struct sn_switch_entry *entries = link->table.memory->entries;

	snprintf(status->spec, sizeof(status->spec), "%s", sn_network_spec_text(link->spec).text);
	status->rate_bps = link->spec->rate_bps;
	status->is_lab_wide = device->network.lab_ports;
	status->ports[status->port_count++] = describe_port(link, link->device);
	for (const struct sn_switch_entry *entry = entries;
	     entry < entries + link->table.capacity && status->port_count < SN_MAX_STATUS_PORTS;
	     entry++)
		if (entry != link->device && (entry->port.packets || entry->port.link_bytes))
			status->ports[status->port_count++] = describe_port(link, entry);
}
