/* softnic decode */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/decode/decode.h"
#include "cli/decode/words.h"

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

static const struct option known[] = {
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

struct command {
	struct sn_decode_options options;
	bool json;
	const char *html_path;
};

/* A leading 0 does not mean octal. */
static uint32_t number_from(const char *option, const char *text, uint32_t least, uint32_t most)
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

static void add_choice(uint32_t *choices, uint32_t *count, uint32_t value)
{
	if (*count == SN_MAX_CHOICES)
		sn_cli_die("--qp and --connection may each be given %d times at most",
			   SN_MAX_CHOICES);
	choices[(*count)++] = value;
}

static void take_option(struct command *command, int letter, const char *argument)
{
	struct sn_decode_options *options = &command->options;

	switch (letter) {
	case 'q':
		add_choice(options->qpns, &options->qpn_count,
			   number_from("qp", optarg, 0, SN_24_BITS));
		break;
	case 'c':
		add_choice(options->numbers, &options->number_count,
			   number_from("connection", optarg, 1, SN_MAX_FLOWS));
		break;
	case 'u':
		options->port = number_from("port", optarg, 1, UINT16_MAX);
		break;
	case 'p':
		options->packets = options->all = true;
		break;
	case 'a':
		options->all = true;
		break;
	case 'j':
		command->json = true;
		break;
	case 'w':
		command->html_path = optarg;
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

static struct command parse(int argc, char **argv)
{
	struct command command = { .options.port = SN_ROCE_PORT };

	for (int letter; (letter = getopt_long(argc, argv, ":h", known, NULL)) != -1;)
		take_option(&command, letter, argv[optind - 1]);
	if (argc - optind != 1)
		sn_cli_die("softnic decode takes one capture file, or - for standard input; see "
			   "softnic decode --help");
	if (command.json && command.html_path && !strcmp(command.html_path, "-"))
		sn_cli_die("--json and --html - would both write to standard output");
	if (command.html_path)
		sn_check_html_path(command.html_path);
	command.options.path = argv[optind];
	return command;
}

int sn_cli_decode(int argc, char **argv)
{
	struct command command = parse(argc, argv);
	struct sn_story story;

	sn_story_learn(&story, &command.options);
	if (command.html_path)
		sn_tell_html(command.html_path, &story);
	if (command.json)
		sn_tell_json(stdout, &story, command.options.packets);
	else if (!command.html_path)
		sn_tell_text(stdout, &story);
	if (fflush(stdout) || ferror(stdout))
		sn_cli_die("cannot write the output: %m");
	if (story.damage[0])
		sn_cli_die("the capture cannot be read past frame %s: %s",
			   sn_number(story.census.frames).text, story.damage);
	sn_story_free(&story);
	return 0;
}

void sn_decode_tell(FILE *out, const char *path, uint16_t port)
{
	struct sn_decode_options options = { .path = path,
					     .port = port ? port : SN_ROCE_PORT,
					     .all = true,
					     .packets = true,
					     .nameless = true };
	struct sn_story story;

	sn_story_learn(&story, &options);
	sn_tell_text(out, &story);
	sn_story_free(&story);
}
