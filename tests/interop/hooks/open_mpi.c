/* Which components start the patcher differs between releases, so this starts it directly. */
#include "tests/interop/hooks/library.h"

extern char opal_memory_base_framework[];
int opal_init_util(int *argc, char ***argv);
int mca_base_framework_open(void *framework, int flags);
int opal_mem_hooks_init(void);
int opal_mem_hooks_register_release(void (*callback)(void *, size_t, void *, bool), void *arg);

static _Atomic uintptr_t watched;

static void on_release(void *addr, size_t len_bytes, void *arg, bool is_from_allocator)
{
	(void)arg;
	(void)is_from_allocator;
	if (watched - (uintptr_t)addr < len_bytes)
		watched = 0;
}

void library_start(void)
{
	assert_int_equal(opal_init_util(NULL, NULL), 0);
	assert_int_equal(opal_mem_hooks_init(), 0);
	assert_int_equal(mca_base_framework_open(opal_memory_base_framework, 0), 0);
	assert_int_equal(opal_mem_hooks_register_release(on_release, NULL), 0);
}

bool library_notices(void (*release)(void *addr, size_t len_bytes), uint8_t *addr, size_t len_bytes)
{
	watched = (uintptr_t)addr;
	release(addr, len_bytes);
	return !watched;
}
