/* softnic link */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/controls/host.h"

#define FORM "softnic link [HOST:]DEVICE down|up, as in: softnic link softnic0 down"

/* Return the host that @name gives, or the caller's if it is NULL. That is 0 outside a lab. */
static unsigned int parse_host(const struct sn_lab *lab, const char *name)
{
	if (name && !lab->host_count)
		sn_cli_die("there is no host '%.100s', because this is not a lab; name only the "
			   "device, as in: softnic link softnic0 down",
			   name);
	return name ? sn_lab_parse_host(lab, name) : lab->own_host;
}

static unsigned int parse_device(const char *name)
{
	for (unsigned int index = 0; index < SN_MAX_DEVICES; index++) {
		char known[16];

		snprintf(known, sizeof(known), SN_DEVICE_PREFIX "%u", index);
		if (!strcmp(name, known))
			return index;
	}
	sn_cli_die("there is no device '%.100s'; devices are named softnic0 to softnic7, and in a "
		   "lab a host may come first, as in h2:softnic0",
		   name);
}

/* A cable that was pulled for programs that have ended can always be plugged in again. */
static void check_device(const struct sn_lab *lab, unsigned int index)
{
	static struct sn_controls controls;
	unsigned int device_count = sn_host_count_devices(lab);

	if (index < device_count)
		return;
	sn_host_read_controls(&controls);
	if (!sn_controls_is_pulled(&controls, index))
		sn_cli_refuse_device(index, device_count);
}

/*
 * The controls change first when a cable is pulled, and last when it is plugged. Programs then know
 * that the failure is injected, and see an active port only when packets pass.
 */
static void set_cable_in_lab(const struct sn_lab *lab, unsigned int host,
			     const struct sn_control_change *change)
{
	bool is_pulled = change->action == SN_CONTROL_PULL_CABLE;

	if (is_pulled) {
		sn_host_mark_in_lab(lab, host, change->index, SN_PEER_CABLE_PULLED, true);
		sn_host_change_controls(lab, change);
	}
	sn_lab_set_cable(host, change->index, !is_pulled);
	if (!is_pulled) {
		sn_host_mark_in_lab(lab, host, change->index, SN_PEER_CABLE_PULLED, false);
		sn_host_change_controls(lab, change);
	}
}

int sn_cli_link(int argc, char **argv)
{
	static struct sn_control_change change;
	struct sn_lab lab;

	for (int i = 1; i < argc; i++)
		if (sn_cli_is_help_option(argv[i]))
			sn_cli_exit_with_help("link");
	if (argc != 3 || (strcmp(argv[2], "down") != 0 && strcmp(argv[2], "up") != 0))
		sn_cli_die("the form is " FORM);
	sn_lab_find(&lab);

	char *device = argv[1];
	unsigned int host = parse_host(&lab, strchr(device, ':') ? strsep(&device, ":") : NULL);

	change.action = strcmp(argv[2], "up") ? SN_CONTROL_PULL_CABLE : SN_CONTROL_PLUG_CABLE;
	change.index = parse_device(device);
	if (host)
		sn_lab_enter_network(host);
	check_device(&lab, change.index);
	if (host)
		set_cable_in_lab(&lab, host, &change);
	else
		sn_host_change_controls(&lab, &change);
	return 0;
}
