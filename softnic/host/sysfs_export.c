#include "softnic/host/sysfs_export.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "softnic/host/names.h"

enum {
	ANSWER_TIMEOUT_MS = 30000 /* Only a stopped process takes this long. */
};

/* The daemon does not know its host's number, so the name has that of the network namespace. */
static int open_export_socket(bool listens)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX };
	struct stat namespace;

	if (stat("/proc/thread-self/ns/net", &namespace))
		return -1;
	snprintf(addr.sun_path, sizeof(addr.sun_path), SN_LAB_FOLDER "/sysfs.%lu",
		 (unsigned long)namespace.st_ino);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || !(listens ? bind(fd, (void *)&addr, sizeof(addr)) || listen(fd, SOMAXCONN)
				: connect(fd, (void *)&addr, sizeof(addr))))
		return fd;

	int err = errno;

	close(fd);
	errno = err;
	return -1;
}

int sn_sysfs_export_listen(void)
{
	return open_export_socket(true);
}

void sn_sysfs_export_notify(void)
{
	int fd = open_export_socket(false);

	if (fd >= 0)
		close(fd);
}

int sn_sysfs_export_update(void)
{
	int fd = open_export_socket(false), err = 0;
	char byte;

	if (fd < 0)
		return errno;
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ANSWER_TIMEOUT_MS)) <= 0)
		err = ETIMEDOUT;
	else if (read(fd, &byte, 1) != 1)
		err = ECONNRESET;
	close(fd);
	return err;
}
