/* The command line of softnic decode. The analyser itself is in decode/. */
#include <arpa/inet.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "decode/decode.h"
#include "wire/frame.h"
#include "wire/packet.h"

static const char usage[] =
	"softnic decode [OPTION]... FILE...\n"
	"\n"
	"Report the connections, operations and problems in a capture of RoCE or\n"
	"InfiniBand traffic.\n"
	"\n"
	"FILE is a pcap, pcapng or ERF file, which may be compressed with gzip or zstd.\n"
	"The name - reads standard input. Files from several hosts or mirror ports are\n"
	"combined into one report.\n"
	"\n"
	"Filters:\n"
	"    --qp N            show only the connections of this QP, as in 0x1a or 26\n"
	"    --connection N    show only the connection that the report calls #N\n"
	"    --host ADDRESS    show only the connections of this IP address, GID or LID\n"
	"    --problem KIND    show only the problems of this kind, such as loss, and\n"
	"                      their connections; KIND may also be error or warning\n"
	"    --from TIME       show only what happens from this time on\n"
	"    --to TIME         show only what happens up to this time\n"
	"\n"
	"All filters but --from and --to may be repeated. TIME counts from the first\n"
	"frame, in seconds or with a unit, as in 1.5ms.\n"
	"\n"
	"Options:\n"
	"    --all             show every connection and event, even in a long capture\n"
	"    --packets         show every packet too; this implies --all\n"
	"    --json            print the report as JSON\n"
	"    --html FILE       write the report to FILE as one web page, with charts and\n"
	"                      a ladder diagram of each connection\n"
	"    --port N          the UDP port that carries RoCE (default: 4791)\n"
	"    --help            print this help\n";

static const struct option long_options[] = {
	{ "qp", required_argument, NULL, 'q' },
	{ "connection", required_argument, NULL, 'c' },
	{ "host", required_argument, NULL, 'H' },
	{ "from", required_argument, NULL, 'f' },
	{ "to", required_argument, NULL, 't' },
	{ "problem", required_argument, NULL, 'k' },
	{ "all", no_argument, NULL, 'a' },
	{ "packets", no_argument, NULL, 'p' },
	{ "json", no_argument, NULL, 'j' },
	{ "html", required_argument, NULL, 'w' },
	{ "port", required_argument, NULL, 'u' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

/* Parse a decimal or hexadecimal number, which may follow a #. A leading 0 does not mean octal. */
static uint32_t parse_number(const char *option, const char *text, uint32_t least, uint32_t most)
{
	const char *digits = text + (text[0] == '#');
	bool is_hex = digits[0] == '0' && (digits[1] == 'x' || digits[1] == 'X');
	char *end;
	unsigned long long value = strtoull(digits, &end, is_hex ? 16 : 10);

	if (digits[0] < '0' || digits[0] > '9' || *end || value < least || value > most)
		sn_cli_die("--%s is '%.100s'; it must be a number from %u to %u, in decimal or "
			   "after 0x",
			   option, text, least, most);
	return value;
}

static void add_filter(uint32_t *filters, uint32_t *count, uint32_t value)
{
	if (*count == DEC_MAX_FILTERS)
		sn_cli_die("--qp and --connection may each be given %d times at most",
			   DEC_MAX_FILTERS);
	filters[(*count)++] = value;
}

/* Return the LID in @text, as in "4", "0x4" or the report's "LID 4", or 0 if it is none. */
static uint16_t parse_lid(const char *text)
{
	const char *digits = strncmp(text, "LID ", 4) ? text : text + 4;
	char *end;
	unsigned long value = strtoul(digits, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);

	return digits[0] >= '0' && digits[0] <= '9' && !*end && value <= UINT16_MAX ? value : 0;
}

static void add_host(struct dec_options *options, const char *text)
{
	if (options->host_count == DEC_MAX_FILTERS)
		sn_cli_die("--host may be given %d times at most", DEC_MAX_FILTERS);

	struct in6_addr *addr = &options->hosts[options->host_count++];
	uint16_t lid = parse_lid(text);
	struct in_addr ipv4;

	if (inet_pton(AF_INET, text, &ipv4) == 1)
		*addr = sn_addr_from_ipv4(&ipv4);
	else if (lid)
		*addr = sn_lid_as_addr(lid);
	else if (inet_pton(AF_INET6, text, addr) != 1)
		sn_cli_die("--host is '%.100s'; it must be an IPv4 address, an IPv6 address, a "
			   "GID, or a LID from 1 to 65535",
			   text);
}

static int64_t parse_time_ns(const char *option, const char *text)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "", 1e9 },   { "ns", 1 },  { "us", 1e3 },  { "µs", 1e3 },
		      { "ms", 1e6 }, { "s", 1e9 }, { "min", 60e9 } };
	size_t digits = strspn(text, "0123456789.");
	char *end;
	double value = strtod(text, &end);

	for (size_t i = 0; digits && end == text + digits && i < SN_ARRAY_SIZE(units); i++)
		if (!strcmp(end, units[i].name) && value * units[i].ns < 1e18)
			return (int64_t)(value * units[i].ns + 0.5);
	sn_cli_die("--%s is '%.100s'; it must be a time since the first frame: seconds as in 0.25, "
		   "or a number with one of the units ns, us, ms, s and min, as in 250ms",
		   option, text);
}

