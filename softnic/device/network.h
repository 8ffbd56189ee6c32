/* Connects a device to the switch of --network. The caller holds the device's lock. */
#ifndef SOFTNIC_DEVICE_NETWORK_H
#define SOFTNIC_DEVICE_NETWORK_H

#include "softnic/core/snapshot.h"
#include "softnic/netem/switch_link.h"

struct sn_device;

struct sn_device_network {
	struct sn_switch_link link;
	void *lab_ports; /* the mapping of the lab's file, or NULL if the switch is the host's */
};

/* With --network, put the switch in front of the links of @device, which has no faults yet. */
void sn_device_network_open(struct sn_device *device);

/*
 * Take the switch away, without using the heap. The packets that are held stay until the device is
 * freed.
 */
void sn_device_network_close(struct sn_device *device);

/*
 * Tell the requesters on this host whose responses are held that those are delayed. A process that
 * was starved calls this before it gives a heartbeat, so that its lateness costs them no retry.
 */
void sn_device_network_excuse_responses(struct sn_device *device);

/* Fill in the members of @status that describe the switch of @device, which has one. */
void sn_device_network_describe(const struct sn_device *device, struct sn_network_status *status);

#endif
