/* softnic status */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/status/print.h"

enum {
	MAX_GENERATIONS = 256
};

/* Returns whether --json is given. */
static bool take_options(int argc, char **argv)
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

/* 0 if it has ended. Its name, in brackets before the field, may hold anything. */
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

/* A shell's $! may be a launcher: mpirun, or softnic run --check. */
static bool is_or_descends_from(long pid, long ancestor)
{
	for (int depth = 0; pid > 0 && pid != ancestor && depth < MAX_GENERATIONS; depth++)
		pid = parent_of(pid);
	return pid == ancestor;
}

static void want(const struct sn_survey *survey, bool *is_wanted, const char *operand)
{
	char *end;
	long pid = strtol(operand, &end, 10);
	bool any = false;

	if (*end || pid < 1)
		sn_cli_die("softnic status takes only --json and PIDs, and '%.100s' is neither",
			   operand);
	for (size_t i = 0; i < survey->count; i++)
		if (is_or_descends_from(survey->processes[i].pid, pid))
			any = is_wanted[i] = true;
	if (!any)
		sn_cli_die("no process %ld of yours has softnic0 open in this network namespace",
			   pid);
}

int sn_cli_status(int argc, char **argv)
{
	bool as_json = take_options(argc, argv);
	struct sn_survey survey = sn_survey_take();
	bool *is_wanted = calloc(survey.count + 1, sizeof(*is_wanted));

	if (!is_wanted)
		sn_cli_die("out of memory");
	for (size_t i = 0; i < survey.count; i++)
		is_wanted[i] = optind == argc;
	for (int i = optind; i < argc; i++)
		want(&survey, is_wanted, argv[i]);
	(as_json ? sn_status_print_json : sn_status_print_text)(&survey, is_wanted);
	if (fflush(stdout))
		sn_cli_die("cannot write the status: %m");
	free(is_wanted);
	sn_survey_free(&survey);
	return 0;
}
