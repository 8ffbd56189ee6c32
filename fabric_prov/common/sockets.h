/*
 * IP sockets at service addresses. UDP sockets look names up, and TCP sockets carry the connection
 * requests of FI_EP_MSG. These functions need no lock.
 */
#ifndef FABRIC_PROV_COMMON_SOCKETS_H
#define FABRIC_PROV_COMMON_SOCKETS_H

#include "fabric_prov/common/name.h"

/*
 * Give @service_addr the address of @family at which a socket of @device listens if the program
 * names none: every address, or only the loopback address if the device has a loopback GID.
 */
void sf_socket_default_host(struct sf_name *service_addr, int family,
			    const struct sf_device *device);

/*
 * Open a non-blocking socket of the SOCK_* @type, and bind it to @service_addr. An IP address of
 * all zeros means the default host, in @family, or for AF_UNSPEC in that of @device. Returns the
 * socket, or a negative errno.
 */
int sf_socket_bind(int type, int family, const struct sf_name *service_addr,
		   const struct sf_device *device);

/* Return the service address at which peers reach the bound socket @fd of @device. */
struct sf_name sf_socket_name(int fd, const struct sf_device *device);

/*
 * Store in @address the socket address that leads to @service_addr. One that names no host leads to
 * this host. Returns its length.
 */
size_t sf_socket_destination(const struct sf_name *service_addr, union sf_address *address);

/* Start to connect the TCP socket @fd to @service_addr. Returns 0 or a negative errno. */
int sf_socket_connect(int fd, const struct sf_name *service_addr);

#endif
