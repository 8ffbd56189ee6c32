/* The QP state machine: which attributes each transition takes, and which values. */
#include <errno.h>
#include <string.h>

#include "softnic/core/objects/drain.h"
#include "softnic/core/objects/full_queue.h"
#include "softnic/core/objects/hints.h"
#include "softnic/core/objects/names.h"

struct masks {
	unsigned int required;
	unsigned int optional;
};

enum {
	PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	RESPONSES = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	BEFORE_RTR = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
	UC_IN_SQD = BEFORE_RTR | IBV_QP_AV | IBV_QP_PATH_MIG_STATE,
	UC_IN_RTS =
		IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	RC_IN_RTS = UC_IN_RTS | IBV_QP_MIN_RNR_TIMER,
	UD_IN_RTS = IBV_QP_CUR_STATE | IBV_QP_QKEY,
	KNOWN_TO_LINUX = ((IBV_QP_DEST_QPN << 1) - 1) | IBV_QP_RATE_LIMIT,
};

/* The specification's table of QP state transition properties. Any state may go to RESET or ERR. */
static const struct transition {
	enum ibv_qp_state from, to;
	struct masks rc, uc, ud;
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, .rc = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	  .uc = { PORT | IBV_QP_ACCESS_FLAGS, 0 }, .ud = { PORT | IBV_QP_QKEY, 0 } },
	{ IBV_QPS_INIT, IBV_QPS_INIT, .rc = { 0, PORT | IBV_QP_ACCESS_FLAGS },
	  .uc = { 0, PORT | IBV_QP_ACCESS_FLAGS }, .ud = { 0, PORT | IBV_QP_QKEY } },
	{ IBV_QPS_INIT, IBV_QPS_RTR, .rc = { PATH | RESPONSES, BEFORE_RTR },
	  .uc = { PATH, BEFORE_RTR }, .ud = { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY } },
	{ IBV_QPS_RTR, IBV_QPS_RTS, .rc = { IBV_QP_SQ_PSN | RETRIES, RC_IN_RTS },
	  .uc = { IBV_QP_SQ_PSN, UC_IN_RTS }, .ud = { IBV_QP_SQ_PSN, UD_IN_RTS } },
	{ IBV_QPS_RTS, IBV_QPS_RTS, .rc = { 0, RC_IN_RTS }, .uc = { 0, UC_IN_RTS },
	  .ud = { 0, UD_IN_RTS } },
	{ IBV_QPS_RTS, IBV_QPS_SQD, .rc = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	  .uc = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY }, .ud = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY } },
	{ IBV_QPS_SQD, IBV_QPS_SQD, .rc = { 0, UC_IN_SQD | PORT | RETRIES | RESPONSES },
	  .uc = { 0, UC_IN_SQD }, .ud = { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY } },
	{ IBV_QPS_SQD, IBV_QPS_RTS, .rc = { 0, RC_IN_RTS }, .uc = { 0, UC_IN_RTS },
	  .ud = { 0, UD_IN_RTS } },
	{ IBV_QPS_SQE, IBV_QPS_RTS, .uc = { 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS },
	  .ud = { 0, UD_IN_RTS } },
};

#define FIELD(flag, name, least, most)                                          \
	{                                                                       \
		IBV_QP_##flag, #name, offsetof(struct ibv_qp_attr, name),       \
			sizeof(((struct ibv_qp_attr *)NULL)->name), least, most \
	}

/* The attributes that are one number. Hardware ignores the high bits of a PSN. */
static const struct field {
	unsigned int flag;
	const char *name;
	size_t offset, size;
	uint32_t least, most;
} fields[] = {
	FIELD(ACCESS_FLAGS, qp_access_flags, 0, UINT32_MAX),
	FIELD(PKEY_INDEX, pkey_index, 0, UINT16_MAX),
	FIELD(PORT, port_num, 1, 1),
	FIELD(QKEY, qkey, 0, UINT32_MAX),
	FIELD(PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
	FIELD(TIMEOUT, timeout, 0, 31),
	FIELD(RETRY_CNT, retry_cnt, 0, 7),
	FIELD(RNR_RETRY, rnr_retry, 0, 7),
	FIELD(RQ_PSN, rq_psn, 0, UINT32_MAX),
	FIELD(SQ_PSN, sq_psn, 0, UINT32_MAX),
	FIELD(MAX_QP_RD_ATOMIC, max_rd_atomic, 0, SN_MAX_READ_DEPTH),
	FIELD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, SN_MAX_READ_DEPTH),
	FIELD(MIN_RNR_TIMER, min_rnr_timer, 0, 31),
	FIELD(PATH_MIG_STATE, path_mig_state, IBV_MIG_MIGRATED, IBV_MIG_MIGRATED),
	FIELD(DEST_QPN, dest_qp_num, 0, SN_24_BITS),
};

