/* The softnic command: its subcommands, and what they share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <stdio.h>

#include "softnic/host/settings.h"

/* softnic's own exit statuses are high, as those of env(1) are, to differ from a program's. */
enum {
	SN_EXIT_TOO_LITTLE_RDMA = 122,
	SN_EXIT_FINDING = 123,
	SN_EXIT_OURS = 125,
	SN_EXIT_CANNOT_RUN = 126,
	SN_EXIT_NOT_FOUND = 127
};

/*
 * Run `softnic run`, whose arguments start with "run". This process becomes the program, so the
 * function returns only if that cannot be run, with the exit status.
 */
int sn_cli_run(int argc, char **argv);

/* Run `softnic env`, whose arguments start with "env". Returns the exit status. */
int sn_cli_env(int argc, char **argv);

/* Run `softnic lab`, whose arguments start with "lab". This process ends as the command does. */
int sn_cli_lab(int argc, char **argv);

/* Run `softnic on`, whose arguments start with "on". This process ends as the command does. */
int sn_cli_on(int argc, char **argv);

/* Run `softnic demo`, whose arguments start with "demo". Returns the exit status. */
int sn_cli_demo(int argc, char **argv);

/* Run `softnic exercise`, whose arguments start with "exercise". Returns the exit status. */
int sn_cli_exercise(int argc, char **argv);

/* Run `softnic decode`, whose arguments start with "decode". Returns the exit status. */
int sn_cli_decode(int argc, char **argv);

/* Run `softnic link`, whose arguments start with "link". Returns the exit status. */
int sn_cli_link(int argc, char **argv);

/* Run `softnic fault`, whose arguments start with "fault". Returns the exit status. */
int sn_cli_fault(int argc, char **argv);

/* Run `softnic status`, whose arguments start with "status". Returns the exit status. */
int sn_cli_status(int argc, char **argv);

/* Run `softnic doctor`, whose arguments start with "doctor". Returns the exit status. */
int sn_cli_doctor(int argc, char **argv);

/* Return whether @argument is --help or -h. */
bool sn_cli_is_help_option(const char *argument);

/* Print the help of @subcommand, from its row in main.c, to standard output, and exit with 0. */
_Noreturn void sn_cli_exit_with_help(const char *subcommand);

/* Print one line on standard error, and exit with SN_EXIT_OURS. */
_Noreturn void sn_cli_die(const char *format, ...) SN_PRINTF(1);

/* Set @path to the program @name, found as execvp() finds it. Returns false if there is none. */
bool sn_cli_find_program(const char *name, char path[PATH_MAX]);

/*
 * Become the program @command[0], which is searched for in PATH. If it cannot be run, this explains
 * why, and returns the exit status.
 */
int sn_cli_exec(char **command);

/* Warn if the program @name, which is searched for in PATH, is linked so that it gets no device. */
void sn_cli_warn_of_linking(const char *name, const struct sn_settings *settings);

/* Fork a process for @purpose, such as "the command". A failure ends the command. */
pid_t sn_cli_fork(const char *purpose);

/* Return @memory, the result of an allocation, or end the command if it is NULL. */
void *sn_cli_check_alloc(void *memory) __attribute__((returns_nonnull));

/* Return the text that printf() would print, which the caller frees. A failure ends the command. */
char *sn_cli_format(const char *format, ...) SN_PRINTF(1) __attribute__((returns_nonnull));

/* Set @path to the real path of the softnic command itself. A failure ends the command. */
void sn_cli_find_own_file(char path[PATH_MAX]);

/* Set the environment variable @variable to @value. A failure ends the command. */
void sn_cli_setenv(const char *variable, const char *value);

/*
 * Read softnic's variables, and return the settings, which the next call overwrites. A wrong value
 * ends the command.
 */
const struct sn_settings *sn_cli_load_settings(void);

/* End the command, because the device @index is not among the @device_count that there are. */
_Noreturn void sn_cli_refuse_device(unsigned int index, unsigned int device_count);

/* End the command if a rule in @text, which may be NULL, names a device beyond @device_count. */
void sn_cli_check_rule_devices(const char *text, unsigned int device_count);

enum sn_file_contents {
	SN_HOLDS_NOTHING, /* it is absent, empty or no regular file */
	SN_HOLDS_CAPTURE,
	SN_HOLDS_OTHER_DATA
};

/* Find out what the file @path holds. */
enum sn_file_contents sn_cli_classify_file(const char *path);

struct sn_cli_arguments {
	char **operands;
	bool has_pcap_option; /* --pcap was given here, and not inherited */
	bool has_netdev_option;
	const char *hosts; /* the value of --hosts, which only `softnic lab` takes; or NULL */
};

/*
 * Store each option in @argv, up to the first operand, in its environment variable. A wrong option
 * ends the command, and so does --help.
 */
struct sn_cli_arguments sn_cli_parse_options(int argc, char **argv);

/* Return whether @option reports on a command that has ended, which only run and lab can do. */
bool sn_cli_option_needs_command(const struct sn_option *option);

/* Set the variables that load the preload and the libfabric provider. A failure ends the command.
 */
void sn_cli_add_libraries(void);

/*
 * Check softnic's variables, create the log and the capture, and set the variables that load the
 * preload and the libfabric provider. Unless @pcap_is_new, the capture is that of an enclosing run
 * or shell, and keeps its packets. Returns the settings. A failure ends the command.
 */
const struct sn_settings *sn_cli_prepare_environment(bool pcap_is_new);

/*
 * Start the host daemon, and have it stay while this process and its descendants run. This also
 * puts a key in the environment, which admits descendants that change their user. If the daemon
 * cannot start, the program explains that when it opens a device.
 */
void sn_cli_begin_run(const struct sn_settings *settings);

/*
 * Start the host daemon, and have it stay while the calling shell runs. This makes no key, because
 * the output of `softnic env` may be logged or saved. If the daemon cannot start, a program
 * explains that when it opens a device.
 */
void sn_cli_begin_shell(const struct sn_settings *settings);

/* Start this user's daemon of the port of @settings, and have it stay while the process @pid runs.
 */
void sn_cli_keep_daemon(const struct sn_settings *settings, pid_t pid);

/*
 * Return the path of softnic's private file @name, in the build tree or the installation. The
 * caller frees it. If the file is missing, the command ends.
 */
char *sn_cli_private_file(const char *name);

#endif
