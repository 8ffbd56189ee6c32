/*
 * softnic-daemon PORT shares one UDP port among the devices of one user's processes. `softnic run`
 * or the first of those processes starts it, and passes it its listening socket. It exits soon
 * after the last of them.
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

	/*
	 * Keep nothing of the starting process, so that the daemon holds no pipe open and no folder
	 * busy.
	 */
	closefrom(SN_DAEMON_LISTENER_FD + 1);
	if (chdir("/"))
		return 1;
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/*
	 * The daemon inherits the affinity and the priority of the starting process, which may go
	 * on to spin on its core.
	 */
	sn_thread_unpin(0);
	if (sn_thread_priority(0))
		sn_thread_raise_priority(0);
	sn_server_inherit_controls(&server);
	if (!access(SN_LAB_FOLDER, F_OK))
		sn_server_serve_lab(&server);
	while (sn_server_run_once(&server, true))
		;
	return 0;
}
