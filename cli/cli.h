/* The softnic command: its subcommands, and what they share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <stdio.h>

#include "softnic/host/settings.h"

/* As in env(1), so that they stay apart from the statuses of most programs. */
enum {
	SN_EXIT_FINDING = 123,
	SN_EXIT_OURS = 125,
	SN_EXIT_CANNOT_RUN = 126,
	SN_EXIT_NOT_FOUND = 127
};

/* Each takes the arguments from its own name on, and returns the exit status. */
int sn_cli_run(int argc, char **argv);
int sn_cli_env(int argc, char **argv);
int sn_cli_demo(int argc, char **argv);
int sn_cli_decode(int argc, char **argv);
int sn_cli_status(int argc, char **argv);
int sn_cli_doctor(int argc, char **argv);

void sn_cli_usage(FILE *out);

/* Print one line and exit with SN_EXIT_OURS. */
_Noreturn void sn_cli_die(const char *format, ...) SN_PRINTF(1);

/* These end the command on a failure. */
void *sn_cli_must_have(void *memory) __attribute__((returns_nonnull));
void sn_cli_setenv(const char *variable, const char *value);
const struct sn_settings *sn_cli_load_settings(void); /* each call fills the same ones anew */

enum sn_contents {
	SN_HOLDS_NOTHING, /* it is absent, empty or no regular file */
	SN_HOLDS_CAPTURE,
	SN_HOLDS_OTHER_DATA
};

enum sn_contents sn_cli_contents_of(const char *path);

struct sn_cli_arguments {
	char **operands;
	bool names_pcap; /* --pcap was given here, and not inherited */
};

/* Put the options in their environment variables. */
struct sn_cli_arguments sn_cli_take_options(int argc, char **argv);

/*
 * Check those variables, start the log and the capture, and set what loads the preload. Unless
 * @pcap_is_new, the capture is that of an enclosing run or shell, and keeps what it holds.
 */
const struct sn_settings *sn_cli_prepare_environment(bool pcap_is_new);

/*
 * Start the host daemon, and keep it while this process and its descendants run. Those that change
 * their user get a key to it in the environment.
 */
void sn_cli_begin_run(const struct sn_settings *settings);

/* The same for the shell that called us, but with no key, as our output may be logged or saved. */
void sn_cli_begin_shell(const struct sn_settings *settings);

/* The path of one of our private files, in the build tree or the installation. To be freed. */
char *sn_cli_private_file(const char *name);

#endif
