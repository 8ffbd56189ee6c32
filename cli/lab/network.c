#include "cli/lab/network.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "cli/lab/namespaces.h"

/* Jumbo frames give the devices an active MTU of 4096. One queue is quicker to make than one per
 * CPU. */
#define LINK_OPTIONS "mtu 9000 numtxqueues 1 numrxqueues 1"
#define MAC_FORMAT "02:53:4e:00:%02x:%02x"

enum {
	/*
	 * Linux reports a veth's change of carrier at once only if its two ends have different
	 * indexes, and otherwise up to a second later. The hosts' interfaces have low indexes.
	 */
	FIRST_PORT_INDEX = 1000,
	/* The switch has this host number on each rail, and routes between the rails. */
	ROUTER = 254,
	MAX_LINE_BYTES = 256,
	FIRST_TABLE = 100,
	PRIORITY_AFTER_MAIN_TABLE = 40000
};

static FILE *open_memory_file(void)
{
	FILE *batch = fdopen(memfd_create("softnic-lab-ip", MFD_CLOEXEC), "w+");

	if (!batch)
		sn_cli_die("cannot make a file in memory: %m");
	return batch;
}

/* A user's PATH may lack the folders of administrators' programs. Returns 0 or an errno. */
static int spawn_ip(pid_t *pid, const posix_spawn_file_actions_t *files)
{
	static const char *const programs[] = { "ip", "/usr/sbin/ip", "/sbin/ip" };
	char *argv[] = { "ip", "-batch", "-", NULL }, *no_environment[] = { NULL };
	int err = ENOENT;

	for (size_t i = 0; (err == ENOENT || err == EACCES) && i < SN_ARRAY_SIZE(programs); i++)
		err = posix_spawnp(pid, programs[i], files, NULL, argv, no_environment);
	return err;
}

/* Set @command to the line of @batch that ip's @output names as failed, or to an empty text. */
static void find_failed_command(char command[MAX_LINE_BYTES], FILE *batch, const char *output)
{
	static const char marker[] = "Command failed -:";
	const char *at = strstr(output, marker);
	unsigned long line = at ? strtoul(at + strlen(marker), NULL, 10) : 0;

	command[0] = '\0';
	rewind(batch);
	while (line-- && fgets(command, MAX_LINE_BYTES, batch))
		;
	command[strcspn(command, "\n")] = '\0';
}

static const char *find_cure(const char *output, const char *command)
{
	bool is_unsupported =
		strstr(output, "not supported") || strstr(output, "Unknown device type");

	if (strstr(output, "BusyBox"))
		return "; a lab needs the ip of iproute2, so install that, and put it first in "
		       "PATH";
	if (is_unsupported && strstr(command, "link add"))
		return "; a lab needs the kernel's bridge and veth modules, which `sudo modprobe "
		       "-a bridge veth` loads";
	if (is_unsupported && strstr(command, "rule add"))
		return "; a lab with several devices needs a kernel with policy routing "
		       "(CONFIG_IP_MULTIPLE_TABLES), and one with --devices 1 does not";
	return "";
}

/* End the command with ip's own first line, which is in @errors, and with the cure if one is known.
 */
static _Noreturn void explain_failure(FILE *batch, FILE *errors, unsigned int host, int status)
{
	char output[4 * MAX_LINE_BYTES] = "", command[MAX_LINE_BYTES];

	if (pread(fileno(errors), output, sizeof(output) - 1, 0) <= 0)
		snprintf(output, sizeof(output), "%s",
			 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it gave no reason");
	find_failed_command(command, batch, output);

	int len = (int)strcspn(output, "\n");

	sn_cli_die("ip could not set up the lab's %s: %s%s%.*s%s", sn_lab_host_name(host).text,
		   command, command[0] ? ": " : "", len - (len && output[len - 1] == '.'), output,
		   find_cure(output, command));
}

/* Have ip(8) run the commands in @batch in the network namespace of @host, and close @batch. */
static void run_batch(FILE *batch, unsigned int host)
{
	posix_spawn_file_actions_t files;
	FILE *errors = open_memory_file();
	int status = 0;
	pid_t pid;

	sn_lab_enter_network(host);
	rewind(batch);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, fileno(batch), STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&files, fileno(errors), STDERR_FILENO);

	int err = spawn_ip(&pid, &files);

	if (err)
		sn_cli_die("a lab needs the program ip, and cannot run it: %s; install iproute2",
			   strerror(err));
	if (waitpid(pid, &status, 0) != pid || status)
		explain_failure(batch, errors, host, status);
	posix_spawn_file_actions_destroy(&files);
	fclose(errors);
	fclose(batch);
}

