/* softnic fault */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/controls/host.h"
#include "cli/controls/listing.h"
#include "cli/controls/peer_names.h"
#include "cli/lab/layout.h"
#include "softnic/netem/rule.h"
#include "softnic/os/clock.h"

/* The programs that the command is about. */
struct target {
	struct sn_lab lab;
	unsigned int first_host, last_host; /* both are 0 outside a lab */
	struct sn_process_id process;	    /* its PID is 0 for all programs */
};

static bool is_on_other_host(long pid)
{
	struct stat own, other;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%ld/ns/net", pid);
	return !stat("/proc/self/ns/net", &own) && !stat(path, &other) &&
	       own.st_ino != other.st_ino;
}

static void parse_pid(struct target *target, const char *text)
{
	char *end;
	long pid = strtol(text, &end, 10);

	if (*end || pid < 1)
		sn_cli_die("--pid is '%.100s'; it must be the number of a process", text);
	if (sn_process_id_read(pid, &target->process) < 0)
		sn_cli_die("--pid: there is no process %ld", pid);
	if (!target->lab.host_count && is_on_other_host(pid))
		sn_cli_die("--pid: process %ld is in another network namespace; run softnic fault "
			   "there",
			   pid);
}

static void choose_hosts(struct target *target, const char *name, bool defaults_to_all)
{
	const struct sn_lab *lab = &target->lab;

	if (name && !lab->host_count)
		sn_cli_die("there is no host '%.100s', because this is not a lab; leave --host out",
			   name);
	if (name ? !strcmp(name, "all")
		 : defaults_to_all && lab->host_count && sn_lab_may_change_network()) {
		target->first_host = 1;
		target->last_host = lab->host_count;
	} else {
		target->first_host = target->last_host =
			name ? sn_lab_parse_host(lab, name) : lab->own_host;
	}
}

static struct target parse_fault_options(int argc, char **argv)
{
	static const struct option known[] = { { "host", required_argument, NULL, 'H' },
					       { "pid", required_argument, NULL, 'p' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	struct target target = { 0 };
	const char *host = NULL, *pid = NULL;
	unsigned int seen = 0;
	int found;

	sn_lab_find(&target.lab);
	while ((found = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		if (found == 'h')
			sn_cli_exit_with_help("fault");

		unsigned int bit = found == 'H' ? 1 : 2;

		if ((found != 'H' && found != 'p') || seen & bit)
			sn_cli_die("the form is softnic fault [--host HOST|all] [--pid PID] "
				   "[RULE]..., with each option at most once");
		seen |= bit;
		*(found == 'H' ? &host : &pid) = optarg;
	}
	if (pid)
		parse_pid(&target, pid);
	/* A process's descendants may be on any host, as the ranks of mpirun are. */
	choose_hosts(&target, host, target.process.pid || optind == argc);
	return target;
}

/* The caller's own host alone needs no capability. */
static void enter_host(const struct target *target, unsigned int host)
{
	if (target->first_host != target->last_host || host != target->lab.own_host)
		sn_lab_enter_network(host);
}

/* Return the rules of @text, which the next call overwrites. @operand is what the user wrote for
 * it. */
static const struct sn_fault_rules *parse_rules(const char *text, const char *operand)
{
	static struct sn_fault_rules rules;
	const char *wanted = sn_fault_rules_parse(&rules, text);

	if (wanted)
		sn_cli_die("the rule is '%.100s'; it must be %s", operand, wanted);
	return &rules;
}

/* Join the rules @operands in @live, whose text is empty if there are none. */
static void read_rules(struct sn_live_rules *live, const struct sn_lab *lab, char **operands)
{
	char *text = NULL;
	size_t len = 0;
	FILE *joined = sn_cli_check_alloc(open_memstream(&text, &len));

	for (size_t start = 0; *operands; operands++, start = len + 1) {
		fputs(start ? ";" : "", joined);
		sn_write_with_peer_addresses(joined, lab, *operands);
		if (fflush(joined))
			sn_cli_die("out of memory");
		parse_rules(text + start, *operands);
	}
	fclose(joined);

	const struct sn_fault_rules *rules = parse_rules(text, text);

	if (rules->count)
		snprintf(live->list.text, sizeof(live->list.text), "%s", text);
	for (unsigned int i = 0; i < rules->count; i++)
		live->loses_device |= sn_rule_loss(&rules->rules[i]) != SN_LOSS_NONE;
	free(text);
}

static void set_rules(const struct target *target, char **operands)
{
	static struct sn_control_change change = { .action = SN_CONTROL_SET_RULES };
	const struct sn_lab *lab = &target->lab;
	const char *text = change.rules.list.text;

	read_rules(&change.rules, lab, operands);
	sn_cli_check_rule_devices(text, sn_host_count_devices(lab));
	change.rules.process = target->process;
	change.rules.set_ns = sn_clock_ns();
	for (unsigned int host = target->first_host; host <= target->last_host; host++) {
		enter_host(target, host);
		/* Clearing one process's rules may leave others on the host. */
		for (unsigned int rail = 0;
		     host && (text[0] || !target->process.pid) && rail < lab->device_count; rail++)
			sn_host_mark_in_lab(lab, host, rail, SN_PEER_HAS_RULES, text[0]);
		sn_host_change_controls(lab, &change);
	}
}

static void list_rules(const struct target *target)
{
	struct sn_rule_listing listing = { .shows_hosts = target->first_host,
					   .process = target->process };

	for (unsigned int host = target->first_host; host <= target->last_host; host++) {
		enter_host(target, host);
		sn_rule_listing_add_host(&listing, sn_lab_host_name(host).text);
	}
	if (!listing.row_count)
		puts("No fault rules are set.");
	if (fflush(stdout))
		sn_cli_die("cannot write the rules: %m");
}

int sn_cli_fault(int argc, char **argv)
{
	struct target target = parse_fault_options(argc, argv);

	if (optind < argc)
		set_rules(&target, argv + optind);
	else
		list_rules(&target);
	return 0;
}
