/* The verbs of queue pairs. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/multicast.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"
#include "softnic/device/arp.h"
#include "softnic/device/heartbeat.h"
#include "verbs_provider/lost_device.h"
#include "verbs_provider/wr.h"

static void on_async_event(struct sn_event_ops *event_ops, enum ibv_event_type type)
{
	sn_event_raise(&sn_container_of(event_ops, struct sn_verbs_qp, event_ops)->async_events,
		       type);
}

static int destroy_qp(struct sn_object *object)
{
	struct sn_verbs_qp *qp = sn_container_of(object, struct sn_verbs_qp, object);
	int err = sn_qp_free(&qp->core);

	if (err)
		return err;
	sn_wr_free(qp);
	sn_event_source_withdraw(&qp->async_events);
	return 0;
}

static void detach_from_mcast_groups(struct sn_object *object)
{
	sn_multicast_detach_all(&sn_container_of(object, struct sn_verbs_qp, object)->core);
}

static bool is_of_other_context(const struct ibv_cq *cq, const struct ibv_pd *pd)
{
	return cq && cq->context != pd->context;
}

static int check_handles(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	const struct sn_object *used[] = {
		&((struct sn_verbs_pd *)pd)->object,
		attr->send_cq ? &((struct sn_verbs_cq *)attr->send_cq)->object : NULL,
		attr->recv_cq ? &((struct sn_verbs_cq *)attr->recv_cq)->object : NULL,
		attr->srq ? &((struct sn_verbs_srq *)attr->srq)->object : NULL,
	};
	int err = 0;

	for (size_t i = 0; !err && i < SN_ARRAY_SIZE(used); i++)
		if (used[i])
			err = sn_object_check_handle(pd->context, used[i], SN_CALL_CREATE_QP);
	return err;
}

static int init_qp(struct sn_verbs_qp *qp, struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
		   uint64_t send_ops)
{
	struct sn_context *context = sn_context_of(pd->context);
	struct ibv_qp *ibv = &qp->abi.ibv;
	struct sn_qp_params params = { .pd = sn_pd_of(pd),
				       .send_cq = SN_CORE(cq, attr->send_cq),
				       .recv_cq = SN_CORE(cq, attr->recv_cq),
				       .srq = SN_CORE(srq, attr->srq),
				       .event_ops = &qp->event_ops,
				       .type = attr->qp_type,
				       .cap = attr->cap,
				       .send_ops = send_ops,
				       .signal_all = attr->sq_sig_all };

	if (is_of_other_context(attr->send_cq, pd) || is_of_other_context(attr->recv_cq, pd) ||
	    (attr->srq && attr->srq->context != pd->context))
		return sn_refuse(
			&context->device->nic, EINVAL,
			"ibv_create_qp: its queues must belong to the same context as its PD");

	int err = check_handles(pd, attr);

	if (!err)
		err = sn_qp_init(&qp->core, &params);
	if (err)
		return err;
	attr->cap = qp->core.attr.cap;
	*ibv = (struct ibv_qp){ .context = pd->context,
				.qp_context = attr->qp_context,
				.pd = pd,
				.send_cq = attr->send_cq,
				.recv_cq = attr->recv_cq,
				.srq = attr->srq,
				.qp_num = qp->core.qpn,
				.state = IBV_QPS_RESET,
				.qp_type = attr->qp_type,
				.mutex = PTHREAD_MUTEX_INITIALIZER,
				.cond = PTHREAD_COND_INITIALIZER };
	qp->object.public_handle = &ibv->handle;
	qp->object.detach = detach_from_mcast_groups;
	qp->object.needs[0] = sn_parent_domain_of(pd);
	qp->event_ops.async_event = on_async_event;
	SN_EVENT_SOURCE_INIT(&qp->async_events, context, &context->async_events, ibv,
			     events_completed);
	qp->object.events[0] = &qp->async_events;
	return 0;
}

static int check_qp_type(struct ibv_context *context, enum ibv_qp_type type)
{
	struct sn_nic *nic = &sn_device_of(context)->nic;

	if (type != IBV_QPT_DRIVER || !nic->profile->has_efadv)
		return 0;
	return sn_refuse(nic, EOPNOTSUPP, "ibv_create_qp: an SRD QP comes from efadv_create_qp_ex");
}

struct ibv_qp *sn_verbs_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct sn_verbs_qp *qp = sn_object_begin(pd->context, sizeof(*qp), SN_CALL_CREATE_QP);

	if (!qp)
		return NULL;

	int err = check_qp_type(pd->context, attr->qp_type);

	return sn_object_finish(pd->context, qp, &qp->object, destroy_qp,
				err ? err : init_qp(qp, pd, attr, 0));
}

static uint64_t send_ops_of(const struct ibv_qp_init_attr_ex *attr)
{
	return attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;
}

static int check_extended_attr(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
			       uint32_t flags)
{
	const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
			       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	struct sn_nic *nic = &sn_device_of(context)->nic;

	if (attr->comp_mask & ~known || flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) {
		sn_log_hold(nic->subject.log, SN_TOPIC_QP_TYPE, 0,
			    "ibv_create_qp_ex: the device lacks XRC, TSO, RSS and the like, which "
			    "comp_mask, %#x, or create_flags, %#x, asks for",
			    attr->comp_mask, flags);
		return EOPNOTSUPP;
	}
	if (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS &&
	    sn_profile_follows_efa(nic->profile)) {
		sn_log_hold(nic->subject.log, SN_TOPIC_QP_TYPE, 0,
			    "ibv_create_qp_ex: the device refuses IBV_QP_INIT_ATTR_CREATE_FLAGS, "
			    "even without a flag");
		return EOPNOTSUPP;
	}
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return sn_refuse(
			nic, EINVAL,
			"ibv_create_qp_ex: it needs a pd of its context, and IBV_QP_INIT_ATTR_PD");

	uint64_t unsupported_ops =
		sn_wr_unsupported_ops(nic->profile, attr->qp_type, send_ops_of(attr));

	/* mlx5's library accepts this flag, though UC has no such operation. */
	if (attr->qp_type == IBV_QPT_UC && sn_profile_follows_mlx5(nic->profile))
		unsupported_ops &= ~(uint64_t)IBV_QP_EX_WITH_SEND_WITH_INV;
	if (!unsupported_ops)
		return 0;
	sn_log_hold(nic->subject.log, SN_TOPIC_QP_TYPE, 0,
		    "ibv_create_qp_ex: the device has no %s QPs with the send_ops_flags %#" PRIx64,
		    sn_qp_type_name(attr->qp_type), unsupported_ops);
	return EOPNOTSUPP;
}

