/*
 * A stand-in for a future libibverbs that breaks its providers. It links to a real one whose
 * private ABI has the number 99, and replaces the function that the macro CHANGE selects.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>

#define DEVICE_OPS 1
#define OPS_TABLE 2
#define SIGNATURE 3
#define LARGER_MR 4

void verbs_register_driver_99(const void *ops);
void verbs_set_ops(void *context, const void *ops);

#if CHANGE == DEVICE_OPS
/* The struct of a driver has a new member at its start. */
void verbs_register_driver_99(const void *ops)
{
	__typeof__(&verbs_register_driver_99) next = dlsym(RTLD_NEXT, "verbs_register_driver_99");

	next((void *const *)ops + 1);
}
#elif CHANGE == OPS_TABLE
/* The table of operations no longer holds functions. */
void verbs_set_ops(void *context, const void *ops)
{
	static void *const empty[256];
	__typeof__(&verbs_set_ops) next = dlsym(RTLD_NEXT, "verbs_set_ops");

	next(context, empty);
}
#elif CHANGE == SIGNATURE
/* An operation keeps its slot, and has a new argument. */
int ibv_resize_cq(struct ibv_cq *cq, int entries)
{
	int (*resize)(struct ibv_cq * cq, int flags, int entries) =
		cq->context->ops._compat_resize_cq;

	return resize(cq, 0, entries);
}
#elif CHANGE == LARGER_MR
/* The private part of an MR has a third word. */
int ibv_dereg_mr(struct ibv_mr *mr)
{
	__typeof__(&ibv_dereg_mr) next = dlsym(RTLD_NEXT, "ibv_dereg_mr");

	memset((int *)(mr + 1) + 2, 0, sizeof(int));
	return next(mr);
}
#endif
