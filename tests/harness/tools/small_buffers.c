/*
 * A preload that cuts socket buffers down as the usual net.core.rmem_max and wmem_max do. Those
 * belong to the whole machine, so a test must not change them.
 */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int setsockopt(int fd, int level, int name,
						      const void *value, socklen_t len)
{
	static const int max_bytes = 208 << 10;

	if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF) && len == sizeof(int) &&
	    *(const int *)value > max_bytes)
		value = &max_bytes;
	return syscall(SYS_setsockopt, fd, level, name, value, len);
}