static const struct masks *masks_of_type(const struct transition *transition, enum ibv_qp_type type)
{
	if (type == IBV_QPT_RC)
		return &transition->rc;
	return type == IBV_QPT_UC ? &transition->uc : &transition->ud;
}

static const struct masks *masks_for(const struct sn_qp *qp, enum ibv_qp_state to)
{
	static const struct masks none;

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && sn_qp_state(qp) != IBV_QPS_RESET))
		return &none;
	for (size_t i = 0; i < SN_ARRAY_SIZE(transitions); i++)
		if (transitions[i].from == sn_qp_state(qp) && transitions[i].to == to)
			return masks_of_type(&transitions[i], qp->type);
	return NULL;
}

static int check_mask(struct sn_qp *qp, enum ibv_qp_state to, unsigned int mask)
{
	const struct masks *masks = masks_for(qp, to);
	const char *from_name = sn_state_name(sn_qp_state(qp));

	if (mask & ~KNOWN_TO_LINUX && sn_profile_follows_mlx5(qp->nic->profile))
		return sn_refuse(
			qp, EOPNOTSUPP,
			"ibv_modify_qp: the mask has the bits %#x, which name no attribute",
			mask & ~KNOWN_TO_LINUX);
	if (!masks)
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: a QP cannot go from %s to %s; the order is RESET, "
				 "INIT, RTR, RTS",
				 from_name, sn_state_name(to));

	if (to == IBV_QPS_SQD && sn_profile_follows_mlx5(qp->nic->profile))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: the device has no SQD state; to drain the send "
				 "queue, poll the completion of its last request");

	bool is_first_rts = sn_qp_state(qp) == IBV_QPS_RTR && to == IBV_QPS_RTS;
	unsigned int missing = masks->required & ~mask;
	unsigned int extra = mask & ~(IBV_QP_STATE | masks->required | masks->optional |
				      (is_first_rts ? qp->transport->extra_rts_attrs : 0));

	if (missing || extra)
		return sn_refuse(qp, EINVAL, "ibv_modify_qp: from %s to %s, the mask for %s %s %s",
				 from_name, sn_state_name(to), sn_qp_type_name(qp->type),
				 missing ? "also needs" : "must not have",
				 sn_attr_mask_names(missing ? missing : extra).text);
	if (to == IBV_QPS_SQD && sn_qp_state(qp) == IBV_QPS_SQD && qp->attr.sq_draining &&
	    mask & ~IBV_QP_STATE)
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: the send queue is still draining; wait for "
				 "IBV_EVENT_SQ_DRAINED, or until sq_draining is 0");
	/* Linux allows an alternate path only on InfiniBand. */
	if (mask & IBV_QP_ALT_PATH)
		return sn_refuse(qp,
				 qp->nic->gids->port.gid_layout == SN_GIDS_CONNECTX ? EINVAL
										    : EOPNOTSUPP,
				 "ibv_modify_qp: the device has no alternate paths");
	return 0;
}

static uint32_t value_of(const struct ibv_qp_attr *attr, const struct field *field)
{
	const void *at = (const char *)attr + field->offset;

	if (field->size == sizeof(uint8_t))
		return *(const uint8_t *)at;
	return field->size == sizeof(uint16_t) ? *(const uint16_t *)at : *(const uint32_t *)at;
}

/* mlx5 stores a depth as its logarithm. A depth above the limit is left for the check to refuse. */
static uint8_t round_read_depth(uint8_t depth)
{
	while (depth < SN_MAX_READ_DEPTH && depth & (depth - 1))
		depth++;
	return depth;
}

/* mlx5 copies these attributes into narrower fields without checking them. */
static void cut_to_field_widths(struct sn_qp *qp, struct ibv_qp_attr *attr, unsigned int mask)
{
	if (mask & IBV_QP_DEST_QPN && sn_is_swapped_qpn(attr->dest_qp_num))
		sn_log_warn(qp, "ibv_modify_qp: dest_qp_num " SN_SWAPPED_QPN, attr->dest_qp_num,
			    bswap_32(attr->dest_qp_num));
	attr->dest_qp_num &= SN_24_BITS;
	attr->timeout &= 31;
	attr->min_rnr_timer &= 31;
	attr->retry_cnt &= 7;
	attr->rnr_retry &= 7;
	attr->max_rd_atomic = round_read_depth(attr->max_rd_atomic);
	attr->max_dest_rd_atomic = round_read_depth(attr->max_dest_rd_atomic);
}

