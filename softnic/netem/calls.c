#include "softnic/netem/calls.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "softnic/netem/amount.h"
#include "softnic/util/util.h"

enum {
	MAX_ERRNO = 255,
	NAME_BYTES = 40,
	/* With the rule in front of it, a phrase must fit a struct sn_why. */
	PHRASE_BYTES = 188
};

#define SETUP SN_CALLS_OF_SETUP
#define DATA SN_CALLS_OF_DATA_PATH
#define TEARDOWN SN_CALLS_OF_TEARDOWN
#define UNLESS_NESTED SN_COUNT_UNLESS_NESTED
#define IF_ON_STACK SN_COUNT_IF_ON_STACK

const struct sn_call_traits sn_call_traits[SN_CALLS] = {
	[SN_CALL_GET_DEVICE_LIST] = { "ibv_get_device_list", ENOSYS, .group = SETUP,
				      .counting = IF_ON_STACK, .has_fixed_errno = true },
	[SN_CALL_OPEN_DEVICE] = { "ibv_open_device", ENOMEM, .group = SETUP,
				  .counting = UNLESS_NESTED },
	[SN_CALL_QUERY_DEVICE] = { "ibv_query_device", EIO, .group = SETUP,
				   .counting = UNLESS_NESTED },
	[SN_CALL_QUERY_PORT] = { "ibv_query_port", EIO, .group = SETUP, .counting = UNLESS_NESTED },
	[SN_CALL_QUERY_GID] = { "ibv_query_gid", EINVAL, .group = SETUP, .counting = IF_ON_STACK,
				.has_fixed_errno = true },
	[SN_CALL_QUERY_GID_TABLE] = { "ibv_query_gid_table", EIO, .group = SETUP,
				      .counting = IF_ON_STACK },
	[SN_CALL_QUERY_PKEY] = { "ibv_query_pkey", EINVAL, .group = SETUP,
				 .counting = IF_ON_STACK },
	[SN_CALL_QUERY_RT_VALUES] = { "ibv_query_rt_values_ex", EOPNOTSUPP, .group = SETUP },
	[SN_CALL_ALLOC_PD] = { "ibv_alloc_pd", ENOMEM, .group = SETUP, .counting = UNLESS_NESTED },
	[SN_CALL_DEALLOC_PD] = { "ibv_dealloc_pd", EBUSY, .group = TEARDOWN,
				 .counting = UNLESS_NESTED },
	[SN_CALL_ALLOC_TD] = { "ibv_alloc_td", ENOMEM, .group = SETUP },
	[SN_CALL_DEALLOC_TD] = { "ibv_dealloc_td", EBUSY, .group = TEARDOWN },
	[SN_CALL_ALLOC_PARENT_DOMAIN] = { "ibv_alloc_parent_domain", ENOMEM, .group = SETUP },
	[SN_CALL_REG_MR] = { "ibv_reg_mr", ENOMEM, .group = SETUP },
	[SN_CALL_REREG_MR] = { "ibv_rereg_mr", ENOMEM, .group = SETUP },
	[SN_CALL_ADVISE_MR] = { "ibv_advise_mr", ENOMEM, .group = SETUP },
	[SN_CALL_DEREG_MR] = { "ibv_dereg_mr", EBUSY, .group = TEARDOWN },
	[SN_CALL_REG_DMABUF_MR] = { "ibv_reg_dmabuf_mr", ENOMEM, .group = SETUP },
	[SN_CALL_ALLOC_DM] = { "ibv_alloc_dm", ENOMEM, .group = SETUP },
	[SN_CALL_REG_DM_MR] = { "ibv_reg_dm_mr", ENOMEM, .group = SETUP },
	[SN_CALL_FREE_DM] = { "ibv_free_dm", EBUSY, .group = TEARDOWN },
	[SN_CALL_ALLOC_MW] = { "ibv_alloc_mw", ENOMEM, .group = SETUP },
	[SN_CALL_BIND_MW] = { "ibv_bind_mw", ENOMEM, .group = DATA },
	[SN_CALL_DEALLOC_MW] = { "ibv_dealloc_mw", EIO, .group = TEARDOWN },
	[SN_CALL_CREATE_AH] = { "ibv_create_ah", ENOMEM, .group = SETUP },
	[SN_CALL_DESTROY_AH] = { "ibv_destroy_ah", EIO, .group = TEARDOWN },
	[SN_CALL_CREATE_COMP_CHANNEL] = { "ibv_create_comp_channel", EMFILE, .group = SETUP },
	[SN_CALL_CREATE_CQ] = { "ibv_create_cq", ENOMEM, .group = SETUP },
	[SN_CALL_RESIZE_CQ] = { "ibv_resize_cq", ENOMEM, .group = SETUP },
	[SN_CALL_DESTROY_CQ] = { "ibv_destroy_cq", EBUSY, .group = TEARDOWN },
	[SN_CALL_REQ_NOTIFY_CQ] = { "ibv_req_notify_cq", EINVAL, .group = DATA },
	[SN_CALL_POLL_CQ] = { "ibv_poll_cq", EINVAL, .group = DATA },
	[SN_CALL_NEXT_POLL] = { "ibv_next_poll", EINVAL, .group = DATA },
	[SN_CALL_CREATE_QP] = { "ibv_create_qp", ENOMEM, .group = SETUP },
	[SN_CALL_MODIFY_QP] = { "ibv_modify_qp", EINVAL, .group = SETUP },
	[SN_CALL_QUERY_QP] = { "ibv_query_qp", EIO, .group = SETUP },
	[SN_CALL_DESTROY_QP] = { "ibv_destroy_qp", EBUSY, .group = TEARDOWN },
	[SN_CALL_ATTACH_MCAST] = { "ibv_attach_mcast", ENOMEM, .group = SETUP },
	[SN_CALL_DETACH_MCAST] = { "ibv_detach_mcast", EINVAL, .group = TEARDOWN },
	[SN_CALL_POST_SEND] = { "ibv_post_send", ENOMEM, .group = DATA },
	[SN_CALL_POST_RECV] = { "ibv_post_recv", ENOMEM, .group = DATA },
	[SN_CALL_CREATE_SRQ] = { "ibv_create_srq", ENOMEM, .group = SETUP },
	[SN_CALL_MODIFY_SRQ] = { "ibv_modify_srq", EINVAL, .group = SETUP },
	[SN_CALL_QUERY_SRQ] = { "ibv_query_srq", EIO, .group = SETUP },
	[SN_CALL_DESTROY_SRQ] = { "ibv_destroy_srq", EBUSY, .group = TEARDOWN },
	[SN_CALL_POST_SRQ_RECV] = { "ibv_post_srq_recv", ENOMEM, .group = DATA },
	[SN_CALL_EFADV_QUERY_DEVICE] = { "efadv_query_device", EINVAL, .group = SETUP },
	[SN_CALL_EFADV_QUERY_MR] = { "efadv_query_mr", EIO, .group = SETUP },
	[SN_CALL_CM_CREATE_EVENT_CHANNEL] = { "rdma_create_event_channel", EMFILE, .group = SETUP,
					      .counting = UNLESS_NESTED },
	[SN_CALL_CM_GET_EVENT] = { "rdma_get_cm_event", ENOMEM, .group = DATA,
				   .counting = UNLESS_NESTED },
	[SN_CALL_CM_CREATE_ID] = { "rdma_create_id", ENOMEM, .group = SETUP },
	[SN_CALL_CM_DESTROY_ID] = { "rdma_destroy_id", EINVAL, .group = TEARDOWN,
				    .counting = UNLESS_NESTED },
	[SN_CALL_CM_MIGRATE_ID] = { "rdma_migrate_id", EINVAL, .group = SETUP,
				    .counting = UNLESS_NESTED },
	[SN_CALL_CM_SET_OPTION] = { "rdma_set_option", EINVAL, .group = SETUP },
	[SN_CALL_CM_BIND_ADDR] = { "rdma_bind_addr", EADDRINUSE, .group = SETUP },
	[SN_CALL_CM_RESOLVE_ADDR] = { "rdma_resolve_addr", ETIMEDOUT, .group = SETUP },
	[SN_CALL_CM_RESOLVE_ROUTE] = { "rdma_resolve_route", ETIMEDOUT, .group = SETUP },
	[SN_CALL_CM_INIT_QP_ATTR] = { "rdma_init_qp_attr", EINVAL, .group = SETUP,
				      .counting = UNLESS_NESTED },
	[SN_CALL_CM_LISTEN] = { "rdma_listen", EADDRINUSE, .group = SETUP },
	[SN_CALL_CM_CONNECT] = { "rdma_connect", ENOMEM, .group = SETUP },
	[SN_CALL_CM_ACCEPT] = { "rdma_accept", EINVAL, .group = SETUP },
	[SN_CALL_CM_ESTABLISH] = { "rdma_establish", EINVAL, .group = SETUP,
				   .counting = UNLESS_NESTED },
	[SN_CALL_CM_REJECT] = { "rdma_reject", EINVAL, .group = SETUP },
	[SN_CALL_CM_NOTIFY] = { "rdma_notify", EINVAL, .group = SETUP },
	[SN_CALL_CM_DISCONNECT] = { "rdma_disconnect", EINVAL, .group = TEARDOWN },
	[SN_CALL_CM_JOIN_MULTICAST] = { "rdma_join_multicast", ENOMEM, .group = SETUP },
};

