/* The verbs objects. Each has the struct that programs see, and the core's object behind it. */
#ifndef VERBS_PROVIDER_OBJECTS_H
#define VERBS_PROVIDER_OBJECTS_H

#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/qp.h"
#include "verbs_provider/efa.h"
#include "verbs_provider/events.h"

/* A PD or a parent domain. In a parent domain, @core points to the PD that it was made from. */
struct sn_verbs_pd {
	struct ibv_pd ibv;
	struct sn_object object;
	struct sn_pd *core;
	struct sn_pd own; /* unused in a parent domain */
};

struct sn_verbs_td {
	struct ibv_td ibv;
	struct sn_object object;
};

struct sn_verbs_mw {
	struct ibv_mw ibv;
	struct sn_object object;
	struct sn_mw core;
};

struct sn_verbs_mr {
	struct sn_abi_mr abi;
	struct sn_object object;
	struct sn_mr core;
};

struct sn_verbs_ah {
	struct ibv_ah ibv;
	struct sn_object object;
	struct sn_ah core;
};

struct sn_verbs_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	pthread_mutex_t cursor_lock;  /* held from ibv_start_poll() to ibv_end_poll() */
	uint64_t wallclock_offset_ns; /* added to a timestamp; @cursor_lock guards it */
	bool has_wallclock;
	struct sn_object object;
	struct sn_event_ops event_ops;
	struct sn_event_source completion_events;
	struct sn_list channel_node;
	struct sn_event_source async_events;
	struct sn_cq core;
	struct sn_efa_cq efa;
};

struct sn_verbs_srq {
	struct ibv_srq ibv;
	struct sn_object object;
	struct sn_event_ops event_ops;
	struct sn_event_source async_events;
	struct sn_srq core;
};

struct sn_verbs_qp {
	union sn_abi_qp abi;
	struct sn_object object;
	struct sn_event_ops event_ops;
	struct sn_event_source async_events;
	struct sn_qp core;
	struct sn_wr_batch *batch; /* NULL unless the QP supports the ibv_wr_*() calls */
};

/*
 * Create a QP as ibv_create_qp_ex() does. @may_be_srd allows an SRD QP, which only libefa's calls
 * may ask for. It takes the device's lock itself. Returns NULL, with errno set, on failure.
 */
struct ibv_qp *sn_qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				     bool may_be_srd);

/* Return the core's PD behind @pd, which may be a parent domain. */
static inline struct sn_pd *sn_pd_of(struct ibv_pd *pd)
{
	return ((struct sn_verbs_pd *)pd)->core;
}

/* Return the object of the parent domain @ibv, or NULL if @ibv is an ordinary PD. */
static inline struct sn_object *sn_parent_domain_of(struct ibv_pd *ibv)
{
	struct sn_verbs_pd *pd = (struct sn_verbs_pd *)ibv;

	return pd->core == &pd->own ? NULL : &pd->object;
}

/*
 * Return 0, unless a forked child has inherited @device. In that case, warn that @verb cannot post
 * to the parent's @kind of queue, and return EIO. The caller holds the device's lock.
 */
static inline int sn_refuse_if_inherited(struct sn_device *device, const char *verb,
					 const char *kind)
{
	if (!device->inherited)
		return 0;
	return sn_refuse(
		&device->nic, EIO,
		"%s: the %s belongs to the parent of this forked process; open the device after "
		"fork(), and do not call librdmacm before fork(), because that opens it too",
		verb, kind);
}

/* Convert the program's pointer to a verbs object, which may be NULL, to the core's object. */
#define SN_CORE(kind, ibv) ((ibv) ? &((struct sn_verbs_##kind *)(ibv))->core : NULL)

#endif
