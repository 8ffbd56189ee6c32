/* Parsing the options of a command line into softnic's environment variables. */
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/lab/variables.h"
#include "softnic/netem/network_spec.h"
#include "softnic/netem/rule.h"
#include "softnic/os/clock.h"

enum {
	HOSTS_OPTION = 256,
	FIRST_OPTION
};

/* A later `softnic fault` replaces these rules, even in the programs that start after it. */
static void stamp_faults(const char *rules)
{
	char stamp[SN_RULE_TEXT_BYTES + 32];

	snprintf(stamp, sizeof(stamp), "%" PRIu64 ",%s", sn_clock_ns(), rules);
	sn_cli_setenv(SN_FAULT_STAMP_VARIABLE, stamp);
}

static void set_value(const struct sn_option *option, const char *value)
{
	static struct sn_settings scratch;
	const char *wanted = option->parse(&scratch, value);

	if (!strcmp(option->name, "fault"))
		wanted = sn_fault_rules_parse(&(struct sn_fault_rules){ 0 }, value);
	if (wanted)
		sn_cli_die("--%s is '%.100s'; it must be %s", option->name, value, wanted);
	/* --verbose wins when both are set, so a later --quiet has to undo it. */
	if (!strcmp(option->name, "quiet") && getenv("SOFTNIC_VERBOSE"))
		sn_cli_setenv("SOFTNIC_VERBOSE", "0");
	sn_cli_setenv(option->variable, value);
	if (!strcmp(option->name, "fault"))
		stamp_faults(value);
}

/* The values on one command line add up, and together replace any that were inherited. */
static void add_value(const struct sn_option *option, const char *value)
{
	char *all = sn_cli_format("%s%c%s", getenv(option->variable), option->separator, value);

	set_value(option, value);
	set_value(option, all);
	free(all);
}

/* The parts of several options make one SPEC, so only their sum can be checked. */
static void check_network(void)
{
	struct sn_network_spec spec;
	struct sn_why why;

	if (!sn_network_spec_parse(&spec, getenv("SOFTNIC_NETWORK") ?: "", &why))
		sn_cli_die("--network: %s", why.text);
}

bool sn_cli_option_needs_command(const struct sn_option *option)
{
	return !strcmp(option->name, "summary") || !strcmp(option->name, "require-rdma");
}

/* A requirement that nobody checks would look as if it were met. */
static bool lacks_totals(const struct sn_option *option, const char *subcommand)
{
	return sn_cli_option_needs_command(option) && strcmp(subcommand, "run") != 0 &&
	       strcmp(subcommand, "lab") != 0;
}

static _Noreturn void refuse_totals(const char *subcommand, const char *dashes, const char *name)
{
	sn_cli_die("softnic %s does not take %s%s, which needs a command to wait for; use "
		   "softnic run or softnic lab",
		   subcommand, dashes, name);
}

/* A run with totals empties these variables for its command, and softnic doctor ignores them. */
static void check_totals_variables(const char *subcommand)
{
	for (const struct sn_option *o = sn_options; o < sn_options + SN_OPTION_COUNT; o++) {
		const char *value = getenv(o->variable);

		if (value && value[0] && strcmp(value, "0") != 0 && lacks_totals(o, subcommand) &&
		    strcmp(subcommand, "doctor") != 0)
			refuse_totals(subcommand, "", o->variable);
	}
}

struct sn_cli_arguments sn_cli_parse_options(int argc, char **argv)
{
	struct option known[SN_OPTION_COUNT + 3] = { { "help", no_argument, NULL, 'h' } };
	struct sn_cli_arguments arguments = { 0 };
	bool has_devices_option = false, has_network_option = false,
	     is_given[SN_OPTION_COUNT] = { false };
	bool is_lab = !strcmp(argv[0], "lab");
	int found;

	for (int i = 0; i < SN_OPTION_COUNT; i++)
		known[i + 1] = (struct option){ sn_options[i].name, !!sn_options[i].value_name,
						NULL, FIRST_OPTION + i };
	if (is_lab)
		known[SN_OPTION_COUNT + 1] =
			(struct option){ "hosts", required_argument, NULL, HOSTS_OPTION };
	/* Options end at the first operand, because the arguments after it are the program's. */
	for (int at = optind; (found = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
	     at = optind) {
		if (found == 'h')
			sn_cli_exit_with_help(argv[0]);
		if (found == ':')
			sn_cli_die("%s needs a value; see softnic %s --help", argv[at], argv[0]);
		if (found == '?')
			sn_cli_die("softnic %s does not take %s; see softnic %s --help", argv[0],
				   argv[at], argv[0]);
		if (found == HOSTS_OPTION) {
			arguments.hosts = optarg;
			continue;
		}

		const struct sn_option *option = &sn_options[found - FIRST_OPTION];
		bool is_repeated = option->separator && is_given[found - FIRST_OPTION];

		if (lacks_totals(option, argv[0]))
			refuse_totals(argv[0], "--", option->name);
		(is_repeated ? add_value : set_value)(option, optarg ? optarg : "1");
		is_given[found - FIRST_OPTION] = true;
		arguments.has_pcap_option |= !strcmp(option->name, "pcap");
		arguments.has_netdev_option |= !strcmp(option->name, "netdev");
		has_network_option |= !strcmp(option->name, "network");
		has_devices_option |= !strcmp(option->name, "devices");
		/* The interfaces give the number of devices, in place of one that was inherited. */
		if (!strcmp(option->name, "netdev") && !has_devices_option &&
		    getenv("SOFTNIC_DEVICES"))
			sn_cli_setenv("SOFTNIC_DEVICES", "");
	}
	if (has_network_option)
		check_network();
	check_totals_variables(argv[0]);
	if (!is_lab && !arguments.has_netdev_option)
		sn_lab_choose_rails();
	arguments.operands = argv + optind;
	return arguments;
}
