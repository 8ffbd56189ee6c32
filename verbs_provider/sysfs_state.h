/*
 * The changing state that the files in sysfs show. In a program, each function here asks for the
 * present value. softnic-sysfs shows every file at once, so it reads the state beforehand.
 */
#ifndef VERBS_PROVIDER_SYSFS_STATE_H
#define VERBS_PROVIDER_SYSFS_STATE_H

#include "softnic/core/counters.h"
#include "softnic/core/gids.h"
#include "softnic/device/config.h"
#include "verbs_provider/entry.h"

/* Return whether the port of @device is down. */
bool sn_sysfs_is_port_down(const struct sn_device_config *device);

/* Return whether a rule has removed the device @index. This keeps errno. */
bool sn_sysfs_is_removed(unsigned int index);

/* Return the GID @index of @device, which is all zeros if it is not in use. */
struct sn_gid sn_sysfs_gid(const struct sn_device_config *device, unsigned int index);

/* Store the host's counters for @device in @counters. Returns 0 or an errno. */
int sn_sysfs_counters(const struct sn_device_config *device, struct sn_counters *counters);

/* Carry out the read_state() of struct sn_tree, which verbs_provider/entry.h describes. */
struct sn_tree_reading sn_sysfs_read_state(bool includes_ports);

#endif
