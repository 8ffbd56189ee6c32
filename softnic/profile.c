#include "softnic/profile.h"

#include "softnic/qpn.h"

const struct sn_profile sn_default_profile = {
	/* A locally administered OUI, so no library takes the device for one that it knows. */
	.vendor_id = 0x02534e,
	.part_id = 0x534e,
	.max_pd = 1 << 20,
	.max_mr = 1 << 20,
	.max_mw = 1 << 20,
	.max_cq = 1 << 20,
	.max_cqe = (1 << 22) - 1,
	.max_ah = 1 << 24,
	.max_qp = SN_QPNS_PER_RANGE,
	.max_qp_wr = 1 << 15,
	.max_srq = 1 << 20,
	.max_srq_wr = 1 << 15,
	.max_groups = 256,
	.max_group_qps = 256,
	.max_sge = SN_MAX_SGE,
	.max_inline_bytes = 1024,
	.max_read_depth = SN_MAX_READ_DEPTH,
	.max_message_bytes = 1 << 30,
	.comp_vectors = 4,
	.min_ack_timeout = 14,
};
