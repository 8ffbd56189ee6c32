#include "softnic/host/lab_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/os/write_signals.h"

/* A program of the lab may become another user before it opens a device. */
int sn_lab_file_create(const char *path, size_t len_bytes)
{
	if (sn_exceeds_file_size_limit(len_bytes))
		return EFBIG;

	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);

	if (fd < 0)
		return errno;

	int err = fchmod(fd, 0666) || ftruncate(fd, len_bytes) ? errno : 0;

	close(fd);
	return err;
}
