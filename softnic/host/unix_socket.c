#include "softnic/host/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

union fd_space {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(SN_MAX_MESSAGE_FDS * sizeof(int))];
};

struct sn_unix_name sn_abstract_name(const char *text)
{
	struct sn_unix_name name = { .addr.sun_family = AF_UNIX };
	size_t len = strnlen(text, sizeof(name.addr.sun_path) - 2);

	memcpy(name.addr.sun_path + 1, text, len);
	name.len = offsetof(struct sockaddr_un, sun_path) + 1 + len;
	return name;
}

int sn_for_each_abstract_name(const char *prefix, int (*visit)(const char *name, void *arg),
			      void *arg)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[512];
	int result = 0;

	if (!table)
		return errno;
	while (!result && fgets(line, sizeof(line), table)) {
		const char *at = strstr(line, " @");

		line[strcspn(line, "\n")] = '\0';
		if (at && !strncmp(at + strlen(" @"), prefix, strlen(prefix)))
			result = visit(at + strlen(" @"), arg);
	}
	fclose(table);
	return result;
}

uid_t sn_peer_uid(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) ? (uid_t)-1 : peer.uid;
}

int sn_message_send(int fd, const void *message, size_t len_bytes, const int *fds, int fd_count)
{
	union fd_space space = { .bytes = { 0 } };
	struct iovec data = { (void *)message, len_bytes };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };

	if (fd_count) {
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		space.align.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		space.align.cmsg_level = SOL_SOCKET;
		space.align.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&space.align), fds, fd_count * sizeof(int));
	}
	return sendmsg(fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? errno : 0;
}

ssize_t sn_message_receive(int fd, void *message, size_t len_bytes, int *fds, int fd_count,
			   int flags)
{
	union fd_space space;
	struct iovec data = { message, len_bytes };
	struct msghdr header = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &space,
				 .msg_controllen = sizeof(space) };
	ssize_t received = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
	struct cmsghdr *rights = received < 0 ? NULL : CMSG_FIRSTHDR(&header);
	int received_count = rights && rights->cmsg_type == SCM_RIGHTS
				     ? (int)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int))
				     : 0;

	for (int i = 0; i < received_count || i < fd_count; i++) {
		int received_fd = -1;

		if (i < received_count)
			memcpy(&received_fd, CMSG_DATA(rights) + i * sizeof(int), sizeof(int));
		if (i < fd_count)
			fds[i] = received_fd;
		else
			close(received_fd);
	}
	return received;
}
