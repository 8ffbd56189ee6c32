/*
 * softnic run. It becomes the program, so signals, the PID and the exit status are the program's.
 * Only --check, --summary and --require-rdma put a parent in between.
 */
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/executable.h"
#include "cli/middleware.h"
#include "cli/supervisor.h"
#include "softnic/os/report.h"

/* Such a program never loads the provider, so nothing in it could explain the missing device. */
void sn_cli_warn_of_linking(const char *name, const struct sn_settings *settings)
{
	static struct sn_executable file;

	if (sn_settings_verbosity(settings) == SN_QUIET || !sn_cli_find_program(name, file.path))
		return;
	sn_executable_read(&file);

	const char *fault = sn_executable_linking_fault(&file);

	if (fault)
		sn_report(settings->log, "%.1000s %s", file.path, fault);
}

int sn_cli_run(int argc, char **argv)
{
	struct sn_cli_arguments arguments = sn_cli_parse_options(argc, argv);
	char **command = arguments.operands;

	if (!command[0])
		sn_cli_die("softnic run needs a program, as in: softnic run -- ibv_devinfo");

	const struct sn_settings *settings = sn_cli_prepare_environment(arguments.has_pcap_option);

	sn_cli_warn_of_linking(command[0], settings);
	sn_cli_yield_to_mpirun_flags(command);
	sn_cli_begin_run(settings);
	sn_cli_supervise(settings, getenv("TMPDIR"));
	return sn_cli_exec(command);
}
