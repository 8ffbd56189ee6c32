/* The command line of softnic decode. The analyser itself is in decode/. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "decode/decode.h"
#include "wire/packet.h"

static const char usage[] =
	"softnic decode [OPTION]... FILE\n"
	"    tell the story of a RoCEv2 capture: its connections, operations and problems\n"
	"\n"
	"FILE is pcap or pcapng, and - is standard input.\n"
	"\n"
	"    --qp N            only the connections of this QP, as 0x1a or 26; may be repeated\n"
	"    --connection N    only the connection that the summary calls #N; may be repeated\n"
	"    --all             fold nothing of a long story\n"
	"    --packets         show every packet too\n"
	"    --json            print it as JSON\n"
	"    --html FILE       write it as one web page, with a ladder diagram of each connection\n"
	"    --port N          RoCE's UDP port (4791)\n";

static const struct option long_options[] = {
	{ "qp", required_argument, NULL, 'q' },
	{ "connection", required_argument, NULL, 'c' },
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
	if (strcmp(path, "-") != 0 && sn_cli_classify_file(path) == SN_HOLDS_CAPTURE)
		sn_cli_die("--html would overwrite %s, which is a capture; give the page's name",
			   path);
}

static struct dec_options parse_arguments(int argc, char **argv)
{
	struct dec_options options = { .port = SN_ROCE_PORT, .on_fatal = sn_cli_die };

	for (int letter; (letter = getopt_long(argc, argv, ":h", long_options, NULL)) != -1;)
		apply_option(&options, letter, argv[optind - 1]);
	if (argc - optind != 1)
		sn_cli_die("softnic decode takes one capture file, or - for standard input; see "
			   "softnic decode --help");
	if (options.json && options.html_path && !strcmp(options.html_path, "-"))
		sn_cli_die("--json and --html - would both write to standard output");
	if (options.html_path)
		check_html_path(options.html_path);
	options.path = argv[optind];
	return options;
}

int sn_cli_decode(int argc, char **argv)
{
	struct dec_options options = parse_arguments(argc, argv);

	dec_decode(stdout, &options);
	return 0;
}
