#include "verbs_provider/efa.h"

#include <string.h>

#include "verbs_provider/cq_cursor.h"

enum {
	CAPS_RDMA_READ = 1 << 0,
	CAPS_RNR_RETRY = 1 << 1,
	CAPS_CQ_WITH_SGID = 1 << 2,
	CAPS_RDMA_WRITE = 1 << 3,
	DRIVER_TYPE_SRD = 0,
	WC_WITH_SGID = 1 << 0,
};

struct device_attr {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge;
	uint16_t inline_bytes, wide_inline_bytes;
	uint32_t caps;
	uint32_t max_rdma_bytes;
};

struct qp_attr {
	uint64_t comp_mask;
	uint32_t type;
	uint16_t flags;
	uint8_t sl, reserved;
	uint64_t wr_flags;
};

struct cq_attr {
	uint64_t comp_mask;
	uint64_t wc_flags;
	uint64_t flags;
};

struct ah_attr {
	uint64_t comp_mask;
	uint16_t ahn;
	uint8_t reserved[6];
};

struct sq_depth_attr {
	uint64_t comp_mask;
	uint32_t flags, max_send_sge, max_rdma_sge, max_inline_bytes;
};

struct rq_depth_attr {
	uint64_t comp_mask;
	uint32_t max_recv_sge;
};

static const struct sn_profile *current_profile(void)
{
	return sn_settings_profile(&sn_config.settings);
}

static bool is_efa_context(struct ibv_context *context)
{
	return context->ops.poll_cq == sn_verbs_poll_cq && current_profile()->has_efadv;
}

static int refuse_efadv_call(struct ibv_context *context, int err, const char *call,
			     const char *cause)
{
	struct sn_device *device = sn_device_of(context);

	sn_device_enter(device);
	sn_log_warn(&device->nic, "%s: %s", call, cause);
	sn_device_leave(device);
	return sn_fail_with(err);
}

/* The size of @type up to the end of @field, which is the least that a program may pass. */
#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))

/* Fill the program's struct @to, of @len_bytes, from ours. Returns 0 or an errno. */
static int copy_attr_out(struct ibv_context *context, const char *call, void *to,
			 uint32_t len_bytes, size_t min_bytes, const void *from, size_t from_bytes)
{
	if (len_bytes < min_bytes)
		return refuse_efadv_call(context, EINVAL, call,
					 "inlen is below the size of its struct");
	memset(to, 0, len_bytes);
	memcpy(to, from, sn_min(len_bytes, from_bytes));
	return 0;
}

/* Fill our struct @to from the program's, of @len_bytes. Returns 0 or an errno. */
static int copy_attr_in(struct ibv_context *context, const char *call, const void *from,
			uint32_t len_bytes, size_t min_bytes, void *to, size_t to_bytes)
{
	if (len_bytes < min_bytes)
		return refuse_efadv_call(context, EINVAL, call,
					 "inlen is below the size of its struct");
	memset(to, 0, to_bytes);
	memcpy(to, from, sn_min(len_bytes, to_bytes));
	return *(const uint64_t *)to
		       ? refuse_efadv_call(context, EINVAL, call, "comp_mask must be 0")
		       : 0;
}

static int query_device(struct ibv_context *context, void *attr, uint32_t len_bytes)
{
	const struct sn_profile *efa = current_profile();
	struct device_attr full_attr = {
		.max_sq_wr = efa->max_send_wr,
		.max_rq_wr = efa->max_recv_wr,
		.max_sq_sge = efa->max_send_sge,
		.max_rq_sge = efa->max_recv_sge,
		.inline_bytes = efa->max_inline_bytes,
		.wide_inline_bytes = efa->max_inline_bytes,
		.caps = CAPS_RNR_RETRY | CAPS_CQ_WITH_SGID |
			(sn_profile_can(efa, SN_CAN_READ) ? CAPS_RDMA_READ : 0) |
			(sn_profile_can(efa, SN_CAN_WRITE) ? CAPS_RDMA_WRITE : 0),
		.max_rdma_bytes = efa->max_rdma_bytes,
	};
	int err = sn_call_check_unlocked(context, SN_CALL_EFADV_QUERY_DEVICE);

	if (err)
		return err;
	return copy_attr_out(context, "efadv_query_device", attr, len_bytes,
			     SIZE_THROUGH(struct device_attr, inline_bytes), &full_attr,
			     sizeof(full_attr));
}

