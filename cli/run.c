/*
 * softnic run. It becomes the program, so signals, the PID and the exit status are the program's.
 * Only --check, --summary and --require-rdma put a parent in between.
 */
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/supervisor.h"

int sn_cli_run(int argc, char **argv)
{
	struct sn_cli_arguments arguments = sn_cli_parse_options(argc, argv);
	char **command = arguments.operands;

	if (!command[0])
		sn_cli_die("softnic run needs a program, as in: softnic run -- ibv_devinfo");

	const struct sn_settings *settings = sn_cli_prepare_environment(arguments.has_pcap_option);

	sn_cli_begin_run(settings);
	sn_cli_supervise(settings, getenv("TMPDIR"));
	return sn_cli_exec(command);
}
