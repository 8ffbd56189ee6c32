/* main(), which picks a subcommand from a table that also has the text of each one's --help. */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"
#include "cli/help.h"
#include "config.h"

static bool is_any_option(const struct sn_option *option)
{
	(void)option;
	return true;
}

static bool is_lab_option(const struct sn_option *option)
{
	return strcmp(option->name, "netdev") != 0;
}

static bool needs_no_command(const struct sn_option *option)
{
	return !sn_cli_option_needs_command(option);
}

static const struct sn_help_item command_statuses[] = {
	{ "N", "COMMAND's own status, except in these cases:" },
	{ "122", "COMMAND succeeded, but moved less data than --require-rdma asks for" },
	{ "123", "COMMAND succeeded, but --check found misuse" },
	{ "125", "softnic itself failed, or refused its arguments" },
	{ "126", "COMMAND cannot be run" },
	{ "127", "COMMAND was not found" },
	{ 0 }
};

static const struct sn_help_item lab_options[] = {
	{ "--hosts N", "the number of hosts, from 1 to 64 (default: 2)" }, { 0 }
};

static const struct sn_help_item on_options[] = {
	{ "-n", "give COMMAND /dev/null as its standard input" }, { 0 }
};

static const struct sn_help_item on_statuses[] = {
	{ "N", "COMMAND's own status, except in this case:" },
	{ "125", "softnic itself failed, or refused its arguments" },
	{ 0 }
};

static const struct sn_help_item demo_options[] = { { "--list", "list the lessons" }, { 0 } };

static const struct sn_help_item fault_options[] = {
	{ "--host HOST|all", "in a lab, act on that host or on all hosts" },
	{ "--pid PID", "act only on that process and its descendants" },
	{ 0 }
};

static const struct sn_help_item status_options[] = { { "--json", "print the status as JSON" },
						      { 0 } };

static const struct sn_help_item doctor_statuses[] = {
	{ "0", "no check failed, though some may have warned" },
	{ "1", "a check failed" },
	{ "125", "softnic itself failed, or refused its arguments" },
	{ 0 }
};

static const struct sn_help_item exercise_options[] = {
	{ "--list", "list the exercises" },
	{ "--check", "check your work, and say what is wrong" },
	{ "--solution", "print a solution" },
	{ "--keep", "with --check, keep the program and its capture" },
	{ "--time-limit SEC", "with --check, stop each run after SEC seconds (default: 10)" },
	{ 0 }
};

static const struct sn_help_item exercise_statuses[] = {
	{ "0", "the command succeeded; with --check, your work passes" },
	{ "1", "your work does not pass" },
	{ "125", "softnic itself failed, refused its arguments, or found no compiler" },
	{ 0 }
};

