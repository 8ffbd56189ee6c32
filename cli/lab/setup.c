#include "cli/lab/setup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "cli/lab/mounts.h"
#include "cli/lab/namespaces.h"
#include "cli/lab/network.h"
#include "cli/lab/sysfs.h"
#include "cli/lab/variables.h"
#include "softnic/host/lab_captures.h"
#include "softnic/host/lab_file.h"

/*
 * Labs side by side share /tmp, where programs name files after their PID. So each lab counts its
 * PIDs from a random number, if the kernel has that setting.
 */
static void randomize_pids(void)
{
	unsigned long limit = strtoul(sn_lab_read_value("/proc/sys/kernel/pid_max").text, NULL, 10);
	unsigned int random_number = 0;
	char last_pid[24];

	if (!limit || getrandom(&random_number, sizeof(random_number), 0) < 0)
		return;
	snprintf(last_pid, sizeof(last_pid), "%lu", random_number % limit);
	sn_lab_write_value("/proc/sys/kernel/ns_last_pid", last_pid);
}

/*
 * This runs in the namespaces of @host, with the command's environment. A process that it starts
 * belongs to that host, and ends with the lab.
 */
static void set_up_host(unsigned int host)
{
	struct sn_lab_text name = sn_lab_host_name(host);

	if (sethostname(name.text, strlen(name.text)))
		sn_cli_die("cannot set the host name %s: %m", name.text);
	sn_lab_mount_private(host);
	sn_cli_keep_daemon(sn_cli_load_settings(), getpid());
	sn_lab_start_sysfs(host);
}

/* Even without --pcap or --network, a command in the lab may give those options itself. */
static void create_shared_tables(void)
{
	int err = sn_lab_captures_create();

	if (!err)
		err = sn_lab_file_create(SN_LAB_PORTS_FILE, SN_LAB_PORTS_BYTES);
	if (err)
		sn_cli_die("cannot make the lab's table of captures or of ports: %s%s",
			   strerror(err), err == EFBIG ? "; raise ulimit -f" : "");
}

static bool names_file(const char *path)
{
	return path[0] && strcmp(path, "-") != 0;
}

/* A file that exists keeps its contents until the lab is sure to start. */
static void create_output(const char *option, const char *path)
{
	if (!names_file(path) || !access(path, F_OK))
		return;

	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);

	if (fd < 0)
		sn_cli_die("%s: cannot write %s: %m", option, path);
	close(fd);
}

static void check_output_is_visible(const char *option, const char *path)
{
	if (names_file(path) && access(path, F_OK))
		sn_cli_die("%s: the lab cannot see %s, because a lab has its own folder in that "
			   "place; name a file elsewhere",
			   option, path);
}

/* The lab's /run shows only the entries that the machine's has by then. */
static void mount_shared_with_outputs(const struct sn_lab *lab)
{
	const struct sn_settings *settings = sn_cli_load_settings();

	create_output("--log", settings->log);
	create_output("--pcap", settings->pcap);
	sn_lab_mount_shared(lab);
	check_output_is_visible("--log", settings->log);
	check_output_is_visible("--pcap", settings->pcap);
}

void sn_lab_set_up(const struct sn_lab *lab, bool pcap_is_new)
{
	sn_lab_mount_proc();
	randomize_pids();
	mount_shared_with_outputs(lab);
	sn_lab_publish(lab);
	create_shared_tables();
	sn_lab_create_network(lab);
	sn_cli_prepare_environment(pcap_is_new);
	sn_lab_set_variables(lab);
	/* Each host starts from a copy of the switch's mounts. */
	sn_lab_create_other_namespaces(SN_LAB_SWITCH);
	for (unsigned int host = 1; host <= lab->host_count; host++) {
		sn_lab_enter_network(host);
		sn_lab_create_other_namespaces(host);
		set_up_host(host);
		sn_lab_enter_host(SN_LAB_SWITCH);
	}
	sn_lab_wait_for_sysfs(lab);
}
