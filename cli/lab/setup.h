/* Building a lab. */
#ifndef CLI_LAB_SETUP_H
#define CLI_LAB_SETUP_H

#include "cli/lab/lab.h"

/*
 * Create the files, the network and the hosts of @lab, and set the environment of its command. The
 * caller is the child of sn_lab_fork_init(), and ends up in the namespaces of SN_LAB_SWITCH.
 * @pcap_is_new is as for sn_cli_prepare_environment(). A failure ends the command.
 */
void sn_lab_set_up(const struct sn_lab *lab, bool pcap_is_new);

#endif
