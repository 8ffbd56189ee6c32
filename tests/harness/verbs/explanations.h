/*
 * What the NIC says on standard error. A test claims each line that it expects, and a line that
 * is left over fails it, so every test also proves silence. For one thread only.
 */
#ifndef TESTS_HARNESS_VERBS_EXPLANATIONS_H
#define TESTS_HARNESS_VERBS_EXPLANATIONS_H

#include "tests/harness/verbs/wait.h"

/* Start an empty capture of descriptor 2. The stderr stream still reaches the real one. */
void capture_stderr(void);

/* Claim the first line that has @words. Returns it, valid until the next call, or NULL. */
const char *claim_explanation(const char *words);

/* Claim every line that has @words. Returns how many there were. */
unsigned int claim_all_explanations(const char *words);

/* Wait for a line that has @words, and claim it. */
const char *expect_explanation(const char *words);

void expect_silence(void);

#endif
