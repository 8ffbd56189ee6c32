#include "cli/lab/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "cli/lab/privilege.h"
#include "softnic/core/objects/totals.h"

#define SHM_FOLDER "/dev/shm"
#define HOSTS_FILE SN_LAB_FOLDER "/hosts"

static void bind_mount(const char *source, const char *target)
{
	if (mount(source, target, NULL, MS_BIND | MS_REC, NULL))
		sn_cli_die("cannot mount the lab's %s: %m", target);
}

static void bind_mount_if_present(const char *source, const char *target)
{
	if (!access(target, F_OK))
		bind_mount(source, target);
}

/* In a user namespace, a new proc or sysfs must have the restrictions of the one that it covers. */
static void mount_kernel_files(const char *type, const char *target, const char *step)
{
	unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
	struct statvfs old = { 0 };

	statvfs(target, &old);
	flags |= old.f_flag & ST_RDONLY ? MS_RDONLY : 0;
	flags |= old.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0;
	flags |= old.f_flag & ST_NOATIME ? MS_NOATIME : 0;
	flags |= old.f_flag & (ST_NOATIME | ST_RELATIME) ? 0 : MS_STRICTATIME;
	if (mount(type, target, type, flags, NULL))
		sn_lab_die_refused(step);
}

void sn_lab_mount_proc(void)
{
	if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL)) {
		if (errno == EINVAL)
			sn_cli_die(
				"a lab needs / to be a mount point; before chroot DIR, run: mount "
				"--rbind DIR DIR");
		sn_lab_die_refused("change its mounts");
	}
	mount_kernel_files("proc", "/proc", "mount /proc");
}

/* A folder that a new file system covers. Its old entries can still be reached through @fd. */
struct covered_folder {
	const char *path;
	int fd;
};

static struct covered_folder cover_with_tmpfs(const char *path, const char *options)
{
	struct covered_folder folder = { path, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };

	if (folder.fd < 0 || mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options))
		sn_cli_die("cannot mount the lab's %s: %m", path);
	return folder;
}

/* Show the old entry @name of @folder in its place again, unless that place is taken. */
static void uncover_entry(struct covered_folder folder, const char *name)
{
	char old[PATH_MAX], new[PATH_MAX], target[PATH_MAX] = "";
	struct stat status;

	snprintf(old, sizeof(old), "/proc/self/fd/%d/%s", folder.fd, name);
	snprintf(new, sizeof(new), "%s/%s", folder.path, name);
	if (!lstat(new, &status) || lstat(old, &status))
		return;
	if (readlink(old, target, sizeof(target) - 1) > 0) {
		sn_lab_create_link(new, target);
		return;
	}
	if (S_ISDIR(status.st_mode))
		sn_lab_create_folder(new);
	else
		sn_lab_create_file(new, 0444, "%s", "");
	/* The machine's programs may remove an entry at any time. */
	if (mount(old, new, NULL, MS_BIND | MS_REC, NULL) && (errno != ENOENT || remove(new)))
		sn_cli_die("cannot mount the lab's %s: %m", new);
}

/* Show every old entry of @folder whose place is not taken, and close the folder's descriptor. */
static void uncover_all_entries(struct covered_folder folder)
{
	DIR *entries = sn_cli_check_alloc(fdopendir(folder.fd));

	for (const struct dirent *entry; (entry = readdir(entries));)
		uncover_entry(folder, entry->d_name);
	closedir(entries);
}

/* nscd and systemd-resolved answer from the machine's /etc/hosts, so the lab hides their sockets.
 */
static void mount_run(void)
{
	struct covered_folder run = cover_with_tmpfs("/run", "mode=755");

	sn_lab_create_folder(SN_LAB_FOLDER);
	sn_lab_create_folder(SN_LAB_NETNS_FOLDER);
	sn_lab_create_folder("/run/nscd");
	uncover_all_entries(run);
	bind_mount_if_present("/dev/null", "/run/systemd/resolve/io.systemd.Resolve");
}

/* Copy @line of the machine's /etc/hosts to @file, without the names that @lab has too. */
static void copy_hosts_line(const struct sn_lab *lab, char *line, FILE *file)
{
	unsigned int rail;
	char *rest;

	line[strcspn(line, "#\n")] = '\0';

	const char *address = strtok_r(line, " \t", &rest);

	for (const char *name; address && (name = strtok_r(NULL, " \t", &rest));)
		if (!sn_lab_look_up(lab, name, &rail))
			fprintf(file, "%s %s\n", address, name);
}

static void write_hosts_file(const struct sn_lab *lab)
{
	FILE *file = sn_lab_begin_file(HOSTS_FILE, 0644), *old = fopen("/etc/hosts", "re");
	char *line = NULL;
	size_t size = 0;

	if (!old)
		sn_cli_die("a lab adds its host names to a copy of /etc/hosts, but cannot read "
			   "that file: %m");
	for (unsigned int host = 1; host <= lab->host_count; host++) {
		fprintf(file, "%s %s %s\n", sn_lab_address(host, 0).text,
			sn_lab_host_name(host).text, sn_lab_port_name(host, 0).text);
		for (unsigned int rail = 1; rail < lab->device_count; rail++)
			fprintf(file, "%s %s\n", sn_lab_address(host, rail).text,
				sn_lab_port_name(host, rail).text);
	}
	while (getline(&line, &size, old) > 0)
		copy_hosts_line(lab, line, file);
	free(line);
	fclose(old);
	sn_lab_end_file(file, HOSTS_FILE);
}

