/*
 * softnic-sysfs FOLDER keeps the provider's sysfs tree as real files in FOLDER/class, for programs
 * that the preload does not reach. A lab starts one on each host, with the socket of
 * softnic/host/sysfs_export.h as its standard input.
 */
#include <errno.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs_provider/export/files.h"

enum {
	MAX_REQUESTS = 64,
	MAX_ANNOUNCEMENTS = 4096
};

static const struct sn_tree *load_tree(void)
{
	static const char anchor;
	char path[PATH_MAX];

	sn_path_beside(path, &anchor, SN_PROVIDER_FILE);

	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const struct sn_provider *provider = handle ? dlsym(handle, SN_PROVIDER_SYMBOL) : NULL;
	const struct sn_tree *tree = provider ? provider->tree() : NULL;

	if (!provider)
		fprintf(stderr, "softnic: cannot load the provider: %s\n", dlerror());
	if (!tree)
		exit(1);
	return tree;
}

static int watch_interfaces(void)
{
	const struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
					    .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
							 RTMGRP_IPV6_IFADDR };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (fd < 0 || bind(fd, (const void *)&groups, sizeof(groups)))
		sn_export_die("watch", "the host's interfaces");
	return fd;
}

static bool drain_announcements(int fd)
{
	int count = 0;

	while (count < MAX_ANNOUNCEMENTS && (recv(fd, NULL, 0, 0) >= 0 || errno == ENOBUFS))
		count++;
	return count;
}

/* Store the connections of the clients that wait for an answer in @fds, and return their number. */
static int accept_requests(int fds[MAX_REQUESTS])
{
	int count = 0, fd;
	char byte;

	for (int i = 0; i < MAX_REQUESTS && (fd = accept(STDIN_FILENO, NULL, NULL)) >= 0; i++) {
		if (recv(fd, &byte, 1, MSG_DONTWAIT))
			fds[count++] = fd;
		else
			close(fd);
	}
	return count;
}

/* Bring the files up to date, and answer the clients. Returns the timeout of the next wait. */
static int handle_wakeup(struct sn_export *export, int netlink_fd)
{
	int fds[MAX_REQUESTS], count = accept_requests(fds);
	bool includes_ports = drain_announcements(netlink_fd) || count;
	struct sn_tree_reading reading = export->tree->read_state(includes_ports);

	if (reading.may_have_changed)
		sn_export_update(export);
	for (int i = 0; i < count; i++) {
		send(fds[i], "", 1, MSG_NOSIGNAL);
		close(fds[i]);
	}
	return reading.next_ms;
}

int main(int argc, char **argv)
{
	struct stat input;

	if (argc != 2 || fstat(STDIN_FILENO, &input) || !S_ISSOCK(input.st_mode)) {
		fputs("softnic: softnic lab starts this program by itself\n", stderr);
		return 2;
	}

	int netlink_fd = watch_interfaces();
	const struct sn_tree *tree = load_tree();
	int timeout_ms = tree->read_state(true).next_ms;

	umask(0);
	if (chdir(argv[1]))
		sn_export_die("enter", argv[1]);

	struct sn_export export = sn_export_create(tree);
	struct pollfd polled[] = { { STDIN_FILENO, POLLIN, 0 }, { netlink_fd, POLLIN, 0 } };

	for (;;) {
		poll(polled, 2, timeout_ms);
		timeout_ms = handle_wakeup(&export, netlink_fd);
	}
}
