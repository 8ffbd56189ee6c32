/*
 * The descriptors that we keep open in a program's process. The program does not know of them, and
 * may close every number or dup2() onto one. So ours lie high, the preload refuses to close them,
 * and one that is the target of a dup2() gets another number.
 * Nothing here takes a lock, as close() may be called by a signal handler.
 */
#ifndef SOFTNIC_OS_DESCRIPTORS_H
#define SOFTNIC_OS_DESCRIPTORS_H

#include <stdbool.h>
#include <sys/types.h>

enum {
	SN_MAX_FD = 1 << 20
};

/* Keep @fd, and return its new number. -1 passes through, and errno is left alone. */
int sn_fd_keep(int fd);

/* A kept descriptor's change of number. Both numbers are open while its holders are updated. */
struct sn_fd_move {
	int from, to;
	bool has_holder;
};

/* Keep a copy of @fd, which is kept itself, in the same way. Returns it, or -1 with errno set. */
int sn_fd_keep_copy(int fd);

/* If *@fd is the number that @move gives up, store the new one there and return true. */
static inline bool sn_fd_renumber(struct sn_fd_move *move, int *fd)
{
	if (*fd != move->from)
		return false;
	*fd = move->to;
	move->has_holder = true;
	return true;
}

/* Stop keeping @fd, because another library holds its number and is about to close it. */
void sn_fd_let_go(int fd);

/*
 * Have sn_fd_close_marked() close the kept descriptor @fd, which may be -1. This is for one whose
 * number is stored on the heap, of which a forked child may lack pages.
 */
void sn_fd_mark_for_child(int fd);

/* In a forked child: close every marked descriptor. Its holder must never be used again. */
void sn_fd_close_marked(void);

/* The inode of the socket @fd, which tells it from a later one. 0 if @fd is no socket. */
ino_t sn_socket_inode(int fd);

/* They were closed behind libc's back, so none of the numbers is ours to use or to close. */
void sn_fd_lose_all(void);
bool sn_fd_is_lost(int fd);

/* The lowest kept descriptor from @first to @last, or -1. A vfork() child keeps none. */
int sn_fd_first_kept(unsigned int first, unsigned int last);

/* Close *@fd, kept or not, unless it is -1, which it then is. */
void sn_close(int *fd);

#endif