void sn_lab_mount_shared(const struct sn_lab *lab)
{
	char *folder = getcwd(NULL, 0);

	if (folder && !strcmp(folder, SHM_FOLDER))
		sn_cli_die("each host has its own " SHM_FOLDER ", so they cannot share it as their "
			   "working folder; change to a folder inside it, or to any other");
	free(folder);
	mount_run();
	write_hosts_file(lab);
	bind_mount(HOSTS_FILE, "/etc/hosts");
}

/* A sysfs shows the interfaces of the network namespace that mounted it. */
static void mount_sys(void)
{
	int cgroup_fd = open("/sys/fs/cgroup", O_PATH | O_CLOEXEC);
	char cgroup[32];

	mount_kernel_files("sysfs", "/sys", "mount /sys");
	if (cgroup_fd < 0)
		return;
	snprintf(cgroup, sizeof(cgroup), "/proc/self/fd/%d", cgroup_fd);
	bind_mount(cgroup, "/sys/fs/cgroup");
	close(cgroup_fd);
}

/*
 * sysfs takes no new folder, so the host's folder "class" covers /sys/class, and gets its entries.
 * The machine's RDMA devices stay listed beside softnic's, as they are in libibverbs. The mount is
 * read-only, and softnic-sysfs writes by the folder's own path.
 */
static void mount_sys_class(unsigned int host)
{
	const char *const paths[] = { "/sys/class/infiniband", "/sys/class/infiniband_verbs",
				      "/sys/class" };
	struct covered_folder folders[SN_ARRAY_SIZE(paths)];
	struct sn_lab_text source = sn_lab_host_file(host, "class");

	for (size_t i = 0; i < SN_ARRAY_SIZE(paths); i++)
		folders[i] =
			(struct covered_folder){ paths[i], open(paths[i], O_RDONLY | O_CLOEXEC) };
	sn_lab_create_folder(source.text);
	bind_mount(source.text, "/sys/class");
	for (size_t i = 0; i < SN_ARRAY_SIZE(paths); i++) {
		if (access(paths[i], F_OK))
			sn_lab_create_folder(paths[i]);
		if (folders[i].fd >= 0)
			uncover_all_entries(folders[i]);
	}
	if (mount(NULL, "/sys/class", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV,
		  NULL))
		sn_cli_die("cannot make the lab's /sys/class read-only: %m");
}

/* Return the name of the entry of /dev/shm that @path lies in, or NULL. The caller frees it. */
static char *find_shm_entry(const char *path)
{
	static const char prefix[] = SHM_FOLDER "/";
	char real[PATH_MAX];

	if (!path || !realpath(path, real) || strncmp(real, prefix, strlen(prefix)) != 0)
		return NULL;
	return strndup(real + strlen(prefix), strcspn(real + strlen(prefix), "/"));
}

/* The files that all hosts need stay shared, even if the user keeps them in /dev/shm. */
static void mount_shm(void)
{
	char *shared[7 + SN_MAX_NESTED_TOTALS] = { find_shm_entry("."),
						   find_shm_entry("/proc/self/exe"),
						   find_shm_entry(getenv("HOME")),
						   find_shm_entry(getenv("TMPDIR")),
						   find_shm_entry(getenv("SOFTNIC_LOG")),
						   find_shm_entry(getenv("SOFTNIC_PCAP")),
						   find_shm_entry(getenv(SN_FINDINGS_VARIABLE)) };
	char *totals = strdupa(sn_cli_load_settings()->totals);

	for (size_t i = SN_ARRAY_SIZE(shared) - SN_MAX_NESTED_TOTALS; i < SN_ARRAY_SIZE(shared);
	     i++)
		shared[i] = find_shm_entry(strsep(&totals, ":"));

	struct covered_folder shm = cover_with_tmpfs(SHM_FOLDER, "mode=1777");

	for (size_t i = 0; i < SN_ARRAY_SIZE(shared); i++) {
		if (shared[i])
			uncover_entry(shm, shared[i]);
		free(shared[i]);
	}
	close(shm.fd);
}

/* UCX takes processes with the same boot ID for neighbours, and joins them by shared memory. */
static void mount_boot_id(unsigned int host)
{
	struct sn_lab_text path = sn_lab_host_file(host, "boot_id");

	sn_lab_create_file(path.text, 0444, "%s",
			   sn_lab_read_value("/proc/sys/kernel/random/uuid").text);
	bind_mount(path.text, "/proc/sys/kernel/random/boot_id");
}

static void mount_hostname(unsigned int host)
{
	struct sn_lab_text path = sn_lab_host_file(host, "hostname");

	sn_lab_create_file(path.text, 0444, "%s\n", sn_lab_host_name(host).text);
	bind_mount_if_present(path.text, "/etc/hostname");
}

void sn_lab_mount_private(unsigned int host)
{
	mount_sys();
	mount_sys_class(host);
	mount_shm();
	mount_boot_id(host);
	mount_hostname(host);
}
