#include "cli/exercise/check.h"

#include <string.h>
#include <sys/wait.h>

#include "cli/cli.h"
#include "cli/exercise/files.h"
#include "cli/exercise/packets.h"
#include "cli/exercise/program.h"
#include "softnic/core/check_ops.h"

#define INDENT "      "

static void print_indented(const char *text, size_t len_bytes)
{
	for (size_t i = 0; i < len_bytes; i++) {
		if (!i || text[i - 1] == '\n')
			fputs(INDENT, stdout);
		putchar(text[i]);
	}
	if (len_bytes && text[len_bytes - 1] != '\n')
		putchar('\n');
}

static void print_output(const struct sn_process_result *result)
{
	size_t head_bytes = result->output_is_cut ? SN_OUTPUT_BYTES / 2 : result->output_bytes;

	print_indented(result->output, head_bytes);
	if (result->output_is_cut)
		puts(INDENT "[Some output is left out here.]");
	print_indented(result->output + head_bytes, result->output_bytes - head_bytes);
}

/* The limit on locked memory is a matter of the machine, and not of the student's code. */
static bool is_about_machine(const char *line)
{
	return strstr(line, SN_WARNING_MARKER " (memlock)");
}

/* Return whether the log at @path has a warning of --check. With @print, also print the log. */
static bool scan_log(const char *path, bool print)
{
	FILE *log = fopen(path, "re");
	bool has_warning = false;
	char line[LINE_MAX];

	if (!log)
		return false;
	while (fgets(line, sizeof(line), log)) {
		if (is_about_machine(line))
			continue;
		has_warning |= !!strstr(line, SN_WARNING_MARKER);
		if (print)
			print_indented(line, strlen(line));
	}
	fclose(log);
	return has_warning;
}

static void explain_end(const struct sn_process_result *result, unsigned int limit_s)
{
	int signal_number = WIFSIGNALED(result->status) ? WTERMSIG(result->status) : 0;

	if (result->ran_out_of_time)
		printf(INDENT "The program was stopped after %u s. It may be waiting for a "
			      "completion that never comes.\n",
		       limit_s);
	else if (signal_number)
		printf(INDENT "The program was ended by a signal: %s.\n", strsignal(signal_number));
	if (signal_number == SIGSEGV)
		puts(INDENT "Check your pointers and indexes. A remote address is not a pointer: "
			    "only the NIC can reach it.");
}

static bool check_run(const struct sn_exercise *exercise, const char *scratch, const char *program,
		      const struct sn_run_options *options)
{
	static struct sn_process_result result;
	struct sn_path log = sn_path_join(scratch, SN_RUN_LOG, "");
	bool has_finished, obeys, passes;
	struct sn_why why;

	sn_program_run(&result, scratch, program, options);
	has_finished = !result.status && !result.ran_out_of_time;
	obeys = sn_packets_obey(exercise, sn_path_join(scratch, SN_RUN_CAPTURE, "").text,
				has_finished, &why);
	passes = has_finished && obeys && !scan_log(log.text, false);
	fputs(passes ? "ok    " : "FAIL  ", stdout);
	if (options->faults)
		printf("the run with --fault '%s'\n", options->faults);
	else
		puts(options->check ? "the run with --check" : "the plain run");
	if (passes)
		return true;
	scan_log(log.text, true);
	print_output(&result);
	explain_end(&result, options->limit_s);
	if (!obeys)
		print_indented(why.text, strlen(why.text));
	return false;
}

static bool check_build(const struct sn_exercise *exercise, const char *scratch)
{
	static struct sn_process_result result;

	sn_program_build(&result, exercise, scratch,
			 sn_path_join(scratch, exercise->name, "").text);
	printf("%s  the build of %s\n", result.status ? "FAIL" : "ok  ",
	       sn_student_file(exercise).text);
	print_output(&result);
	return !result.status;
}

bool sn_check_program(const struct sn_exercise *exercise, unsigned int limit_s, bool keep)
{
	const struct sn_run_options runs[] = {
		{ .seed = 1, .limit_s = limit_s },
		{ .seed = 2, .limit_s = limit_s, .check = true },
		{ .seed = 3, .limit_s = limit_s, .faults = exercise->faults },
	};
	struct sn_path program = sn_path_join(".", exercise->name, "");
	const char *scratch;
	size_t count = 0;
	bool passes = true;

	fclose(sn_open_student_file(exercise));
	scratch = sn_scratch_create();
	if (!check_build(exercise, scratch))
		return false;
	while (passes && count < SN_ARRAY_SIZE(runs))
		passes = check_run(exercise, scratch, program.text, &runs[count++]);
	if (keep) {
		sn_scratch_keep();
		printf("\nThe program and the last run's " SN_RUN_CAPTURE " are in %s\n"
		       "To repeat that run there: ",
		       scratch);
		sn_program_print_command(program.text, &runs[count - 1]);
	}
	return passes;
}
