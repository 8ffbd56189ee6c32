/*
 * The verbs for features that the device lacks. Middleware tries them and continues without them,
 * so the explanation is held back. It is printed at exit, unless the program has since created a QP
 * or an MR instead.
 */
#include "verbs_provider/context.h"

static void *refuse_feature(struct ibv_context *context, enum sn_topic topic, const char *sentence)
{
	struct sn_device *device = sn_device_of(context);

	sn_device_enter(device);
	sn_log_hold(&device->log, topic, 0, "%s", sentence);
	sn_device_leave(device);
	errno = EOPNOTSUPP;
	return NULL;
}

struct ibv_xrcd *sn_verbs_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	(void)attr;
	return refuse_feature(context, SN_TOPIC_QP_TYPE,
			      "ibv_open_xrcd: the device has no XRC; use RC with an SRQ");
}

struct ibv_dm *sn_verbs_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	(void)attr;
	return refuse_feature(context, SN_TOPIC_MR,
			      "ibv_alloc_dm: the device has no memory of its own; use ibv_reg_mr");
}

struct ibv_mr *sn_verbs_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len_bytes,
				      uint64_t iova, int fd, int access)
{
	(void)offset;
	(void)len_bytes;
	(void)iova;
	(void)access;
	/* A call without a descriptor can only be a probe, which needs no explanation. */
	if (fd < 0) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	return refuse_feature(pd->context, SN_TOPIC_MR,
			      "ibv_reg_dmabuf_mr: the device reaches only the process's own "
			      "memory; map the buffer, and use ibv_reg_mr");
}
