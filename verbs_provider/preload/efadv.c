/*
 * Hooks for libefa. A call on a softnic device goes to the provider, and any other to libefa. The
 * calls that reach a real device's rings have no hook, and libefa refuses them for softnic.
 */
#include "verbs_provider/preload/preload.h"

#include "verbs_provider/efa.h"

/* The library may be in a plug-in's own scope, where RTLD_NEXT does not look. */
static void *find_in_libefa(const char *name)
{
	void *library = dlopen("libefa.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *function = dlsym(library ? library : RTLD_NEXT, name);

	if (library)
		dlclose(library);
	return function;
}

static const struct sn_efa_calls *efa_calls_for(struct ibv_context *context)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	return provider && provider->efa->is_efa_context(context) ? provider->efa : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are types, and lists that have their own */
#define DEFINE_HOOK(type, call, parameters, arguments, context, refusal)            \
	SN_EXPORT type efadv_##call parameters;                                     \
	SN_EXPORT type efadv_##call parameters                                      \
	{                                                                           \
		const struct sn_efa_calls *ours = efa_calls_for(context);           \
		type(*function) parameters =                                        \
			ours ? (void *)ours->call : find_in_libefa("efadv_" #call); \
                                                                                    \
		if (function)                                                       \
			return function arguments;                                  \
		errno = EOPNOTSUPP;                                                 \
		return refusal;                                                     \
	}

#define DEFINE_QUERY(call, type, context, refusal)                              \
	DEFINE_HOOK(int, call, (type * object, void *attr, uint32_t len_bytes), \
		    (object, attr, len_bytes), context, refusal)
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_QUERY(query_device, struct ibv_context, object, EOPNOTSUPP)
DEFINE_QUERY(get_max_sq_depth, struct ibv_context, object, -EOPNOTSUPP)
DEFINE_QUERY(get_max_rq_depth, struct ibv_context, object, -EOPNOTSUPP)
DEFINE_QUERY(query_ah, struct ibv_ah, object->context, EOPNOTSUPP)
DEFINE_QUERY(query_mr, struct ibv_mr, object->context, EOPNOTSUPP)

DEFINE_HOOK(struct ibv_qp *, create_driver_qp,
	    (struct ibv_pd * pd, struct ibv_qp_init_attr *attr, uint32_t type), (pd, attr, type),
	    pd->context, NULL)
DEFINE_HOOK(struct ibv_qp *, create_qp_ex,
	    (struct ibv_context * context, struct ibv_qp_init_attr_ex *attr, void *efa_attr,
	     uint32_t len_bytes),
	    (context, attr, efa_attr, len_bytes), context, NULL)
DEFINE_HOOK(struct ibv_cq_ex *, create_cq,
	    (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr, void *efa_attr,
	     uint32_t len_bytes),
	    (context, attr, efa_attr, len_bytes), context, NULL)
DEFINE_HOOK(struct efadv_cq *, cq_from_ibv_cq_ex, (struct ibv_cq_ex * cq), (cq), cq->context, NULL)
