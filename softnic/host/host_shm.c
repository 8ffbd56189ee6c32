#include "softnic/host/host_shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/os/write_signals.h"

int sn_shared_file_create(const char *name, size_t len_bytes)
{
	if (sn_exceeds_file_size_limit(len_bytes)) {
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

int sn_host_shm_create(void)
{
	return sn_shared_file_create("softnic-host-shm", sizeof(struct sn_host_shm));
}

struct sn_host_shm *sn_host_shm_map(int fd)
{
	void *host_shm =
		mmap(NULL, sizeof(struct sn_host_shm), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return host_shm == MAP_FAILED ? NULL : host_shm;
}

void sn_host_shm_unmap(struct sn_host_shm *host_shm)
{
	if (host_shm)
		munmap(host_shm, sizeof(*host_shm));
}

static struct flock write_lock_for(uint32_t qpn_block)
{
	return (struct flock){
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = qpn_block, .l_len = 1
	};
}

static int set_lock(int fd, int command, short type, uint32_t qpn_block)
{
	struct flock lock = write_lock_for(qpn_block);

	lock.l_type = type;
	return fcntl(fd, command, &lock);
}

int sn_host_shm_lock_block(int fd, uint32_t qpn_block, bool lock)
{
	return set_lock(fd, F_SETLK, lock ? F_WRLCK : F_UNLCK, qpn_block);
}

/*
 * A lock on an open file description (OFD) survives the closing of other descriptors. The file is
 * reopened to get a description that no other process has, so that the lock still ends with this
 * process. Both locks are read locks meanwhile, because only those can overlap.
 */
int sn_host_shm_reopen_locked(int fd, const uint32_t *qpn_blocks, unsigned int count)
{
	char path[32];
	unsigned int locked = 0;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	int reopened = open(path, O_RDWR | O_CLOEXEC);

	if (reopened < 0)
		return -1;
	while (locked < count && !set_lock(fd, F_SETLK, F_RDLCK, qpn_blocks[locked]) &&
	       !set_lock(reopened, F_OFD_SETLK, F_RDLCK, qpn_blocks[locked]))
		locked++;
	if (locked == count)
		return reopened;
	close(reopened);
	for (unsigned int i = 0; i < count; i++)
		sn_host_shm_lock_block(fd, qpn_blocks[i], true);
	errno = ENOLCK;
	return -1;
}

void sn_host_shm_restore_locks(int fd, const uint32_t *qpn_blocks, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		if (set_lock(fd, F_SETLK, F_RDLCK, qpn_blocks[i]))
			continue;
		set_lock(fd, F_OFD_SETLK, F_UNLCK, qpn_blocks[i]);
		sn_host_shm_lock_block(fd, qpn_blocks[i], true);
	}
}

int sn_host_shm_lock_registry(int fd, bool lock)
{
	return sn_host_shm_lock_block(fd, SN_QPN_BLOCKS, lock);
}

bool sn_host_shm_is_block_locked(int fd, uint32_t qpn_block)
{
	struct flock lock = write_lock_for(qpn_block);

	return !fcntl(fd, F_GETLK, &lock) && lock.l_type != F_UNLCK;
}