static uint64_t parse_problem(const char *text)
{
	char valid[800] = "";
	const char *name;

	for (unsigned int bit = 0; (name = dec_problem_filter_name(bit)); bit++) {
		size_t len_bytes = strlen(valid);

		if (!strcmp(text, name))
			return UINT64_C(1) << bit;
		snprintf(valid + len_bytes, sizeof(valid) - len_bytes, "%s%s", bit ? ", " : "",
			 name);
	}
	sn_cli_die("--problem is '%.100s'; it must be one of %s", text, valid);
}

static void apply_option(struct dec_options *options, int letter, const char *argument)
{
	switch (letter) {
	case 'q':
		add_filter(options->qpns, &options->qpn_count,
			   parse_number("qp", optarg, 0, SN_24_BITS));
		break;
	case 'c':
		add_filter(options->numbers, &options->number_count,
			   parse_number("connection", optarg, 1, DEC_MAX_FLOWS));
		break;
	case 'H':
		add_host(options, optarg);
		break;
	case 'f':
		options->from_ns = parse_time_ns("from", optarg);
		options->has_from = true;
		break;
	case 't':
		options->to_ns = parse_time_ns("to", optarg);
		options->has_to = true;
		break;
	case 'k':
		options->problems |= parse_problem(optarg);
		break;
	case 'u':
		options->port = parse_number("port", optarg, 1, UINT16_MAX);
		break;
	case 'p':
		options->packets = options->all = true;
		break;
	case 'a':
		options->all = true;
		break;
	case 'j':
		options->json = true;
		break;
	case 'w':
		options->html_path = optarg;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(0);
	case ':':
		sn_cli_die("%s needs a value; see softnic decode --help", argument);
	default:
		sn_cli_die("softnic decode does not take %s; see softnic decode --help",
			   optopt && argument[1] != '-' ? "options of one letter" : argument);
	}
}

static void check_html_path(const char *path)
{
	if (strcmp(path, "-") != 0 && dec_may_be_capture(path))
		sn_cli_die("--html would overwrite %s, which looks like a capture; give --html the "
			   "name of the page to write",
			   path);
}

static struct dec_options parse_arguments(int argc, char **argv)
{
	struct dec_options options = { .port = SN_ROCE_PORT, .on_fatal = sn_cli_die };

	for (int letter; (letter = getopt_long(argc, argv, ":h", long_options, NULL)) != -1;)
		apply_option(&options, letter, argv[optind - 1]);
	if (argc - optind < 1 || argc - optind > DEC_MAX_POINTS)
		sn_cli_die(
			"softnic decode takes 1 to %d capture files, or - for standard input; see "
			"softnic decode --help",
			DEC_MAX_POINTS);
	if (options.has_from && options.has_to && options.from_ns > options.to_ns)
		sn_cli_die("--from is later than --to; a time with no unit is in seconds");
	if (options.json && options.html_path && !strcmp(options.html_path, "-"))
		sn_cli_die("--json and --html - would both write to standard output");
	if (options.html_path)
		check_html_path(options.html_path);
	options.path = argv[optind];
	options.more_paths = argv + optind + 1;
	options.more_path_count = argc - optind - 1;
	return options;
}

int sn_cli_decode(int argc, char **argv)
{
	struct dec_options options = parse_arguments(argc, argv);

	dec_decode(stdout, &options);
	return 0;
}
