/* Starting the host daemon from inside a program, without the program noticing. */
#ifndef SOFTNIC_HOST_SPAWN_H
#define SOFTNIC_HOST_SPAWN_H

#include <stdint.h>

/*
 * Start the daemon at @path for the UDP port @port, and give it a copy of the listening socket
 * @listener_fd. The daemon is not a child of the calling process, and causes it no SIGCHLD. Returns
 * 0 or an errno.
 */
int sn_daemon_spawn(const char *path, uint16_t port, int listener_fd);

#endif
