#include "tests/harness/verbs/device.h"

#include "tests/harness/verbs/fail.h"

struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = must_exist("ibv_get_device_list", ibv_get_device_list(NULL));
	struct ibv_device **device = list;
	struct ibv_context *context;

	while (*device && name && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	if (!*device)
		test_fail(
			"found no RDMA device%s%s; softnic's devices exist only under softnic run",
			name ? " named " : "", name ? name : "");
	context = must_exist("ibv_open_device", ibv_open_device(*device));
	ibv_free_device_list(list);
	return context;
}
