/* A device's identity and limits, as data. The NIC reports these figures and enforces them. */
#ifndef SOFTNIC_PROFILE_H
#define SOFTNIC_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

/* No profile may exceed these, which size arrays. */
enum {
	SN_MAX_SGE = 30,
	SN_MAX_READ_DEPTH = 16
};

struct sn_profile {
	const char *name;
	bool is_efa;
	uint32_t vendor_id;
	uint32_t part_id;
	uint32_t max_pd;
	uint32_t max_mr;
	uint32_t max_mw;
	uint32_t max_cq;
	uint32_t max_cqe;
	uint32_t max_ah;
	uint32_t max_qp;
	uint32_t max_qp_wr;
	uint32_t max_srq;
	uint32_t max_srq_wr;
	uint32_t max_groups;
	uint32_t max_group_qps;
	uint32_t max_sge;
	uint32_t max_inline_bytes;
	uint32_t max_read_depth;
	uint32_t max_message_bytes;
	uint32_t comp_vectors;
	/* Like hardware, the NIC treats a shorter local ACK timeout as this one. */
	uint8_t min_ack_timeout;
};

extern const struct sn_profile sn_default_profile;

/* The names that sn_profile_find() knows, for a sentence. */
extern const char sn_profile_names[];

/* NULL if there is none of that name. */
const struct sn_profile *sn_profile_find(const char *name);

#endif
