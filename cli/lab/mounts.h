/* The file systems of a lab. Nothing is created on the machine's own. A failure ends the command.
 */
#ifndef CLI_LAB_MOUNTS_H
#define CLI_LAB_MOUNTS_H

#include "cli/lab/lab.h"

/*
 * Keep this mount namespace's mounts from reaching the machine's, and mount the /proc of this PID
 * namespace.
 */
void sn_lab_mount_proc(void);

/*
 * Mount what all hosts of @lab share: a /run that has the lab's folders beside the machine's
 * entries, and an /etc/hosts with the lab's names.
 */
void sn_lab_mount_shared(const struct sn_lab *lab);

/*
 * Mount what @host has for itself: /sys, /dev/shm and a boot ID. This process is in the namespaces
 * of @host, and its environment is that of the command.
 */
void sn_lab_mount_private(unsigned int host);

#endif
