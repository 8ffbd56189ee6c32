/* The description of a subcommand, and the texts of --help that are made from it. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include <stdio.h>

#include "softnic/host/settings.h"

/* An option or an exit status, and its meaning. A list of items ends with a NULL @term. */
struct sn_help_item {
	const char *term;
	const char *meaning;
};

struct sn_subcommand {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary; /* one line for the overview */

	/* A subcommand that prints its own help leaves the following fields out. */
	const char *arguments;
	const char *description; /* It is wrapped when printed, and a newline ends a paragraph. */
	const struct sn_help_item *own_options; /* or NULL */
	/* Return whether one of sn_options applies. It is NULL if none does. */
	bool (*uses_option)(const struct sn_option *option);
	const char *examples;			  /* one command on each line */
	const struct sn_help_item *exit_statuses; /* or NULL */
};

/* Print a line for each of the @count @subcommands to @out. */
void sn_help_print_overview(FILE *out, const struct sn_subcommand *subcommands, size_t count);

/* Print the synopsis, description, options, examples and exit statuses of @subcommand to @out. */
void sn_help_print_subcommand(FILE *out, const struct sn_subcommand *subcommand);

#endif
