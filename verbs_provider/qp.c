/* The verbs of queue pairs. */
#include <stdlib.h>

#include "verbs_provider/objects.h"

static void on_async_event(struct sn_listener *listener, enum ibv_event_type type)
{
	sn_event_raise(&sn_container_of(listener, struct sn_verbs_qp, listener)->async_events,
		       type);
}

static int destroy(struct sn_object *object)
{
	sn_qp_free(&sn_container_of(object, struct sn_verbs_qp, object)->core);
	return 0;
}

static bool is_foreign(const struct ibv_cq *cq, const struct ibv_pd *pd)
{
	return cq && cq->context != pd->context;
}

static int init(struct sn_verbs_qp *qp, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct sn_context *context = sn_context_of(pd->context);
	struct ibv_qp *ibv = &qp->abi.ibv;
	struct sn_qp_params params = { .pd = SN_CORE(pd, pd),
				       .send_cq = SN_CORE(cq, attr->send_cq),
				       .recv_cq = SN_CORE(cq, attr->recv_cq),
				       .listener = &qp->listener,
				       .type = attr->qp_type,
				       .cap = attr->cap,
				       .signal_all = attr->sq_sig_all };

	if (is_foreign(attr->send_cq, pd) || is_foreign(attr->recv_cq, pd) || attr->srq)
		return sn_refuse(&context->engine->nic, EINVAL,
				 "ibv_create_qp: its queues must be of the same context as its PD");

	int err = sn_qp_init(&qp->core, &params);

	if (err)
		return err;
	attr->cap = qp->core.attr.cap;
	*ibv = (struct ibv_qp){ .context = pd->context,
				.qp_context = attr->qp_context,
				.pd = pd,
				.send_cq = attr->send_cq,
				.recv_cq = attr->recv_cq,
				.qp_num = qp->core.qpn,
				.state = IBV_QPS_RESET,
				.qp_type = attr->qp_type,
				.mutex = PTHREAD_MUTEX_INITIALIZER,
				.cond = PTHREAD_COND_INITIALIZER };
	qp->listener.async_event = on_async_event;
	qp->async_events = SN_EVENT_SOURCE(context, &context->async_events, ibv, events_completed);
	return 0;
}

struct ibv_qp *sn_verbs_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct sn_verbs_qp *qp = sn_object_begin(pd->context, sizeof(*qp));

	if (!qp)
		return NULL;
	return sn_object_finish(pd->context, qp, &qp->object, destroy, init(qp, pd, attr));
}

int sn_verbs_destroy_qp(struct ibv_qp *ibv)
{
	struct sn_verbs_qp *qp = (struct sn_verbs_qp *)ibv;

	sn_object_retire(ibv->context, &qp->object);
	sn_event_source_settle(&qp->async_events, "ibv_destroy_qp", "ibv_ack_async_event");
	free(qp);
	return 0;
}

int sn_verbs_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct sn_engine *engine = sn_engine_of(qp->context);

	sn_engine_enter(engine);

	int err = sn_qp_modify(SN_CORE(qp, qp), attr, mask);

	sn_engine_leave(engine);
	return sn_fail_with(err);
}

int sn_verbs_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init_attr)
{
	struct sn_engine *engine = sn_engine_of(qp->context);
	const struct sn_qp *core = SN_CORE(qp, qp);

	(void)mask; /* a device may return more than was asked for */
	sn_engine_enter(engine);
	sn_qp_query(core, attr);
	sn_engine_leave(engine);
	*init_attr = (struct ibv_qp_init_attr){ .qp_context = qp->qp_context,
						.send_cq = qp->send_cq,
						.recv_cq = qp->recv_cq,
						.cap = attr->cap,
						.qp_type = qp->qp_type,
						.sq_sig_all = core->signal_all };
	return 0;
}

int sn_verbs_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	(void)qp;
	(void)flags;
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_SEND;
}

static int refuse_child(struct sn_qp *qp, const char *verb)
{
	return sn_refuse(qp, EIO,
			 "%s: the QP belongs to the parent of this forked process; open the device "
			 "after fork()",
			 verb);
}

static int post_one_send(struct sn_engine *engine, struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	if (engine->inherited)
		return refuse_child(SN_CORE(qp, qp), "ibv_post_send");
	return sn_qp_post_send(SN_CORE(qp, qp), wr,
			       qp->qp_type == IBV_QPT_UD ? SN_CORE(ah, wr->wr.ud.ah) : NULL);
}

static int post_one_recv(struct sn_engine *engine, struct ibv_qp *qp, struct ibv_recv_wr *wr)
{
	if (engine->inherited)
		return refuse_child(SN_CORE(qp, qp), "ibv_post_recv");
	return sn_qp_post_recv(SN_CORE(qp, qp), wr);
}

int sn_verbs_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct sn_engine *engine = sn_engine_of(qp->context);
	int err = 0;

	sn_engine_enter(engine);
	while (wr && !(err = post_one_send(engine, qp, wr)))
		wr = wr->next;
	sn_engine_leave(engine);
	if (err)
		*bad_wr = wr;
	return sn_fail_with(err);
}

int sn_verbs_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct sn_engine *engine = sn_engine_of(qp->context);
	int err = 0;

	sn_engine_enter(engine);
	while (wr && !(err = post_one_recv(engine, qp, wr)))
		wr = wr->next;
	sn_engine_leave(engine);
	if (err)
		*bad_wr = wr;
	return sn_fail_with(err);
}
