/*
 * A profile describes one model of device as data: its identity, traits and limits. The NIC reports
 * them and enforces them. docs/profiles.md gives the source of each figure.
 */
#ifndef SOFTNIC_CORE_PROFILE_H
#define SOFTNIC_CORE_PROFILE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#include "softnic/core/gids.h"
#include "softnic/core/newer_verbs.h"

/* These size arrays, so no profile may exceed them. */
enum {
	SN_MAX_SGE = 30,
	SN_MAX_READ_DEPTH = 16
};

/* The rate that the port of every profile reports, which is that of 4X EDR. */
#define SN_PORT_RATE_BPS UINT64_C(100000000000)

/* The vendor's library whose arithmetic rounds up the queue sizes that a program asks for. */
enum sn_rounding {
	SN_ROUND_PLAIN,
	SN_ROUND_MLX5,
	SN_ROUND_EFA
};

/* Operations that a device may lack. Other operations are absent where their limit is 0. */
enum sn_feature {
	SN_CAN_READ = 1 << 0,
	SN_CAN_WRITE = 1 << 1,
	SN_CAN_PAGE = 1 << 2, /* on-demand paging */
	SN_CAN_REREGISTER = 1 << 3,
	SN_CAN_RESIZE_CQ = 1 << 4,
	SN_CAN_RESIZE_SRQ = 1 << 5,
	SN_CAN_TIMESTAMP = 1 << 6,
	SN_CAN_FLUSH = 1 << 7,	     /* flush and atomic write */
	SN_CAN_PAGE_ANY_QP = 1 << 8, /* on-demand paging also for UC, and for UD's receives */
};

/* The transports that a device may have. A device has at most one for each QP type. */
enum sn_transport_id {
	SN_RC_TRANSPORT,
	SN_UC_TRANSPORT,
	SN_UD_TRANSPORT,
	SN_EFA_UD_TRANSPORT, /* EFA's UD, which has SRD's packets and no GRH in a receive */
	SN_SRD_TRANSPORT,
	SN_TRANSPORT_COUNT
};

/* The attributes of the device's only port. Most are those of struct ibv_port_attr. */
struct sn_port_traits {
	uint8_t link_layer; /* IBV_LINK_LAYER_* */
	uint8_t flags;	    /* IBV_QPF_* */
	uint8_t lmc;
	uint32_t cap_flags;	/* IBV_PORT_* */
	uint32_t gid_table_len; /* at most SN_MAX_GID_INDEXES */
	enum sn_gid_layout gid_layout;
	enum ibv_mtu fixed_mtu; /* the active MTU, or 0 if that follows the interface's MTU */
};

struct sn_profile {
	const char *name;
	uint32_t vendor_id;
	uint32_t part_id;
	uint32_t hw_version;
	enum ibv_node_type node_type;
	const char *protocol;	       /* what RDMA netlink reports as the protocol, or NULL */
	unsigned int device_cap_flags; /* IBV_DEVICE_*, apart from those that @features implies */
	struct sn_port_traits port;

	unsigned int transports; /* a bit for each enum sn_transport_id */
	unsigned int features;	 /* enum sn_feature */
	enum sn_rounding rounding;
	bool has_rdma_cm;
	bool has_efadv;	       /* it has libefa's calls, and the sysfs files of EFA's driver */
	bool has_short_qpns;   /* its QP numbers fit in 16 bits */
	bool shares_ahs;       /* a PD's AHs for one destination count as one against @max_ah */
	bool fills_failed_wcs; /* every field of a work completion is valid even after an error */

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
	uint32_t max_dm_bytes;
	uint32_t comp_vectors;
	/* Like hardware, the NIC treats a shorter local ACK timeout as this one. */
	uint8_t min_ack_timeout;
};

extern const struct sn_profile sn_default_profile;

/* The names of all profiles, as a list to put in a message. */
extern const char sn_profile_names[];

/* Return the profile called @name, or NULL if there is none. */
const struct sn_profile *sn_profile_find(const char *name);

/* Return whether the link layer of @profile is InfiniBand. */
static inline bool sn_profile_is_ib(const struct sn_profile *profile)
{
	return profile->port.link_layer == IBV_LINK_LAYER_INFINIBAND;
}

/* Return how many entries the P_Key table of a device of @profile has. */
static inline unsigned int sn_profile_pkey_count(const struct sn_profile *profile)
{
	return sn_profile_is_ib(profile) ? SN_MAX_PKEYS : 1;
}

/* Return whether a device of @profile has @feature. */
static inline bool sn_profile_can(const struct sn_profile *profile, enum sn_feature feature)
{
	return profile->features & feature;
}

/* Return whether a device of @profile accepts and refuses calls as mlx5's library and driver do. */
static inline bool sn_profile_follows_mlx5(const struct sn_profile *profile)
{
	return profile->rounding == SN_ROUND_MLX5;
}

/* Return whether a device of @profile accepts and refuses calls as EFA's library and driver do. */
static inline bool sn_profile_follows_efa(const struct sn_profile *profile)
{
	return profile->rounding == SN_ROUND_EFA;
}

/* Return whether a device of @profile has the transport @id. */
static inline bool sn_profile_has_transport(const struct sn_profile *profile,
					    enum sn_transport_id id)
{
	return profile->transports >> id & 1;
}

#endif
