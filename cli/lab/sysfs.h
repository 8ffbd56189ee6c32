/*
 * The real files in /sys/class/infiniband of a lab's hosts. On each host, a process softnic-sysfs
 * (verbs_provider/export/) writes them to the folder "class" of that host.
 */
#ifndef CLI_LAB_SYSFS_H
#define CLI_LAB_SYSFS_H

#include "cli/lab/lab.h"

/*
 * Start the process of @host. The caller is in the namespaces of @host, and its environment is that
 * of the command. A failure ends the command.
 */
void sn_lab_start_sysfs(unsigned int host);

/*
 * Wait until all hosts of @lab have their files. The caller ends up in the network namespace of the
 * switch. A failure ends the command.
 */
void sn_lab_wait_for_sysfs(const struct sn_lab *lab);

/*
 * Return once the files of the host in whose network namespace the caller is show its present
 * state. Outside a lab's hosts this does nothing. A failure prints a warning.
 */
void sn_lab_update_sysfs(void);

#endif
