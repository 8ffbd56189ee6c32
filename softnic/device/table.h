/*
 * The devices that a process has open, by index. Each runs from the first ibv_open_device() or
 * rdma_cm id that needs it until the last lets go. What concerns the whole process, such as its
 * exit, reaches the devices through here. SN_LOCK_DEVICE_TABLE guards the table.
 */
#ifndef SOFTNIC_DEVICE_TABLE_H
#define SOFTNIC_DEVICE_TABLE_H

#include "softnic/device/device.h"

/*
 * Take a reference to the device of @config, and start that device if it is not running. The
 * caller holds no device's lock. On failure this prints the cause, sets errno and returns NULL.
 */
struct sn_device *sn_device_get(const struct sn_device_config *config);

/*
 * Drop a reference to @device. The last one stops and frees the device, whose objects must all
 * have been destroyed. The caller holds no device's lock.
 */
void sn_device_put(struct sn_device *device);

/* The open devices at one moment, in the order in which their locks must be taken. */
struct sn_open_devices {
	unsigned int count;
	struct sn_device *items[SN_MAX_DEVICES];
};

/*
 * List the open devices. They stay valid while the caller holds SN_LOCK_DEVICE_TABLE, or is between
 * sn_device_table_begin_read() and sn_device_table_end_read().
 */
struct sn_open_devices sn_device_table_list(void);

/* Keep every device from being freed, without a lock. These two are safe in a signal handler. */
void sn_device_table_begin_read(void);
void sn_device_table_end_read(void);

/* Empty the table in a forked child, which may then open devices of its own. */
void sn_device_table_forget(void);

/* Whether a fault has the port of the device @index down. It needs no lock. */
bool sn_device_table_is_port_down(unsigned int index);

/* The process is ending: send the ACKs that wait. It gives up rather than block for long. */
void sn_devices_on_exit(void);

/* Send what waits before an exec, which may yet fail. It is safe in a child of vfork(). */
void sn_devices_before_exec(void);

/* Join the background threads, at the very end of the process. No verb may follow. */
void sn_devices_end_threads(void);

#endif
