#include "softnic/device/table.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "softnic/device/exit.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/owner.h"
#include "softnic/os/report.h"

static struct sn_device *_Atomic devices[SN_MAX_DEVICES];
static struct sn_process_state shared;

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

void sn_device_put(struct sn_device *device)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	sn_process_lock(SN_LOCK_DEVICE_TABLE);
	if (!--device->reference_count) {
		if (!device->inherited) {
			sn_progress_stop(device);
			sn_exit_log_hold(device);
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

struct sn_device *sn_device_table_at(unsigned int index)
{
	return devices[index];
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
	sn_exit_log_reset_in_child();
}