static int check_keys(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	const struct sn_nic *nic = qp->nic;

	if (mask & IBV_QP_PKEY_INDEX && attr->pkey_index >= sn_profile_pkey_count(nic->profile))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: pkey_index is %u; the device allows 0 to %u",
				 attr->pkey_index, sn_profile_pkey_count(nic->profile) - 1);
	if (mask & IBV_QP_QKEY && attr->qkey & SN_CONTROLLED_QKEY && nic->ops->has_net_raw &&
	    !nic->ops->has_net_raw())
		return sn_refuse(qp, EPERM,
				 "ibv_modify_qp: qkey is %#x; without privilege (CAP_NET_RAW) it "
				 "must be below %#x",
				 attr->qkey, SN_CONTROLLED_QKEY);
	return 0;
}

static int check_values(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	if (mask & IBV_QP_PATH_MTU &&
	    (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: path_mtu is %u; it must be one of IBV_MTU_256 to "
				 "IBV_MTU_4096, which are 1 to 5",
				 attr->path_mtu);
	if (mask & IBV_QP_DEST_QPN && sn_is_swapped_qpn(attr->dest_qp_num))
		return sn_refuse(qp, EINVAL, "ibv_modify_qp: dest_qp_num " SN_SWAPPED_QPN,
				 attr->dest_qp_num, bswap_32(attr->dest_qp_num));
	for (const struct field *field = fields; field < fields + SN_ARRAY_SIZE(fields); field++) {
		uint32_t value = mask & field->flag ? value_of(attr, field) : field->least;

		if (value < field->least || value > field->most)
			return sn_refuse(qp, EINVAL,
					 "ibv_modify_qp: %s is %u; the device allows %u to %u",
					 field->name, value, field->least, field->most);
	}
	if (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != sn_qp_state(qp))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: cur_qp_state is %s, but the QP is in %s",
				 sn_state_name(attr->cur_qp_state), sn_state_name(sn_qp_state(qp)));
	return 0;
}

/* Set the route and the peer of @qp, which has nothing in flight. No later step can fail. */
static int set_path(struct sn_qp *qp, const struct ibv_ah_attr *path, uint32_t dest_qpn)
{
	struct sn_route route;
	struct sn_why why;
	int err = sn_route_resolve(&route, qp->nic->gids, path, &why);

	if (err)
		return sn_refuse(qp, err, "ibv_modify_qp: %s", why.text);
	if (sn_profile_follows_mlx5(qp->nic->profile) && !sn_mlx5_validate_rate(path, &why))
		return sn_refuse(qp, EINVAL, "ibv_modify_qp: %s", why.text);
	if (sn_addr_is_multicast(&route.dst))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: dgid %s is a multicast address, which only UD "
				 "can send to",
				 sn_addr_text((const struct in6_addr *)path->grh.dgid.raw).text);

	sn_nic_set_ecn_field(qp->nic, &route);

	struct sn_peer *peer = sn_peer_get(qp->nic, &route, dest_qpn);

	if (!peer)
		return sn_refuse(qp, ENOMEM, "ibv_modify_qp: out of memory");
	if (qp->peer) {
		qp->transport->leave_peer(qp);
		sn_peer_put(qp->peer);
	}
	/* An RC request fails later, and gets the explanation then. */
	if (route.is_dead_end && qp->type != IBV_QPT_RC)
		sn_log_warn(qp, "ibv_modify_qp: every packet of this QP will be lost: %s",
			    why.text);
	sn_route_check_lids(&qp->subject, &route);
	route.pkey = qp->route.pkey;
	qp->peer = peer;
	qp->route = route;
	qp->attr.ah_attr = *path;
	return 0;
}

static void start_receiving(struct sn_qp *qp)
{
	if (sn_qp_is_datagram(qp)) {
		qp->peer = &qp->nic->datagram_peer;
		qp->attr.path_mtu = sn_mtu_from_bytes(qp->nic->gids->active_mtu_bytes);
	} else if (qp->nic->totals) {
		sn_totals_add_connection(qp);
	}
	qp->mtu_bytes = sn_mtu_bytes(qp->attr.path_mtu);
	if (qp->transport->enter_rtr)
		qp->transport->enter_rtr(qp);
}

