/*
 * In a client-server program, test_fail() prints one line on stderr and exits with status 1. The
 * line names the case and the step that were last set here.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_REPORT_H
#define TESTS_HARNESS_CLIENT_SERVER_REPORT_H

/* Set the name of the running case for all threads. The caller must be the only thread. */
void report_set_case(const char *name);

/* Describe the calling thread's current step with a printf message. */
void report_set_step(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
