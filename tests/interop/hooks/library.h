/*
 * Another library's memory hooks, linked into tests/verbs/pinning_test.c by pinning_test.sh.
 * beside.c starts them before main(), and checks that they still work beside softnic's.
 */
#ifndef TESTS_INTEROP_HOOKS_LIBRARY_H
#define TESTS_INTEROP_HOOKS_LIBRARY_H

#include "tests/harness/verbs/memory.h"

/* Install the library's hooks. */
void library_start(void);

/* Whether the library notices that @release gives up the @len_bytes at @addr. */
bool library_notices(void (*release)(void *addr, size_t len_bytes), uint8_t *addr,
		     size_t len_bytes);

#endif