static uint32_t count_posted_receives(const void *qp)
{
	return ((const struct sn_qp *)qp)->rq.posted;
}

/*
 * Explain the requests that a reset discards. A program that resets a QP in ERR has given them up
 * on purpose. One that leaves receives behind may well post them again, so that line is held.
 */
static void explain_reset(struct sn_qp *qp)
{
	uint32_t sends = sn_qp_count_signaled(qp, UINT32_MAX);
	uint32_t receives = qp->srq ? 0 : qp->rq.posted - qp->rq.freed;
	const char *from = sn_state_name(sn_qp_state(qp));
	bool is_in_err = sn_qp_state(qp) == IBV_QPS_ERR;

	if (qp->rq.posted)
		sn_log_drop_held(qp->subject.log, SN_TOPIC_RESET, qp->qpn);
	if (sends)
		sn_log_at(&qp->subject, is_in_err ? SN_VERBOSE : SN_NORMAL,
			  "ibv_modify_qp: going from %s to RESET discards %u signaled %s not "
			  "polled, and no completion will come. Poll every signaled send first; to "
			  "have pending sends flushed, move to ERR before you poll",
			  from, sends, sn_plural(sends, "send that was", "sends that were"));
	if (receives && !is_in_err)
		sn_log_hold(qp->subject.log, SN_TOPIC_RESET, qp->qpn,
			    "QP %#08x: ibv_modify_qp: going from %s to RESET discarded %u "
			    "receive%s, with no completion; post %s again after RESET, or move to "
			    "ERR to have %s flushed",
			    qp->qpn, from, receives, sn_plural_s(receives),
			    sn_plural(receives, "it", "them"), sn_plural(receives, "it", "them"));
}

static void enter_state(struct sn_qp *qp, enum ibv_qp_state to, bool notify_drained)
{
	enum ibv_qp_state from = sn_qp_state(qp);

	if (to == IBV_QPS_RESET)
		sn_qp_reset(qp);
	else if (to == IBV_QPS_ERR)
		sn_qp_enter_error(qp);
	else if (to == IBV_QPS_RTR)
		start_receiving(qp);
	else if (to == IBV_QPS_RTS && from != IBV_QPS_RTS)
		qp->transport->enter_rts(qp);
	qp->attr.qp_state = to;
	if (to == IBV_QPS_SQD && from == IBV_QPS_RTS)
		sn_drain_begin(qp, notify_drained);
}

/* An empty entry of the table gives the invalid P_Key, which matches no other. */
static void set_pkey(struct sn_qp *qp)
{
	qp->route.pkey =
		sn_port_pkey(&qp->nic->gids->port, qp->attr.pkey_index) ?: SN_PKEY_FULL_MEMBER;
}

static int apply_attributes(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : sn_qp_state(qp);
	int err = qp->transport->validate_modify ? qp->transport->validate_modify(qp, mask) : 0;

	if (!err)
		err = check_mask(qp, to, mask);
	if (!err)
		err = check_values(qp, attr, mask);
	if (!err)
		err = check_keys(qp, attr, mask);
	if (!err && mask & IBV_QP_AV)
		err = set_path(qp, &attr->ah_attr,
			       mask & IBV_QP_DEST_QPN ? attr->dest_qp_num : qp->attr.dest_qp_num);
	if (err)
		return err;

	for (const struct field *field = fields; field < fields + SN_ARRAY_SIZE(fields); field++)
		if (mask & field->flag)
			memcpy((char *)&qp->attr + field->offset,
			       (const char *)attr + field->offset, field->size);
	set_pkey(qp);
	if (qp->nic->check && to == IBV_QPS_INIT)
		qp->nic->check_ops->qp_left_reset(qp);
	if (to == IBV_QPS_RESET)
		explain_reset(qp);
	else if (to == IBV_QPS_RTR || to == IBV_QPS_RTS)
		sn_full_receives_drop_held(qp);
	enter_state(qp, to, mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify);
	if (to == IBV_QPS_RESET)
		sn_log_watch(qp->subject.log, SN_TOPIC_RESET, qp->qpn, count_posted_receives, qp);
	return 0;
}

int sn_qp_modify(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	struct ibv_qp_attr taken = *attr;

	if (sn_profile_follows_mlx5(qp->nic->profile))
		cut_to_field_widths(qp, &taken, mask);
	return apply_attributes(qp, &taken, mask);
}
