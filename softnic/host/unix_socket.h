/* Unix sockets in the abstract namespace: their names, their peers, and passing descriptors. */
#ifndef SOFTNIC_HOST_UNIX_SOCKET_H
#define SOFTNIC_HOST_UNIX_SOCKET_H

#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

enum {
	SN_MAX_MESSAGE_FDS = 3
};

/* The address of a Unix socket, with its length. */
struct sn_unix_name {
	struct sockaddr_un addr;
	socklen_t len;
};

/* Return the address of the name @text in the abstract namespace. A long name is truncated. */
struct sn_unix_name sn_abstract_name(const char *text);

/*
 * Call @visit with @arg for each socket of this network namespace whose abstract name begins with
 * @prefix, until a call returns other than 0. Returns what the last call returned, 0 if there was
 * none, or an errno if /proc/net/unix cannot be opened.
 */
int sn_for_each_abstract_name(const char *prefix, int (*visit)(const char *name, void *arg),
			      void *arg);

/* Return the user who created the other end of the Unix socket @fd, or -1 on failure. */
uid_t sn_peer_uid(int fd);

/*
 * Send @message on the connected Unix socket @fd, with the @fd_count descriptors at @fds, at most
 * SN_MAX_MESSAGE_FDS. It neither waits nor raises SIGPIPE. Returns 0 or an errno.
 */
int sn_message_send(int fd, const void *message, size_t len_bytes, const int *fds, int fd_count);

/*
 * Receive a message of up to @len_bytes from the Unix socket @fd, with recvmsg()'s @flags. Each of
 * the @fd_count elements of @fds is set to an attached descriptor or to -1, even on failure, and
 * any further descriptors are closed.
 *
 * Returns the message's length, 0 if the connection has ended, or -1 with errno set.
 */
ssize_t sn_message_receive(int fd, void *message, size_t len_bytes, int *fds, int fd_count,
			   int flags);

#endif