static int init_extended_qp(struct sn_verbs_qp *qp, struct ibv_context *context,
			    struct ibv_qp_init_attr_ex *attr)
{
	uint32_t flags = attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attr->create_flags : 0;
	int err = check_extended_attr(context, attr, flags);

	/* The extended attributes begin with the plain ones. */
	if (!err)
		err = init_qp(qp, attr->pd, (struct ibv_qp_init_attr *)attr, send_ops_of(attr));
	if (err)
		return err;
	qp->core.blocks_own_multicast = flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		err = sn_wr_init(qp);
	if (err)
		sn_qp_free(&qp->core);
	return err;
}

struct ibv_qp *sn_qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				     bool may_be_srd)
{
	struct sn_verbs_qp *qp = sn_object_begin(context, sizeof(*qp), SN_CALL_CREATE_QP);

	if (!qp)
		return NULL;

	int err = may_be_srd ? 0 : check_qp_type(context, attr->qp_type);

	return sn_object_finish(context, qp, &qp->object, destroy_qp,
				err ? err : init_extended_qp(qp, context, attr));
}

struct ibv_qp *sn_verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return sn_qp_create_extended(context, attr, false);
}

int sn_verbs_destroy_qp(struct ibv_qp *ibv)
{
	struct sn_verbs_qp *qp = (struct sn_verbs_qp *)ibv;
	struct sn_device *device = sn_device_of(ibv->context);

	sn_qp_begin_destroy(&qp->core);
	sn_device_receive_arrived(device);

	int err = sn_object_retire(ibv->context, &qp->object, SN_CALL_DESTROY_QP);

	if (err) {
		sn_device_enter(device);
		sn_qp_cancel_destroy(&qp->core);
		sn_device_leave(device);
		return sn_fail_with(err);
	}
	sn_event_source_await_acks(&qp->async_events, "ibv_destroy_qp", "ibv_ack_async_event");
	free(qp);
	return 0;
}

static bool is_cleanup(const struct ibv_qp_attr *attr, int mask)
{
	return mask & IBV_QP_STATE &&
	       (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET);
}

/* After a fatal error, mlx5 pretends that a move to ERR or RESET succeeds. */
static int refuse_modify_if_lost(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct sn_context *context = sn_context_of(qp->context);

	if (context->loss == SN_LOSS_FATAL && is_cleanup(attr, mask))
		return 0;
	return sn_context_refuse_if_lost(context, SN_CALL_MODIFY_QP);
}

/* The device may be lost during the wait for ARP. */
static int resolve_qp_path(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	int err = sn_device_resolve_path(sn_device_of(qp->context), &attr->ah_attr, false);

	return err ? err : refuse_modify_if_lost(qp, attr, mask);
}

