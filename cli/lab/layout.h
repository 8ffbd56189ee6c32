/* The names, addresses and files of a lab, on which the files of this folder agree. */
#ifndef CLI_LAB_LAYOUT_H
#define CLI_LAB_LAYOUT_H

#include "cli/lab/lab.h"
#include "softnic/host/names.h"

/* These paths exist only in the lab's mount namespaces, where /run is a tmpfs of the lab's own. */
#define SN_LAB_NETNS_FOLDER "/run/netns" /* where ip(8) looks for named namespaces */
#define SN_LAB_SIZE_FILE SN_LAB_FOLDER "/size"
#define SN_LAB_ENVIRONMENT_FILE SN_LAB_FOLDER "/environment"
#define SN_LAB_REMOTE_SHELL SN_LAB_FOLDER "/remote-shell"

#define SN_LAB_OWN_NETWORK "/proc/thread-self/ns/net"

/* The bridges and the lab's first process are in namespaces that count as host 0. */
enum {
	SN_LAB_SWITCH = 0
};

struct sn_lab_text {
	char text[64];
};

/* Return the name of @host, which is "switch" for SN_LAB_SWITCH. */
struct sn_lab_text sn_lab_host_name(unsigned int host);

/* Return the name of @rail. Each host's interface on the rail has it, and so has the bridge. */
struct sn_lab_text sn_lab_rail_name(unsigned int rail);

/*
 * Return a name such as h2-1. It resolves to the address of @host on @rail, and is also the name of
 * the bridge's port to that host.
 */
struct sn_lab_text sn_lab_port_name(unsigned int host, unsigned int rail);

/* Return the IPv4 address of @host on @rail. Each rail is a /24 network. */
struct sn_lab_text sn_lab_address(unsigned int host, unsigned int rail);

/* Return the path of the file that stands for the network namespace of @host. */
struct sn_lab_text sn_lab_netns_path(unsigned int host);

/* Return the path of the file @name in the folder of @host. */
struct sn_lab_text sn_lab_host_file(unsigned int host, const char *name);

/*
 * Return the number of the host that has @name, such as h2, H2-1 or 198.18.1.2, and set *@rail.
 * Returns 0 if there is none.
 */
unsigned int sn_lab_look_up(const struct sn_lab *lab, const char *name, unsigned int *rail);

/* Record the size of @lab, so that sn_lab_find() finds it. A failure ends the command. */
void sn_lab_publish(const struct sn_lab *lab);

#endif