/* A kernel without IPv6 or br_netfilter lacks some of these files, and needs no such setting. */
static void create_namespace(unsigned int host)
{
	sn_lab_create_network_namespace(host);
	/* A link-local address would appear a second after the start, and change the GID table. */
	sn_lab_write_value("/proc/sys/net/ipv6/conf/default/addr_gen_mode", "1");
	/* A namespace would inherit these settings from the machine. */
	sn_lab_write_value("/proc/sys/net/ipv4/ip_forward", host == SN_LAB_SWITCH ? "1" : "0");
	sn_lab_write_value("/proc/sys/net/ipv4/conf/all/rp_filter", "0");
	sn_lab_write_value("/proc/sys/net/ipv4/conf/default/rp_filter", "0");
	sn_lab_write_value("/proc/sys/net/ipv4/conf/all/arp_ignore", "1");
	sn_lab_write_value("/proc/sys/net/bridge/bridge-nf-call-iptables", "0");
	sn_lab_write_value("/proc/sys/net/bridge/bridge-nf-call-ip6tables", "0");
	sn_lab_write_value("/proc/sys/net/bridge/bridge-nf-call-arptables", "0");
}

static void add_neighbour(FILE *batch, unsigned int peer, unsigned int rail)
{
	fprintf(batch, "neighbour add %s lladdr " MAC_FORMAT " dev %s nud permanent\n",
		sn_lab_address(peer, rail).text, rail, peer, sn_lab_rail_name(rail).text);
}

/*
 * Set the interface of @host on @rail up, with its address and its neighbours. The neighbours are
 * permanent. Linux limits the others to 1024 for all namespaces together, and ARP would delay the
 * first packet after a cable is plugged in.
 */
static void join_rail(FILE *batch, const struct sn_lab *lab, unsigned int host, unsigned int rail)
{
	struct sn_lab_text name = sn_lab_rail_name(rail);

	fprintf(batch, "address add %s/24 broadcast + dev %s\nlink set %s up\n",
		sn_lab_address(host, rail).text, name.text, name.text);
	for (unsigned int peer = 1; peer <= lab->host_count; peer++)
		if (peer != host)
			add_neighbour(batch, peer, rail);
}

static void configure_switch(const struct sn_lab *lab)
{
	unsigned int index = FIRST_PORT_INDEX;
	FILE *batch = open_memory_file();

	for (unsigned int rail = 0; rail < lab->device_count; rail++) {
		struct sn_lab_text name = sn_lab_rail_name(rail);

		fprintf(batch, "link add %s address " MAC_FORMAT " type bridge mcast_snooping 0\n",
			name.text, rail, ROUTER);
		join_rail(batch, lab, ROUTER, rail);
		for (unsigned int host = 1; host <= lab->host_count; host++)
			fprintf(batch,
				"link add %s index %u " LINK_OPTIONS " master %s up type veth "
				"peer name %s " LINK_OPTIONS " address " MAC_FORMAT " netns %s\n",
				sn_lab_port_name(host, rail).text, index++, name.text, name.text,
				rail, host, sn_lab_host_name(host).text);
	}
	run_batch(batch, SN_LAB_SWITCH);
}

/*
 * Middleware gives the ranks of a job different devices, so each device must reach the other rails.
 * The rule keeps that route to packets that are bound to the interface, as a device's are. Thus TCP
 * never goes around a rail that is down.
 */
static void add_route_to_other_rails(FILE *batch, unsigned int rail)
{
	struct sn_lab_text name = sn_lab_rail_name(rail);

	add_neighbour(batch, ROUTER, rail);
	fprintf(batch, "route add %s/21 via %s dev %s table %u\n", sn_lab_address(0, 0).text,
		sn_lab_address(ROUTER, rail).text, name.text, FIRST_TABLE + rail);
	fprintf(batch, "rule add priority %u oif %s table %u\n", PRIORITY_AFTER_MAIN_TABLE,
		name.text, FIRST_TABLE + rail);
}

static void configure_host(const struct sn_lab *lab, unsigned int host)
{
	FILE *batch = open_memory_file();

	fputs("link set lo up\n", batch);
	for (unsigned int rail = 0; rail < lab->device_count; rail++) {
		join_rail(batch, lab, host, rail);
		if (lab->device_count > 1)
			add_route_to_other_rails(batch, rail);
	}
	run_batch(batch, host);
}

void sn_lab_create_network(const struct sn_lab *lab)
{
	for (unsigned int host = SN_LAB_SWITCH; host <= lab->host_count; host++)
		create_namespace(host);
	configure_switch(lab);
	for (unsigned int host = 1; host <= lab->host_count; host++)
		configure_host(lab, host);
	for (unsigned int host = 1; host <= lab->host_count; host++)
		for (unsigned int rail = 0; rail < lab->device_count; rail++)
			sn_lab_set_cable(host, rail, true);
}
