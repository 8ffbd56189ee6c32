/* With FIRST_HOOKS_ARE_OURS set, softnic has patched libc before the library does. */
#include "tests/interop/hooks/library.h"

enum {
	BLOCK_BYTES = 34 * MIB /* glibc always maps a block of this size by itself */
};

static void unmap_block(void *addr, size_t len_bytes)
{
	assert_int_equal(munmap(addr, len_bytes), 0);
}

static void free_block(void *addr, size_t len_bytes)
{
	(void)len_bytes;
	free(addr);
}

static void register_once(void)
{
	static uint8_t bytes[8];
	struct fixture fixture;

	fixture_open(&fixture);
	register_filled(&fixture, bytes, sizeof(bytes));
	fixture_close(&fixture);
}

__attribute__((constructor)) static void start_and_check_library(void)
{
	abort_on_failure();
	if (getenv("FIRST_HOOKS_ARE_OURS"))
		register_once();
	library_start();
	register_once();
	assert_true(library_notices(unmap_block, map_pages(NULL, BLOCK_BYTES, ANONYMOUS, -1),
				    BLOCK_BYTES));
	assert_true(library_notices(free_block, malloc(BLOCK_BYTES), BLOCK_BYTES));
}
