/*
 * A device's port follows the host's interfaces and the host's controls: its GIDs, its MTU, its
 * link and its fault rules. Unless a comment says otherwise, the caller holds the device's lock.
 */
#ifndef SOFTNIC_DEVICE_PORT_H
#define SOFTNIC_DEVICE_PORT_H

#include "softnic/host/controls.h"
#include "softnic/netem/faults.h"

struct sn_device;

struct sn_device_port {
	/* The generation of the host's controls, or @generation while the device has no lease. */
	const _Atomic uint32_t *host_generation;
	_Atomic uint32_t generation; /* of the controls that the device has followed */
	uint32_t cable_changes;
	uint64_t rules_version;
	uint64_t opened_ns;
	int netlink_fd;	  /* The kernel announces each change of an interface or an address here. */
	int query_fd;	  /* The interfaces are read through this one. */
	bool must_reload; /* A change has been announced, and the interfaces could not be read. */
	bool has_new_gids;		     /* The device's on_new_gids() has yet to succeed. */
	struct sn_fault_rules process_rules; /* a copy, which is too large for a program's stack */
	struct sn_faults faults;	     /* in use if the device points to it */
	struct sn_gid_table gids;
};

/*
 * Start to watch the host's interfaces, and read the GID table of @device. Returns 0, or an errno
 * with the cause in @why.
 */
int sn_device_port_open(struct sn_device *device, struct sn_why *why);

/* Start to follow the host's controls. @device has its lease and its links. */
void sn_device_port_start(struct sn_device *device);

/*
 * Stop watching the interfaces and the controls. This needs no lock, and is safe in a forked child.
 */
void sn_device_port_close(struct sn_device_port *port);

/* Apply any change of the host's interfaces that the kernel has announced, and raise its events. */
void sn_device_follow_interfaces(struct sn_device *device);

/* Return whether the host's controls have changed since @port read them. This needs no lock. */
static inline bool sn_device_port_is_outdated(const struct sn_device_port *port)
{
	return *port->host_generation != port->generation;
}

/* Apply the cable's state and the rules of the host's controls, and raise their events. */
SN_COLD void sn_device_follow_controls(struct sn_device *device);

/* Return the host's controls, or NULL if @device has lost its lease, as in a forked child. */
struct sn_controls *sn_device_controls(const struct sn_device *device);

/* Return what `softnic link` and `softnic fault` are known to have done to the peer at @route. */
enum sn_peer_fault sn_device_find_peer_fault(struct sn_nic *nic, const struct sn_route *route);

#endif
