/* Checking the student's program: its build, its runs and their packets. */
#ifndef CLI_EXERCISE_CHECK_H
#define CLI_EXERCISE_CHECK_H

#include "cli/exercise/catalog.h"

/*
 * Print a verdict on each step up to the first that fails, and return whether all have passed.
 *
 * Each run may take @limit_s seconds. With @keep, the program and the capture of the last run stay
 * in the scratch folder.
 */
bool sn_check_program(const struct sn_exercise *exercise, unsigned int limit_s, bool keep);

#endif
