/* Each verbs object: the struct that programs see, and the NIC's object behind it. */
#ifndef VERBS_PROVIDER_OBJECTS_H
#define VERBS_PROVIDER_OBJECTS_H

#include "softnic/objects/mr.h"
#include "softnic/objects/qp.h"
#include "verbs_provider/events.h"

struct sn_verbs_pd {
	struct ibv_pd ibv;
	struct sn_object object;
	struct sn_pd core;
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
	struct ibv_cq ibv;
	struct sn_object object;
	struct sn_listener listener;
	struct sn_event_source completion_events;
	struct sn_event_source async_events;
	struct sn_cq core;
};

struct sn_verbs_srq {
	struct ibv_srq ibv;
	struct sn_object object;
	struct sn_listener listener;
	struct sn_event_source async_events;
	struct sn_srq core;
};

struct sn_verbs_qp {
	union sn_abi_qp abi;
	struct sn_object object;
	struct sn_listener listener;
	struct sn_event_source async_events;
	struct sn_qp core;
};

/* For a @verb that posts: returns EIO in a forked child, and otherwise 0. */
static inline int sn_check_owner(struct sn_engine *engine, const char *verb, const char *kind)
{
	if (!engine->inherited)
		return 0;
	return sn_refuse(&engine->nic, EIO,
			 "%s: the %s belongs to the parent of this forked process; open the "
			 "device after fork()",
			 verb, kind);
}

/* From a program's pointer, which may be NULL, to the NIC's object. */
#define SN_CORE(kind, ibv) ((ibv) ? &((struct sn_verbs_##kind *)(ibv))->core : NULL)

#endif
