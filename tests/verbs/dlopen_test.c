/* Programs that load libibverbs themselves, as NCCL does. This one is not linked to it. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "tests/harness/verbs/process.h"

#define LIBRARY "libibverbs.so.1"
#define CALL(library, name, ...) ((__typeof__(&(name)))find(library, #name))(__VA_ARGS__)

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	require(function, "%s", dlerror());
	return function;
}

static void use_device(void *library, struct ibv_device *device)
{
	struct ibv_context *context = CALL(library, ibv_open_device, device);

	require(context, "ibv_open_device: %s", strerror(errno));

	struct ibv_comp_channel *channel = CALL(library, ibv_create_comp_channel, context);
	struct ibv_cq *cq = CALL(library, ibv_create_cq, context, 1, NULL, channel, 0);
	struct ibv_wc wc;

	require(channel && cq, "cannot create a CQ with a channel: %s", strerror(errno));
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
	assert_int_equal(CALL(library, ibv_destroy_cq, cq), 0);
	assert_int_equal(CALL(library, ibv_destroy_comp_channel, channel), 0);
	assert_int_equal(CALL(library, ibv_close_device, context), 0);
}

static void load_use_and_unload(int flags)
{
	void *library = dlopen(LIBRARY, flags);

	require(library, "%s", dlerror());

	struct ibv_device **list = CALL(library, ibv_get_device_list, NULL), **device = list;

	require(list, "ibv_get_device_list: %s", strerror(errno));
	while (*device && strcmp((*device)->name, "softnic0") != 0)
		device++;
	require(*device, "softnic0 is not listed");
	use_device(library, *device);
	CALL(library, ibv_free_device_list, list);
	assert_int_equal(dlclose(library), 0);
}

static void load_twice(void *flags)
{
	assert_null(dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD));
	assert_int_equal(count_threads(), 1);
	load_use_and_unload(*(int *)flags);
	load_use_and_unload(*(int *)flags);
}

static void a_local_library_finds_the_device_also_after_dlclose(NO_STATE)
{
	assert_int_equal(child_wait(child_start(load_twice, &(int){ RTLD_NOW | RTLD_LOCAL })), 0);
}

static void a_global_library_finds_the_device_also_after_dlclose(NO_STATE)
{
	assert_int_equal(child_wait(child_start(load_twice, &(int){ RTLD_LAZY | RTLD_GLOBAL })), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(a_local_library_finds_the_device_also_after_dlclose),
		PLAIN_TEST(a_global_library_finds_the_device_also_after_dlclose),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
