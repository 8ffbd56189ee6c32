/*
 * Starting the host daemon or another process from inside a program, without the program noticing.
 */
#ifndef SOFTNIC_HOST_SPAWN_H
#define SOFTNIC_HOST_SPAWN_H

#include <stdint.h>

/* `softnic run` sets this to the number of its seccomp filters, which allow new processes. */
#define SN_SECCOMP_FILTERS_VARIABLE "SOFTNIC_SECCOMP_FILTERS"

/*
 * Start the daemon at @path for the UDP port @port, and give it a copy of the listening socket
 * @listener_fd. The daemon is not a child of the calling process, and causes it no SIGCHLD. Returns
 * 0 or an errno.
 */
int sn_daemon_spawn(const char *path, uint16_t port, int listener_fd);

/*
 * Run the program @argv[0] with the environment @variables, and wait for its end. Its standard
 * output is @output_fd, which must be above 2, and it gets no other descriptor of the caller's. It
 * is not a child of the calling process, and causes it no SIGCHLD. The calling thread's signals are
 * blocked meanwhile. Returns 0, or an errno if the program could not be started.
 */
int sn_run_hidden(char *const argv[], char *const variables[], int output_fd);

#endif
