/*
 * The lines that softnic writes to standard error. A test claims each line that it expects, and a
 * line that is left over fails the test, so every test also proves that softnic is otherwise
 * silent. Only one thread at a time may call these functions.
 */
#ifndef TESTS_HARNESS_VERBS_EXPLANATIONS_H
#define TESTS_HARNESS_VERBS_EXPLANATIONS_H

#include "tests/harness/test.h"
#include "tests/harness/verbs/deadline.h"

/*
 * Start a new, empty capture of descriptor 2. The stderr stream still reaches the real standard
 * error.
 */
void capture_stderr(void);

/*
 * Claim the first of softnic's lines that contains @words. Returns the line, which is valid until
 * the next claim, or NULL if there is none.
 */
const char *claim_explanation(const char *words);

/* Claim each of softnic's lines that contains @words, and return their number. */
unsigned int claim_all_explanations(const char *words);

/*
 * Wait for a line of softnic's that contains @words, claim it, and return it. The line is valid
 * until the next claim. Fails if none comes.
 */
const char *expect_explanation(const char *words);

/* Fail if the capture holds any text that has not been claimed. */
void expect_silence(void);

/*
 * Return the captured text that has not been claimed, which is empty if no capture runs. It never
 * fails, so a failure's message may include it.
 */
const char *unclaimed_stderr(void);

#endif
