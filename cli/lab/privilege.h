/* How a lab gets the capabilities to make its hosts, and what it says when it cannot. */
#ifndef CLI_LAB_PRIVILEGE_H
#define CLI_LAB_PRIVILEGE_H

#include <sys/types.h>

/*
 * Fork the first process of new PID and mount namespaces. Unless the caller has the capabilities
 * that a lab needs, as root has, the child also gets a user namespace in which its IDs are
 * unchanged. The child and its descendants keep those capabilities across exec, and it is killed
 * when the caller ends. Both processes get their end of a SOCK_SEQPACKET pair in *@fd. Returns as
 * fork() does. A failure ends the command.
 */
pid_t sn_lab_fork_init(int *fd);

/*
 * End the command, because the system has refused @step, such as "mount /proc", with errno. The
 * message gives the cures.
 */
_Noreturn void sn_lab_die_refused(const char *step);

#endif
