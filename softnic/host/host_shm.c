#include "softnic/host/host_shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int sn_shared_file_create(const char *name, size_t len_bytes)
{
	struct rlimit limit;

	/* Going past this limit would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < len_bytes) {
		errno = EFBIG;
		return -1;
	}

	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd >= 0 && (ftruncate(fd, len_bytes) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))) {
		close(fd);
		return -1;
	}
	return fd;
}

int sn_board_create(void)
{
	return sn_shared_file_create("softnic-board", sizeof(struct sn_board));
}

struct sn_board *sn_board_map(int fd)
{
	void *board =
		mmap(NULL, sizeof(struct sn_board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return board == MAP_FAILED ? NULL : board;
}

void sn_board_unmap(struct sn_board *board)
{
	if (board)
		munmap(board, sizeof(*board));
}

static struct flock lock_of(uint32_t range)
{
	return (struct flock){
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = range, .l_len = 1
	};
}

int sn_board_lock_range(int fd, uint32_t range)
{
	struct flock lock = lock_of(range);

	return fcntl(fd, F_SETLK, &lock);
}

static int set_lock(int fd, int command, short type, uint32_t range)
{
	struct flock lock = lock_of(range);

	lock.l_type = type;
	return fcntl(fd, command, &lock);
}

/*
 * A lock of an open file description outlasts a close(). It needs a description that no other
 * process has, so that it still ends with this one. Only read locks can overlap.
 */
int sn_board_reopen_locked(int fd, uint32_t range)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	int reopened = open(path, O_RDWR | O_CLOEXEC);

	if (reopened < 0)
		return -1;
	if (!set_lock(fd, F_SETLK, F_RDLCK, range) &&
	    !set_lock(reopened, F_OFD_SETLK, F_RDLCK, range))
		return reopened;
	close(reopened);
	sn_board_lock_range(fd, range);
	errno = ENOLCK;
	return -1;
}

void sn_board_restore_lock(int fd, uint32_t range)
{
	if (set_lock(fd, F_SETLK, F_RDLCK, range))
		return;
	set_lock(fd, F_OFD_SETLK, F_UNLCK, range);
	sn_board_lock_range(fd, range);
}

int sn_board_lock_registry(int fd, bool lock)
{
	struct flock request = lock_of(SN_RANGES);

	request.l_type = lock ? F_WRLCK : F_UNLCK;
	return fcntl(fd, F_SETLK, &request);
}

bool sn_board_is_range_locked(int fd, uint32_t range)
{
	struct flock lock = lock_of(range);

	return !fcntl(fd, F_GETLK, &lock) && lock.l_type != F_UNLCK;
}
