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

/* Print the line of @check. Returns false for SN_HEALTH_FAIL. */
bool sn_doctor_say(enum sn_health health, const char *check, const char *format, ...) SN_PRINTF(3);

/* These return false if the device cannot work. The first needs the environment of softnic run. */
bool sn_doctor_check_machine(const struct sn_settings *settings);
bool sn_doctor_check_program(const char *name);

struct sn_trial {
	struct sn_probe_report report;
	char cause[SN_LINE_BYTES]; /* unless it has written */
};

/* Run the probe, with @variable set to @value unless it is NULL. */
struct sn_trial sn_doctor_try(const char *variable, const char *value);

#endif
