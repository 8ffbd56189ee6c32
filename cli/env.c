/* softnic env */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/middleware.h"
#include "softnic/host/names.h"
#include "softnic/host/spawn.h"

/* Print the export of @variable, if it is set. Inside single quotes only a quote needs escaping. */
static void print_export(const char *variable)
{
	const char *value = getenv(variable);

	if (!value)
		return;
	printf("export %s='", variable);
	for (; *value; value++)
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	puts("'");
}

static void print_export_or_unset(const char *variable)
{
	if (getenv(variable))
		print_export(variable);
	else
		printf("unset %s\n", variable);
}

int sn_cli_env(int argc, char **argv)
{
	struct sn_cli_arguments arguments = sn_cli_parse_options(argc, argv);

	if (arguments.operands[0])
		sn_cli_die("softnic env takes only options; to run '%s', use softnic run",
			   arguments.operands[0]);
	sn_cli_begin_shell(sn_cli_prepare_environment(arguments.has_pcap_option));

	char *preload = sn_cli_private_file(SN_PRELOAD_FILE);

	if (strchr(preload, ' '))
		print_export("LD_LIBRARY_PATH");
	free(preload);
	print_export("LD_PRELOAD");
	print_export("FI_PROVIDER_PATH");
	print_export("ASAN_OPTIONS");
	print_export(SN_SECCOMP_FILTERS_VARIABLE);
	for (int i = 0; i < SN_OPTION_COUNT; i++)
		print_export(sn_options[i].variable);
	sn_cli_visit_middleware_variables(print_export_or_unset);
	if (fflush(stdout))
		sn_cli_die("cannot write the exports: %m");
	return 0;
}
