/* softnic status */
#include <getopt.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/status/print.h"
#include "softnic/host/process_id.h"
#include "softnic/os/report.h"

/* Returns whether --json is given. */
static bool parse_status_options(int argc, char **argv)
{
	static const struct option known[] = { { "json", no_argument, NULL, 'j' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	bool as_json = false;
	int found;

	while ((found = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		if (found == 'h')
			sn_cli_exit_with_help("status");
		if (found != 'j')
			sn_cli_die("softnic status takes only --json and PIDs");
		as_json = true;
	}
	return as_json;
}

/* The PID that a user has may be that of a launcher, such as mpirun or softnic run --check. */
static void select_descendants(const struct sn_samples *samples, bool *is_wanted,
			       const char *operand)
{
	char *end;
	long pid = strtol(operand, &end, 10);
	struct sn_process_id ancestor;
	bool any = false;

	if (*end || pid < 1)
		sn_cli_die("softnic status takes only --json and PIDs, and '%.100s' is neither",
			   operand);

	bool exists = sn_process_id_read(pid, &ancestor) >= 0;

	for (size_t i = 0; exists && i < samples->count; i++)
		if (samples->items[i].pid &&
		    sn_process_descends_from(samples->items[i].pid, &ancestor))
			any = is_wanted[i] = true;
	if (!any)
		sn_cli_die("no process %ld of yours has a softnic device open in this %s", pid,
			   samples->lab.host_count ? "lab" : "network namespace");
}

int sn_cli_status(int argc, char **argv)
{
	bool as_json = parse_status_options(argc, argv);
	struct sn_samples samples = sn_samples_collect();
	bool *is_wanted = sn_cli_check_alloc(calloc(samples.count + 1, sizeof(*is_wanted)));

	if (samples.only_host)
		sn_report("",
			  "this status shows only h%u, because this process lacks the lab's "
			  "capabilities, as after su, setpriv or unshare -r",
			  samples.only_host);
	for (size_t i = 0; i < samples.count; i++)
		is_wanted[i] = optind == argc;
	for (int i = optind; i < argc; i++)
		select_descendants(&samples, is_wanted, argv[i]);
	(as_json ? sn_status_print_json : sn_status_print_text)(&samples, is_wanted);
	if (fflush(stdout))
		sn_cli_die("cannot write the status: %m");
	free(is_wanted);
	sn_samples_free(&samples);
	return 0;
}
