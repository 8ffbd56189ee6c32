/*
 * Deciding whether to use a libibverbs whose private ABI is newer than softnic. A wrong guess about
 * that ABI would crash the program, so softnic-self-test tries the library in a process of its own.
 */
#ifndef VERBS_PROVIDER_SELF_TEST_H
#define VERBS_PROVIDER_SELF_TEST_H

#include "softnic/util/log.h"

/* The number of a private ABI that is accepted without the self-test. */
#define SN_TESTED_ABI_VARIABLE "SOFTNIC_TESTED_ABI"

/* The line that the self-test prints after a success. Any other line is the cause of a failure. */
#define SN_SELF_TEST_PASSED "passed"

/*
 * Return whether the libibverbs at @path, whose private ABI has the number @abi, passes the
 * self-test. Otherwise @why holds a line for the user. The calling thread waits for the test, and
 * the program sees no child, signal or descriptor of it.
 */
bool sn_self_test_passes(const char *path, int abi, struct sn_why *why);

#endif
