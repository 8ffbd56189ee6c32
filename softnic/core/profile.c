#include "softnic/core/profile.h"

#include <string.h>

#include "softnic/core/gids.h"
#include "softnic/core/qpn.h"
#include "softnic/util/util.h"

/* A locally administered OUI, so no library takes the device for one that it knows. */
#define OUR_IDS .vendor_id = 0x02534e, .part_id = 0x534e

enum {
	RDMA = SN_CAN_READ | SN_CAN_WRITE,
	CONNECTX = RDMA | SN_CAN_PAGE | SN_CAN_REREGISTER | SN_CAN_RESIZE_CQ | SN_CAN_TIMESTAMP,
};

/* clang-format off */
#define CA_TRAITS                                                                            \
	.node_type = IBV_NODE_CA,                                                            \
	.device_cap_flags = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |            \
			    IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |    \
			    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |          \
			    IBV_DEVICE_MEM_MGT_EXTENSIONS |                                  \
			    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B,           \
	.transports = 1 << SN_RC_TRANSPORT | 1 << SN_UC_TRANSPORT | 1 << SN_UD_TRANSPORT,    \
	.has_rdma_cm = true

#define ROCE_PORT(layout, len)                           \
	.protocol = "roce",                              \
	.port = { .link_layer = IBV_LINK_LAYER_ETHERNET, \
		  .flags = IBV_QPF_GRH_REQUIRED,         \
		  .cap_flags = IBV_PORT_IP_BASED_GIDS,   \
		  .gid_table_len = (len),                \
		  .gid_layout = (layout) }

#define IB_PORT                                                               \
	.protocol = "ib",                                                     \
	.port = { .link_layer = IBV_LINK_LAYER_INFINIBAND,                    \
		  .cap_flags = IBV_PORT_SYS_IMAGE_GUID_SUP | IBV_PORT_CM_SUP, \
		  .gid_table_len = SN_IB_GIDS,                                \
		  .gid_layout = SN_GIDS_INFINIBAND }

#define CONNECTX5                    \
	OUR_IDS,                     \
	CA_TRAITS,                   \
	ROCE_LIMITS,                 \
	.rounding = SN_ROUND_MLX5,   \
	.features = CONNECTX,        \
	.max_srq_wr = (1 << 15) - 1, \
	.max_inline_bytes = 1004

#define EFA_TRAITS(part)                                                \
	.vendor_id = 0x1d0f,                                            \
	.part_id = (part),                                              \
	.hw_version = (part),                                           \
	.node_type = IBV_NODE_UNSPECIFIED,                              \
	.port = { .link_layer = IBV_LINK_LAYER_UNSPECIFIED,             \
		  .lmc = 1,                                             \
		  .gid_table_len = 1,                                   \
		  .fixed_mtu = IBV_MTU_4096 },                          \
	.transports = 1 << SN_EFA_UD_TRANSPORT | 1 << SN_SRD_TRANSPORT, \
	.rounding = SN_ROUND_EFA,                                       \
	.has_efadv = true,                                              \
	.has_short_qpns = true,                                         \
	.shares_ahs = true,                                             \
	.fills_failed_wcs = true

#define ROCE_LIMITS                             \
	.max_pd = 1 << 20,                      \
	.max_mr = 1 << 20,                      \
	.max_mw = 1 << 20,                      \
	.max_cq = 1 << 20,                      \
	.max_cqe = (1 << 22) - 1,               \
	.max_ah = 1 << 24,                      \
	.max_qp = SN_QPNS_PER_BLOCK,            \
	.max_send_wr = 1 << 15,                 \
	.max_recv_wr = 1 << 15,                 \
	.max_srq = 1 << 20,                     \
	.max_mcast_groups = 256,                \
	.max_mcast_qps = 256,                   \
	.max_send_sge = SN_MAX_SGE,             \
	.max_recv_sge = SN_MAX_SGE,             \
	.max_rdma_sge = SN_MAX_SGE,             \
	.max_read_depth = SN_MAX_READ_DEPTH,    \
	.max_message_bytes = 1 << 30,           \
	.max_rdma_bytes = 1 << 30,              \
	.max_mr_bytes = UINT64_MAX,             \
	.max_dm_bytes = 128 << 10,              \
	.comp_vectors = 4,                      \
	.min_ack_timeout = 14

#define EFA_LIMITS                              \
	.max_pd = 256,                          \
	.max_mr = 1 << 18,                      \
	.max_cq = 512,                          \
	.max_cqe = 1 << 15,                     \
	.max_ah = 1024,                         \
	.max_qp = 1 << SN_SHORT_QPN_BLOCK_SHIFT,\
	.max_send_wr = 4096,                    \
	.max_recv_wr = 1 << 15,                 \
	.max_send_sge = 2,                      \
	.max_recv_sge = 3,                      \
	.max_rdma_sge = 1,                      \
	.max_inline_bytes = 32,                 \
	.max_message_bytes = 8928,              \
	.max_mr_bytes = UINT64_C(96) << 30,     \
	.comp_vectors = 4
/* clang-format on */

const struct sn_profile sn_default_profile = {
	"default",
	OUR_IDS,
	CA_TRAITS,
	ROCE_PORT(SN_GIDS_PLAIN, SN_MAX_GIDS),
	ROCE_LIMITS,
	.features = CONNECTX | SN_CAN_RESIZE_SRQ | SN_CAN_FLUSH | SN_CAN_PAGE_ANY_QP,
	.max_srq_wr = 1 << 15,
	.max_inline_bytes = 1024,
};

static const struct sn_profile other_profiles[] = {
	{ "connectx5", CONNECTX5, ROCE_PORT(SN_GIDS_CONNECTX, SN_MAX_GID_INDEXES) },
	{ "connectx5-ib", CONNECTX5, IB_PORT },
	{ "efa", EFA_TRAITS(0xefa2), EFA_LIMITS, .features = RDMA, .max_rdma_bytes = 1 << 30 },
	{ "efa-no-write", EFA_TRAITS(0xefa1), EFA_LIMITS, .features = SN_CAN_READ,
	  .max_rdma_bytes = 1 << 30 },
	{ "efa-no-rdma", EFA_TRAITS(0xefa0), EFA_LIMITS },
};

const char sn_profile_names[] =
	"default, connectx5, connectx5-ib, efa, efa-no-write or efa-no-rdma";

const struct sn_profile *sn_profile_find(const char *name)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(other_profiles); i++)
		if (!strcmp(name, other_profiles[i].name))
			return &other_profiles[i];
	return strcmp(name, sn_default_profile.name) ? NULL : &sn_default_profile;
}
