#include "softnic/host/settings.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/os/environment.h"
#include "wire/pcap_file.h"

enum {
	DEFAULT_TIMEOUT_S = 5,
	MAX_TIMEOUT_S = 86400,
	MAX_SNAP_BYTES = 262144, /* as in tcpdump */
	MAX_REORDER_PERCENT = 50,
	PPM_PER_PERCENT = 10000
};

/* Return the index of @word in the NULL-terminated @words, or -1. */
static int index_of(const char *word, const char *const *words)
{
	for (int i = 0; words[i]; i++)
		if (!strcmp(word, words[i]))
			return i;
	return -1;
}

static bool copy_text(char *to, size_t size, const char *value)
{
	if (!value[0] || strlen(value) >= size)
		return false;
	memcpy(to, value, strlen(value) + 1);
	return true;
}

static const char *parse_netdev(struct sn_settings *settings, const char *value)
{
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++) {
		size_t len = strcspn(value, ",");

		if (!len || len >= IF_NAMESIZE)
			break;
		snprintf(settings->netdevs[i], IF_NAMESIZE, "%.*s", (int)len, value);
		if (!value[len]) {
			settings->netdev_count = i + 1;
			return NULL;
		}
		value += len + 1;
	}
	return "auto, or an interface's name of up to 15 characters, or up to 8 names with commas "
	       "between them";
}

static const char *parse_devices(struct sn_settings *settings, const char *value)
{
	char *end;
	long count = strtol(value, &end, 10);

	if (*end || count < 1 || count > SN_MAX_DEVICES)
		return "a number from 1 to 8";
	settings->devices = count;
	return NULL;
}

static const char *parse_port(struct sn_settings *settings, const char *value)
{
	char *end;
	long port = strtol(value, &end, 10);

	if (*end || port < 1 || port > UINT16_MAX)
		return "a number from 1 to 65535";
	settings->port = port;
	return NULL;
}

static const char *parse_io(struct sn_settings *settings, const char *value)
{
	int choice = index_of(value, (const char *const[]){ "auto", "uring", "sockets", NULL });

	if (choice < 0)
		return "auto, uring or sockets";
	settings->io = choice;
	return NULL;
}

static const char *parse_link(struct sn_settings *settings, const char *value)
{
	int choice = index_of(value, (const char *const[]){ "auto", "udp", NULL });

	if (choice < 0)
		return "auto or udp";
	settings->link = choice;
	return NULL;
}

static const char *parse_profile(struct sn_settings *settings, const char *value)
{
	settings->profile = sn_profile_find(value);
	return settings->profile ? NULL : sn_profile_names;
}

static const char *parse_pkeys(struct sn_settings *settings, const char *value)
{
	memset(settings->pkeys, 0, sizeof(settings->pkeys));
	for (unsigned int i = 0; i < SN_MAX_PKEYS; i++) {
		char *end;
		unsigned long pkey = strtoul(value, &end, 16);

		if (pkey > UINT16_MAX || pkey % SN_PKEY_FULL_MEMBER == 0 || (*end && *end != ','))
			break;
		settings->pkeys[i] = pkey;
		if (!*end)
			return NULL;
		value = end + 1;
	}
	return "up to 16 hexadecimal P_Keys other than 0 and 0x8000, as in 0x7fff,0x8001";
}

static const char *parse_middleware(struct sn_settings *settings, const char *value)
{
	int choice =
		index_of(value, (const char *const[]){ "none", "ucx", "verbs", "softnic", NULL });

	if (choice < 0)
		return "ucx, verbs, softnic or none";
	settings->middleware = choice;
	return NULL;
}

static const char *parse_fault(struct sn_settings *settings, const char *value)
{
	settings->faults = value;
	return NULL;
}

static const char *parse_network(struct sn_settings *settings, const char *value)
{
	settings->network = value;
	return NULL;
}

static const char *parse_seed(struct sn_settings *settings, const char *value)
{
	char *end;

	errno = 0;

	uint64_t seed = strtoull(value, &end, 10);

	if (value[0] < '0' || value[0] > '9' || *end || errno)
		return "a whole number from 0 to 18446744073709551615";
	settings->seed = seed;
	return NULL;
}

