#include "cli/lab/layout.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "wire/ip.h"

static SN_PRINTF(1) struct sn_lab_text format_text(const char *format, ...)
{
	struct sn_lab_text result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

struct sn_lab_text sn_lab_host_name(unsigned int host)
{
	return host == SN_LAB_SWITCH ? format_text("switch") : format_text("h%u", host);
}

struct sn_lab_text sn_lab_rail_name(unsigned int rail)
{
	return format_text("rail%u", rail);
}

struct sn_lab_text sn_lab_port_name(unsigned int host, unsigned int rail)
{
	return format_text("h%u-%u", host, rail);
}

/* 198.18.0.0/15 is reserved for test networks. */
struct sn_lab_text sn_lab_address(unsigned int host, unsigned int rail)
{
	return format_text("198.18.%u.%u", rail, host);
}

struct sn_lab_text sn_lab_netns_path(unsigned int host)
{
	return format_text(SN_LAB_NETNS_FOLDER "/%s", sn_lab_host_name(host).text);
}

struct sn_lab_text sn_lab_host_file(unsigned int host, const char *name)
{
	return format_text(SN_LAB_FOLDER "/%s/%s", sn_lab_host_name(host).text, name);
}

unsigned int sn_lab_look_up(const struct sn_lab *lab, const char *name, unsigned int *rail)
{
	for (unsigned int host = 1; host <= lab->host_count; host++)
		for (*rail = 0; *rail < lab->device_count; ++*rail)
			if (!strcasecmp(name, sn_lab_host_name(host).text) ||
			    !strcasecmp(name, sn_lab_port_name(host, *rail).text) ||
			    !strcmp(name, sn_lab_address(host, *rail).text))
				return host;
	return 0;
}

bool sn_lab_resolve(const struct sn_lab *lab, const char *name, struct in6_addr *addr)
{
	unsigned int rail, host = sn_lab_look_up(lab, name, &rail);
	struct in_addr ipv4;

	if (!host || inet_pton(AF_INET, sn_lab_address(host, rail).text, &ipv4) != 1)
		return false;
	*addr = sn_addr_from_ipv4(&ipv4);
	return true;
}

/* Return the host whose name is in front of a hyphen in @name, or 0. */
static unsigned int find_host_before_hyphen(const struct sn_lab *lab, const char *name)
{
	for (unsigned int host = 1; host <= lab->host_count; host++) {
		struct sn_lab_text prefix = format_text("%s-", sn_lab_host_name(host).text);

		if (!strncasecmp(name, prefix.text, strlen(prefix.text)))
			return host;
	}
	return 0;
}

/* The shell's completion reads the last host from the end of the line. */
static _Noreturn void refuse_host(const struct sn_lab *lab, const char *name)
{
	struct sn_lab_text hosts = lab->host_count == 1
					   ? format_text("only host is h1")
					   : format_text("hosts are h1 to h%u", lab->host_count);
	unsigned int rail, host = sn_lab_look_up(lab, name, &rail);

	if (host)
		sn_cli_die("'%s' stands for softnic%u of h%u, but a whole host is needed here, so "
			   "write h%u; the lab's %s",
			   name, rail, host, host, hosts.text);
	host = find_host_before_hyphen(lab, name);
	if (host)
		sn_cli_die("'%.100s' names no rail of h%u, whose last rail is %s; the lab's %s",
			   name, host, sn_lab_port_name(host, lab->device_count - 1).text,
			   hosts.text);
	sn_cli_die("this lab has no host '%.100s'; its %s", name, hosts.text);
}

unsigned int sn_lab_parse_host(const struct sn_lab *lab, const char *name)
{
	for (unsigned int host = 1; host <= lab->host_count; host++)
		if (!strcasecmp(name, sn_lab_host_name(host).text))
			return host;
	refuse_host(lab, name);
}

static bool is_in_network(unsigned int host)
{
	struct stat own, other;

	return !stat(SN_LAB_OWN_NETWORK, &own) && !stat(sn_lab_netns_path(host).text, &other) &&
	       other.st_dev == own.st_dev && other.st_ino == own.st_ino;
}

static unsigned int find_own_host(unsigned int host_count)
{
	for (unsigned int host = 1; host <= host_count; host++)
		if (is_in_network(host))
			return host;
	return 0;
}

void sn_lab_publish(const struct sn_lab *lab)
{
	sn_lab_create_file(SN_LAB_SIZE_FILE, 0444, "%u %u\n", lab->host_count, lab->device_count);
}

bool sn_lab_find(struct sn_lab *lab)
{
	struct sn_lab_text size = sn_lab_read_value(SN_LAB_SIZE_FILE);
	char *rest;

	lab->host_count = strtoul(size.text, &rest, 10);
	lab->device_count = strtoul(rest, NULL, 10);
	lab->own_host = find_own_host(lab->host_count);
	return lab->host_count;
}