struct function {
	const char *name;
	enum sn_call call;
};

/* The other functions that lead to a call. Those with SN_CALLS are known, but cannot be failed. */
static const struct function variants[] = {
	{ "verbs_open_device", SN_CALL_OPEN_DEVICE },
	{ "ibv_query_device_ex", SN_CALL_QUERY_DEVICE },
	{ "ibv_query_gid_ex", SN_CALL_QUERY_GID },
	{ "ibv_get_pkey_index", SN_CALL_QUERY_PKEY },
	{ "ibv_query_rt_values", SN_CALL_QUERY_RT_VALUES },
	{ "ibv_reg_mr_iova", SN_CALL_REG_MR },
	{ "ibv_reg_mr_iova2", SN_CALL_REG_MR },
	{ "ibv_create_ah_from_wc", SN_CALL_CREATE_AH },
	{ "ibv_create_cq_ex", SN_CALL_CREATE_CQ },
	{ "ibv_start_poll", SN_CALL_POLL_CQ },
	{ "ibv_create_qp_ex", SN_CALL_CREATE_QP },
	{ "ibv_wr_complete", SN_CALL_POST_SEND },
	{ "ibv_create_srq_ex", SN_CALL_CREATE_SRQ },
	{ "efadv_create_cq", SN_CALL_CREATE_CQ },
	{ "efadv_create_driver_qp", SN_CALL_CREATE_QP },
	{ "efadv_create_qp_ex", SN_CALL_CREATE_QP },
	{ "rdma_get_request", SN_CALL_CM_GET_EVENT },
	{ "rdma_create_ep", SN_CALL_CM_CREATE_ID },
	{ "rdma_reject_ece", SN_CALL_CM_REJECT },
	{ "rdma_join_multicast_ex", SN_CALL_CM_JOIN_MULTICAST },
	{ "rdma_create_qp", SN_CALL_CREATE_QP },
	{ "rdma_create_qp_ex", SN_CALL_CREATE_QP },
	{ "rdma_create_srq", SN_CALL_CREATE_SRQ },
	{ "rdma_create_srq_ex", SN_CALL_CREATE_SRQ },
	{ "rdma_reg_msgs", SN_CALL_REG_MR },
	{ "rdma_reg_read", SN_CALL_REG_MR },
	{ "rdma_reg_write", SN_CALL_REG_MR },
	{ "rdma_dereg_mr", SN_CALL_DEREG_MR },
	{ "rdma_post_send", SN_CALL_POST_SEND },
	{ "rdma_post_read", SN_CALL_POST_SEND },
	{ "rdma_post_write", SN_CALL_POST_SEND },
	{ "rdma_post_recv", SN_CALL_POST_RECV },
	{ "ibv_close_device", SN_CALLS },
	{ "ibv_destroy_comp_channel", SN_CALLS },
	{ "ibv_get_cq_event", SN_CALLS },
	{ "ibv_get_async_event", SN_CALLS },
	{ "ibv_fork_init", SN_CALLS },
	{ "ibv_memcpy_to_dm", SN_CALLS },
	{ "ibv_memcpy_from_dm", SN_CALLS },
	{ "rdma_getaddrinfo", SN_CALLS },
	{ "rdma_get_devices", SN_CALLS },
	{ "rdma_ack_cm_event", SN_CALLS },
	{ "rdma_leave_multicast", SN_CALLS },
	{ "rdma_destroy_event_channel", SN_CALLS },
};

