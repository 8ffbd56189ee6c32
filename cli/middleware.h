/* --middleware: the variables that make MPI, UCX and libfabric use the device. */
#ifndef CLI_MIDDLEWARE_H
#define CLI_MIDDLEWARE_H

#include "softnic/host/settings.h"

/*
 * Set the variables of @choice, in place of those that an earlier call has set in this process or
 * in an ancestor. A variable that the user has set or changed stays. A failure ends the command.
 */
void sn_cli_set_middleware(enum sn_middleware choice);

/*
 * Remove each variable of sn_cli_set_middleware() with which Open MPI would abort, given the flags
 * among the words of @command. A word may be a line for a shell.
 */
void sn_cli_yield_to_mpirun_flags(char *const *command);

/*
 * Call @visit with the name of each variable that sn_cli_set_middleware() has set or removed in
 * this process.
 */
void sn_cli_visit_middleware_variables(void (*visit)(const char *name));

#endif
