#include "fabric_prov/common/efa.h"

#include <dlfcn.h>

/* All zeros ask for SRD. */
struct qp_attr {
	uint64_t comp_mask;
	uint32_t driver_qp_type, reserved;
};

/*
 * Find @name as the dynamic linker would if the provider were linked to libefa: the program's own
 * scope comes first. The library stays loaded.
 */
static void *find_function(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);
	void *library = function ? NULL : dlopen("libefa.so.1", RTLD_NOW);

	return library ? dlsym(library, name) : function;
}

int sf_efa_query_device(struct ibv_context *context, struct sf_efa_attr *attr)
{
	int (*query)(struct ibv_context *, struct sf_efa_attr *, uint32_t) =
		find_function("efadv_query_device");

	return query ? query(context, attr, sizeof(*attr)) : ELIBACC;
}

struct ibv_qp *sf_efa_create_srd_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *(*create)(struct ibv_context *, struct ibv_qp_init_attr_ex *,
				 struct qp_attr *, uint32_t) = find_function("efadv_create_qp_ex");

	errno = ELIBACC;
	return create ? create(context, attr, &(struct qp_attr){ 0 }, sizeof(struct qp_attr))
		      : NULL;
}
