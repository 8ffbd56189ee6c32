/* softnic status */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/status/print.h"

enum {
	MAX_ANCESTORS = 256
};

/* Returns whether --json is given. */
static bool parse_status_options(int argc, char **argv)
{
	static const struct option known[] = { { "json", no_argument, NULL, 'j' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	bool as_json = false;
	int found;

	while ((found = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		if (found == 'h') {
			sn_cli_usage(stdout);
			exit(0);
		}
		if (found != 'j')
			sn_cli_die("softnic status takes only --json and PIDs");
		as_json = true;
	}
	return as_json;
}

/* Return the parent of @pid, or 0 if it has ended. The name before that field may hold anything. */
static long parent_of(long pid)
{
	char path[32], line[512] = "";

	snprintf(path, sizeof(path), "/proc/%ld/stat", pid);

	FILE *file = fopen(path, "re");

	if (!file)
		return 0;
	line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
	fclose(file);

	const char *name_end = strrchr(line, ')');

	return name_end ? strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* The PID that a user has may be that of a launcher, such as mpirun or softnic run --check. */
static bool is_or_descends_from(long pid, long ancestor)
{
	for (int depth = 0; pid > 0 && pid != ancestor && depth < MAX_ANCESTORS; depth++)
		pid = parent_of(pid);
	return pid == ancestor;
}

static void select_descendants(const struct sn_samples *samples, bool *is_wanted,
			       const char *operand)
{
	char *end;
	long pid = strtol(operand, &end, 10);
	bool any = false;

	if (*end || pid < 1)
		sn_cli_die("softnic status takes only --json and PIDs, and '%.100s' is neither",
			   operand);
	for (size_t i = 0; i < samples->count; i++)
		if (is_or_descends_from(samples->items[i].pid, pid))
			any = is_wanted[i] = true;
	if (!any)
		sn_cli_die("no process %ld of yours has a softnic device open in this network "
			   "namespace",
			   pid);
}

int sn_cli_status(int argc, char **argv)
{
	bool as_json = parse_status_options(argc, argv);
	struct sn_samples samples = sn_samples_collect();
	bool *is_wanted = calloc(samples.count + 1, sizeof(*is_wanted));

	if (!is_wanted)
		sn_cli_die("out of memory");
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
