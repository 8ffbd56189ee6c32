/* softnic demo */
#include <libgen.h>
#include <pcap/pcap.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lessons.h"
#include "cli/parts.h"
#include "decode/decode.h"
#include "softnic/host/names.h"
#include "softnic/os/report.h"
#include "wire/packet.h"

static bool asks_for_list(char **argv)
{
	while (*argv && strcmp(*argv, "--list") != 0)
		argv++;
	return *argv;
}

/* Options may also follow the name, so they are read once more without it. */
static const char *parse_demo_arguments(int argc, char **argv, bool *has_pcap_option)
{
	struct sn_cli_arguments arguments = sn_cli_parse_options(argc, argv);
	char **at = arguments.operands;
	const char *name = *at;

	if (name) {
		memmove(at, at + 1, (argv + argc - at) * sizeof(*at));
		optind = 1;
		arguments = sn_cli_parse_options(argc - 1, argv);
	}
	if (arguments.operands[0])
		sn_cli_die("softnic demo runs one lesson at a time");
	*has_pcap_option = arguments.has_pcap_option;
	return name;
}

static const struct sn_lesson *choose_lesson(const char *name)
{
	const struct sn_lesson *lesson = sn_lesson_find(name);

	if (lesson)
		return lesson;
	if (sn_lesson_is_number(name))
		sn_cli_die("there is no lesson %.100s; the lessons are numbered from 1 to %u, and "
			   "softnic demo --list shows them",
			   name, sn_lesson_count());
	sn_report("", "there is no lesson '%.100s'; these are the lessons:", name);
	sn_lessons_list(stderr);
	exit(SN_EXIT_OURS);
}

static void check_profile(const struct sn_lesson *lesson, const struct sn_profile *profile)
{
	const char *missing = sn_lesson_missing_need(lesson, profile);

	if (missing)
		sn_cli_die("the lesson %s needs %s, which the profile %s lacks; use --profile "
			   "default or connectx5",
			   lesson->name, missing, profile->name);
	missing = lesson->needs_fabric_provider ? sn_cli_missing_fabric_part() : NULL;
	if (missing)
		sn_cli_die("the lesson %s cannot run: %s", lesson->name, missing);
}

static void add_devices(const struct sn_lesson *lesson, const struct sn_settings *settings)
{
	char count[16];

	if (sn_settings_device_count(settings) >= lesson->devices)
		return;
	if (settings->netdev_count)
		sn_cli_die("the lesson %s needs %u devices; give --netdev that many interfaces, or "
			   "in a "
			   "lab give --devices %u",
			   lesson->name, lesson->devices, lesson->devices);
	snprintf(count, sizeof(count), "%u", lesson->devices);
	sn_cli_setenv("SOFTNIC_DEVICES", count);
}

/* The lesson inherits the descriptor, and no file is left behind however it ends. */
static void capture_to_memory(void)
{
	int fd = memfd_create("softnic-demo.pcap", 0);
	char path[32];

	if (fd < 0)
		sn_cli_die("cannot make a file for the capture: %m");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	sn_cli_setenv("SOFTNIC_PCAP", path);
}

/* Give @option the lesson's @value, which may be NULL, unless the user has set its @variable. */
static void apply_lesson_option(const char *option, const char *variable, const char *value)
{
	const char *given = getenv(variable);

	if (!value || (given && given[0]))
		return;
	sn_cli_setenv(variable, value);
	printf("With --%s '%s'\n", option, value);
}

/* Returns the status, as waitpid() gives it. */
static int run_program(char *program, const struct sn_profile *profile)
{
	/* A host may have real devices too, and other providers of libfabric. */
	char *argv[] = { program, "-d", (SN_FIRST_DEVICE_NAME), "-g", "3", NULL };
	int status, err;
	pid_t pid;

	/* The lessons need a GID that is an IP address. Only on ConnectX is that not GID 0. */
	if (profile->port.gid_layout != SN_GIDS_CONNECTX)
		argv[3] = NULL;
	unsetenv("FI_PROVIDER");
	fflush(stdout);
	err = posix_spawn(&pid, program, NULL, NULL, argv, environ);
	if (err)
		sn_cli_die("cannot run %s: %s", program, strerror(err));
	if (waitpid(pid, &status, 0) != pid)
		sn_cli_die("cannot wait for %s: %m", program);
	return status;
}

/* Print the capture at @path: every packet, or with @summary only its connections and problems. */
static void show_packets(const char *path, uint16_t port, bool summary)
{
	struct stat status;

	if (!stat(path, &status) && (size_t)status.st_size <= sizeof(struct pcap_file_header)) {
		puts("\nNo packet reached the wire.");
		return;
	}
	puts("\nOn the wire:\n");
	dec_decode(stdout, &(struct dec_options){ .path = path,
						  .port = port ? port : SN_ROCE_PORT,
						  .all = !summary,
						  .packets = !summary,
						  .omit_story = summary,
						  .omit_name = true,
						  .on_fatal = sn_cli_die });
}

/* A packager may have left the sources out. */
static void print_source_path(const char *source, const char *folder)
{
	char path[PATH_MAX], real[PATH_MAX];

	snprintf(path, sizeof(path), "%s/examples/%s", folder, source);
	if (realpath(path, real))
		printf("The source: %s\n", real);
}

static void print_next_steps(const struct sn_lesson *lesson, const char *folder,
			     bool has_pcap_option)
{
	const struct sn_lesson *next = sn_lesson_next(lesson);

	putchar('\n');
	print_source_path(lesson->source, folder);
	if (lesson->second_source)
		print_source_path(lesson->second_source, folder);
	if (!has_pcap_option)
		printf("For Wireshark: softnic demo %s --pcap %s.pcap\n", lesson->name,
		       lesson->name);
	if (next)
		printf("The next lesson: softnic demo %s (--list names them all)\n", next->name);
}

static void run_lesson(const struct sn_lesson *lesson, const struct sn_settings *settings,
		       bool has_pcap_option)
{
	char name[NAME_MAX], *program;
	int status;

	snprintf(name, sizeof(name), "lesson-%s", lesson->name);
	program = sn_cli_private_file(name);
	printf("Lesson %u, %s: %s\n", sn_lesson_number(lesson), lesson->name, lesson->summary);
	apply_lesson_option("fault", "SOFTNIC_FAULT", lesson->faults);
	apply_lesson_option("network", "SOFTNIC_NETWORK", lesson->network);
	putchar('\n');
	status = run_program(program, sn_settings_profile(settings));
	/* Show the packets even after a failure, because they tell its cause. */
	show_packets(settings->pcap, settings->port, lesson->sends_many_packets);
	fflush(stdout);
	if (WIFSIGNALED(status))
		sn_cli_die("the lesson %s failed: %s", lesson->name, strsignal(WTERMSIG(status)));
	if (status)
		sn_cli_die("the lesson %s failed", lesson->name);
	print_next_steps(lesson, dirname(program), has_pcap_option);
	free(program);
}

int sn_cli_demo(int argc, char **argv)
{
	const struct sn_lesson *lesson;
	bool has_pcap_option;

	if (asks_for_list(argv)) {
		sn_lessons_list(stdout);
		return 0;
	}
	lesson = choose_lesson(parse_demo_arguments(argc, argv, &has_pcap_option));
	if (!has_pcap_option)
		capture_to_memory();
	check_profile(lesson, sn_settings_profile(sn_cli_load_settings()));
	add_devices(lesson, sn_cli_load_settings());
	run_lesson(lesson, sn_cli_prepare_environment(true), has_pcap_option);
	return 0;
}
