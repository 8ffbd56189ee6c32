/* The verbs of completion queues. */
#include <stdlib.h>

#include "verbs_provider/channel.h"
#include "verbs_provider/cq_cursor.h"

static void on_cq_async_event(struct sn_event_ops *event_ops, enum ibv_event_type type)
{
	sn_event_raise(&sn_container_of(event_ops, struct sn_verbs_cq, event_ops)->async_events,
		       type);
}

static void on_completion(struct sn_event_ops *event_ops)
{
	sn_event_raise(
		&sn_container_of(event_ops, struct sn_verbs_cq, event_ops)->completion_events, 0);
}

static int destroy_cq(struct sn_object *object)
{
	struct sn_verbs_cq *cq = sn_container_of(object, struct sn_verbs_cq, object);
	int err = sn_cq_free(&cq->core);
	struct sn_event_pipe *pipe = cq->completion_events.pipe;

	if (err)
		return err;
	sn_event_source_withdraw(&cq->completion_events);
	sn_event_source_withdraw(&cq->async_events);
	if (pipe)
		sn_channel_remove_cq(pipe, &cq->channel_node);
	return 0;
}

static int init_cq(struct sn_verbs_cq *cq, struct sn_context *context, int entries,
		   const struct ibv_comp_channel *channel, int vector)
{
	struct sn_nic *nic = &context->device->nic;
	struct sn_event_pipe *pipe = channel ? sn_channel_pipe(context, channel) : NULL;

	if (channel && !pipe)
		return sn_refuse(
			nic, EINVAL,
			"ibv_create_cq: the channel belongs to another context, or was closed");
	if (vector < 0 || vector >= context->ibv.num_comp_vectors)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_cq: comp_vector is %d; the device has 0 to %d", vector,
				 context->ibv.num_comp_vectors - 1);
	cq->event_ops = (struct sn_event_ops){ on_cq_async_event, on_completion };
	SN_EVENT_SOURCE_INIT(&cq->completion_events, context, pipe, &cq->ibv,
			     comp_events_completed);
	SN_EVENT_SOURCE_INIT(&cq->async_events, context, &context->async_events, &cq->ibv,
			     async_events_completed);
	cq->object.public_handle = &cq->ibv.handle;
	cq->object.events[0] = &cq->completion_events;
	cq->object.events[1] = &cq->async_events;

	int err = sn_cq_init(&cq->core, nic, entries, &cq->event_ops);

	cq->ibv.cqe = (int)cq->core.capacity;
	sn_list_init(&cq->channel_node);
	if (pipe && !err)
		sn_channel_add_cq(pipe, &cq->channel_node);
	return err;
}

struct ibv_cq *sn_verbs_create_cq(struct ibv_context *context, int entries,
				  struct ibv_comp_channel *channel, int vector)
{
	struct sn_verbs_cq *cq = sn_object_begin(context, sizeof(*cq), SN_CALL_CREATE_CQ);

	if (!cq)
		return NULL;
	return sn_object_finish(context, cq, &cq->object, destroy_cq,
				init_cq(cq, sn_context_of(context), entries, channel, vector));
}

static int validate_cq_attr_ex(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
			       uint32_t flags)
{
	struct sn_nic *nic = &sn_device_of(context)->nic;
	struct ibv_pd *parent =
		attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain : NULL;
	bool is_efa = sn_profile_follows_efa(nic->profile);
	uint64_t fields = SN_CURSOR_FIELDS |
			  (sn_profile_follows_mlx5(nic->profile) ? SN_CURSOR_EMPTY_FIELDS : 0);

	if (attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) ||
	    flags & ~(IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN))
		return sn_refuse(
			nic, is_efa ? EOPNOTSUPP : EINVAL,
			"ibv_create_cq_ex: comp_mask, %#x, or flags, %#x, has unknown bits",
			attr->comp_mask, flags);
	if (is_efa && flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) {
		sn_log_hold(nic->subject.log, SN_TOPIC_CQ, 0,
			    "ibv_create_cq_ex: the device lacks IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN");
		return EOPNOTSUPP;
	}
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD &&
	    (!parent || parent->context != context || !sn_parent_domain_of(parent)))
		return sn_refuse(
			nic, EINVAL,
			"ibv_create_cq_ex: parent_domain is not a parent domain of this context");
	if (attr->wc_flags & SN_CURSOR_FIELDS & ~(uint64_t)IBV_WC_STANDARD_FLAGS &&
	    !sn_profile_can(nic->profile, SN_CAN_TIMESTAMP)) {
		sn_log_hold(nic->subject.log, SN_TOPIC_CQ, 0,
			    "ibv_create_cq_ex: the device has no timestamps");
		return EOPNOTSUPP;
	}
	if (attr->wc_flags & ~fields) {
		sn_log_hold(nic->subject.log, SN_TOPIC_CQ, 0,
			    "ibv_create_cq_ex: wc_flags asks for a VLAN, a flow tag or tag "
			    "matching, which the device lacks");
		return EOPNOTSUPP;
	}
	return 0;
}

