/* Each port's IP address, and which ports can reach each other. These functions need no lock. */
#ifndef FABRIC_PROV_COMMON_NETWORK_H
#define FABRIC_PROV_COMMON_NETWORK_H

#include "fabric_prov/common/device.h"

/*
 * Fill in the member network of the @count ports in @devices. Two ports get the same name if they
 * are in one subnet, or if each has a route through its own interface to the other's subnet.
 */
void sf_networks_find(struct sf_device *devices, size_t count);

/* Return whether the 16 bytes at @ip are an address in the subnet of @network. */
bool sf_network_contains(const struct sf_network *network, const void *ip);

/* Return whether the port of @network has a loopback GID, which no other host can use. */
bool sf_network_is_loopback(const struct sf_network *network);

#endif
