/*
 * The devices that a process has open, by index. A device runs from the first ibv_open_device() or
 * rdma_cm id that needs it until its last reference is dropped. Whatever concerns the whole
 * process, such as its exit, reaches the devices through this table. SN_LOCK_DEVICE_TABLE guards
 * it.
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

/* Return the device @index, or NULL if it is not open. It stays valid as long as a listed one. */
struct sn_device *sn_device_table_at(unsigned int index);

/*
 * Keep every open device from being freed until sn_device_table_end_read(). This takes no lock, and
 * is safe in a signal handler.
 */
void sn_device_table_begin_read(void);

/* End one sn_device_table_begin_read(). This is safe in a signal handler. */
void sn_device_table_end_read(void);

/* Empty the table in a forked child, which may then open devices of its own. */
void sn_device_table_reset_in_child(void);

#endif
