/* The verbs of protection domains, memory regions and address handles. */
#include "verbs_provider/objects.h"

static int destroy_pd(struct sn_object *object)
{
	return sn_pd_free(&sn_container_of(object, struct sn_verbs_pd, object)->core);
}

struct ibv_pd *sn_verbs_alloc_pd(struct ibv_context *context)
{
	struct sn_verbs_pd *pd = sn_object_begin(context, sizeof(*pd));

	if (!pd)
		return NULL;
	return sn_object_finish(context, pd, &pd->object, destroy_pd,
				sn_pd_init(&pd->core, &sn_engine_of(context)->nic));
}

int sn_verbs_dealloc_pd(struct ibv_pd *pd)
{
	return sn_object_destroy(pd->context, &((struct sn_verbs_pd *)pd)->object);
}

static int destroy_mr(struct sn_object *object)
{
	sn_mr_free(&sn_container_of(object, struct sn_verbs_mr, object)->core);
	return 0;
}

struct ibv_mr *sn_verbs_reg_mr(struct ibv_pd *pd, void *addr, size_t len_bytes, uint64_t iova,
			       int access)
{
	struct sn_mr region = { .pd = SN_CORE(pd, pd),
				.addr = addr,
				.len_bytes = len_bytes,
				.iova = iova,
				.access = access };

	sn_mr_populate(&region);

	struct sn_verbs_mr *mr = sn_object_begin(pd->context, sizeof(*mr));

	if (!mr)
		return NULL;
	mr->core = region;

	int err = sn_mr_init(&mr->core);

	mr->abi.access = access;
	mr->abi.ibv.lkey = mr->core.lkey;
	mr->abi.ibv.rkey = mr->core.rkey;
	return sn_object_finish(pd->context, mr, &mr->object, destroy_mr, err);
}

int sn_verbs_dereg_mr(struct ibv_mr *mr)
{
	return sn_object_destroy(mr->context, &((struct sn_verbs_mr *)mr)->object);
}

static int destroy_ah(struct sn_object *object)
{
	sn_ah_free(&sn_container_of(object, struct sn_verbs_ah, object)->core);
	return 0;
}

struct ibv_ah *sn_verbs_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct sn_verbs_ah *ah = sn_object_begin(pd->context, sizeof(*ah));

	if (!ah)
		return NULL;
	return sn_object_finish(pd->context, ah, &ah->object, destroy_ah,
				sn_ah_init(&ah->core, SN_CORE(pd, pd), attr));
}

int sn_verbs_destroy_ah(struct ibv_ah *ah)
{
	return sn_object_destroy(ah->context, &((struct sn_verbs_ah *)ah)->object);
}