enum {
	FUNCTIONS = SN_CALLS + SN_ARRAY_SIZE(variants)
};

static const char *const group_names[SN_CALL_GROUPS] = { "setup", "data", "teardown" };

static struct function function_at(unsigned int index)
{
	if (index >= SN_CALLS)
		return variants[index - SN_CALLS];
	return (struct function){ sn_call_traits[index].name, index };
}

enum sn_call sn_call_of_function(const char *name)
{
	/*
	 * An inline function of the headers calls a function whose name has an underscore in front.
	 */
	name += strspn(name, "_");
	for (unsigned int i = 0; i < FUNCTIONS; i++)
		if (!strcmp(function_at(i).name, name))
			return function_at(i).call;
	return SN_CALLS;
}

/* Return how many characters must be added, removed or replaced to turn @typed into @name. */
static unsigned int edit_distance(const char *typed, const char *name)
{
	unsigned int row[NAME_BYTES] = { 0 };
	size_t len = strlen(typed);

	for (size_t i = 0; i <= len; i++)
		row[i] = i;
	for (; *name; name++) {
		unsigned int diagonal = row[0]++;

		for (size_t i = 1; i <= len; i++) {
			unsigned int by_replacing = diagonal + (typed[i - 1] != *name);

			diagonal = row[i];
			row[i] = sn_min(row[i], row[i - 1]) + 1;
			row[i] = sn_min(row[i], by_replacing);
		}
	}
	return row[len];
}

