#include "verbs_provider/event_fds.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "softnic/os/at_fork.h"
#include "softnic/os/descriptors.h"
#include "softnic/os/libc_state.h"
#include "softnic/util/util.h"

/*
 * The inode of each recorded socket, by descriptor, or 0. The table is not on the heap, because
 * MADV_DONTFORK may hide heap pages from a child.
 */
static _Atomic ino_t inodes[SN_MAX_FD];
static atomic_uint inodes_below;

void sn_event_fds_add(int fd)
{
	if (fd >= SN_MAX_FD)
		return;
	inodes[fd] = sn_socket_inode(fd);
	sn_raise_to(&inodes_below, fd + 1);
}

bool sn_is_event_fd(int fd)
{
	int saved_errno = errno;
	bool is_ours =
		(unsigned int)fd < inodes_below && inodes[fd] && inodes[fd] == sn_socket_inode(fd);

	errno = saved_errno;
	return is_ours;
}

static void replace_in_child(void)
{
	struct sn_call_guard guard = sn_call_guard_begin();
	int unconnected = -1;

	for (int fd = 0; (unsigned int)fd < inodes_below; fd++) {
		if (!sn_is_event_fd(fd))
			continue;
		if (unconnected < 0)
			unconnected = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
		dup3(unconnected, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
	}
	sn_close(&unconnected);
	sn_call_guard_end(guard);
}

__attribute__((constructor)) static void hook_fork(void)
{
	static struct sn_fork_handlers handlers = { .in_child = replace_in_child };

	sn_at_fork(&handlers);
}
