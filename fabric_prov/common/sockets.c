#include "fabric_prov/common/sockets.h"

#include <unistd.h>

#include "fabric_prov/common/network.h"

/* Another host cannot use a loopback GID, so by default no socket is offered to one. */
void sf_socket_default_host(struct sf_name *service_addr, int family,
			    const struct sf_device *device)
{
	bool is_private = sf_network_is_loopback(&device->network);

	if (family == AF_INET)
		sf_name_set_v4(service_addr, is_private ? INADDR_LOOPBACK : INADDR_ANY);
	else
		memcpy(service_addr->gid, is_private ? &in6addr_loopback : &in6addr_any,
		       sizeof(service_addr->gid));
}

int sf_socket_bind(int type, int family, const struct sf_name *service_addr,
		   const struct sf_device *device)
{
	const struct in6_addr *ip = &device->network.ip;
	struct sf_name local = *service_addr;
	char text[SF_NAME_TEXT_BYTES];
	union sf_address address;

	if (IN6_IS_ADDR_UNSPECIFIED((struct in6_addr *)local.gid))
		sf_socket_default_host(&local,
				       family
					       ?: IN6_IS_ADDR_V4MAPPED(ip) ? AF_INET
									   : AF_INET6,
				       device);

	size_t len = sf_name_export(&local, FI_SOCKADDR, &address);
	int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* A server that starts again can then listen while its old connections are in TIME_WAIT. */
	if (fd >= 0 && type == SOCK_STREAM)
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ true }, sizeof(int));
	if (fd >= 0 && !bind(fd, &address.any, len))
		return fd;

	int error = errno;

	if (fd >= 0)
		close(fd);
	return sf_warn_error(error, "cannot listen at %s: %s", sf_name_text(&local, text),
			     strerror(error));
}

struct sf_name sf_socket_name(int fd, const struct sf_device *device)
{
	union sf_address address = { 0 };
	struct sf_name service_addr;

	getsockname(fd, &address.any, &(socklen_t){ sizeof(address) });
	sf_name_from_sockaddr(&service_addr, &address.any);
	if (sf_name_has_host(&service_addr))
		return service_addr;
	/* An IPv4 socket cannot be reached at the address of a port that has only IPv6. */
	if (sf_name_is_v4(&service_addr) && !IN6_IS_ADDR_V4MAPPED(&device->network.ip))
		sf_name_set_v4(&service_addr, INADDR_LOOPBACK);
	else
		memcpy(service_addr.gid, &device->network.ip, sizeof(service_addr.gid));
	return service_addr;
}

size_t sf_socket_destination(const struct sf_name *service_addr, union sf_address *address)
{
	struct sf_name remote = *service_addr;

	if (!sf_name_has_host(&remote))
		sf_name_set_v4(&remote, INADDR_LOOPBACK);
	return sf_name_export(&remote, FI_SOCKADDR, address);
}

/* An IPv6 socket takes an IPv4 address only in its mapped form. */
int sf_socket_connect(int fd, const struct sf_name *service_addr)
{
	union sf_address to;
	size_t len = sf_socket_destination(service_addr, &to);
	int family = AF_UNSPEC;
	struct sf_name remote;

	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) });
	sf_name_from_sockaddr(&remote, &to.any);
	if (family == AF_INET6 && !sf_name_has_host(service_addr) && !sf_name_is_v4(service_addr))
		memcpy(remote.gid, &in6addr_loopback, sizeof(remote.gid));
	if (family == AF_INET6)
		len = sf_name_export(&remote, FI_SOCKADDR_IN6, &to);
	return connect(fd, &to.any, len) && errno != EINPROGRESS ? -errno : 0;
}
