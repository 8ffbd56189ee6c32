/* The network of a lab: a bridge for each rail, and a veth pair from each host to each bridge. */
#ifndef CLI_LAB_NETWORK_H
#define CLI_LAB_NETWORK_H

#include "cli/lab/lab.h"

/*
 * Create the network namespaces of @lab and connect them. This returns once packets pass, in the
 * network namespace of any host. A failure ends the command.
 */
void sn_lab_create_network(const struct sn_lab *lab);

#endif
