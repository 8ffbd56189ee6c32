#include "fabric_prov/common/presence.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Return the socket's address in @address, and a new socket or -1. */
static int open_socket(const struct sf_name *name, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	sf_name_text(name, address->sun_path + 1);
	return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

int sf_presence_announce(const struct sf_name *name)
{
	struct sockaddr_un address;
	int fd = open_socket(name, &address);

	/* Nobody reads the socket, so it must not take datagrams. */
	if (fd < 0 ||
	    (!bind(fd, (struct sockaddr *)&address, sizeof(address)) && !shutdown(fd, SHUT_RD)))
		return fd;
	close(fd);
	return -1;
}

enum sf_presence sf_presence_of(const struct sf_name *name)
{
	struct sockaddr_un address;
	int fd = open_socket(name, &address);

	if (fd < 0)
		return SF_PRESENCE_UNKNOWN;

	int error = connect(fd, (struct sockaddr *)&address, sizeof(address)) ? errno : 0;

	close(fd);
	return !error ? SF_PRESENT : error == ECONNREFUSED ? SF_ABSENT : SF_PRESENCE_UNKNOWN;
}
