/* Starting a device, connecting its NIC to the host and the links, and finishing it. */
#include "softnic/device/device.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/device/heartbeat.h"
#include "softnic/device/mcast.h"
#include "softnic/device/memory_ops.h"
#include "softnic/device/status.h"
#include "softnic/device/totals.h"
#include "softnic/device/work_requests.h"
#include "softnic/host/addresses.h"
#include "softnic/host/host_counters.h"
#include "softnic/os/clock.h"
#include "softnic/os/report.h"

static uint32_t get_random_bits(struct sn_nic *nic)
{
	uint32_t bits = 0;

	(void)nic;
	TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0));
	return bits;
}

/* With faults or a switch, netem captures each sent packet itself, after it has changed it. */
static void tap_packet(struct sn_nic *nic, const struct sn_tap_record *tap_record)
{
	struct sn_device *device = sn_device_of_nic(nic);

	if (!tap_record->sent || (!device->faults && !device->switch_link))
		sn_capture_record(&device->capture, nic, tap_record);
}

static void flush_tap(struct sn_nic *nic)
{
	sn_capture_flush(&sn_device_of_nic(nic)->capture, nic);
}

static bool is_block_held(struct sn_nic *nic, uint32_t qpn_block)
{
	return sn_lease_is_block_held(&sn_device_of_nic(nic)->lease, qpn_block);
}

/* Every lost datagram may cause this search, so its result is kept for a second. */
static bool find_other_user(struct sn_nic *nic, uint32_t *uid)
{
	struct sn_device *device = sn_device_of_nic(nic);

	if (nic->now_ns >= device->other_user.valid_until_ns) {
		device->other_user.valid_until_ns = nic->now_ns + SN_SECOND_NS;
		device->other_user.found =
			sn_find_other_daemon(device->lease.daemon_uid, device->lease.named_port,
					     &device->other_user.uid);
	}
	*uid = device->other_user.uid;
	return device->other_user.found;
}

static bool lock_registry(struct sn_nic *nic, bool lock)
{
	return sn_lease_lock_registry(&sn_device_of_nic(nic)->lease, lock);
}

static void flush_nic(struct sn_nic *nic)
{
	sn_progress_transmit(sn_device_of_nic(nic), true);
}

static bool has_net_raw(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) && sets[0].effective & 1U << CAP_NET_RAW;
}

static const struct sn_nic_ops nic_ops = {
	.has_net_raw = has_net_raw,
	.flush = flush_nic,
	.lock_registry = lock_registry,
	.random = get_random_bits,
	.is_block_held = is_block_held,
	.request_heartbeat = sn_device_request_heartbeat,
	.read_heartbeat = sn_device_read_heartbeat_and_mark_late,
	.count_overloads = sn_device_count_overloads,
	.find_other_user = find_other_user,
	.find_peer_fault = sn_device_find_peer_fault,
	.match_work_request = sn_device_match_work_request,
	.find_source = sn_find_source_address,
	.join_mcast = sn_device_join_mcast,
	.leave_mcast = sn_device_leave_mcast,
};

static void print_log_line(struct sn_log *log, const char *line)
{
	const struct sn_device_config *config = sn_container_of(log, struct sn_device, log)->config;
	const char *path = config->process->settings.log;

	if (config->process->device_count > 1)
		sn_report(path, "%s: %s", config->name, line);
	else
		sn_report(path, "%s", line);
}

static void report_finding(struct sn_nic *nic)
{
	const char *path = sn_device_of_nic(nic)->config->process->settings.findings;
	int err = sn_report_finding(path);

	if (err)
		sn_log_at(&nic->subject, SN_QUIET,
			  "cannot pass this finding to softnic run through %s: %s", path,
			  strerror(err));
}

void sn_device_disconnect(struct sn_device *device)
{
	device->nic.pending_acks = (struct sn_pending_acks){ 0 };
	sn_device_network_close(device);
	sn_shm_close(&device->shm);
	sn_udp_close(&device->udp);
	sn_capture_close(&device->capture);
	sn_wakeup_close(&device->progress);
	sn_close(&device->status_fd);
	sn_device_port_close(&device->port);
	sn_lease_release(&device->lease);
}

