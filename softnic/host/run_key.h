/*
 * The proof that a process descends from one `softnic run`. It travels in the environment, and
 * admits a process that has changed its user to the daemon of the user who began the run.
 */
#ifndef SOFTNIC_HOST_RUN_KEY_H
#define SOFTNIC_HOST_RUN_KEY_H

#include <stdbool.h>
#include <stdint.h>

#define SN_RUN_KEY_VARIABLE "SOFTNIC_RUN_KEY"

/* Zeroed, it admits nobody. */
struct sn_run_key {
	uint64_t secret;
	uint64_t uid; /* outside the user namespace */
};

struct sn_run_key_text {
	char text[40];
};

/* The variable's value for @key. */
struct sn_run_key_text sn_run_key_format(const struct sn_run_key *key);

/* The key in @text, which may be NULL. Anything but a well-formed key gives a zeroed one. */
struct sn_run_key sn_run_key_parse(const char *text);

#endif
