/* The QP state machine: which attributes each transition takes, and which values. */
#include <errno.h>
#include <string.h>

#include "softnic/objects/names.h"
#include "softnic/objects/qp.h"

struct masks {
	unsigned int required;
	unsigned int optional;
};

enum {
	PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	RC_IN_RTS = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER |
		    IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	UD_IN_RTS = IBV_QP_CUR_STATE | IBV_QP_QKEY,
};

/* The specification's table of QP state transition properties. Any state may go to RESET or ERR. */
static const struct transition {
	enum ibv_qp_state from, to;
	struct masks rc, ud;
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, .rc = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	  .ud = { PORT | IBV_QP_QKEY, 0 } },
	{ IBV_QPS_INIT, IBV_QPS_INIT, .rc = { 0, PORT | IBV_QP_ACCESS_FLAGS },
	  .ud = { 0, PORT | IBV_QP_QKEY } },
	{ IBV_QPS_INIT, IBV_QPS_RTR,
	  .rc = { IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		  IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX },
	  .ud = { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY } },
	{ IBV_QPS_RTR, IBV_QPS_RTS,
	  .rc = { IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			  IBV_QP_MAX_QP_RD_ATOMIC,
		  RC_IN_RTS },
	  .ud = { IBV_QP_SQ_PSN, UD_IN_RTS } },
	{ IBV_QPS_RTS, IBV_QPS_RTS, .rc = { 0, RC_IN_RTS }, .ud = { 0, UD_IN_RTS } },
	{ IBV_QPS_SQE, IBV_QPS_RTS, .ud = { 0, UD_IN_RTS } },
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
	FIELD(PKEY_INDEX, pkey_index, 0, 0),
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

static const struct masks *masks_for(const struct sn_qp *qp, enum ibv_qp_state to)
{
	static const struct masks none;

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && sn_qp_state(qp) != IBV_QPS_RESET))
		return &none;
	for (size_t i = 0; i < SN_ARRAY_SIZE(transitions); i++)
		if (transitions[i].from == sn_qp_state(qp) && transitions[i].to == to)
			return qp->type == IBV_QPT_UD ? &transitions[i].ud : &transitions[i].rc;
	return NULL;
}

static int check_mask(struct sn_qp *qp, enum ibv_qp_state to, unsigned int mask)
{
	const struct masks *masks = masks_for(qp, to);
	const char *from_name = sn_state_name(sn_qp_state(qp));

	if (!masks)
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: a QP cannot go from %s to %s; the way is RESET, "
				 "INIT, RTR, RTS",
				 from_name, sn_state_name(to));

	unsigned int missing = masks->required & ~mask;
	unsigned int extra = mask & ~(IBV_QP_STATE | masks->required | masks->optional);

	if (missing || extra)
		return sn_refuse(qp, EINVAL, "ibv_modify_qp: from %s to %s, the mask for %s %s %s",
				 from_name, sn_state_name(to), sn_qp_type_name(qp->type),
				 missing ? "also needs" : "must not have",
				 sn_attr_mask_names(missing ? missing : extra).text);
	if (mask & IBV_QP_ALT_PATH)
		return sn_refuse(qp, EOPNOTSUPP,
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

static int check_values(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	if (mask & IBV_QP_PATH_MTU &&
	    (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: path_mtu is %u; it must be one of IBV_MTU_256 to "
				 "IBV_MTU_4096, which are 1 to 5",
				 attr->path_mtu);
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

/* The last step that can fail. */
static int connect_path(struct sn_qp *qp, const struct ibv_qp_attr *attr)
{
	struct sn_nic *nic = qp->nic;
	struct sn_why why;

	if (qp->type == IBV_QPT_UD) {
		qp->peer = &nic->datagram_peer;
		qp->mtu_bytes = nic->gids->active_mtu_bytes;
		qp->attr.path_mtu = sn_mtu_from_bytes(qp->mtu_bytes);
		return 0;
	}

	int err = sn_route_resolve(&qp->route, nic->gids, &attr->ah_attr, &why);

	if (err)
		return sn_refuse(qp, err, "ibv_modify_qp: %s", why.text);
	if (sn_addr_is_multicast(&qp->route.dst))
		return sn_refuse(qp, EINVAL,
				 "ibv_modify_qp: dgid %s is a multicast address, which only UD "
				 "can send to",
				 sn_addr_text(&qp->route.dst).text);
	qp->peer = sn_peer_get(nic, &qp->route, attr->dest_qp_num);
	if (!qp->peer)
		return sn_refuse(qp, ENOMEM, "ibv_modify_qp: out of memory");
	qp->attr.ah_attr = attr->ah_attr;
	qp->mtu_bytes = sn_mtu_bytes(attr->path_mtu);
	return 0;
}

static void enter(struct sn_qp *qp, enum ibv_qp_state to)
{
	enum ibv_qp_state from = sn_qp_state(qp);

	if (to == IBV_QPS_RESET)
		sn_qp_reset(qp);
	else if (to == IBV_QPS_ERR)
		sn_qp_enter_error(qp);
	else if (to == IBV_QPS_RTR)
		qp->responder.expected_psn = qp->attr.rq_psn & SN_24_BITS;
	else if (to == IBV_QPS_RTS && from == IBV_QPS_RTR)
		sn_requester_start(qp, qp->attr.sq_psn & SN_24_BITS);
	else if (to == IBV_QPS_RTS && from == IBV_QPS_SQE)
		sn_requester_start(qp, qp->requester.sent_seq);
	qp->attr.qp_state = to;
}

int sn_qp_modify(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : sn_qp_state(qp);
	int err = check_mask(qp, to, mask);

	if (!err)
		err = check_values(qp, attr, mask);
	if (!err && to == IBV_QPS_RTR)
		err = connect_path(qp, attr);
	if (err)
		return err;

	for (const struct field *field = fields; field < fields + SN_ARRAY_SIZE(fields); field++)
		if (mask & field->flag)
			memcpy((char *)&qp->attr + field->offset,
			       (const char *)attr + field->offset, field->size);
	enter(qp, to);
	return 0;
}