void sn_device_free(struct sn_device *device)
{
	if (device->faults)
		sn_faults_free(device->faults);
	if (device->network.link.nic)
		sn_switch_link_free(&device->network.link);
	if (device->check.nic)
		sn_check_free(&device->check);
	sn_nic_free(&device->nic);
	free(device->allocation);
}

static int connect_device(struct sn_device *device, struct sn_why *why)
{
	const struct sn_settings *settings = &device->config->process->settings;

	sn_capture_forget_earlier_holder(&device->lease, device->nic.gids);
	if (settings->pcap[0]) {
		if (!sn_capture_open(&device->capture, settings, &device->lease, why))
			return EIO;
		device->nic_ops.tap = tap_packet;
		device->nic_ops.flush_tap = flush_tap;
	}
	device->nic.qpn_block = device->lease.qpn_block;
	sn_udp_init(&device->udp, &device->nic, &device->lease);
	device->nic.cm.registry = &device->lease.host_shm->registry;
	device->nic.nak_reasons = &device->lease.host_shm->nak_reasons;
	device->nic.pending_acks.records =
		device->lease.host_shm->blocks[device->lease.qpn_block].pending_acks;
	device->nic.cm.guid = device->config->guid;
	sn_shm_init(&device->shm, &device->nic, &device->lease, &device->udp.link);
	device->udp.shm = &device->shm;
	sn_shm_open(&device->shm, settings->link == SN_LINK_AUTO);
	sn_relay_link_init(&device->relay, device->shm.key ? &device->shm.link : &device->udp.link,
			   &device->udp);
	device->nic.link = &device->relay.link;
	sn_device_network_open(device);
	sn_nic_init(&device->nic);
	sn_status_listen(device);
	sn_device_port_start(device);

	int err = sn_wakeup_open(device, why);

	return err ? err : sn_progress_start(device, why);
}

static int start_device(struct sn_device *device, const struct sn_device_config *config,
			struct sn_process_state *shared, struct sn_why *why)
{
	const struct sn_settings *settings = &config->process->settings;

	pthread_mutex_init(&device->lock, NULL);
	device->config = config;
	sn_list_init(&device->clients);
	device->progress.wakeup_fd = device->progress.event_fd = device->status_fd = -1;
	device->port.netlink_fd = device->port.query_fd = -1;
	device->port.host_generation = &device->port.generation;
	device->log.verbosity = sn_settings_verbosity(settings);
	device->log.print = print_log_line;
	device->log.drops = &shared->log_drops;
	device->nic_ops = nic_ops;
	device->nic = (struct sn_nic){ .ops = &device->nic_ops,
				       .memory = &sn_process_memory,
				       .profile = sn_settings_profile(settings),
				       .seed = settings->seed,
				       .has_efa_reorder = settings->has_efa_reorder,
				       .efa_reorder_ppm = settings->efa_reorder_ppm,
				       .min_timeout_ns = settings->min_timeout_ns,
				       .gids = &device->port.gids,
				       .subject.log = &device->log };
	if (settings->has_memlock) {
		shared->memlock.limit_bytes = settings->memlock_bytes;
		device->nic.memlock = &shared->memlock;
	}
	if (settings->check)
		sn_check_init(&device->check, &device->nic, report_finding);
	device->lease = (struct sn_lease){
		.set = &shared->leases,
		.device_index = config->index,
		.daemon_path = config->process->daemon_path,
		.named_port = sn_settings_port(settings),
		.needs_named_port = settings->port || config->netdev_index,
		.needs_short_qpns = device->nic.profile->has_short_qpns,
		.netdev_index = config->netdev_index,
		.run_key = settings->run_key,
	};

	int err = sn_lease_acquire(&device->lease, why);