static const struct sn_subcommand subcommands[] = {
	{
		.name = "run",
		.run = sn_cli_run,
		.summary = "run a program with the RDMA device softnic0",
		.arguments = "[OPTION]... [--] COMMAND [ARG]...",
		.description = "Run COMMAND with the RDMA device softnic0. The children of COMMAND "
			       "get the device too. Options that follow COMMAND belong to COMMAND.",
		.uses_option = is_any_option,
		.examples = "softnic run -- ibv_devinfo\n"
			    "softnic run --fault drop=2% --pcap out.pcap -- ./my-test",
		.exit_statuses = command_statuses,
	},
	{
		.name = "env",
		.run = sn_cli_env,
		.summary = "print the exports that give the device to a whole shell",
		.arguments = "[OPTION]...",
		.description = "Print export commands for a shell. After the shell has evaluated "
			       "them, every program that it starts has the RDMA device softnic0.",
		.uses_option = needs_no_command,
		.examples = "eval \"$(softnic env)\"",
	},
	{
		.name = "lab",
		.run = sn_cli_lab,
		.summary = "run a command or a shell in a cluster of several hosts",
		.arguments = "[--hosts N] [OPTION]... [-- COMMAND [ARG]...]",
		.description = "Build a cluster of the hosts h1, h2 and so on out of namespaces, "
			       "and run COMMAND on h1. Without COMMAND, start a shell there. The "
			       "cluster ends when the command or the shell does.\n"
			       "The options apply to every host. Use softnic on to run a command "
			       "on another host.",
		.own_options = lab_options,
		.uses_option = is_lab_option,
		.examples = "softnic lab --hosts 3 -- softnic on h3 ibv_devinfo",
		.exit_statuses = command_statuses,
	},
	{
		.name = "on",
		.run = sn_cli_on,
		.summary = "inside a lab, run a command on another host",
		.arguments = "[-n] HOST [COMMAND]...",
		.description =
			"Inside a lab, run COMMAND on HOST. As with ssh, the words of COMMAND are "
			"joined and given to your shell. Without COMMAND, start a shell on HOST.\n"
			"These options of ssh are accepted and ignored: -4AaqTtXxY, -i, -l, -o and "
			"-p.",
		.own_options = on_options,
		.examples = "softnic on h2 ibv_devinfo",
		.exit_statuses = on_statuses,
	},
	{
		.name = "link",
		.run = sn_cli_link,
		.summary = "pull or plug a device's cable",
		.arguments = "[HOST:]DEVICE down|up",
		.description =
			"Pull (down) or plug in (up) the cable of DEVICE, for all your programs on "
			"this host, including those that start later. While the cable is pulled, "
			"the port is down and no packet leaves or reaches the device.\n"
			"In a lab, HOST chooses another host, and a pulled cable also stops TCP.",
		.examples = "softnic link softnic0 down\n"
			    "softnic link h2:softnic1 up",
	},
	{
		.name = "fault",
		.run = sn_cli_fault,
		.summary = "set or list the fault rules of running programs",
		.arguments = "[--host HOST|all] [--pid PID] [RULE]...",
		.description =
			"Replace the fault rules of your programs on this host, including those "
			"that start later. The rule none clears the rules. Without a RULE, list "
			"the rules that are in force and how often each has hit.\n"
			"A RULE is an action and any number of filters, with commas between them. "
			"The actions are drop, duplicate, reorder, corrupt, delay=TIME, qp-error, "
			"port-down, fail, device-fatal and device-removal. The manual's page "
			"faults.md describes the actions and the filters.",
		.own_options = fault_options,
		.examples = "softnic fault drop=2% delay=2ms\n"
			    "softnic fault drop,opcode=ack,nth=3\n"
			    "softnic fault none",
	},
	{
		.name = "status",
		.run = sn_cli_status,
		.summary = "show running programs and their queue pairs, and why they are stuck",
		.arguments = "[--json] [PID]...",
		.description = "Show your processes that have a softnic device open, their queue "
			       "pairs (QPs), and why a QP is stuck. With PIDs, show only those "
			       "processes and their descendants.",
		.own_options = status_options,
		.examples = "softnic status\n"
			    "softnic status --json 4711",
	},
	{
		.name = "decode",
		.run = sn_cli_decode,
		.summary = "show the connections, operations and problems in an RDMA capture",
	},
	{
		.name = "doctor",
		.run = sn_cli_doctor,
		.summary = "check that softnic works on this machine, and say how to fix it",
		.arguments = "[OPTION]... [PROGRAM]",
		.description =
			"Try the device on this machine, and say how to fix what is wrong. With "
			"PROGRAM, also check that the program can get the device. PROGRAM is not "
			"run.\n"
			"The program's arguments and the options for faults, captures and profiles "
			"are ignored, so you can replace run with doctor in a command that fails.",
		.uses_option = sn_doctor_uses_option,
		.examples = "softnic doctor ./my-test",
		.exit_statuses = doctor_statuses,
	},
	{
		.name = "demo",
		.run = sn_cli_demo,
		.summary = "run a lesson in RDMA programming, and show its packets",
		.arguments = "[OPTION]... [LESSON]",
		.description = "Run a lesson in RDMA programming, and then show the packets that "
			       "it sent. LESSON is a lesson's name or its number. Without LESSON, "
			       "run the first lesson.",
		.own_options = demo_options,
		.uses_option = needs_no_command,
		.examples = "softnic demo --list\n"
			    "softnic demo read --pcap read.pcap",
	},
	{
		.name = "exercise",
		.run = sn_cli_exercise,
		.summary = "start an exercise in RDMA programming, or check your solution",
		.arguments = "[--list] | NAME [--check | --solution]",
		.description =
			"Copy the skeleton of the exercise NAME, with its task, into the current "
			"folder. No file is overwritten. Without NAME, list the exercises.\n"
			"A check builds your program with $CC, or else with cc. It runs the "
			"program "
			"three times, and judges it by its results and its packets.",
		.own_options = exercise_options,
		.examples = "softnic exercise echo\n"
			    "softnic exercise echo --check",
		.exit_statuses = exercise_statuses,
	},
};

static const struct sn_subcommand *find_subcommand(const char *name)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(subcommands); i++)
		if (!strcmp(name, subcommands[i].name))
			return &subcommands[i];
	sn_cli_die("there is no subcommand '%s'; softnic --help lists the subcommands, and "
		   "softnic run -- PROGRAM runs a program",
		   name);
}

void sn_cli_exit_with_help(const char *subcommand)
{
	sn_help_print_subcommand(stdout, find_subcommand(subcommand));
	exit(0);
}

bool sn_cli_is_help_option(const char *argument)
{
	return !strcmp(argument, "--help") || !strcmp(argument, "-h");
}

static bool asks_for_help(const char *argument)
{
	return sn_cli_is_help_option(argument) || !strcmp(argument, "help");
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		sn_help_print_overview(stderr, subcommands, SN_ARRAY_SIZE(subcommands));
		return SN_EXIT_OURS;
	}
	if (!strcmp(argv[1], "--version")) {
		puts(PACKAGE_STRING);
		return 0;
	}
	if (!asks_for_help(argv[1]))
		return find_subcommand(argv[1])->run(argc - 1, argv + 1);
	if (argc > 2 && !asks_for_help(argv[2]))
		return find_subcommand(argv[2])->run(2, (char *[]){ argv[2], "--help", NULL });
	sn_help_print_overview(stdout, subcommands, SN_ARRAY_SIZE(subcommands));
	return 0;
}
