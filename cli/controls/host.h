/*
 * Reading and changing the controls (softnic/host/controls.h) of the host in whose network
 * namespace the caller is. The host has a daemon for each UDP port in use, and each has a copy.
 * A failure in any function here ends the command.
 */
#ifndef CLI_CONTROLS_HOST_H
#define CLI_CONTROLS_HOST_H

#include "cli/lab/lab.h"
#include "softnic/core/nic.h"
#include "softnic/host/controls.h"

/*
 * Apply @change in every daemon of the host, and return once each running device has followed it.
 * A device of a stopped process follows before it does anything else.
 */
void sn_host_change_controls(const struct sn_lab *lab, const struct sn_control_change *change);

/* Fill @controls with those of the host, with the hits of all its daemons. */
void sn_host_read_controls(struct sn_controls *controls);

/*
 * Return how many devices the host has. Outside a lab that is the most that a running program or
 * the caller's own settings have, or SN_MAX_DEVICES if there is neither.
 */
unsigned int sn_host_count_devices(const struct sn_lab *lab);

/* Tell the other hosts of a lab whether the device of @host on @rail has @fault. */
void sn_host_mark_in_lab(const struct sn_lab *lab, unsigned int host, unsigned int rail,
			 enum sn_peer_fault fault, bool is_set);

#endif
