/* Running a command line by the user's shell. */
#ifndef CLI_LAB_SHELL_H
#define CLI_LAB_SHELL_H

/* Return the path in SHELL, or /bin/sh if that is unset or is a program that refuses logins. */
const char *sn_lab_find_shell(void);

/*
 * Join the NULL-terminated @words with spaces, and have the user's shell run them as a command
 * line. With no word, the shell reads standard input. This process ends as the command line does.
 */
_Noreturn void sn_lab_run_shell(char **words);

#endif
