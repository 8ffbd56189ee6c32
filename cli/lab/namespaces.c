#include "cli/lab/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "softnic/os/descriptors.h"

static void unshare_for_host(unsigned int host, int flags)
{
	if (!unshare(flags))
		return;
	sn_cli_die("cannot make the namespaces of %s: %m%s", sn_lab_host_name(host).text,
		   errno == ENOSPC ? "; raise the limits in /proc/sys/user, or use fewer hosts"
				   : "");
}

void sn_lab_create_network_namespace(unsigned int host)
{
	struct sn_lab_text path = sn_lab_netns_path(host);

	unshare_for_host(host, CLONE_NEWNET);
	sn_lab_create_file(path.text, 0444, "%s", "");
	if (mount(SN_LAB_OWN_NETWORK, path.text, NULL, MS_BIND, NULL))
		sn_cli_die("cannot mount %s: %m", path.text);
}

/* Open @path for good, and let other processes reach it as the file @name of @host. */
static void keep_open(unsigned int host, const char *name, const char *path)
{
	int fd = open(path, O_PATH | O_CLOEXEC);
	char target[32];

	if (fd < 0)
		sn_cli_die("cannot keep the namespaces of %s open: %m",
			   sn_lab_host_name(host).text);
	snprintf(target, sizeof(target), "/proc/1/fd/%d", fd);
	sn_lab_create_link(sn_lab_host_file(host, name).text, target);
}

void sn_lab_create_other_namespaces(unsigned int host)
{
	unshare_for_host(host, CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC);
	sn_lab_create_folder(sn_lab_host_file(host, "").text);
	keep_open(host, "mnt", "/proc/self/ns/mnt");
	keep_open(host, "uts", "/proc/self/ns/uts");
	keep_open(host, "ipc", "/proc/self/ns/ipc");
	keep_open(host, "root", "/");
}

static _Noreturn void fail_to_enter(unsigned int host)
{
	sn_cli_die("cannot enter the lab's %s: %m%s", sn_lab_host_name(host).text,
		   errno == EPERM || errno == EACCES
			   ? "; a parent of this process has dropped the lab's capabilities, or "
			     "changed the user or the user namespace"
			   : "");
}

static void enter_namespace(unsigned int host, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, 0))
		fail_to_enter(host);
	close(fd);
}

void sn_lab_enter_network(unsigned int host)
{
	enter_namespace(host, sn_lab_netns_path(host).text);
}

bool sn_lab_may_change_network(void)
{
	int fd = open(SN_LAB_OWN_NETWORK, O_RDONLY | O_CLOEXEC);
	bool is_allowed = fd >= 0 && !setns(fd, CLONE_NEWNET);

	sn_close(&fd);
	return is_allowed;
}

/* setns() moves to the top of the mount namespace, which is not the root of a lab in a chroot. */
static void enter_mount_namespace(unsigned int host)
{
	int root_fd = open(sn_lab_host_file(host, "root").text, O_PATH | O_CLOEXEC);

	if (root_fd < 0)
		fail_to_enter(host);
	enter_namespace(host, sn_lab_host_file(host, "mnt").text);
	if (fchdir(root_fd) || chroot("."))
		fail_to_enter(host);
	close(root_fd);
}

void sn_lab_enter_host(unsigned int host)
{
	int folder_fd = open(".", O_PATH | O_CLOEXEC);
	char *folder = getcwd(NULL, 0);

	sn_lab_enter_network(host);
	enter_namespace(host, sn_lab_host_file(host, "uts").text);
	enter_namespace(host, sn_lab_host_file(host, "ipc").text);
	enter_mount_namespace(host);
	/* The descriptor serves where the path does not, as below a folder that the user cannot
	 * search. */
	if ((!folder || chdir(folder)) && fchdir(folder_fd))
		sn_cli_die("cannot keep the working folder on %s; change to a folder that you can "
			   "read",
			   sn_lab_host_name(host).text);
	free(folder);
	close(folder_fd);
}

int sn_lab_open_socket(unsigned int host)
{
	int own_fd = open(SN_LAB_OWN_NETWORK, O_RDONLY | O_CLOEXEC);

	sn_lab_enter_network(host);

	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setns(own_fd, CLONE_NEWNET))
		sn_cli_die("cannot open a socket on the lab's %s: %m", sn_lab_host_name(host).text);
	close(own_fd);
	return fd;
}
