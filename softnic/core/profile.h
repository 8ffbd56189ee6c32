/*
 * A device's identity, limits and capabilities, as data. The NIC reports these and enforces them.
 * docs/profiles.md has the source of each figure.
 */
#ifndef SOFTNIC_CORE_PROFILE_H
#define SOFTNIC_CORE_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

/* No profile may exceed these, which size arrays. */
enum {
	SN_MAX_SGE = 30,
	SN_MAX_READ_DEPTH = 16
};

/* Whose library's arithmetic turns the sizes that a program asks for into those that it gets. */
enum sn_rounding {
	SN_ROUND_PLAIN,
	SN_ROUND_MLX5,
	SN_ROUND_EFA
};

/* What a device may lack, where no limit of 0 says so. */
enum sn_feature {
	SN_CAN_READ = 1 << 0,
	SN_CAN_WRITE = 1 << 1,
	SN_CAN_PAGE = 1 << 2, /* on demand */
	SN_CAN_REREGISTER = 1 << 3,
	SN_CAN_RESIZE_CQ = 1 << 4,
	SN_CAN_RESIZE_SRQ = 1 << 5,
	SN_CAN_TIMESTAMP = 1 << 6,
};

struct sn_profile {
	const char *name;
	/* It has SRD and EFA's kind of UD, in place of RC, UC, RoCE's UD and rdma_cm. */
	bool is_efa;
	enum sn_rounding rounding;
	unsigned int features;
	uint32_t vendor_id;
	uint32_t part_id;
	uint32_t max_pd;
	uint32_t max_mr;
	uint32_t max_mw;
	uint32_t max_cq;
	uint32_t max_cqe;
	uint32_t max_ah;
	uint32_t max_qp;
	uint32_t max_send_wr;
	uint32_t max_recv_wr;
	uint32_t max_srq;
	uint32_t max_srq_wr;
	uint32_t max_mcast_groups;
	uint32_t max_mcast_qps;
	uint32_t max_send_sge;
	uint32_t max_recv_sge;
	uint32_t max_rdma_sge;
	uint32_t max_inline_bytes;
	uint32_t max_read_depth;
	uint32_t max_message_bytes;
	uint32_t max_rdma_bytes;
	uint64_t max_mr_bytes;
	uint32_t comp_vectors;
	/* Like hardware, the NIC treats a shorter local ACK timeout as this one. */
	uint8_t min_ack_timeout;
};

extern const struct sn_profile sn_default_profile;

/* The names that sn_profile_find() knows, for a sentence. */
extern const char sn_profile_names[];

/* NULL if there is none of that name. */
const struct sn_profile *sn_profile_find(const char *name);

static inline bool sn_profile_can(const struct sn_profile *profile, enum sn_feature feature)
{
	return profile->features & feature;
}

#endif
