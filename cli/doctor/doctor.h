/* The parts of softnic doctor. Each check prints one line, with the cure if there is a fault. */
#ifndef CLI_DOCTOR_DOCTOR_H
#define CLI_DOCTOR_DOCTOR_H

#include "cli/doctor/probe.h"
#include "softnic/host/settings.h"
#include "softnic/util/log.h"

enum sn_health {
	SN_HEALTH_OK,
	SN_HEALTH_WARN, /* the device works, but slower or not for every use */
	SN_HEALTH_FAIL
};

/*
 * Print the result of @check as one line on standard output. Returns false for SN_HEALTH_FAIL. A
 * failure to write ends the command.
 */
bool sn_doctor_print_check(enum sn_health health, const char *check, const char *format, ...)
	SN_PRINTF(3);

/*
 * Check this machine under @settings, and print a line for each check. The caller has called
 * sn_cli_prepare_environment(). Returns false if a device cannot work here.
 */
bool sn_doctor_check_machine(const struct sn_settings *settings);

/*
 * Check whether the program @name, which is searched for in PATH, would load the preload, and print
 * the result. This does not run the program. Returns false if it would not.
 */
bool sn_doctor_check_program(const char *name);

struct sn_probe_result {
	struct sn_probe_report report;
	char cause[SN_LINE_BYTES]; /* why the probe failed, unless @report.has_written */
};

/*
 * Run the probe and wait for it. Unless @variable is NULL, the probe has that variable set to
 * @value. If no process can be started, the command ends.
 */
struct sn_probe_result sn_doctor_run_probe(const char *variable, const char *value);

/* Start a lab of two hosts, and wait for its end. Returns false, with the @cause, if it fails. */
bool sn_doctor_try_lab(char cause[SN_LINE_BYTES]);

/* Return whether @option changes what softnic doctor checks. It ignores the other options. */
bool sn_doctor_uses_option(const struct sn_option *option);

#endif