/*
 * Return the number in @value, which @unit may follow, or -1 if there is none. It is read in the C
 * locale, whichever locale the program has set.
 */
static double parse_decimal(const char *value, const char *unit)
{
	locale_t c_locale = newlocale(LC_NUMERIC_MASK, "C", NULL);
	char *end;

	if (!c_locale)
		return -1;

	double number = strtod_l(value, &end, c_locale);

	freelocale(c_locale);
	return end == value || (*end && strcmp(end, unit) != 0) ? -1 : number;
}

/* A request is reordered only if a later one is not, so a share above a half would reorder less. */
static const char *parse_efa_reorder(struct sn_settings *settings, const char *value)
{
	double percent = parse_decimal(value, "%");

	if (!(percent >= 0 && percent <= MAX_REORDER_PERCENT))
		return "a percentage from 0 to 50, as in 12.5%";
	settings->has_efa_reorder = true;
	settings->efa_reorder_ppm = (uint32_t)(percent * PPM_PER_PERCENT);
	return NULL;
}

static const char *parse_min_timeout(struct sn_settings *settings, const char *value)
{
	double seconds = parse_decimal(value, "");

	if (!(seconds >= 0 && seconds <= MAX_TIMEOUT_S))
		return "a number of seconds from 0 to 86400, as in 30 or 0.5";
	settings->min_timeout_ns = (uint64_t)(seconds * SN_SECOND_NS);
	return NULL;
}

static const char *parse_flag(bool *flag, const char *value)
{
	int choice = index_of(value, (const char *const[]){ "0", "1", NULL });

	*flag = choice == 1;
	return choice < 0 ? "1 or 0" : NULL;
}

static const char *parse_check(struct sn_settings *settings, const char *value)
{
	return parse_flag(&settings->check, value);
}

static const char *parse_grh_required(struct sn_settings *settings, const char *value)
{
	return parse_flag(&settings->is_grh_required, value);
}

static const char *parse_summary(struct sn_settings *settings, const char *value)
{
	return parse_flag(&settings->summary, value);
}

static const char *parse_size(uint64_t *bytes, const char *value)
{
	char *unit;

	errno = 0;

	uint64_t count = strtoull(value, &unit, 10);
	int index = index_of(
		unit, (const char *const[]){ "", "k", "K", "m", "M", "g", "G", "t", "T", NULL });
	int shift = 10 * ((index + 1) / 2);

	if (value[0] < '0' || value[0] > '9' || errno || index < 0 || count > UINT64_MAX >> shift)
		return "a whole number of bytes, which K, M, G or T may follow, as in 1M";
	*bytes = count << shift;
	return NULL;
}

static const char *parse_require_rdma(struct sn_settings *settings, const char *value)
{
	return parse_size(&settings->required_bytes, value);
}

static const char *parse_memlock(struct sn_settings *settings, const char *value)
{
	settings->has_memlock = strcmp(value, "unlimited") != 0;
	return settings->has_memlock ? parse_size(&settings->memlock_bytes, value) : NULL;
}

static const char *parse_quiet(struct sn_settings *settings, const char *value)
{
	return parse_flag(&settings->quiet, value);
}

static const char *parse_verbose(struct sn_settings *settings, const char *value)
{
	return parse_flag(&settings->verbose, value);
}

static const char *parse_path(char *path, const char *value)
{
	return copy_text(path, PATH_MAX, value) ? NULL : "a file's path of up to 4095 bytes";
}

static const char *parse_log(struct sn_settings *settings, const char *value)
{
	return parse_path(settings->log, value);
}

static const char *parse_pcap(struct sn_settings *settings, const char *value)
{
	return parse_path(settings->pcap, value);
}

static const char *parse_snaplen(struct sn_settings *settings, const char *value)
{
	char *end;
	long count = strtol(value, &end, 10);

	if (end == value || *end || (count && count < SN_PCAP_MIN_SNAP_BYTES) ||
	    count > MAX_SNAP_BYTES)
		return "a number of bytes from 128, which the headers need, to 262144, or 0 for "
		       "whole packets";
	settings->snap_bytes = count;
	return NULL;
}

