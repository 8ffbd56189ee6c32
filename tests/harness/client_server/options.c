/* Parsing of the shared command line. */
#include "tests/harness/client_server/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	EXIT_USAGE = 2,
	DEFAULT_TCP_PORT = 18515,
	MAX_SIZE_BYTES = 1 << 30,
};

enum {
	OPTION_SEED = 256,
	OPTION_EVENTS,
	OPTION_OWN,
};

void options_fail(const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%s: ", program_invocation_short_name);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs(" (try --help)\n", stderr);
	exit(EXIT_USAGE);
}

static _Noreturn void print_help_and_exit(const struct program *program)
{
	printf("usage: %s [OPTION]... [HOST]\n"
	       "Without HOST it is the server, and with HOST the client.\n"
	       "Give both the same options; only -d, -g and --events may differ.\n\n"
	       "  -d DEV           RDMA device (the first)\n"
	       "  -g GID_INDEX     local GID (0)\n"
	       "  -p TCP_PORT      port of the out-of-band connection (%d)\n"
	       "  -m MTU           path MTU, 256 to 4096 (the smaller active MTU)\n"
	       "  --seed N         seed of all data and random choices (1)\n"
	       "  --events         sleep on a completion channel instead of spinning\n",
	       program_invocation_short_name, DEFAULT_TCP_PORT);
	program->print_help();
	exit(EXIT_SUCCESS);
}

/* Reads a number with an optional binary suffix: K, M or G. */
static uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max)
{
	static const char suffixes[] = "KMG";
	const char *suffix;
	unsigned int shift = 0;
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 0);
	suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
	if (suffix) {
		shift = 10 * (suffix - suffixes + 1);
		end++;
	}
	if (!isdigit((unsigned char)*text) || errno || *end || value > max >> shift ||
	    value << shift < min)
		options_fail("%s needs a number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
			     min, max, text);
	return value << shift;
}

static uint32_t parse_mtu(const char *text)
{
	uint32_t mtu_bytes = parse_number("-m", text, 256, 4096);

	if (mtu_bytes & (mtu_bytes - 1))
		options_fail("-m needs a power of two, not '%s'", text);
	return mtu_bytes;
}

static void apply_option(const struct program *program, struct options *options, int key)
{
	switch (key) {
	case 'd':
		options->device = optarg;
		break;
	case 'g':
		options->gid_index = parse_number("-g", optarg, 0, UINT8_MAX);
		break;
	case 'p':
		options->tcp_port = parse_number("-p", optarg, 1, UINT16_MAX);
		break;
	case 'm':
		options->mtu_bytes = parse_mtu(optarg);
		break;
	case 's':
		options->size_bytes = parse_number("-s", optarg, 1, MAX_SIZE_BYTES);
		break;
	case OPTION_SEED:
		options->seed = parse_number("--seed", optarg, 0, UINT64_MAX);
		break;
	case OPTION_EVENTS:
		options->events = true;
		break;
	case OPTION_OWN:
		options->own_value = optarg;
		break;
	case 'h':
		print_help_and_exit(program);
	default:
		options_fail("bad command line");
	}
}

struct options options_parse(const struct program *program, int argc, char **argv)
{
	const struct option long_options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "seed", required_argument, NULL, OPTION_SEED },
		{ "events", no_argument, NULL, OPTION_EVENTS },
		{ program->own_option, required_argument, NULL, OPTION_OWN },
		{ 0 },
	};
	struct options options = {
		.seed = 1,
		.size_bytes = program->default_size_bytes,
		.tcp_port = DEFAULT_TCP_PORT,
	};
	int key;

	while ((key = getopt_long(argc, argv, "d:g:p:m:s:h", long_options, NULL)) != -1)
		apply_option(program, &options, key);
	if (argc - optind > 1)
		options_fail("unexpected argument '%s'", argv[optind + 1]);
	options.host = argv[optind];
	return options;
}