	if (err)
		return err;
	sn_device_join_totals(device, shared);
	err = sn_device_port_open(device, why);
	if (!err)
		err = connect_device(device, why);
	if (err)
		sn_device_disconnect(device);
	return err;
}

/*
 * The device gets whole pages, because a forked child lacks any page that it shares with memory
 * under MADV_DONTFORK. calloc(), unlike aligned_alloc(), does not touch the pages of buffers that
 * traffic never needs. Memory from mmap() would hide from leak checkers all that the device points
 * to.
 */
static struct sn_device *allocate_device(void)
{
	const size_t alignment = getpagesize();
	char *allocation = calloc(1, sizeof(struct sn_device) + 2 * alignment);

	if (!allocation)
		return NULL;

	struct sn_device *device = (void *)(allocation + -(uintptr_t)allocation % alignment);

	device->allocation = allocation;
	return device;
}

struct sn_device *sn_device_create(const struct sn_device_config *config,
				   struct sn_process_state *shared, struct sn_why *why)
{
	sn_why_set(why, "out of memory");

	struct sn_device *device = allocate_device();
	unsigned int reserved_fds = sn_stdio_fds_reserve();
	int err = device ? start_device(device, config, shared, why) : ENOMEM;

	sn_stdio_fds_release(reserved_fds);
	if (!err)
		return device;
	if (device)
		sn_device_free(device);
	errno = err;
	return NULL;
}

static void log_counters(struct sn_device *device)
{
	const struct {
		const char *name;
		uint64_t value;
	} counters[] = {
#define SN_COUNTER_ROW(name) { #name, device->nic.counters.name },
		SN_COUNTERS(SN_COUNTER_ROW)
#undef SN_COUNTER_ROW
			{ "host_unclaimed", device->lease.host_shm->unclaimed_datagrams },
	};
	const size_t longest_bytes = 64;
	char text[SN_LINE_BYTES] = "";

	for (size_t i = 0; i < SN_ARRAY_SIZE(counters); i++) {
		if (!counters[i].value && i)
			continue;
		if (strlen(text) > sizeof(text) - longest_bytes) {
			sn_log_verbose(&device->nic, "counters:%s", text);
			text[0] = '\0';
		}
		snprintf(text + strlen(text), sizeof(text) - strlen(text), " %s=%" PRIu64,
			 counters[i].name, counters[i].value);
	}
	sn_log_verbose(&device->nic, "counters:%s", text);
}

void sn_device_check_events(struct sn_device *device, struct sn_device_client *client,
			    const char *when)
{
	uint32_t count = client->count_unacknowledged(client);

	if (count)
		sn_check_warn(&device->check, &device->nic.subject, SN_WARN_EVENTS_LEFT,
			      "not acknowledged by %s: %u of the events that were read. Destroying "
			      "their CQ, QP or SRQ would hang; call ibv_ack_cq_events or "
			      "ibv_ack_async_event",
			      when, count);
}

static void check_leaks_at_exit(struct sn_device *device)
{
	const char *when = "the program's exit";
	struct sn_object_counts counts = sn_check_count_objects(&device->nic);

	sn_list_for_each(node, &device->clients)
		sn_device_check_events(device, sn_device_client_at(node), when);
	sn_check_leaks(&device->check, &counts, &(struct sn_object_counts){ 0 }, when);
}

void sn_device_finish(struct sn_device *device)
{
	bool is_first = !device->progress.policy.is_ending;

	sn_progress_end(device);
	sn_host_counters_publish(device->lease.host_shm, device->lease.qpn_block,
				 &device->nic.counters);
	sn_log_release_held(&device->log);
	if (device->nic.check)
		check_leaks_at_exit(device);
	if (is_first && device->log.verbosity == SN_VERBOSE)
		log_counters(device);
}

void sn_device_flush(struct sn_device *device)
{
	sn_progress_flush(device);
	sn_host_counters_publish(device->lease.host_shm, device->lease.qpn_block,
				 &device->nic.counters);
}
