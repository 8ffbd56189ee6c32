/*
 * Creating and entering the namespaces of a lab's hosts. The lab's first process keeps them open,
 * so a host needs no process of its own, and every namespace ends with that process.
 */
#ifndef CLI_LAB_NAMESPACES_H
#define CLI_LAB_NAMESPACES_H

/*
 * Move the lab's first process into a new network namespace, and name it after @host. A failure
 * ends the command.
 */
void sn_lab_create_network_namespace(unsigned int host);

/*
 * Move the lab's first process into new mount, UTS and IPC namespaces, and keep them as those of
 * @host. A failure ends the command.
 */
void sn_lab_create_other_namespaces(unsigned int host);

/*
 * Move this process, which has one thread, into all namespaces of @host. It keeps its working
 * folder. A failure ends the command.
 */
void sn_lab_enter_host(unsigned int host);

/* Return a datagram socket in the network namespace of @host. A failure ends the command. */
int sn_lab_open_socket(unsigned int host);

#endif