int sn_verbs_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct sn_device *device = sn_device_of(qp->context);

	if (is_cleanup(attr, mask))
		sn_device_receive_arrived(device);

	int err = sn_call_enter_device(device, SN_CALL_MODIFY_QP);

	if (!err)
		err = refuse_modify_if_lost(qp, attr, mask);
	if (!err && mask & IBV_QP_AV && !sn_qp_is_datagram(SN_CORE(qp, qp)))
		err = resolve_qp_path(qp, attr, mask);
	if (!err)
		err = sn_qp_modify(SN_CORE(qp, qp), attr, mask);
	sn_device_leave(device);
	return sn_fail_with(err);
}

/* A device may return more than @mask asks for, so only the drivers' refusals depend on it. */
static int check_query_mask(const struct sn_qp *qp, unsigned int mask)
{
	unsigned int known = UINT_MAX;

	if (sn_profile_follows_mlx5(qp->nic->profile))
		known = IBV_QP_RATE_LIMIT - 1;
	else if (sn_profile_follows_efa(qp->nic->profile))
		known = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY |
			IBV_QP_SQ_PSN | IBV_QP_CAP | IBV_QP_RNR_RETRY;
	if (!(mask & ~known))
		return 0;
	return sn_refuse(qp, EOPNOTSUPP,
			 "ibv_query_qp: attr_mask has the bits %#x, which the device cannot "
			 "report; ask only for what you need",
			 mask & ~known);
}

int sn_verbs_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init_attr)
{
	struct sn_device *device = sn_device_of(qp->context);
	const struct sn_qp *core = SN_CORE(qp, qp);
	int err = sn_call_enter(qp->context, SN_CALL_QUERY_QP);

	if (!err)
		err = check_query_mask(core, mask);
	if (!err)
		sn_qp_query(core, attr);
	sn_device_leave(device);
	if (err)
		return sn_fail_with(err);
	*init_attr = (struct ibv_qp_init_attr){ .qp_context = qp->qp_context,
						.send_cq = qp->send_cq,
						.recv_cq = qp->recv_cq,
						.srq = qp->srq,
						.cap = attr->cap,
						.qp_type = qp->qp_type,
						.sq_sig_all = core->signal_all };
	return 0;
}

int sn_verbs_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	const struct sn_qp *core = SN_CORE(qp, qp);

	(void)flags;
	if (!core->transport->keeps_order ||
	    (sn_profile_follows_mlx5(core->nic->profile) && qp->state != IBV_QPS_RTS))
		return 0;
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_SEND;
}

static int change_mcast_attachment(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid,
				   enum sn_call call,
				   int (*change)(struct sn_qp *qp, const struct in6_addr *addr,
						 uint16_t lid))
{
	struct sn_device *device = sn_device_of(qp->context);
	struct in6_addr addr;

	memcpy(&addr, gid->raw, sizeof(addr));

	int err = sn_call_enter(qp->context, call);

	if (!err)
		err = change(SN_CORE(qp, qp), &addr, lid);
	sn_device_leave(device);
	return sn_fail_with(err);
}

int sn_verbs_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change_mcast_attachment(qp, gid, lid, SN_CALL_ATTACH_MCAST, sn_multicast_attach);
}

int sn_verbs_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change_mcast_attachment(qp, gid, lid, SN_CALL_DETACH_MCAST, sn_multicast_detach);
}

static int post_one_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct sn_qp *core = SN_CORE(qp, qp);
	bool has_ah = sn_qp_is_datagram(core) && !sn_operation_is_rdma(wr->opcode);

	return sn_qp_post_send(core, wr, has_ah ? SN_CORE(ah, wr->wr.ud.ah) : NULL);
}

int sn_verbs_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct sn_device *device = sn_device_of(qp->context);

	sn_device_enter_to_post(device);

	int err = sn_refuse_if_inherited(device, "ibv_post_send", "QP");

	if (!err)
		err = sn_call_check(device, SN_CALL_POST_SEND);
	while (!err && wr && !(err = post_one_send(qp, wr)))
		wr = wr->next;
	sn_device_leave_posted(device);
	if (err)
		*bad_wr = wr;
	return sn_fail_with(err);
}

int sn_verbs_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct sn_device *device = sn_device_of(qp->context);

	sn_device_enter_to_post(device);

	int err = sn_refuse_if_inherited(device, "ibv_post_recv", "QP");

	if (!err)
		err = sn_call_check(device, SN_CALL_POST_RECV);
	while (!err && wr && !(err = sn_qp_post_recv(SN_CORE(qp, qp), wr)))
		wr = wr->next;
	sn_device_leave_posted(device);
	if (err)
		*bad_wr = wr;
	return sn_fail_with(err);
}