static const char *parse_pcap_limit(struct sn_settings *settings, const char *value)
{
	uint64_t limit_bytes;

	if (parse_size(&limit_bytes, value) || limit_bytes < SN_PCAP_MIN_LIMIT_BYTES)
		return "a whole number of bytes, which K, M, G or T may follow, and at least 8K, "
		       "as in 100M";
	settings->pcap_limit_bytes = limit_bytes;
	return NULL;
}

const struct sn_option sn_options[SN_OPTION_COUNT] = {
	{ "devices", "SOFTNIC_DEVICES", "N", "the number of devices, from 1 to 8 (default: 1)",
	  parse_devices, 0 },
	{ "netdev", "SOFTNIC_NETDEV", "IF[,IF]...|auto",
	  "talk to other hosts or containers, with one device for each interface; auto takes the "
	  "interface of the default route",
	  parse_netdev, ',' },
	{ "port", "SOFTNIC_PORT", "N", "the UDP port, which every peer must share (default: 4791)",
	  parse_port, 0 },
	{ "io", "SOFTNIC_IO", "auto|uring|sockets",
	  "the I/O back end; auto is io_uring, or sockets where io_uring is refused", parse_io, 0 },
	{ "link", "SOFTNIC_LINK", "auto|udp",
	  "the link between processes of one host; auto is shared memory", parse_link, 0 },
	{ "pcap", "SOFTNIC_PCAP", "FILE", "capture every packet to FILE", parse_pcap, 0 },
	{ "snaplen", "SOFTNIC_SNAPLEN", "N",
	  "capture only the first N bytes of each packet (at least 128)", parse_snaplen, 0 },
	{ "pcap-limit", "SOFTNIC_PCAP_LIMIT", "SIZE",
	  "stop capturing when the file reaches SIZE, as in 100M", parse_pcap_limit, 0 },
	{ "profile", "SOFTNIC_PROFILE", "NAME",
	  "the device to imitate: default, connectx5, connectx5-ib, efa, efa-no-write or "
	  "efa-no-rdma",
	  parse_profile, 0 },
	{ "pkeys", "SOFTNIC_PKEYS", "KEY[,KEY]...",
	  "the P_Key table of connectx5-ib (default: 0xffff,0x7fff,0x8001)", parse_pkeys, 0 },
	{ "grh-required", "SOFTNIC_GRH_REQUIRED", NULL,
	  "make connectx5-ib need a GRH on every path, as a virtual function does",
	  parse_grh_required, 0 },
	{ "memlock", "SOFTNIC_MEMLOCK", "SIZE",
	  "let a process pin at most SIZE, such as 8M, as ulimit -l does on hardware",
	  parse_memlock, 0 },
	{ "middleware", "SOFTNIC_MIDDLEWARE", "NAME",
	  "make MPI use the device; NAME is ucx, or one of the libfabric providers verbs and "
	  "softnic",
	  parse_middleware, 0 },
	{ "fault", "SOFTNIC_FAULT", "RULE",
	  "inject faults, as in drop=2% or delay=2ms; may be repeated", parse_fault, ';' },
	{ "network", "SOFTNIC_NETWORK", "SPEC",
	  "put a switch between the devices, as in rate=100M,delay=1ms,ecn,pfc", parse_network,
	  ',' },
	{ "seed", "SOFTNIC_SEED", "N",
	  "the seed for random faults, marks and reordering (default: 0)", parse_seed, 0 },
	{ "efa-reorder", "SOFTNIC_EFA_REORDER", "PERCENT",
	  "the share of requests that an EFA profile reorders (default: 12.5 on SRD, 0.01 on UD)",
	  parse_efa_reorder, 0 },
	{ "check", "SOFTNIC_CHECK", NULL, "also report misuse that hardware lets pass", parse_check,
	  0 },
	{ "summary", "SOFTNIC_SUMMARY", NULL, "when the command ends, print what it moved by RDMA",
	  parse_summary, 0 },
	{ "require-rdma", "SOFTNIC_REQUIRE_RDMA", "SIZE",
	  "fail if the command moved less than SIZE, such as 1M, by RDMA", parse_require_rdma, 0 },
	{ "min-timeout", "SOFTNIC_MIN_TIMEOUT", "SEC",
	  "wait at least SEC seconds for a silent peer on another host (default: 5); with 0, only "
	  "the QP's timeout and retry_cnt count",
	  parse_min_timeout, 0 },
	{ "quiet", "SOFTNIC_QUIET", NULL, "do not explain failures", parse_quiet, 0 },
	{ "verbose", "SOFTNIC_VERBOSE", NULL, "print all explanations, and the counters at the end",
	  parse_verbose, 0 },
	{ "log", "SOFTNIC_LOG", "FILE",
	  "append every process's explanations to FILE, not to stderr", parse_log, 0 },
};

