/* softnic exercise */
#include <getopt.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/exercise/answers.h"
#include "cli/exercise/check.h"
#include "cli/exercise/files.h"
#include "cli/exercise/program.h"
#include "softnic/os/report.h"

enum {
	DEFAULT_LIMIT_S = 10,
	MAX_LIMIT_S = 3600,
	OPERAND = 1, /* what getopt_long() returns for one, if its letters start with "-" */
};

struct arguments {
	const char *name;
	bool list, check, solution, keep;
	unsigned int limit_s; /* 0 unless it was given */
};

static unsigned int parse_limit(const char *text)
{
	char *end;
	long limit_s = strtol(text, &end, 10);

	if (*end || limit_s < 1 || limit_s > MAX_LIMIT_S)
		sn_cli_die("--time-limit is '%.100s'; it must be a number of seconds from 1 to %d",
			   text, MAX_LIMIT_S);
	return limit_s;
}

static void set_name(struct arguments *arguments, const char *name)
{
	if (arguments->name)
		sn_cli_die("softnic exercise takes one exercise at a time");
	arguments->name = name;
}

static struct arguments parse_arguments(int argc, char **argv)
{
	static const struct option known[] = { { "check", no_argument, NULL, 'c' },
					       { "help", no_argument, NULL, 'h' },
					       { "keep", no_argument, NULL, 'k' },
					       { "list", no_argument, NULL, 'l' },
					       { "solution", no_argument, NULL, 's' },
					       { "time-limit", required_argument, NULL, 't' },
					       { 0 } };
	struct arguments arguments = { 0 };

	for (int at = optind, found; (found = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
	     at = optind) {
		if (found == 'h')
			sn_cli_exit_with_help(argv[0]);
		if (found == ':')
			sn_cli_die("%s needs a value; see softnic exercise --help", argv[at]);
		if (found == '?')
			sn_cli_die("softnic exercise does not take %s; see softnic exercise --help",
				   argv[at]);
		if (found == OPERAND)
			set_name(&arguments, optarg);
		if (found == 't')
			arguments.limit_s = parse_limit(optarg);
		arguments.check |= found == 'c';
		arguments.keep |= found == 'k';
		arguments.list |= found == 'l';
		arguments.solution |= found == 's';
	}
	while (optind < argc)
		set_name(&arguments, argv[optind++]);
	if (arguments.check + arguments.solution + arguments.list > 1)
		sn_cli_die("give only one of --check, --solution and --list");
	if ((arguments.keep || arguments.limit_s) && !arguments.check)
		sn_cli_die("%s is for a check; add --check",
			   arguments.keep ? "--keep" : "--time-limit");
	if ((arguments.check || arguments.solution) && !arguments.name)
		sn_cli_die("name the exercise, as in: softnic exercise echo %s",
			   arguments.check ? "--check" : "--solution");
	return arguments;
}

static const struct sn_exercise *choose_exercise(const char *name)
{
	const struct sn_exercise *exercise = sn_exercise_find(name);

	if (exercise)
		return exercise;
	sn_report("", "there is no exercise '%.100s'; these are the exercises:", name);
	sn_exercises_list(stderr);
	exit(SN_EXIT_OURS);
}

static void start_exercise(const struct sn_exercise *exercise)
{
	sn_copy_skeleton(exercise);
	if (exercise->questions) {
		sn_program_make_capture(exercise, DEFAULT_LIMIT_S);
	} else {
		sn_copy_file(sn_installed_file("exercises", exercise->name, ".h").text);
		sn_copy_file(sn_installed_file("examples", "common", ".h").text);
	}
	printf("\nThe task is at the top of %s. Edit that file, and then run:\n"
	       "    softnic exercise %s --check\n",
	       sn_student_file(exercise).text, exercise->name);
}

static bool check_exercise(const struct sn_exercise *exercise, const struct arguments *arguments)
{
	const struct sn_exercise *next = sn_exercise_next(exercise);
	bool passes = exercise->questions
			      ? sn_check_answers(exercise)
			      : sn_check_program(exercise, arguments->limit_s ?: DEFAULT_LIMIT_S,
						 arguments->keep);

	printf("\n%s %s.\n", sn_student_file(exercise).text,
	       passes ? "passes" : "does not pass yet");
	if (passes && next)
		printf("The next exercise: softnic exercise %s\n", next->name);
	return passes;
}

int sn_cli_exercise(int argc, char **argv)
{
	struct arguments arguments = parse_arguments(argc, argv);
	bool succeeds = true;

	if (arguments.list || !arguments.name)
		sn_exercises_list(stdout);
	else if (arguments.solution)
		sn_print_solution(choose_exercise(arguments.name));
	else if (arguments.check)
		succeeds = check_exercise(choose_exercise(arguments.name), &arguments);
	else
		start_exercise(choose_exercise(arguments.name));
	if (fflush(stdout) || ferror(stdout))
		sn_cli_die("cannot write the output: %m");
	return succeeds ? EXIT_SUCCESS : EXIT_FAILURE;
}