static int get_max_sq_depth(struct ibv_context *context, void *attr, uint32_t len_bytes)
{
	const char *call = "efadv_get_max_sq_depth";
	const struct sn_profile *efa = current_profile();
	struct sq_depth_attr request;
	int err = copy_attr_in(context, call, attr, len_bytes, sizeof(request), &request,
			       sizeof(request));

	if (!err && (request.flags || request.max_send_sge > efa->max_send_sge ||
		     request.max_rdma_sge > efa->max_rdma_sge ||
		     request.max_inline_bytes > efa->max_inline_bytes))
		err = refuse_efadv_call(
			context, EINVAL, call,
			"it asks for inline WRITEs, or for more than efadv_query_device reports");
	return err ? -err : (int)efa->max_send_wr;
}

static int get_max_rq_depth(struct ibv_context *context, void *attr, uint32_t len_bytes)
{
	const char *call = "efadv_get_max_rq_depth";
	struct rq_depth_attr request;
	int err = copy_attr_in(context, call, attr, len_bytes,
			       SIZE_THROUGH(struct rq_depth_attr, max_recv_sge), &request,
			       sizeof(request));

	if (err)
		return -err;
	if (!request.max_recv_sge || request.max_recv_sge > current_profile()->max_recv_sge)
		return -refuse_efadv_call(context, EINVAL, call,
					  "max_recv_sge must be from 1 to max_rq_sge");
	return (int)(current_profile()->max_recv_wr / request.max_recv_sge);
}

static int query_ah(struct ibv_ah *ah, void *attr, uint32_t len_bytes)
{
	struct ah_attr full_attr = { .ahn = ((struct sn_verbs_ah *)ah)->core.shared->ahn };

	return copy_attr_out(ah->context, "efadv_query_ah", attr, len_bytes,
			     SIZE_THROUGH(struct ah_attr, ahn), &full_attr, sizeof(full_attr));
}

/* No MR has an interconnect ID, so every field is 0. */
static int query_mr(struct ibv_mr *mr, void *attr, uint32_t len_bytes)
{
	const uint64_t full_attr[2] = { 0 };
	int err = sn_call_check_unlocked(mr->context, SN_CALL_EFADV_QUERY_MR);

	if (err)
		return err;
	return copy_attr_out(mr->context, "efadv_query_mr", attr, len_bytes, sizeof(full_attr),
			     full_attr, sizeof(full_attr));
}

static struct ibv_qp *create_srd_qp(struct ibv_context *context, const char *call,
				    struct ibv_qp_init_attr_ex *attr, const struct qp_attr *efa)
{
	if (attr->qp_type != IBV_QPT_DRIVER)
		refuse_efadv_call(context, EINVAL, call, "qp_type must be IBV_QPT_DRIVER");
	else if (efa->reserved)
		refuse_efadv_call(context, EINVAL, call, "reserved must be 0");
	else if (efa->type != DRIVER_TYPE_SRD)
		refuse_efadv_call(context, EOPNOTSUPP, call,
				  "driver_qp_type must be EFADV_QP_DRIVER_TYPE_SRD");
	else if (efa->flags || efa->wr_flags)
		refuse_efadv_call(
			context, EOPNOTSUPP, call,
			"the device lacks unsolicited and inline WRITEs, and processing hints");
	else
		return sn_qp_create_extended(context, attr, true);
	return NULL;
}