/* A stamp for other rules is stale, because the user has changed SOFTNIC_FAULT since. */
static uint64_t read_fault_stamp(const char *faults)
{
	const char *stamp = sn_getenv(SN_FAULT_STAMP_VARIABLE);
	char *rest = NULL;
	uint64_t given_ns = stamp && faults ? strtoull(stamp, &rest, 10) : 0;

	return given_ns && rest[0] == ',' && !strcmp(rest + 1, faults) ? given_ns : 0;
}

static bool is_only_for_command(const struct sn_option *option)
{
	return option->parse == parse_middleware || option->parse == parse_summary ||
	       option->parse == parse_require_rdma;
}

bool sn_settings_load(struct sn_settings *settings, enum sn_settings_reader reader,
		      struct sn_why *why)
{
	const char *findings = sn_getenv(SN_FINDINGS_VARIABLE);
	const char *totals = sn_getenv(SN_TOTALS_VARIABLE);
	bool valid = true;

	*settings = (struct sn_settings){ .min_timeout_ns = DEFAULT_TIMEOUT_S * SN_SECOND_NS };
	settings->run_key = sn_run_key_parse(sn_getenv(SN_RUN_KEY_VARIABLE));
	if (findings)
		parse_path(settings->findings, findings);
	if (totals)
		parse_path(settings->totals, totals);
	for (int i = 0; i < SN_OPTION_COUNT; i++) {
		if (reader == SN_FOR_DEVICE && is_only_for_command(&sn_options[i]))
			continue;

		const char *value = sn_getenv(sn_options[i].variable);
		const char *wanted =
			value && value[0] ? sn_options[i].parse(settings, value) : NULL;

		if (wanted)
			valid = sn_because(why, "%s is '%.100s'; it must be %s",
					   sn_options[i].variable, value, wanted);
	}
	settings->faults_given_ns = read_fault_stamp(settings->faults);
	if (valid && (settings->pkeys[0] || settings->is_grh_required) &&
	    !sn_profile_is_ib(sn_settings_profile(settings)))
		return sn_because(why, "--%s is for InfiniBand; add --profile connectx5-ib",
				  settings->pkeys[0] ? "pkeys" : "grh-required");
	if (valid && settings->devices && settings->netdev_count &&
	    settings->devices != settings->netdev_count)
		return sn_because(
			why,
			"--devices is %u, but --netdev gives one device for each interface, "
			"and names %u; leave --devices out",
			settings->devices, settings->netdev_count);
	return valid;
}

struct sn_port_config sn_settings_port_config(const struct sn_settings *settings)
{
	static const uint16_t ib_pkeys[SN_MAX_PKEYS] = { SN_DEFAULT_PKEY, 0x7fff, 0x8001 };
	const struct sn_profile *profile = sn_settings_profile(settings);
	struct sn_port_config port = { .gid_layout = profile->port.gid_layout,
				       .is_grh_required = settings->is_grh_required };

	if (sn_profile_is_ib(profile))
		memcpy(port.pkeys, settings->pkeys[0] ? settings->pkeys : ib_pkeys,
		       sizeof(port.pkeys));
	return port;
}
