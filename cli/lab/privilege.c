#include "cli/lab/privilege.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "softnic/os/report.h"

/*
 * These let `softnic on` enter a host, and let ip, tc, nft and tcpdump work there. None of them
 * overrides the permissions of a file.
 */
#define LAB_CAPABILITIES                                                                         \
	(CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_SYS_CHROOT) | CAP_TO_MASK(CAP_NET_ADMIN) | \
	 CAP_TO_MASK(CAP_NET_RAW))

/* Return the cure for a sysctl that forbids user namespaces, or an empty text. */
static const char *find_sysctl_cure(void)
{
	if (sn_lab_read_value("/proc/sys/user/max_user_namespaces").text[0] == '0')
		return "On this machine, run: sudo sysctl -w user.max_user_namespaces=15000. ";
	if (sn_lab_read_value("/proc/sys/kernel/unprivileged_userns_clone").text[0] == '0')
		return "On this machine, run: sudo sysctl -w kernel.unprivileged_userns_clone=1. ";
	return "";
}

void sn_lab_die_refused(const char *step)
{
	const char *error = strerror(errno);

	sn_report(
		"",
		"a lab needs user namespaces, and this system does not let it %s: %s. %sOn Ubuntu "
		"24.04, run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0. In "
		"Docker, give docker run: --security-opt seccomp=unconfined --security-opt "
		"apparmor=unconfined --security-opt systempaths=unconfined. softnic run --devices "
		"N gives one host several devices, and needs no namespace",
		step, error, find_sysctl_cure());
	exit(SN_EXIT_OURS);
}

static bool has_lab_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[0].effective & LAB_CAPABILITIES) == LAB_CAPABILITIES;
}

/*
 * Root gets its capabilities back at each exec. Any other user keeps only the ambient ones. This
 * process drops the rest too, because only then may the others open its files in /proc.
 */
static void keep_lab_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
		{ LAB_CAPABILITIES, LAB_CAPABILITIES, LAB_CAPABILITIES }
	};

	if (!geteuid())
		return;
	if (syscall(SYS_capset, &header, sets))
		sn_lab_die_refused("keep its capabilities");
	for (int capability = 0; capability < 32; capability++)
		if (LAB_CAPABILITIES & CAP_TO_MASK(capability) &&
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0))
			sn_lab_die_refused("keep its capabilities");
}

static bool write_process_file(pid_t pid, const char *name, const char *value)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return sn_lab_write_value(path, value);
}

/* Map every ID of this user namespace to itself in that of @pid. @name is uid_map or gid_map. */
static bool map_all_ids(pid_t pid, const char *name)
{
	char path[64], line[64], map[4096] = "";

	snprintf(path, sizeof(path), "/proc/self/%s", name);

	FILE *own_map = fopen(path, "re");

	if (!own_map)
		return false;
	while (fgets(line, sizeof(line), own_map)) {
		char *rest;
		unsigned long first = strtoul(line, &rest, 10);

		(void)strtoul(rest, &rest, 10);
		snprintf(map + strlen(map), sizeof(map) - strlen(map), "%lu %lu %lu\n", first,
			 first, strtoul(rest, NULL, 10));
	}
	fclose(own_map);
	return write_process_file(pid, name, map);
}

static bool map_one_id(pid_t pid, const char *name, unsigned int id)
{
	char map[32];

	snprintf(map, sizeof(map), "%u %u 1\n", id, id);
	return write_process_file(pid, name, map);
}

/* Root in a container may map all IDs, and so keeps its access to the files of other users. */
static bool map_ids(pid_t pid)
{
	return (map_all_ids(pid, "uid_map") || map_one_id(pid, "uid_map", geteuid())) &&
	       (map_all_ids(pid, "gid_map") || (write_process_file(pid, "setgroups", "deny") &&
						map_one_id(pid, "gid_map", getegid())));
}

/* A parent that has ended before the request sends no signal, but its socket is closed. */
static void end_with_parent(int fd)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || poll(&(struct pollfd){ .fd = fd }, 1, 0))
		_exit(SN_EXIT_OURS);
}

pid_t sn_lab_fork_init(int *fd)
{
	long user_flag = has_lab_capabilities() ? 0 : CLONE_NEWUSER;
	char ids_are_mapped = 1;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		sn_cli_die("cannot make a socket: %m");

	/* After unshare(), every later child of the caller would be in the lab too. */
	pid_t pid = (pid_t)syscall(SYS_clone, user_flag | CLONE_NEWPID | CLONE_NEWNS | SIGCHLD,
				   NULL, NULL, NULL, NULL);

	if (pid < 0 && (errno == EAGAIN || errno == ENOMEM))
		sn_cli_die("cannot start the lab's first process: %m");
	if (pid < 0)
		sn_lab_die_refused("create one");
	close(pair[pid ? 1 : 0]);
	*fd = pair[pid ? 0 : 1];
	if (pid) {
		if (user_flag && !map_ids(pid))
			sn_lab_die_refused("map the user's IDs");
		/* The command's first message then tells its PID in the caller's namespace. */
		setsockopt(*fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int));
		send(*fd, &ids_are_mapped, 1, MSG_NOSIGNAL);
		return pid;
	}
	if (recv(*fd, &ids_are_mapped, 1, 0) != 1)
		_exit(SN_EXIT_OURS);
	keep_lab_capabilities();
	end_with_parent(*fd);
	return 0;
}
