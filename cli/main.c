#include <string.h>

#include "cli/cli.h"
#include "config.h"

static const struct subcommand {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *arguments;
	const char *help;
} subcommands[] = {
	{ "run", sn_cli_run, "[OPTION]... [--] COMMAND [ARG]...",
	  "run a program with the RDMA device softnic0, and exit with its status" },
	{ "env", sn_cli_env, "[OPTION]...",
	  "print the exports that do the same for a whole shell: eval \"$(softnic env)\"" },
	{ "lab", sn_cli_lab, "[--hosts N] [OPTION]... [-- COMMAND [ARG]...]",
	  "run a command, or a shell, on h1 of a new cluster of N hosts (2; at most 64)" },
	{ "on", sn_cli_on, "HOST [COMMAND]...",
	  "inside a lab: run a command on another host, as ssh would" },
	{ "demo", sn_cli_demo, "[OPTION]... [LESSON]",
	  "run a lesson and show its packets; softnic demo --list names them" },
	{ "link", sn_cli_link, "[HOST:]DEVICE down|up", "pull or plug a device's cable" },
	{ "fault", sn_cli_fault, "[--host HOST|all] [--pid PID] [RULE]...",
	  "set the fault rules of running and later programs; none clears them, and no RULE lists "
	  "them" },
	{ "decode", sn_cli_decode, "[DECODE-OPTION]... FILE",
	  "tell the story of an RDMA capture; softnic decode --help lists its options" },
	{ "status", sn_cli_status, "[--json] [PID]...",
	  "show the live processes and their queue pairs, and why they are stuck" },
	{ "doctor", sn_cli_doctor, "[OPTION]... [PROGRAM]",
	  "check this machine, and PROGRAM, and say how to fix what is wrong" },
};

void sn_cli_usage(FILE *out)
{
	fputs("softnic is a software RDMA NIC. It needs no hardware, kernel module or root.\n\n",
	      out);
	for (size_t i = 0; i < SN_ARRAY_SIZE(subcommands); i++)
		fprintf(out, "softnic %s %s\n    %s\n", subcommands[i].name,
			subcommands[i].arguments, subcommands[i].help);
	fputs("softnic --help | --version\n\nOptions:\n", out);
	for (const struct sn_option *o = sn_options; o < sn_options + SN_OPTION_COUNT; o++)
		fprintf(out, "    --%s %-*s%s\n", o->name, 23 - (int)strlen(o->name),
			o->value_name ? o->value_name : "", o->help);
	fputs("\nEach option has an environment variable, as SOFTNIC_NETDEV for --netdev.\n", out);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		sn_cli_usage(stderr);
		return SN_EXIT_OURS;
	}
	for (size_t i = 0; i < SN_ARRAY_SIZE(subcommands); i++)
		if (!strcmp(argv[1], subcommands[i].name))
			return subcommands[i].run(argc - 1, argv + 1);
	if (!strcmp(argv[1], "--version"))
		puts(PACKAGE_STRING);
	else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
		sn_cli_usage(stdout);
	else
		sn_cli_die("there is no subcommand '%s'; to run a program, write softnic run -- "
			   "PROGRAM",
			   argv[1]);
	return 0;
}
