#include "cli/controls/host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "cli/lab/sysfs.h"
#include "cli/status/sample.h"
#include "softnic/host/lab_marks.h"
#include "softnic/os/credentials.h"

/* A bit for each UDP port. */
struct port_set {
	uint8_t bits[(UINT16_MAX + 1) / 8];
};

struct port_search {
	struct port_set *ports;
	const char *prefix; /* what precedes the port in the name of a daemon's socket */
};

static int add_port(const char *name, void *arg)
{
	struct port_search *search = arg;
	uint16_t port = strtoul(name + strlen(search->prefix), NULL, 10);

	search->ports->bits[port / 8] |= 1 << port % 8;
	return 0;
}

static void add_ports_of_user(struct port_set *ports, uint32_t uid)
{
	struct sn_unix_name name = sn_daemon_name(uid, 0, "");
	char *prefix = name.addr.sun_path + 1;

	strrchr(prefix, '.')[1] = '\0';

	int err =
		sn_for_each_abstract_name(prefix, add_port, &(struct port_search){ ports, prefix });

	if (err)
		sn_cli_die("cannot read /proc/net/unix, which lists the daemons' sockets: %s",
			   strerror(err));
}

/* List the ports other than the default one for which a daemon runs. */
static void list_other_ports(struct port_set *ports, const struct sn_run_key *key)
{
	*ports = (struct port_set){ 0 };
	add_ports_of_user(ports, sn_outer_uid(geteuid()));
	if (sn_has_changed_user(key))
		add_ports_of_user(ports, key->uid);
	ports->bits[SN_ROCE_PORT / 8] &= ~(1 << SN_ROCE_PORT % 8);
}

static bool includes_port(const struct port_set *ports, unsigned int port)
{
	return ports->bits[port / 8] >> port % 8 & 1;
}

static void check_answer(int err, unsigned int port)
{
	if (err == EUSERS)
		sn_cli_die("%d running processes have rules of their own, which is the limit; give "
			   "--pid a common ancestor, or clear them all with softnic fault none",
			   SN_LIVE_RULE_LISTS - 1);
	if (err)
		sn_cli_die("the host daemon of port %u does not answer: %s; softnic doctor may say "
			   "why",
			   port, strerror(err));
}

/* The rules for one process need the daemon while that process runs. */
static pid_t process_that_needs_daemon(const struct sn_control_change *change)
{
	return change->rules.process.pid ? (pid_t)change->rules.process.pid : getpid();
}

void sn_host_change_controls(const struct sn_lab *lab, const struct sn_control_change *change)
{
	static const struct sn_settings defaults;
	const struct sn_run_key *key = &sn_cli_load_settings()->run_key;
	struct port_set ports;

	/* The default port's daemon comes first, because one that starts meanwhile copies from it.
	 */
	sn_cli_keep_daemon(&defaults, process_that_needs_daemon(change));
	check_answer(sn_controls_request(SN_ROCE_PORT, key, change), SN_ROCE_PORT);
	list_other_ports(&ports, key);
	for (unsigned int port = 1; port <= UINT16_MAX; port++) {
		int err = includes_port(&ports, port) ? sn_controls_request(port, key, change) : 0;

		check_answer(err == ECONNREFUSED ? 0 : err, port);
	}

	struct sn_samples answers = sn_samples_collect_once();

	sn_samples_free(&answers);
	if (lab->host_count)
		sn_lab_update_sysfs();
}

static bool fetch_controls(unsigned int port, const struct sn_run_key *key,
			   struct sn_controls *controls)
{
	int err = sn_controls_fetch(port, key, controls);

	check_answer(err == ECONNREFUSED ? 0 : err, port);
	return !err;
}

static void add_hits(struct sn_controls *sum, const struct sn_live_rules *rules)
{
	for (struct sn_live_rules *same = sum->lists; same < sum->lists + SN_LIVE_RULE_LISTS;
	     same++)
		for (int i = 0; same->set_ns == rules->set_ns && i < SN_RULES_PER_LIST; i++)
			same->list.hits[i] += rules->list.hits[i];
}

void sn_host_read_controls(struct sn_controls *controls)
{
	static struct sn_controls other;
	const struct sn_run_key *key = &sn_cli_load_settings()->run_key;
	bool has_lists = fetch_controls(SN_ROCE_PORT, key, controls);
	struct port_set ports;

	if (!has_lists)
		memset(controls, 0, sizeof(*controls));
	list_other_ports(&ports, key);
	for (unsigned int port = 1; port <= UINT16_MAX; port++) {
		if (!includes_port(&ports, port) ||
		    !fetch_controls(port, key, has_lists ? &other : controls))
			continue;
		for (int i = 0; has_lists && i < SN_LIVE_RULE_LISTS; i++)
			add_hits(controls, &other.lists[i]);
		has_lists = true;
	}
}

unsigned int sn_host_count_devices(const struct sn_lab *lab)
{
	if (lab->host_count)
		return lab->device_count;

	const struct sn_settings *settings = sn_cli_load_settings();
	bool has_settings = settings->run_key.secret || settings->devices || settings->netdev_count;
	unsigned int count = has_settings ? sn_settings_device_count(settings) : 0;
	struct sn_samples samples = sn_samples_collect_once();

	for (size_t i = 0; i < samples.count; i++)
		count = sn_max(count, samples.items[i].now ? samples.items[i].now->device_count
							   : SN_MAX_DEVICES);
	sn_samples_free(&samples);
	return count ? count : SN_MAX_DEVICES;
}

void sn_host_mark_in_lab(const struct sn_lab *lab, unsigned int host, unsigned int rail,
			 enum sn_peer_fault fault, bool is_set)
{
	struct in6_addr addr;
	int err = sn_lab_resolve(lab, sn_lab_port_name(host, rail).text, &addr)
			  ? sn_lab_mark_set(&addr, fault, is_set)
			  : 0;

	/* A process that has changed its user leaves no mark, and other hosts then explain less. */
	if (err && err != EACCES)
		sn_cli_die("cannot change the lab's folder " SN_LAB_FOLDER ": %s", strerror(err));
}
