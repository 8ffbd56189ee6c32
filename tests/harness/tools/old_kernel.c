/* A preload that takes away IPv6 and UDP's GSO and GRO, which belong to the whole machine. */
#include <dlfcn.h>
#include <errno.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include "softnic/util/util.h"

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

SN_EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_INET6)
		return NEXT(socket)(domain, type, protocol);
	errno = EAFNOSUPPORT;
	return -1;
}

SN_EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t len)
{
	if (level != SOL_UDP || (name != UDP_SEGMENT && name != UDP_GRO))
		return NEXT(setsockopt)(fd, level, name, value, len);
	errno = ENOPROTOOPT;
	return -1;
}