static struct ibv_qp *create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				       uint32_t type)
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };

	/* The extended attributes begin with the plain ones. */
	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));

	struct ibv_qp *qp = create_srd_qp(pd->context, "efadv_create_driver_qp", &extended,
					  &(struct qp_attr){ .type = type });

	attr->cap = extended.cap;
	return qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				   void *efa_attr, uint32_t len_bytes)
{
	const char *call = "efadv_create_qp_ex";
	struct qp_attr efa;

	if (copy_attr_in(context, call, efa_attr, len_bytes, SIZE_THROUGH(struct qp_attr, type),
			 &efa, sizeof(efa)))
		return NULL;
	return create_srd_qp(context, call, attr, &efa);
}

/* As on EFA, a completion has a source GID only if the receiver has no AH for the sender. */
static int read_sgid(struct sn_efa_cq *efa, union ibv_gid *sgid)
{
	const struct sn_cq *cq = &sn_container_of(efa, struct sn_verbs_cq, efa)->core;

	if (cq->cursor.wc.slid != SN_UNKNOWN_AHN)
		return -ENOENT;
	memcpy(sgid->raw, &cq->cursor.source, sizeof(sgid->raw));
	return 0;
}

static int read_unrequested_sgid(struct sn_efa_cq *efa, union ibv_gid *sgid)
{
	sn_cq_explain_unrequested(sn_container_of(efa, struct sn_verbs_cq, efa),
				  "efadv_wc_read_sgid", "EFADV_WC_EX_WITH_SGID");
	return read_sgid(efa, sgid);
}

static bool read_unrequested_is_unsolicited(struct sn_efa_cq *efa)
{
	sn_cq_explain_unrequested(sn_container_of(efa, struct sn_verbs_cq, efa),
				  "efadv_wc_is_unsolicited", "EFADV_WC_EX_WITH_IS_UNSOLICITED");
	return false;
}

static struct ibv_cq_ex *create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				   void *efa_attr, uint32_t len_bytes)
{
	const char *call = "efadv_create_cq";
	struct cq_attr efa;

	if (copy_attr_in(context, call, efa_attr, len_bytes, SIZE_THROUGH(struct cq_attr, wc_flags),
			 &efa, sizeof(efa)))
		return NULL;
	if (efa.wc_flags & ~(uint64_t)WC_WITH_SGID || efa.flags) {
		refuse_efadv_call(
			context, EOPNOTSUPP, call,
			"the device has only EFADV_WC_EX_WITH_SGID, and no CQs in external memory");
		return NULL;
	}

	struct ibv_cq_ex *cq = ibv_create_cq_ex(context, attr);

	if (cq && efa.wc_flags)
		((struct sn_verbs_cq *)cq)->efa.read_sgid = read_sgid;
	return cq;
}

static struct efadv_cq *cq_from_ibv_cq_ex(struct ibv_cq_ex *cq)
{
	struct sn_efa_cq *efa = &((struct sn_verbs_cq *)cq)->efa;

	/* This is the only way to the readers, even for a CQ from ibv_create_cq_ex(). */
	if (!efa->read_sgid)
		efa->read_sgid = read_unrequested_sgid;
	if (!efa->is_unsolicited)
		efa->is_unsolicited = read_unrequested_is_unsolicited;
	return (struct efadv_cq *)efa;
}

const struct sn_efa_calls sn_efa_calls = {
	.is_efa_context = is_efa_context,
	.query_device = query_device,
	.get_max_sq_depth = get_max_sq_depth,
	.get_max_rq_depth = get_max_rq_depth,
	.query_ah = query_ah,
	.query_mr = query_mr,
	.create_driver_qp = create_driver_qp,
	.create_qp_ex = create_qp_ex,
	.create_cq = create_cq,
	.cq_from_ibv_cq_ex = cq_from_ibv_cq_ex,
};
