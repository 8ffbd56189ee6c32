#include "cli/lab/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "softnic/host/sysfs_export.h"

/* It gets a session of its own, so that the terminal's signals do not reach it. */
static _Noreturn void exec_sysfs_program(const char *program, unsigned int host, int listener_fd)
{
	/* With the preload, the program would read its own files from memory. */
	unsetenv("LD_PRELOAD");
	if (setsid() >= 0 && dup2(listener_fd, STDIN_FILENO) >= 0 &&
	    !fcntl(STDIN_FILENO, F_SETFD, 0))
		execl(program, program, sn_lab_host_file(host, "").text, NULL);
	sn_cli_die("cannot start %s: %m", program);
}

void sn_lab_start_sysfs(unsigned int host)
{
	char *program = sn_cli_private_file(SN_SYSFS_FILE);
	int listener_fd = sn_sysfs_export_listen();

	if (listener_fd < 0)
		sn_cli_die("cannot start %s: %m", program);
	if (!sn_cli_fork(SN_SYSFS_FILE))
		exec_sysfs_program(program, host, listener_fd);
	close(listener_fd);
	free(program);
}

void sn_lab_wait_for_sysfs(const struct sn_lab *lab)
{
	for (unsigned int host = 1; host <= lab->host_count; host++) {
		sn_lab_enter_network(host);

		int err = sn_sysfs_export_update();

		if (err)
			sn_cli_die("%s did not create /sys/class/infiniband on %s: %s",
				   SN_SYSFS_FILE, sn_lab_host_name(host).text, strerror(err));
	}
	sn_lab_enter_network(SN_LAB_SWITCH);
}

void sn_lab_update_sysfs(void)
{
	int err = sn_sysfs_export_update();

	if (err && err != ENOENT)
		fprintf(stderr,
			"softnic: the host's %s does not answer, so programs without the preload "
			"see an old state in /sys/class/infiniband: %s\n",
			SN_SYSFS_FILE, strerror(err));
}
