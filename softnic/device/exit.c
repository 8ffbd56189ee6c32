#include "softnic/device/exit.h"

#include <stdlib.h>

#include "softnic/device/table.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/clock.h"
#include "softnic/os/owner.h"
#include "softnic/os/report.h"

/* At exit, the thread that holds a lock may be this one, interrupted by a signal. */
#define EXIT_TIMEOUT_NS (200 * SN_MS_NS)

/* The held lines that wait for the process's exit, although their device has been closed. */
static struct sn_log exit_log;
static const char *exit_log_path;
__attribute__((used)) static struct sn_map parents_lines; /* for leak checkers in a forked child */

static void print_exit_line(struct sn_log *log, const char *line)
{
	(void)log;
	sn_report(exit_log_path, "%s", line);
}

/*
 * libfabric tries each of the host's addresses on an rdma_cm channel of its own, which closes the
 * device in between. The line about an address that failed must therefore outlive the device.
 */
void sn_exit_log_hold(struct sn_device *device)
{
	exit_log_path = device->config->process->settings.log;
	exit_log.verbosity = device->log.verbosity;
	exit_log.profile = device->log.profile;
	exit_log.print = print_exit_line;
	sn_log_move_held(&device->log, &exit_log, SN_TOPIC_CM_DEVICE, 0);
}

void sn_exit_log_reset_in_child(void)
{
	/* The line is the parent's, and may lie on a page of the heap that the child lacks. */
	parents_lines = exit_log.held[SN_TOPIC_CM_DEVICE];
	exit_log.held[SN_TOPIC_CM_DEVICE] = (struct sn_map){ 0 };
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

	struct sn_open_devices open = sn_device_table_list();

	for (unsigned int i = 0; i < open.count; i++)
		call_if_lockable(open.items[i], action);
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
