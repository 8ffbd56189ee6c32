/*
 * How a test program gives up: one line on stderr that says what it was doing, then exit status 1.
 * No harness function returns an error; each calls fail() instead.
 */
#ifndef TESTS_HARNESS_VERBS_FAIL_H
#define TESTS_HARNESS_VERBS_FAIL_H

#include <stddef.h>
#include <stdint.h>

/* Names the running case for all threads. Call it while there is only one. */
void fail_set_case(const char *name);

/* Describes the calling thread's current step, for any failure until the next call. */
void fail_set_step(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails, naming the field and both values, unless they are equal. */
void expect_equal(const char *field, uint64_t expected, uint64_t found);

/* Fails unless a call that returns 0 or an error number returned 0. */
void must_succeed(const char *call, int error);

/* Returns the result of a call that gives NULL and sets errno on failure. */
void *must_exist(const char *call, void *object) __attribute__((returns_nonnull));

/* Returns zeroed memory, to be released with free(). */
void *must_alloc(size_t count, size_t size_bytes) __attribute__((returns_nonnull));

#endif