/*
 * Return the function whose name, with or without its prefix, is the nearest to @typed, and set
 * *@is_exact. The earlier one wins a tie, so query_device is libibverbs' and not libefa's.
 */
static struct function find_nearest_function(const char *typed, bool *is_exact)
{
	struct function nearest = function_at(0);
	unsigned int least = UINT_MAX;

	for (unsigned int i = 0; i < FUNCTIONS && least; i++) {
		struct function function = function_at(i);
		unsigned int with_prefix = edit_distance(typed, function.name);
		unsigned int without_prefix = edit_distance(typed, strchr(function.name, '_') + 1);
		unsigned int distance = sn_min(with_prefix, without_prefix);

		if (distance < least && (!distance || function.call != SN_CALLS)) {
			least = distance;
			nearest = function;
		}
	}
	*is_exact = !least;
	return nearest;
}

static void add_call(struct sn_call_failure *failure, enum sn_call call)
{
	failure->calls[call / 64] |= UINT64_C(1) << call % 64;
}

/* Returns whether @typed is the name of a group. */
static bool add_group(struct sn_call_failure *failure, const char *typed)
{
	bool is_group = false;

	for (enum sn_call call = 0; call < SN_CALLS; call++) {
		if (!strcmp(typed, "any") ||
		    !strcmp(typed, group_names[sn_call_traits[call].group])) {
			add_call(failure, call);
			is_group = true;
		}
	}
	return is_group;
}

static const char *describe_verb_forms(struct function nearest)
{
	static _Thread_local char phrase[PHRASE_BYTES];

	if (nearest.call == SN_CALLS)
		snprintf(phrase, sizeof(phrase),
			 "a rule whose verb is not %s, which softnic cannot make fail. "
			 "docs/faults.md lists the calls that it can",
			 nearest.name);
	else
		snprintf(
			phrase, sizeof(phrase),
			"a rule whose verb is a call such as %s, with or without its prefix; any, "
			"setup, data or teardown; or several joined by +. docs/faults.md lists the "
			"calls",
			nearest.name);
	return phrase;
}

const char *sn_call_failure_add(struct sn_call_failure *failure, const char *name)
{
	char typed[NAME_BYTES] = "";
	bool is_exact;

	/* tolower() is not used, because it depends on the locale. */
	for (size_t i = 0; name[i] && i < sizeof(typed) - 1; i++)
		typed[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
	if (add_group(failure, typed))
		return NULL;

	struct function nearest = find_nearest_function(typed, &is_exact);

	if (!is_exact || nearest.call == SN_CALLS)
		return describe_verb_forms(nearest);
	add_call(failure, nearest.call);
	return NULL;
}

const char *sn_call_failure_set_errno(struct sn_call_failure *failure, const char *name)
{
	uint64_t number = 0;

	/* libc knows each of these two by another name. */
	if (!strcmp(name, "ENOTSUP"))
		number = ENOTSUP;
	else if (!strcmp(name, "EWOULDBLOCK"))
		number = EWOULDBLOCK;
	else if (!sn_read_count(&number, name))
		number = 0;
	for (int err = 1; err <= MAX_ERRNO; err++) {
		const char *known = strerrorname_np(err);

		if (known && (number == (uint64_t)err || !strcmp(known, name))) {
			failure->err = err;
			return NULL;
		}
	}
	return "a rule whose errno is one name of errno(3) or its number, such as ENOMEM, EINVAL, "
	       "EIO, EBUSY, EAGAIN, ETIMEDOUT or 12";
}
