/* The calls that a rule's verb= can fail, and the values of its errno=. */
#ifndef SOFTNIC_NETEM_CALLS_H
#define SOFTNIC_NETEM_CALLS_H

#include <stdbool.h>
#include <stdint.h>

/* Each stands for one function and its variants, such as ibv_create_qp and ibv_create_qp_ex. */
enum sn_call {
	SN_CALL_GET_DEVICE_LIST,
	SN_CALL_OPEN_DEVICE,
	SN_CALL_QUERY_DEVICE,
	SN_CALL_QUERY_PORT,
	SN_CALL_QUERY_GID,
	SN_CALL_QUERY_GID_TABLE,
	SN_CALL_QUERY_PKEY,
	SN_CALL_QUERY_RT_VALUES,
	SN_CALL_ALLOC_PD,
	SN_CALL_DEALLOC_PD,
	SN_CALL_ALLOC_TD,
	SN_CALL_DEALLOC_TD,
	SN_CALL_ALLOC_PARENT_DOMAIN,
	SN_CALL_REG_MR,
	SN_CALL_REREG_MR,
	SN_CALL_ADVISE_MR,
	SN_CALL_DEREG_MR,
	SN_CALL_REG_DMABUF_MR,
	SN_CALL_ALLOC_DM,
	SN_CALL_REG_DM_MR,
	SN_CALL_FREE_DM,
	SN_CALL_ALLOC_MW,
	SN_CALL_BIND_MW,
	SN_CALL_DEALLOC_MW,
	SN_CALL_CREATE_AH,
	SN_CALL_DESTROY_AH,
	SN_CALL_CREATE_COMP_CHANNEL,
	SN_CALL_CREATE_CQ,
	SN_CALL_RESIZE_CQ,
	SN_CALL_DESTROY_CQ,
	SN_CALL_REQ_NOTIFY_CQ,
	SN_CALL_POLL_CQ,
	SN_CALL_NEXT_POLL,
	SN_CALL_CREATE_QP,
	SN_CALL_MODIFY_QP,
	SN_CALL_QUERY_QP,
	SN_CALL_DESTROY_QP,
	SN_CALL_ATTACH_MCAST,
	SN_CALL_DETACH_MCAST,
	SN_CALL_POST_SEND,
	SN_CALL_POST_RECV,
	SN_CALL_CREATE_SRQ,
	SN_CALL_MODIFY_SRQ,
	SN_CALL_QUERY_SRQ,
	SN_CALL_DESTROY_SRQ,
	SN_CALL_POST_SRQ_RECV,
	SN_CALL_EFADV_QUERY_DEVICE,
	SN_CALL_EFADV_QUERY_MR,
	/* The rest are rdma_cm's. */
	SN_CALL_CM_CREATE_EVENT_CHANNEL,
	SN_CALL_CM_GET_EVENT,
	SN_CALL_CM_CREATE_ID,
	SN_CALL_CM_DESTROY_ID,
	SN_CALL_CM_MIGRATE_ID,
	SN_CALL_CM_SET_OPTION,
	SN_CALL_CM_BIND_ADDR,
	SN_CALL_CM_RESOLVE_ADDR,
	SN_CALL_CM_RESOLVE_ROUTE,
	SN_CALL_CM_INIT_QP_ATTR,
	SN_CALL_CM_LISTEN,
	SN_CALL_CM_CONNECT,
	SN_CALL_CM_ACCEPT,
	SN_CALL_CM_ESTABLISH,
	SN_CALL_CM_REJECT,
	SN_CALL_CM_NOTIFY,
	SN_CALL_CM_DISCONNECT,
	SN_CALL_CM_JOIN_MULTICAST,
	SN_CALLS
};

enum sn_call_group {
	SN_CALLS_OF_SETUP,
	SN_CALLS_OF_DATA_PATH, /* posts, polls and waits, whose number may depend on timing */
	SN_CALLS_OF_TEARDOWN,
	SN_CALL_GROUPS
};

/* When a rule counts a call that has reached softnic. */
enum sn_call_counting {
	SN_COUNT_ALWAYS,
	/* Not when libibverbs or librdmacm makes it for its own purposes, inside another call. */
	SN_COUNT_UNLESS_NESTED,
	/*
	 * softnic sees only a step that other code takes too, so the function must be its caller.
	 */
	SN_COUNT_IF_ON_STACK
};

struct sn_call_traits {
	const char *name;
	int usual_errno;
	enum sn_call_group group;
	enum sn_call_counting counting;
	/* A rule's errno= is ignored, because the library replaces it with @usual_errno. */
	bool has_fixed_errno;
};

/* The traits of each enum sn_call. */
extern const struct sn_call_traits sn_call_traits[SN_CALLS];

/* What a rule of fail,verb= does. */
struct sn_call_failure {
	uint64_t calls[(SN_CALLS + 63) / 64]; /* a bit for each enum sn_call */
	int err;			      /* 0 for the usual errno of each call */
};

/* Return the call of the library function @name or of its variant, or SN_CALLS if there is none. */
enum sn_call sn_call_of_function(const char *name);

/*
 * Add the calls that @name selects to @failure. @name is in capitals, with underscores. Returns
 * NULL, or a phrase that says what the rule must be and lasts until this thread's next call.
 */
const char *sn_call_failure_add(struct sn_call_failure *failure, const char *name);

/*
 * Give @failure the errno @name, which is in capitals or a number. Returns NULL, or a phrase that
 * says what the rule must be.
 */
const char *sn_call_failure_set_errno(struct sn_call_failure *failure, const char *name);

/* Return whether @failure selects @call. */
static inline bool sn_call_failure_includes(const struct sn_call_failure *failure,
					    enum sn_call call)
{
	return failure->calls[call / 64] >> call % 64 & 1;
}

/* Return the errno with which @failure ends @call. */
static inline int sn_call_failure_errno(const struct sn_call_failure *failure, enum sn_call call)
{
	const struct sn_call_traits *traits = &sn_call_traits[call];

	return failure->err && !traits->has_fixed_errno ? failure->err : traits->usual_errno;
}

#endif
