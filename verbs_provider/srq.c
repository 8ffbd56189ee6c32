/* The verbs of shared receive queues. */
#include <stdlib.h>

#include "verbs_provider/objects.h"

static void on_srq_async_event(struct sn_event_ops *event_ops, enum ibv_event_type type)
{
	sn_event_raise(&sn_container_of(event_ops, struct sn_verbs_srq, event_ops)->async_events,
		       type);
}

static int destroy_srq(struct sn_object *object)
{
	struct sn_verbs_srq *srq = sn_container_of(object, struct sn_verbs_srq, object);
	int err = sn_srq_free(&srq->core);

	if (!err)
		sn_event_source_withdraw(&srq->async_events);
	return err;
}

static int init_srq(struct sn_verbs_srq *srq, struct ibv_pd *pd, struct ibv_srq_attr *attr,
		    void *srq_context)
{
	struct sn_context *context = sn_context_of(pd->context);
	int err = sn_object_check_handle(pd->context, &((struct sn_verbs_pd *)pd)->object,
					 SN_CALL_CREATE_SRQ);

	if (!err)
		err = sn_srq_init(&srq->core, sn_pd_of(pd), attr, &srq->event_ops);
	if (err)
		return err;
	attr->max_wr = srq->core.wq.depth;
	attr->max_sge = srq->core.wq.max_sge;
	srq->ibv = (struct ibv_srq){ .context = pd->context,
				     .srq_context = srq_context,
				     .pd = pd,
				     .mutex = PTHREAD_MUTEX_INITIALIZER,
				     .cond = PTHREAD_COND_INITIALIZER };
	srq->object.public_handle = &srq->ibv.handle;
	srq->object.needs[0] = sn_parent_domain_of(pd);
	srq->event_ops.async_event = on_srq_async_event;
	SN_EVENT_SOURCE_INIT(&srq->async_events, context, &context->async_events, &srq->ibv,
			     events_completed);
	srq->object.events[0] = &srq->async_events;
	return 0;
}

struct ibv_srq *sn_verbs_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct sn_verbs_srq *srq = sn_object_begin(pd->context, sizeof(*srq), SN_CALL_CREATE_SRQ);

	if (!srq)
		return NULL;
	return sn_object_finish(pd->context, srq, &srq->object, destroy_srq,
				init_srq(srq, pd, &attr->attr, attr->srq_context));
}

static int validate_srq_attr_ex(struct ibv_context *context,
				const struct ibv_srq_init_attr_ex *attr)
{
	struct sn_nic *nic = &sn_device_of(context)->nic;

	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC) {
		sn_log_hold(nic->subject.log, SN_TOPIC_SRQ, 0,
			    "ibv_create_srq_ex: srq_type is %d; the device has only "
			    "IBV_SRQT_BASIC, and neither XRC nor tag matching",
			    attr->srq_type);
		return EOPNOTSUPP;
	}
	if (attr->comp_mask >= IBV_SRQ_INIT_ATTR_RESERVED)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_srq_ex: comp_mask, %#x, has unknown flags",
				 attr->comp_mask);
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_srq_ex: it needs a pd of its context, and "
				 "IBV_SRQ_INIT_ATTR_PD");
	return 0;
}

struct ibv_srq *sn_verbs_create_srq_ex(struct ibv_context *context,
				       struct ibv_srq_init_attr_ex *attr)
{
	struct sn_verbs_srq *srq = sn_object_begin(context, sizeof(*srq), SN_CALL_CREATE_SRQ);

	if (!srq)
		return NULL;

	int err = validate_srq_attr_ex(context, attr);

	if (!err)
		err = init_srq(srq, attr->pd, &attr->attr, attr->srq_context);
	return sn_object_finish(context, srq, &srq->object, destroy_srq, err);
}

int sn_verbs_destroy_srq(struct ibv_srq *ibv)
{
	struct sn_verbs_srq *srq = (struct sn_verbs_srq *)ibv;
	int err = sn_object_retire(ibv->context, &srq->object, SN_CALL_DESTROY_SRQ);

	if (err)
		return err;
	sn_event_source_await_acks(&srq->async_events, "ibv_destroy_srq", "ibv_ack_async_event");
	free(srq);
	return 0;
}

int sn_verbs_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct sn_device *device = sn_device_of(srq->context);
	int err = sn_call_enter(srq->context, SN_CALL_MODIFY_SRQ);

	if (!err)
		err = sn_srq_modify(SN_CORE(srq, srq), attr, mask);
	if (!err && mask & IBV_SRQ_MAX_WR)
		attr->max_wr = sn_srq_query(SN_CORE(srq, srq)).max_wr;
	sn_device_leave(device);
	return sn_fail_with(err);
}

int sn_verbs_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct sn_device *device = sn_device_of(srq->context);
	int err = sn_call_enter(srq->context, SN_CALL_QUERY_SRQ);

	if (!err)
		*attr = sn_srq_query(SN_CORE(srq, srq));
	sn_device_leave(device);
	return sn_fail_with(err);
}

int sn_verbs_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct sn_device *device = sn_device_of(srq->context);

	sn_device_enter_to_post(device);

	int err = sn_refuse_if_inherited(device, "ibv_post_srq_recv", "SRQ");

	if (!err)
		err = sn_call_check(device, SN_CALL_POST_SRQ_RECV);
	while (!err && wr && !(err = sn_srq_post(SN_CORE(srq, srq), wr)))
		wr = wr->next;
	sn_device_leave_posted(device);
	if (err)
		*bad_wr = wr;
	return sn_fail_with(err);
}
