#include "softnic/device/port.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "softnic/core/objects/route.h"
#include "softnic/device/device.h"
#include "softnic/device/interfaces.h"
#include "softnic/device/loss.h"
#include "softnic/device/rules.h"
#include "softnic/host/lab_marks.h"
#include "softnic/host/netlink.h"
#include "softnic/netem/match.h"
#include "softnic/os/clock.h"

enum {
	/* A process that was stopped gets the events of at most this many changes of its cable. */
	MAX_MISSED_CHANGES = 64
};

static void raise_event(struct sn_device *device, enum ibv_event_type type)
{
	sn_list_for_each(node, &device->clients) {
		struct sn_device_client *client = sn_device_client_at(node);

		client->port_event(client, type);
	}
}

static void raise_port_event(struct sn_nic *nic, enum ibv_event_type type)
{
	struct sn_device *device = sn_device_of_nic(nic);

	device->is_port_down = nic->is_port_down;
	if (device->lease.host_shm)
		sn_lease_own_block(&device->lease)->partition.is_port_down = nic->is_port_down;
	raise_event(device, type);
}

/* The switch comes after the faults, and captures the packet if there is one. */
static void capture_packet(struct sn_nic *nic, const struct sn_tap_record *tap_record)
{
	if (!sn_device_of_nic(nic)->switch_link)
		sn_capture_record(&sn_device_of_nic(nic)->capture, nic, tap_record);
}

static void count_hit(struct sn_nic *nic, const struct sn_fault_rule *rule)
{
	sn_process_rules_count_hit(sn_device_controls(sn_device_of_nic(nic)), rule);
}

static void follow_outage(struct sn_nic *nic)
{
	sn_device_follow_outage(sn_device_of_nic(nic));
}

static struct sn_faults *insert_faults(struct sn_device *device)
{
	static const struct sn_faults_ops ops = { .tap = capture_packet,
						  .port_event = raise_port_event,
						  .count_hit = count_hit,
						  .follow_outage = follow_outage };

	if (!device->faults) {
		device->faults = &device->port.faults;
		sn_faults_init(device->faults, &device->nic, &ops, device->port.opened_ns);
	}
	return device->faults;
}

static void remove_idle_faults(struct sn_device *device)
{
	if (!device->faults || !sn_faults_are_idle(device->faults))
		return;
	sn_faults_free(device->faults);
	device->faults = NULL;
}

static void update_link(struct sn_device *device)
{
	enum sn_link_state state =
		device->port.gids.lacks_carrier ? SN_LINK_NO_CARRIER : SN_LINK_UP;

	if (device->port.cable_changes % 2)
		state = SN_LINK_PULLED;
	if (device->faults || state != SN_LINK_UP)
		sn_faults_set_link(insert_faults(device), state);
}

/* Without --netdev, each veth that a container engine makes brings a link-local GID of no use. */
static bool deserves_event(const struct sn_gid_table *gids, const struct in6_addr *addr)
{
	return !IN6_IS_ADDR_UNSPECIFIED(addr) &&
	       (gids->netdev_index || !IN6_IS_ADDR_LINKLOCAL(addr));
}

/* Raise an event for each GID that is no longer what it is in @before. */
static void report_changed_gids(struct sn_device *device, const struct in6_addr *before)
{
	const struct sn_gid_table *gids = &device->port.gids;

	for (int i = 0; i < SN_MAX_GID_INDEXES; i++) {
		struct in6_addr gid = sn_gids_entry(gids, i).addr;

		if (sn_addr_equal(&before[i], &gid))
			continue;
		sn_log_verbose(&device->nic, "GID %d is now %s", i, sn_addr_text(&gid).text);
		/* Indexes 0 and 1 have one address, and so one event. */
		if (i != 1 && (deserves_event(gids, &before[i]) || deserves_event(gids, &gid)))
			raise_event(device, IBV_EVENT_GID_CHANGE);
	}
}

static void reload_interfaces(struct sn_device *device)
{
	struct sn_device_port *port = &device->port;
	struct in6_addr old_gids[SN_MAX_GID_INDEXES], old_addrs[SN_MAX_GIDS];
	uint16_t old_lid = sn_gids_lid(&port->gids);

	port->must_reload = !sn_interfaces_reload(device->config->process, port->query_fd);
	for (int i = 0; i < SN_MAX_GID_INDEXES; i++)
		old_gids[i] = sn_gids_entry(&port->gids, i).addr;
	for (int i = 0; i < SN_MAX_GIDS; i++)
		old_addrs[i] = port->gids.gids[i].addr;
	sn_interfaces_copy_table(device->config, &port->gids);
	for (int i = 0; i < SN_MAX_GIDS; i++)
		port->has_new_gids |= !sn_addr_equal(&old_addrs[i], &port->gids.gids[i].addr);
	if (device->switch_link)
		sn_switch_link_follow_gids(device->switch_link);
	report_changed_gids(device, old_gids);
	if (sn_gids_lid(&port->gids) != old_lid)
		raise_event(device, IBV_EVENT_LID_CHANGE);
}

/* The announcements are not parsed, because reading the interfaces again tells all that they do. */
static void reload_announced_interfaces(struct sn_device *device)
{
	if (!sn_netlink_drain(device->port.netlink_fd) && !device->port.must_reload)
		return;
	reload_interfaces(device);
	sn_udp_open_ipv6_socket(&device->udp);
	if (device->port.has_new_gids)
		sn_progress_wake_thread(&device->progress);
}

