#include "softnic/os/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/os/owner.h"
#include "softnic/util/util.h"

/* This is above the numbers that shells and programs choose, and below the usual limit of 1024. */
enum {
	HIGH_FD = 768
};

enum state {
	FOREIGN,
	KEPT,
	MARKED, /* kept, and to be closed in a forked child */
	LOST
};

static _Atomic uint8_t states[SN_MAX_FD];
static _Atomic unsigned int kept_below;

static bool is_kept(unsigned int fd)
{
	enum state state = states[fd];

	return state == KEPT || state == MARKED;
}

static void keep_in_place(int fd)
{
	if (fd >= SN_MAX_FD)
		return;
	states[fd] = KEPT;
	sn_raise_to(&kept_below, fd + 1);
}

static int copy_to_high_number(int fd)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return fcntl(fd, F_DUPFD_CLOEXEC, (int)sn_min(limit.rlim_cur / 4 * 3, HIGH_FD));
}

int sn_fd_keep(int fd)
{
	if (fd < 0)
		return fd;

	int saved_errno = errno;
	int high = copy_to_high_number(fd);

	keep_in_place(high < 0 ? fd : high);
	if (high >= 0)
		close(fd);
	errno = saved_errno;
	return high < 0 ? fd : high;
}

int sn_fd_keep_copy(int fd)
{
	int copy = copy_to_high_number(fd);

	if (copy < 0)
		copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy < 0)
		return -1;
	keep_in_place(copy);
	if (states[fd] == MARKED)
		sn_fd_mark_for_child(copy);
	return copy;
}

void sn_fd_let_go(int fd)
{
	if (fd >= 0 && (unsigned int)fd < kept_below)
		states[fd] = FOREIGN;
}

void sn_fd_mark_for_child(int fd)
{
	if (fd >= 0 && (unsigned int)fd < kept_below)
		states[fd] = MARKED;
}

void sn_fd_close_marked(void)
{
	for (unsigned int fd = 0; fd < kept_below; fd++)
		if (states[fd] == MARKED)
			sn_close(&(int){ (int)fd });
}

ino_t sn_socket_inode(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void sn_fd_lose_all(void)
{
	for (unsigned int fd = 0; fd < kept_below; fd++)
		if (is_kept(fd))
			states[fd] = LOST;
}

bool sn_fd_is_lost(int fd)
{
	return fd >= 0 && (unsigned int)fd < kept_below && states[fd] == LOST;
}

int sn_fd_first_kept(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < kept_below; fd++)
		if (is_kept(fd))
			return sn_is_owner() ? (int)fd : -1;
	return -1;
}

void sn_close(int *fd)
{
	bool is_open = *fd >= 0 && !sn_fd_is_lost(*fd);

	sn_fd_let_go(*fd);
	if (is_open)
		close(*fd);
	*fd = -1;
}
