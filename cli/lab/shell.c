#include "cli/lab/shell.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

const char *sn_lab_find_shell(void)
{
	const char *shell = getenv("SHELL");

	if (!shell || !shell[0] || !strcmp(basename(shell), "nologin") ||
	    !strcmp(basename(shell), "false"))
		return "/bin/sh";
	return shell;
}

static char *join_words(char **words)
{
	char *line = NULL;
	size_t size;
	FILE *stream = sn_cli_check_alloc(open_memstream(&line, &size));

	for (char **word = words; *word; word++)
		fprintf(stream, "%s%s", word == words ? "" : " ", *word);
	return sn_cli_check_alloc(fclose(stream) ? NULL : line);
}

void sn_lab_run_shell(char **words)
{
	char *argv[] = { (char *)sn_lab_find_shell(), words[0] ? "-c" : NULL, join_words(words),
			 NULL };

	exit(sn_cli_exec(argv));
}
