/* softnic doctor */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"

bool sn_doctor_print_check(enum sn_health health, const char *check, const char *format, ...)
{
	static const char *const words[] = { "ok", "warn", "FAIL" };
	char sentence[PATH_MAX + SN_LINE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	/* A path or a script's first line must not break the line or control a terminal. */
	for (char *at = sentence; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			*at = '?';
	if (printf("%-4s  %-9s  %s\n", words[health], check, sentence) < 0 || fflush(stdout))
		sn_cli_die("cannot write the verdicts: %m");
	return health != SN_HEALTH_FAIL;
}

bool sn_doctor_uses_option(const struct sn_option *option)
{
	static const char *const names[] = { "devices", "netdev", "port", "io", "link" };

	for (size_t i = 0; i < SN_ARRAY_SIZE(names); i++)
		if (!strcmp(option->name, names[i]))
			return true;
	return false;
}

/* Fault rules and profiles do not concern the machine, and --quiet would hide the causes. */
static void unset_unrelated_options(void)
{
	for (const struct sn_option *o = sn_options; o < sn_options + SN_OPTION_COUNT; o++)
		if (!sn_doctor_uses_option(o))
			unsetenv(o->variable);
}

int sn_cli_doctor(int argc, char **argv)
{
	char **command = sn_cli_parse_options(argc, argv).operands;

	unset_unrelated_options();

	bool works = sn_doctor_check_machine(sn_cli_prepare_environment(false));

	/* The program's arguments are ignored, so that "doctor" can replace "run" in a command. */
	if (command[0])
		works &= sn_doctor_check_program(command[0]);
	return !works;
}
