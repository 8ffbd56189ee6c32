#include "cli/exercise/program.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/exercise/files.h"
#include "softnic/host/names.h"

enum {
	BUILD_LIMIT_S = 120,
	MAX_ARGUMENTS = 24,
};

static const char *compiler(void)
{
	const char *command = getenv("CC");

	return command && command[strspn(command, " \t")] ? command : "cc";
}

/* As in make, a shell reads CC, which may therefore have options. */
static void run_compiler(struct sn_process_result *result, char *const *arguments)
{
	char *argv[MAX_ARGUMENTS] = { "/bin/sh", "-c", NULL, "sh" };

	argv[2] = sn_cli_format("%s \"$@\" -libverbs", compiler());
	for (int i = 0; arguments[i]; i++)
		argv[4 + i] = arguments[i];
	sn_process_run(result, argv, ".", BUILD_LIMIT_S);
	free(argv[2]);
}

/* The student's file is not to blame if an empty verbs program does not build either. */
static void require_tools(const char *scratch)
{
	static struct sn_process_result result;
	struct sn_path source = sn_path_join(scratch, "empty", ".c");
	struct sn_path program = sn_path_join(scratch, "empty", "");
	FILE *file = fopen(source.text, "we");

	if (!file ||
	    fputs("#include <infiniband/verbs.h>\nint main(void) { return 0; }\n", file) < 0 ||
	    fclose(file))
		sn_cli_die("cannot write %s: %m", source.text);
	run_compiler(&result, (char *[]){ "-o", program.text, source.text, NULL });
	if (!result.status)
		return;
	if (WIFEXITED(result.status) && WEXITSTATUS(result.status) == SN_EXIT_NOT_FOUND)
		sn_cli_die("the C compiler '%.200s' was not found; install gcc or clang, or set CC "
			   "to your compiler",
			   compiler());
	fwrite(result.output, 1, result.output_bytes, stderr);
	sn_cli_die("'%.200s' cannot build even an empty verbs program; install the headers of "
		   "libibverbs (libibverbs-dev on Debian and Ubuntu, rdma-core-devel on Fedora)",
		   compiler());
}

void sn_program_build(struct sn_process_result *result, const struct sn_exercise *exercise,
		      const char *scratch, const char *program)
{
	struct sn_path header = sn_installed_file("exercises", exercise->name, ".h");
	struct sn_path driver = sn_installed_file("exercises", exercise->name, "_driver.c");
	struct sn_path shared = sn_installed_file("exercises", "driver", ".c");
	struct sn_path common = sn_installed_file("examples", "common", ".c");
	struct sn_path student = sn_student_file(exercise), exercises = shared, examples = common;

	/* The installed header comes first, so the student's copy cannot disagree with the driver.
	 */
	run_compiler(result, (char *[]){ "-g", "-Wall", "-Werror=implicit-function-declaration",
					 "-D_GNU_SOURCE=", "-iquote", dirname(exercises.text),
					 "-iquote", dirname(examples.text), "-include", header.text,
					 "-o", (char *)program, student.text, driver.text,
					 shared.text, common.text, NULL });
	if (result->status)
		require_tools(scratch);
}

/* A verdict must not depend on the caller's options, except those that a machine may need. */
static void forget_options(void)
{
	for (const struct sn_option *o = sn_options; o < sn_options + SN_OPTION_COUNT; o++)
		if (strcmp(o->name, "port") != 0 && strcmp(o->name, "io") != 0)
			unsetenv(o->variable);
}

void sn_program_run(struct sn_process_result *result, const char *scratch, const char *program,
		    const struct sn_run_options *options)
{
	char seed[32], *argv[MAX_ARGUMENTS] = { "/proc/self/exe",	  "run",
						"--pcap=" SN_RUN_CAPTURE, "--pcap-limit=64M",
						"--log=" SN_RUN_LOG,	  seed };
	char **end = argv;

	while (*end)
		end++;
	snprintf(seed, sizeof(seed), "--seed=%u", options->seed);
	if (options->check)
		*end++ = "--check";
	if (options->faults) {
		*end++ = "--fault";
		*end++ = (char *)options->faults;
	}
	/* A host may have real devices too. */
	*end++ = (char *)program;
	*end = "-d" SN_FIRST_DEVICE_NAME;
	forget_options();
	unlink(sn_path_join(scratch, SN_RUN_LOG, "").text);
	sn_process_run(result, argv, scratch, options->limit_s);
}

void sn_program_print_command(const char *program, const struct sn_run_options *options)
{
	printf("softnic run --seed %u%s", options->seed, options->check ? " --check" : "");
	if (options->faults)
		printf(" --fault '%s'", options->faults);
	printf(" -- %s -d " SN_FIRST_DEVICE_NAME "\n", program);
}

void sn_program_make_capture(const struct sn_exercise *exercise, unsigned int limit_s)
{
	static struct sn_process_result result;
	struct sn_run_options options = { .faults = exercise->faults, .limit_s = limit_s };
	const char *scratch = sn_scratch_create();

	sn_program_run(&result, scratch, sn_installed_file(".", "exercise-", exercise->name).text,
		       &options);
	if (result.status) {
		fwrite(result.output, 1, result.output_bytes, stderr);
		sn_cli_die(
			"cannot make the capture; softnic doctor checks whether softnic works on "
			"this machine");
	}
	sn_copy_file(sn_path_join(scratch, SN_RUN_CAPTURE, "").text);
}
