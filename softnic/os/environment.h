/* Reading softnic's environment variables, even after the program's clearenv() or unsetenv(). */
#ifndef SOFTNIC_OS_ENVIRONMENT_H
#define SOFTNIC_OS_ENVIRONMENT_H

#define SN_VARIABLE_PREFIX "SOFTNIC_"

/*
 * Give sn_getenv() the variables that the process started with. @saved holds strings of the form
 * NAME=VALUE, one after the other, and ends with an empty string. It must stay valid.
 */
void sn_environment_set_saved(const char *saved);

/*
 * The value of the variable @name, which starts with SN_VARIABLE_PREFIX. If the environment lacks
 * it, this returns the value that the process started with, or else NULL.
 */
const char *sn_getenv(const char *name);

#endif
