/*
 * What the subcommands that run inside a lab can know and do. A lab's hosts are numbered from 1, as
 * in their names, and its rails from 0. Rail N joins the devices softnicN of all hosts.
 */
#ifndef CLI_LAB_LAB_H
#define CLI_LAB_LAB_H

#include <netinet/in.h>
#include <stdbool.h>

enum {
	SN_LAB_MAX_HOSTS = 64
};

struct sn_lab {
	unsigned int host_count;
	unsigned int device_count; /* of each host, and so the number of rails */
	unsigned int own_host;	   /* It is 0 in a network namespace that is no host's. */
};

/*
 * Fill @lab, and return true, if this process is in a lab. The answer comes from the process's
 * namespaces, and not from its environment. Outside a lab, @lab is zeroed.
 */
bool sn_lab_find(struct sn_lab *lab);

/* Return the number of the host @name, such as 2 for h2. A wrong name ends the command. */
unsigned int sn_lab_parse_host(const struct sn_lab *lab, const char *name);

/*
 * Set *@addr to the IPv4-mapped address of @name, such as h2 or h2-1, without DNS. Returns false if
 * @lab has no such name.
 */
bool sn_lab_resolve(const struct sn_lab *lab, const char *name, struct in6_addr *addr);

/*
 * Move the calling thread into the network namespace of @host, which holds that host's interfaces,
 * daemon and status sockets. Its files and host name stay. A failure ends the command.
 */
void sn_lab_enter_network(unsigned int host);

/* Return whether this process, which is in a lab, has the capabilities to enter other hosts. */
bool sn_lab_may_change_network(void);

/*
 * Plug or pull the cable of @host on @rail. This returns once the host's interface has lost its
 * carrier, or once packets pass again. The calling thread stays in its network namespace. A failure
 * ends the command.
 */
void sn_lab_set_cable(unsigned int host, unsigned int rail, bool is_plugged);

#endif
