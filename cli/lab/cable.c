/* Pulling and plugging a cable, by setting the bridge's end of a host's veth pair down or up. */
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "cli/lab/namespaces.h"

enum {
	PAUSE_US = 500,
	MAX_PAUSES = 40000
};

struct cable_end {
	int fd; /* a socket in the interface's network namespace */
	struct sn_lab_text name;
};

/* Run the ioctl @operation on the flags of @end. Returns false if the interface is gone. */
static bool access_flags(const struct cable_end *end, unsigned long operation, short *flags)
{
	struct ifreq request = { .ifr_flags = *flags };

	snprintf(request.ifr_name, IF_NAMESIZE, "%.*s", IF_NAMESIZE - 1, end->name.text);
	if (ioctl(end->fd, operation, &request))
		return false;
	*flags = request.ifr_flags;
	return true;
}

static bool has_flag(const struct cable_end *end, short flag)
{
	short flags = 0;

	return access_flags(end, SIOCGIFFLAGS, &flags) && flags & flag;
}

static void set_port(const struct cable_end *port, bool is_up)
{
	short flags = 0;

	access_flags(port, SIOCGIFFLAGS, &flags);
	flags = (short)(is_up ? flags | IFF_UP : flags & ~IFF_UP);
	if (!access_flags(port, SIOCSIFFLAGS, &flags))
		sn_cli_die("cannot set the switch's port %s %s: %m", port->name.text,
			   is_up ? "up" : "down");
}

/* An interface that the user has set down has no carrier to wait for. */
static bool has_carrier_followed(const struct cable_end *port, const struct cable_end *nic,
				 bool is_plugged)
{
	if (!is_plugged)
		return !has_flag(nic, IFF_RUNNING);
	return !has_flag(nic, IFF_UP) ||
	       (has_flag(nic, IFF_RUNNING) && has_flag(port, IFF_RUNNING));
}

void sn_lab_set_cable(unsigned int host, unsigned int rail, bool is_plugged)
{
	struct cable_end port = { sn_lab_open_socket(SN_LAB_SWITCH), sn_lab_port_name(host, rail) };
	struct cable_end nic = { sn_lab_open_socket(host), sn_lab_rail_name(rail) };

	set_port(&port, is_plugged);
	/* The wait also ends if another command has reversed this one in the meantime. */
	for (int pauses = 0; !has_carrier_followed(&port, &nic, is_plugged) &&
			     has_flag(&port, IFF_UP) == is_plugged;
	     pauses++) {
		if (pauses == MAX_PAUSES)
			sn_cli_die("the carrier of %s on %s did not follow its cable",
				   nic.name.text, sn_lab_host_name(host).text);
		usleep(PAUSE_US);
	}
	/*
	 * The kernel sets IFF_RUNNING before it starts the queue and the bridge's port, but holds
	 * the RTNL lock throughout. This request changes nothing, and waits for that lock.
	 */
	set_port(&port, has_flag(&port, IFF_UP));
	close(port.fd);
	close(nic.fd);
}