void sn_device_follow_interfaces(struct sn_device *device)
{
	if (device->port.netlink_fd < 0 || sn_fd_is_lost(device->port.netlink_fd))
		return;
	reload_announced_interfaces(device);
	update_link(device);
	remove_idle_faults(device);
}

static void follow_cable(struct sn_device *device, uint32_t changes)
{
	uint32_t missed = changes - device->port.cable_changes;

	if (missed > MAX_MISSED_CHANGES)
		device->port.cable_changes = changes - MAX_MISSED_CHANGES - missed % 2;
	while (device->port.cable_changes != changes) {
		device->port.cable_changes++;
		update_link(device);
	}
}

static void publish_partition(struct sn_device *device)
{
	struct sn_partition *partition = &sn_lease_own_block(&device->lease)->partition;
	const struct sn_fault_rules *rules = &device->faults->rules;

	partition->count = 0;
	for (const struct sn_fault_rule *rule = rules->rules; rule < rules->rules + rules->count;
	     rule++) {
		uint64_t from_ns = sn_rule_start_ns(rule, device->port.opened_ns) + rule->after.ns;
		uint64_t until_ns = rule->span.ns ? from_ns + rule->span.ns : SN_NEVER;

		/* A rule for all peers has none, and its first entry is zero. */
		for (unsigned int i = 0;
		     sn_rule_cuts_off_peers(rule) && i < sn_max(rule->peer_count, 1); i++)
			sn_partition_add(partition,
					 (struct sn_cut){ rule->peers[i], from_ns, until_ns });
	}
}

static void follow_rules(struct sn_device *device)
{
	struct sn_device_port *port = &device->port;

	if (!sn_process_rules_copy_if_new(&port->rules_version, &port->process_rules))
		return;
	sn_faults_set_rules(insert_faults(device), &port->process_rules, device->config->index);
	publish_partition(device);
}

void sn_device_follow_controls(struct sn_device *device)
{
	const struct sn_controls *controls = sn_device_controls(device);
	uint32_t generation = controls->generation;

	device->nic.now_ns = sn_clock_ns();
	follow_cable(device, controls->cable_changes[device->config->index]);
	sn_process_rules_update(controls);
	/*
	 * A poller reads this without the lock, so it follows the rules. The daemon changes the
	 * generation again once it has finished.
	 */
	device->port.generation = generation;
	follow_rules(device);
	sn_device_follow_outage(device);
	/* In a lab, the cable's interface has changed too. */
	sn_device_follow_interfaces(device);
	remove_idle_faults(device);
	/* The background thread may be asleep beyond the time of a new rule. */
	sn_progress_wake_thread(&device->progress);
}

struct sn_controls *sn_device_controls(const struct sn_device *device)
{
	return device->lease.host_shm ? &device->lease.host_shm->lasting.controls : NULL;
}

enum sn_peer_fault sn_device_find_peer_fault(struct sn_nic *nic, const struct sn_route *route)
{
	const struct sn_device *device = sn_device_of_nic(nic);
	const struct sn_controls *controls = sn_device_controls(device);

	if (!controls)
		return SN_PEER_FAULT_UNKNOWN;
	if (!route->is_on_host)
		return sn_lab_mark_find(&route->dst);

	const struct sn_device_config *owner =
		sn_find_address_owner(device->config->process, &route->dst, 0);

	if (owner && sn_controls_is_pulled(controls, owner->index))
		return SN_PEER_CABLE_PULLED;
	return sn_controls_have_rules(controls) ? SN_PEER_HAS_RULES : SN_PEER_FAULT_UNKNOWN;
}

int sn_device_port_open(struct sn_device *device, struct sn_why *why)
{
	struct sn_device_port *port = &device->port;

	port->netlink_fd = sn_netlink_open(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
	port->query_fd = port->netlink_fd < 0 ? -1 : sn_netlink_open(0);
	if (port->query_fd < 0) {
		int err = errno;

		sn_why_set(why, "cannot watch the host's interfaces: %m");
		return err;
	}
	port->must_reload = !sn_interfaces_reload(device->config->process, port->query_fd);
	sn_interfaces_copy_table(device->config, &port->gids);
	return 0;
}

static void check_lids_of_other_devices(struct sn_device *device)
{
	const struct sn_process_config *process = device->config->process;
	struct sn_route route = { .src = device->port.gids.gids[0].addr, .encap = SN_ENCAP_IB };

	for (unsigned int i = 0; sn_gids_lid(&device->port.gids) && i < process->device_count;
	     i++) {
		struct sn_gid other = sn_interfaces_gid(&process->devices[i], 0);

		if (sn_addr_of_port_gid(&other.addr, &route.dst))
			sn_route_check_lids(&device->nic.subject, &route);
	}
}

void sn_device_port_start(struct sn_device *device)
{
	struct sn_device_port *port = &device->port;
	const struct sn_controls *controls = sn_device_controls(device);

	sn_lease_own_block(&device->lease)->partition = (struct sn_partition){ 0 };
	port->opened_ns = sn_clock_ns();
	port->host_generation = &controls->generation;
	port->cable_changes = controls->cable_changes[device->config->index];
	sn_device_follow_controls(device);
	sn_process_rules_announce();
	check_lids_of_other_devices(device);
}

void sn_device_port_close(struct sn_device_port *port)
{
	port->host_generation = &port->generation;
	sn_close(&port->netlink_fd);
	sn_close(&port->query_fd);
}
