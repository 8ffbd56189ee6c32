/*
 * softnic run. It becomes the program, so signals, the PID and the exit status are the program's.
 * Only --check puts a parent in between.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/supervisor.h"
#include "softnic/host/report.h"

static bool is_checking(void)
{
	const char *value = getenv("SOFTNIC_CHECK");

	return value && !strcmp(value, "1");
}

int sn_cli_run(int argc, char **argv)
{
	struct sn_cli_arguments arguments = sn_cli_take_options(argc, argv);
	char **command = arguments.operands;

	if (!command[0])
		sn_cli_die("softnic run needs a program, as in: softnic run -- ibv_devinfo");
	sn_cli_prepare_environment(arguments.names_pcap);
	if (is_checking())
		sn_cli_supervise();
	execvp(command[0], command);

	int status = errno == ENOENT ? SN_EXIT_NOT_FOUND : SN_EXIT_CANNOT_RUN;

	sn_report("", "cannot run %s: %m", command[0]);
	return status;
}
