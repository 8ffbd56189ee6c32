/* Start the host daemon from inside a program that must not notice. */
#ifndef SOFTNIC_HOST_SPAWN_H
#define SOFTNIC_HOST_SPAWN_H

#include <stdint.h>

/* The daemon is no child of the program, and causes it no SIGCHLD. Returns 0 or an errno. */
int sn_daemon_spawn(const char *path, uint16_t port, int listener_fd);

#endif
