/*
 * A run's key proves that a process descends from one `softnic run`. It is passed in the
 * environment, and lets a process that has changed its user go on using the daemon of the user who
 * began the run.
 */
#ifndef SOFTNIC_HOST_RUN_KEY_H
#define SOFTNIC_HOST_RUN_KEY_H

#include <stdbool.h>
#include <stdint.h>

#define SN_RUN_KEY_VARIABLE "SOFTNIC_RUN_KEY"

/* A zeroed key belongs to no run. */
struct sn_run_key {
	uint64_t secret;
	uint64_t uid; /* The user who began the run, as seen from outside the user namespace. */
};

struct sn_run_key_text {
	char text[40];
};

/* Return @key as the value of SN_RUN_KEY_VARIABLE. */
struct sn_run_key_text sn_run_key_format(const struct sn_run_key *key);

/* Return the key in @text, or a zeroed key if @text is NULL or malformed. */
struct sn_run_key sn_run_key_parse(const char *text);

#endif
