#include "softnic/device/table.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/device/interfaces.h"
#include "softnic/device/outage.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/clock.h"
#include "softnic/os/owner.h"
#include "softnic/os/report.h"

/* At exit, the thread that holds a lock may be this one, interrupted by a signal. */
#define EXIT_TIMEOUT_NS (200 * SN_MS_NS)

static struct sn_device *_Atomic devices[SN_MAX_DEVICES];
static struct sn_process_state shared;

/* The held lines that wait for the process's exit, although their device has been closed. */
static struct sn_log exit_log;
static const char *exit_log_path;
__attribute__((used)) static struct sn_map parents_lines; /* for leak checkers in a forked child */

/* Leak checkers look for a pointer to the start of each allocation. */
__attribute__((used)) static void *allocations[SN_MAX_DEVICES];

/* The threads that are using the devices without SN_LOCK_DEVICE_TABLE. */
static _Atomic unsigned int readers;

static struct sn_device *create_or_explain(const struct sn_device_config *config)
{
	static struct sn_why last_failure;
	struct sn_why why;
	struct sn_device *device = sn_device_create(config, &shared, &why);
	int err = errno;

	if (device) {
		allocations[config->index] = device->allocation;
		return device;
	}
	/*
	 * Middleware tries to open a device several times, so the same cause is printed only once.
	 */
	if (strcmp(why.text, last_failure.text) != 0)
		sn_report(config->process->settings.log, "%s", why.text);
	last_failure = why;
	errno = err;
	return NULL;
}

struct sn_device *sn_device_get(const struct sn_device_config *config)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	sn_become_owner();
	sn_process_lock(SN_LOCK_DEVICE_TABLE);
	if (!devices[config->index])
		devices[config->index] = create_or_explain(config);

	struct sn_device *device = devices[config->index];

	if (device)
		device->reference_count++;
	else
		guard.saved_errno = errno;
	sn_process_unlock(SN_LOCK_DEVICE_TABLE);
	sn_call_guard_end(guard);
	return device;
}

static void print_exit_line(struct sn_log *log, const char *line)
{
	(void)log;
	sn_report(exit_log_path, "%s", line);
}

/*
 * libfabric tries each of the host's addresses on an rdma_cm channel of its own, which closes the
 * device in between. The line about an address that failed must therefore outlive the device.
 */
static void hold_until_exit(struct sn_device *device)
{
	exit_log_path = device->config->process->settings.log;
	exit_log.verbosity = device->log.verbosity;
	exit_log.profile = device->log.profile;
	exit_log.print = print_exit_line;
	sn_log_move_held(&device->log, &exit_log, SN_TOPIC_CM_DEVICE, 0);
}

void sn_device_put(struct sn_device *device)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	sn_process_lock(SN_LOCK_DEVICE_TABLE);
	if (!--device->reference_count) {
		if (!device->inherited) {
			sn_progress_stop(device);
			hold_until_exit(device);
			sn_device_finish(device);
			sn_device_disconnect(device);
			devices[device->config->index] = NULL;
			while (readers)
				poll(NULL, 0, 1);
		}
		sn_device_free(device);
	}
	sn_process_unlock(SN_LOCK_DEVICE_TABLE);
	sn_call_guard_end(guard);
}

struct sn_open_devices sn_device_table_list(void)
{
	struct sn_open_devices open = { 0 };

	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++) {
		struct sn_device *device = devices[i];

		if (device)
			open.items[open.count++] = device;
	}
	return open;
}

void sn_device_table_begin_read(void)
{
	readers++;
}

void sn_device_table_end_read(void)
{
	unsigned int count = readers;

	/* A signal handler may have forked since the read began, and the child counts from 0. */
	while (count && !atomic_compare_exchange_weak(&readers, &count, count - 1))
		;
}

void sn_device_table_reset_in_child(void)
{
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		devices[i] = NULL;
	/* Another thread of the parent may have been in the middle of taking a lease. */
	shared.leases = (struct sn_lease_set){ 0 };
	readers = 0;
	/* The line is the parent's, and may lie on a page of the heap that the child lacks. */
	parents_lines = exit_log.held[SN_TOPIC_CM_DEVICE];
	exit_log.held[SN_TOPIC_CM_DEVICE] = (struct sn_map){ 0 };
}

/* An open device keeps the tables of all the others up to date too. */
static void reload_interfaces_if_unwatched(const struct sn_process_config *config)
{
	if (!sn_device_table_list().count)
		sn_interfaces_reload(config, -1);
}

static bool is_cable_pulled(const struct sn_device_config *config)
{
	const struct sn_settings *settings = &config->process->settings;
	struct sn_controls *controls = malloc(sizeof(*controls));
	bool is_pulled =
		controls &&
		!sn_controls_fetch(sn_settings_port(settings), &settings->run_key, controls) &&
		sn_controls_is_pulled(controls, config->index);

	free(controls);
	return is_pulled;
}

bool sn_device_is_port_down(const struct sn_device_config *config)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	sn_device_table_begin_read();

	const struct sn_device *device = devices[config->index];
	bool is_down = device && device->is_port_down;

	sn_device_table_end_read();
	if (!device) {
		reload_interfaces_if_unwatched(config->process);
		is_down = sn_interfaces_lacks_carrier(config) || is_cable_pulled(config);
	}
	sn_call_guard_end(guard);
	return is_down || sn_outage_query(config->index).loss;
}

struct sn_gid sn_device_gid(const struct sn_device_config *config, unsigned int index)
{
	reload_interfaces_if_unwatched(config->process);
	return sn_interfaces_gid(config, index);
}

/* This uses the wall clock, because ThreadSanitizer does not know pthread_mutex_clocklock(). */
static struct timespec exit_deadline(void)
{
	return sn_timespec(sn_read_clock_ns(CLOCK_REALTIME) + EXIT_TIMEOUT_NS);
}

static void call_if_lockable(struct sn_device *device, void (*action)(struct sn_device *device))
{
	struct timespec until = exit_deadline();

	device->lock_waiters++;
	if (!pthread_mutex_timedlock(&device->lock, &until)) {
		action(device);
		pthread_mutex_unlock(&device->lock);
	}
	device->lock_waiters--;
}

/* Call @action on each device with its lock held. Skip a device whose lock cannot be had soon. */
static void for_each_lockable_device(void (*action)(struct sn_device *device))
{
	struct timespec until = exit_deadline();

	if (!sn_is_owner() || !sn_process_lock_until(SN_LOCK_DEVICE_TABLE, &until))
		return;
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (devices[i])
			call_if_lockable(devices[i], action);
	sn_process_unlock(SN_LOCK_DEVICE_TABLE);
}

void sn_devices_on_exit(void)
{
	for_each_lockable_device(sn_device_finish);

	struct timespec until = exit_deadline();

	if (!sn_is_owner() || !sn_process_lock_until(SN_LOCK_DEVICE_TABLE, &until))
		return;
	sn_log_release_held(&exit_log);
	sn_process_unlock(SN_LOCK_DEVICE_TABLE);
}

__attribute__((constructor)) static void register_quick_exit_handler(void)
{
	at_quick_exit(sn_devices_on_exit);
}

void sn_devices_before_exec(void)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	for_each_lockable_device(sn_device_flush);
	sn_call_guard_end(guard);
}

static void stop_background_thread(struct sn_device *device)
{
	pthread_mutex_unlock(&device->lock);
	sn_progress_stop(device);
	pthread_mutex_lock(&device->lock);
}

void sn_devices_end_threads(void)
{
	for_each_lockable_device(stop_background_thread);
}
