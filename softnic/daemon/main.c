/*
 * softnic-daemon PORT: lends the sockets of one UDP port to one user's processes. softnic run or
 * the first of them starts it, with its listening socket in place, and it leaves soon after the
 * last.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "softnic/daemon/server.h"
#include "softnic/os/scheduling.h"

static bool is_listener(int fd)
{
	int listening = 0;
	socklen_t len = sizeof(listening);

	return !getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &len) && listening;
}

int main(int argc, char **argv)
{
	static struct sn_server server;
	struct rlimit files;

	if (argc != 2 || !is_listener(SN_DAEMON_LISTENER_FD)) {
		fputs("softnic: the host daemon starts by itself when a program needs it\n",
		      stderr);
		return 2;
	}
	sn_server_init(&server, SN_DAEMON_LISTENER_FD, strtol(argv[1], NULL, 10));

	/* Hold nothing of the starter's, so that no pipe stays open and no folder busy for us. */
	closefrom(SN_DAEMON_LISTENER_FD + 1);
	if (chdir("/"))
		return 1;
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* A starter that is pinned or real-time may go on to spin on its core. */
	sn_thread_unpin(0);
	if (sn_thread_priority(0))
		sn_thread_raise_priority(0);
	while (sn_server_serve(&server, true))
		;
	return 0;
}