static int init_cq_ex(struct sn_verbs_cq *cq, struct ibv_context *context,
		      const struct ibv_cq_init_attr_ex *attr)
{
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	int err = validate_cq_attr_ex(context, attr, flags);

	if (err)
		return err;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->object.needs[0] = sn_parent_domain_of(attr->parent_domain);
	sn_cq_cursor_init(cq, attr->wc_flags);
	err = init_cq(cq, sn_context_of(context), (int)attr->cqe, attr->channel,
		      (int)attr->comp_vector);
	cq->core.ignores_overrun = flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	return err;
}

struct ibv_cq_ex *sn_verbs_create_cq_ex(struct ibv_context *context,
					struct ibv_cq_init_attr_ex *attr)
{
	struct sn_verbs_cq *cq = sn_object_begin(context, sizeof(*cq), SN_CALL_CREATE_CQ);

	if (!cq)
		return NULL;
	sn_device_of(context)->shows_timestamps = true;
	return sn_object_finish(context, cq, &cq->object, destroy_cq,
				init_cq_ex(cq, context, attr));
}

int sn_verbs_resize_cq(struct ibv_cq *cq, int entries)
{
	struct sn_device *device = sn_device_of(cq->context);
	struct sn_cq *core = SN_CORE(cq, cq);
	int err = sn_call_enter(cq->context, SN_CALL_RESIZE_CQ);

	if (!err)
		err = sn_cq_resize(core, entries);
	cq->cqe = (int)core->capacity;
	sn_device_leave(device);
	return sn_fail_with(err);
}

int sn_verbs_destroy_cq(struct ibv_cq *ibv)
{
	struct sn_verbs_cq *cq = (struct sn_verbs_cq *)ibv;
	int err = sn_object_retire(ibv->context, &cq->object, SN_CALL_DESTROY_CQ);

	if (err)
		return err;
	sn_event_source_await_acks(&cq->completion_events, "ibv_destroy_cq", "ibv_ack_cq_events");
	sn_event_source_await_acks(&cq->async_events, "ibv_destroy_cq", "ibv_ack_async_event");
	free(cq);
	return 0;
}

int sn_verbs_poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wcs)
{
	struct sn_device *device = sn_device_of(cq->context);
	int err = sn_call_check_poll(device, SN_CALL_POLL_CQ);

	return err ? -err : sn_progress_poll(device, SN_CORE(cq, cq), max, wcs);
}

int sn_verbs_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	struct sn_device *device = sn_device_of(cq->context);
	int err = sn_call_enter(cq->context, SN_CALL_REQ_NOTIFY_CQ);

	if (!err && solicited_only && sn_profile_follows_efa(device->nic.profile))
		err = sn_refuse(&device->nic, EOPNOTSUPP,
				"ibv_req_notify_cq: the device has no solicited events; pass 0 as "
				"solicited_only");
	if (!err)
		sn_cq_arm(SN_CORE(cq, cq), solicited_only);
	if (!err && cq->channel)
		sn_progress_expect_sleep(device);
	sn_device_leave(device);
	return sn_fail_with(err);
}

void sn_verbs_cq_event(struct ibv_cq *ibv)
{
	struct sn_event_source *source = &((struct sn_verbs_cq *)ibv)->completion_events;
	struct sn_device *device = sn_device_of(ibv->context);

	sn_device_enter(device);
	sn_event_source_count_read(source);
	sn_device_leave(device);
}
