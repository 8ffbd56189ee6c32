/*
 * The descriptors that softnic keeps open in a program's process, which are called kept
 * descriptors. The program does not know of them, and may close every number or dup2() onto one. So
 * softnic moves its descriptors to high numbers, the preload refuses to close them, and one that is
 * the target of a dup2() is moved to another number.
 *
 * All devices share this table. Nothing here takes a lock, because a signal handler may call
 * close().
 */
#ifndef SOFTNIC_OS_DESCRIPTORS_H
#define SOFTNIC_OS_DESCRIPTORS_H

#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

enum {
	SN_MAX_FD = 1 << 20
};

/*
 * Move @fd to a high number, and record it as kept. Returns the new number, or @fd if no high
 * number is free. A negative @fd is returned as it is. errno is preserved.
 */
int sn_fd_keep(int fd);

/*
 * The move of a kept descriptor to another number. Both numbers are open while the structures that
 * store the number are updated.
 */
struct sn_fd_move {
	int from, to;
	bool has_holder;
};

/*
 * Duplicate the kept descriptor @fd, and keep the copy too. The copy inherits a mark from
 * sn_fd_mark_for_child(). Returns the copy, or -1 with errno set.
 */
int sn_fd_keep_copy(int fd);

/* If *@fd is the old number of @move, store the new number there and return true. */
static inline bool sn_fd_renumber(struct sn_fd_move *move, int *fd)
{
	if (*fd != move->from)
		return false;
	*fd = move->to;
	move->has_holder = true;
	return true;
}

/* Stop keeping @fd without closing it, because another library is about to close it. */
void sn_fd_let_go(int fd);

/*
 * Mark the kept descriptor @fd, which may be -1, for sn_fd_close_marked(). Use this if the number
 * is stored on the heap, because MADV_DONTFORK may hide heap pages from a forked child.
 */
void sn_fd_mark_for_child(int fd);

/*
 * Close every marked descriptor in a forked child. The structures that store their numbers must
 * never be used again.
 */
void sn_fd_close_marked(void);

/*
 * Return the inode of the socket @fd, which distinguishes it from a later socket with the same
 * number. Returns 0 if @fd is not a socket.
 */
ino_t sn_socket_inode(int fd);

/*
 * Record the kept descriptors of all devices as lost, because the program has closed them by a raw
 * system call. Their numbers may now be the program's, so softnic must not use or close them.
 */
void sn_fd_lose_all(void);

/* Whether sn_fd_lose_all() has recorded @fd as lost. @fd may be any number. */
bool sn_fd_is_lost(int fd);

/*
 * Return the lowest kept descriptor from @first to @last, or -1 if there is none. In a process that
 * does not own softnic's state, such as a child of vfork(), it always returns -1.
 */
int sn_fd_first_kept(unsigned int first, unsigned int last);

/* Close *@fd, which need not be kept, unless it is -1 or lost. Then set *@fd to -1. */
void sn_close(int *fd);

/* Return a pidfd for @pid, or -1 with errno set. glibc has pidfd_open() only from 2.36. */
static inline int sn_pidfd_open(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

#endif
