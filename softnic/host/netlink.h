/* Asking the kernel for the host's interfaces and addresses, through libnl. */
#ifndef SOFTNIC_HOST_NETLINK_H
#define SOFTNIC_HOST_NETLINK_H

#include <stddef.h>

#include "softnic/core/gids.h"

struct sn_interface {
	unsigned int index;
	unsigned int mtu_bytes;
	char name[IF_NAMESIZE];
	bool is_up;
	bool has_carrier; /* It is up, too. */
};

struct sn_host_address {
	struct in6_addr addr;
	const struct sn_interface *interface;
};

/* The interfaces and their IP addresses at one moment, in the kernel's order. */
struct sn_interface_list {
	struct sn_interface *interfaces;
	size_t interface_count;
	struct sn_host_address *addresses;
	size_t address_count;
};

/*
 * Open a routing socket that is a kept descriptor (os/descriptors.h), and that gets the
 * announcements of the RTMGRP_ bits @groups. Returns it, or -1 with errno set.
 */
int sn_netlink_open(uint32_t groups);

/* Discard the messages that wait on @fd. Returns whether there were any, or any were lost. */
bool sn_netlink_drain(int fd);

/*
 * Fill @list. If @query_fd is a socket of sn_netlink_open() without groups, this takes no
 * descriptor that the program could be using, and so suits a background thread. If it is -1, this
 * opens a socket of its own. Returns false, with errno set, on failure.
 */
bool sn_interface_list_read(struct sn_interface_list *list, int query_fd);

/* Free the arrays of @list. */
void sn_interface_list_free(struct sn_interface_list *list);

/* Return the interface @index of @list, or NULL. */
const struct sn_interface *sn_interface_list_find(const struct sn_interface_list *list,
						  unsigned int index);

#endif
