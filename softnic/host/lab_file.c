#include "softnic/host/lab_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A program of the lab may become another user before it opens a device. */
int sn_lab_file_create(const char *path, size_t len_bytes)
{
	struct rlimit limit;

	/* ftruncate() would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < len_bytes)
		return EFBIG;

	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);

	if (fd < 0)
		return errno;

	int err = fchmod(fd, 0666) || ftruncate(fd, len_bytes) ? errno : 0;

	close(fd);
	return err;
}

void *sn_lab_file_map(const char *path, size_t len_bytes)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	void *memory = MAP_FAILED;
	struct stat file;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &file) && (size_t)file.st_size == len_bytes)
		memory = mmap(NULL, len_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return memory == MAP_FAILED ? NULL : memory;
}
