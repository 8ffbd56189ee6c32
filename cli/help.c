/* The layout of --help. The bash completion reads the names of subcommands and options from it. */
#include "cli/help.h"

#include <string.h>

enum {
	LINE_COLUMNS = 80,
	OPTION_COLUMNS = 30,
	STATUS_COLUMNS = 9
};

/* Print @text up to its first newline, in lines that start at @indent, where the cursor is now. */
static void print_wrapped(FILE *out, const char *text, int indent)
{
	for (int column = indent; *text && *text != '\n'; text += strspn(text, " ")) {
		int len = (int)strcspn(text, " \n");

		if (column > indent && column + 1 + len > LINE_COLUMNS) {
			fprintf(out, "\n%*s", indent, "");
			column = indent;
		}
		column += fprintf(out, "%s%.*s", column > indent ? " " : "", len, text);
		text += len;
	}
	fputc('\n', out);
}

/* Return the line that follows the first line of @text, or NULL if there is none. */
static const char *next_line(const char *text)
{
	const char *end = strchr(text, '\n');

	return end ? end + 1 : NULL;
}

static void print_item(FILE *out, const char *term, const char *meaning, int indent)
{
	fprintf(out, "    %-*s  ", indent - 6, term);
	print_wrapped(out, meaning, indent);
}

static void print_items(FILE *out, const struct sn_help_item *items, int indent)
{
	for (; items && items->term; items++)
		print_item(out, items->term, items->meaning, indent);
}

static void print_options(FILE *out, const struct sn_subcommand *subcommand)
{
	fputs("\nOptions:\n", out);
	print_items(out, subcommand->own_options, OPTION_COLUMNS);
	for (const struct sn_option *o = sn_options; o < sn_options + SN_OPTION_COUNT; o++) {
		char term[OPTION_COLUMNS];

		if (!subcommand->uses_option || !subcommand->uses_option(o))
			continue;
		snprintf(term, sizeof(term), "--%s %s", o->name, o->value_name ?: "");
		print_item(out, term, o->help, OPTION_COLUMNS);
	}
	print_item(out, "-h, --help", "print this help", OPTION_COLUMNS);
	if (subcommand->uses_option)
		fputs("\nAn environment variable can replace an option, as SOFTNIC_PORT does "
		      "--port.\n",
		      out);
}

void sn_help_print_subcommand(FILE *out, const struct sn_subcommand *subcommand)
{
	fprintf(out, "softnic %s %s\n", subcommand->name, subcommand->arguments);
	for (const char *text = subcommand->description; text; text = next_line(text)) {
		fputc('\n', out);
		print_wrapped(out, text, 0);
	}
	print_options(out, subcommand);
	fputs(next_line(subcommand->examples) ? "\nExamples:\n" : "\nExample:\n", out);
	for (const char *line = subcommand->examples; line; line = next_line(line))
		fprintf(out, "    %.*s\n", (int)strcspn(line, "\n"), line);
	if (subcommand->exit_statuses)
		fputs("\nExit status:\n", out);
	print_items(out, subcommand->exit_statuses, STATUS_COLUMNS);
}

void sn_help_print_overview(FILE *out, const struct sn_subcommand *subcommands, size_t count)
{
	fputs("softnic SUBCOMMAND [ARG]...\n"
	      "softnic --help | --version\n\n"
	      "softnic is a software RDMA NIC. It needs no hardware, kernel module or root.\n\n"
	      "Subcommands:\n",
	      out);
	for (size_t i = 0; i < count; i++)
		fprintf(out, "    %-10s%s\n", subcommands[i].name, subcommands[i].summary);
	fputs("\nFor a subcommand's options and examples, run: softnic help SUBCOMMAND\n"
	      "If you are new to RDMA, start with: softnic demo\n",
	      out);
}
