#include "softnic/os/libc_state.h"

#include <fcntl.h>
#include <unistd.h>

unsigned int sn_stdio_fds_reserve(void)
{
	unsigned int reserved_fds = 0;

	for (int i = 0; i <= STDERR_FILENO; i++) {
		/* Like a closed descriptor, an O_PATH one fails reads and writes with EBADF. */
		int fd = open("/", O_PATH | O_CLOEXEC);

		if (fd > STDERR_FILENO)
			close(fd);
		if (fd < 0 || fd > STDERR_FILENO)
			break;
		reserved_fds |= 1U << fd;
	}
	return reserved_fds;
}

void sn_stdio_fds_release(unsigned int reserved_fds)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (reserved_fds & 1U << fd)
			close(fd);
}
