#include "softnic/core/objects/sizes.h"

#include <errno.h>

/* The parts of an mlx5 send queue's entry. */
enum {
	SGE_BYTES = 16,
	BLOCK_BYTES = 64,
	MAX_ENTRY_BYTES = 1024,
	INLINE_HEADER_BYTES = 4,
	PLAIN_HEADER_BYTES = 16,
	RDMA_HEADER_BYTES = 32,
	ATOMIC_HEADER_BYTES = 48,
	DATAGRAM_HEADER_BYTES = 64,
	MW_HEADER_BYTES = 192,
};

static uint32_t align(uint32_t n, uint32_t unit)
{
	return (n + unit - 1) / unit * unit;
}

static uint32_t depth_for(uint32_t asked)
{
	return asked ? sn_round_up_pow2(asked) : 0;
}

static int check_limits(struct sn_nic *nic, const struct ibv_qp_cap *cap)
{
	const struct sn_profile *profile = nic->profile;
	const struct {
		const char *name;
		uint32_t asked, limit;
	} caps[] = {
		{ "max_send_wr", cap->max_send_wr, profile->max_send_wr },
		{ "max_recv_wr", cap->max_recv_wr, profile->max_recv_wr },
		{ "max_send_sge", cap->max_send_sge, profile->max_send_sge },
		{ "max_recv_sge", cap->max_recv_sge, profile->max_recv_sge },
	};

	for (size_t i = 0; i < SN_ARRAY_SIZE(caps); i++)
		if (caps[i].asked > caps[i].limit)
			return sn_refuse(nic, EINVAL,
					 "ibv_create_qp: cap.%s is %u; the device's limit is %u",
					 caps[i].name, caps[i].asked, caps[i].limit);
	return 0;
}

/* Programs find this limit by trying, so the explanation is held. */
static int check_inline(struct sn_nic *nic, uint32_t asked, uint32_t limit)
{
	if (asked <= limit)
		return 0;
	sn_log_hold(nic->subject.log, SN_TOPIC_QP_SIZE, 0,
		    "ibv_create_qp: cap.max_inline_data is %u; the device's limit is %u", asked,
		    limit);
	return EINVAL;
}

static void round_plainly(struct ibv_qp_cap *cap)
{
	cap->max_send_wr = depth_for(cap->max_send_wr);
	cap->max_recv_wr = depth_for(cap->max_recv_wr);
	cap->max_inline_data = align(cap->max_inline_data, SGE_BYTES);
}

/* An entry has room for the longest header of the operations that the QP was made for. */
static uint32_t mlx5_header_bytes(const struct sn_qp_params *params)
{
	uint64_t ops = params->send_ops ? params->send_ops : UINT64_MAX;

	if (params->type == IBV_QPT_UD)
		return DATAGRAM_HEADER_BYTES;
	if (ops & (IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV))
		return MW_HEADER_BYTES;
	if (ops & (IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD))
		return ATOMIC_HEADER_BYTES;
	return ops & (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
		      IBV_QP_EX_WITH_RDMA_READ)
		       ? RDMA_HEADER_BYTES
		       : PLAIN_HEADER_BYTES;
}

static uint32_t mlx5_entry_bytes(uint32_t header_bytes, const struct ibv_qp_cap *cap)
{
	uint32_t inline_bytes =
		cap->max_inline_data ? INLINE_HEADER_BYTES + cap->max_inline_data : 0;

	return align(header_bytes + sn_max(cap->max_send_sge * SGE_BYTES, inline_bytes),
		     BLOCK_BYTES);
}

static int round_mlx5_sends(struct sn_nic *nic, uint32_t header_bytes, struct ibv_qp_cap *cap)
{
	uint32_t entry_bytes = mlx5_entry_bytes(header_bytes, cap);
	uint32_t queue_bytes = depth_for(cap->max_send_wr * entry_bytes);
	uint32_t max_queue_bytes = nic->profile->max_send_wr * BLOCK_BYTES;

	/* Programs halve their sizes until they fit, as no query tells this limit. */
	if (queue_bytes > max_queue_bytes) {
		sn_log_hold(
			nic->subject.log, SN_TOPIC_QP_SIZE, 0,
			"ibv_create_qp: cap.max_send_wr is %u; with %u SGE%s and %u inline byte%s "
			"an entry takes %u bytes, and the device's limit is %u such entries",
			cap->max_send_wr, cap->max_send_sge, sn_plural_s(cap->max_send_sge),
			cap->max_inline_data, sn_plural_s(cap->max_inline_data), entry_bytes,
			max_queue_bytes / entry_bytes);
		return EINVAL;
	}
	cap->max_send_wr = queue_bytes / entry_bytes;
	cap->max_inline_data =
		sn_max(entry_bytes - header_bytes, INLINE_HEADER_BYTES) - INLINE_HEADER_BYTES;
	return 0;
}

static int round_as_mlx5(struct sn_nic *nic, const struct sn_qp_params *params,
			 struct ibv_qp_cap *cap)
{
	uint32_t header_bytes = mlx5_header_bytes(params);
	uint32_t slot_sges = sn_round_up_pow2(cap->max_recv_sge);
	int err = check_inline(nic, cap->max_inline_data,
			       MAX_ENTRY_BYTES - header_bytes - INLINE_HEADER_BYTES);

	if (cap->max_recv_wr)
		cap->max_recv_wr =
			sn_max(depth_for(cap->max_recv_wr), BLOCK_BYTES / SGE_BYTES / slot_sges);
	cap->max_recv_sge = sn_min(slot_sges, SN_MAX_SGE);
	return err ? err : round_mlx5_sends(nic, header_bytes, cap);
}

/* Each SGE of a receive takes a descriptor, and EFA limits and rounds the number of descriptors. */
static int round_as_efa(struct sn_nic *nic, struct ibv_qp_cap *cap)
{
	uint32_t max_recv_wr = nic->profile->max_recv_wr / cap->max_recv_sge;

	if (cap->max_recv_wr > max_recv_wr)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_qp: cap.max_recv_wr is %u; with %u SGE%s the device's "
				 "limit is %u",
				 cap->max_recv_wr, cap->max_recv_sge,
				 sn_plural_s(cap->max_recv_sge), max_recv_wr);
	cap->max_send_wr = sn_round_up_pow2(cap->max_send_wr);
	cap->max_recv_wr = depth_for(cap->max_recv_wr * cap->max_recv_sge) / cap->max_recv_sge;
	return 0;
}

int sn_size_qp(struct sn_nic *nic, const struct sn_qp_params *params, struct ibv_qp_cap *granted)
{
	*granted = params->cap;
	if (params->srq)
		granted->max_recv_wr = granted->max_recv_sge = 0;

	int err = check_limits(nic, granted);

	if (!err && !granted->max_recv_sge && sn_profile_follows_efa(nic->profile))
		err = sn_refuse(nic, EINVAL,
				"ibv_create_qp: cap.max_recv_sge is 0; EFA's library divides by "
				"it, and would crash");
	/* The vendors' libraries grant just the SGEs that are asked for, even if that is none. */
	if (nic->profile->rounding == SN_ROUND_PLAIN)
		granted->max_send_sge = sn_max(granted->max_send_sge, 1);
	granted->max_recv_sge = sn_max(granted->max_recv_sge, 1);
	if (!err && nic->profile->rounding == SN_ROUND_MLX5)
		err = round_as_mlx5(nic, params, granted);
	if (!err)
		err = check_inline(nic, granted->max_inline_data, nic->profile->max_inline_bytes);
	if (!err && nic->profile->rounding == SN_ROUND_EFA)
		err = round_as_efa(nic, granted);
	if (!err && nic->profile->rounding == SN_ROUND_PLAIN)
		round_plainly(granted);
	if (params->srq)
		granted->max_recv_sge = 0;
	return err;
}

uint32_t sn_size_cq(const struct sn_profile *profile, uint32_t asked)
{
	return profile->rounding == SN_ROUND_EFA ? sn_round_up_pow2(asked)
						 : sn_round_up_pow2(asked + 1) - 1;
}

/* An entry of mlx5's SRQ is a power of two, and has a header of the size of one SGE. */
uint32_t sn_size_srq_sges(const struct sn_profile *profile, uint32_t asked)
{
	uint32_t sges = sn_max(asked, 1);

	return sn_profile_follows_mlx5(profile) ? sn_min(sn_round_up_pow2(sges + 1) - 1, SN_MAX_SGE)
						: sges;
}

uint32_t sn_size_srq(const struct sn_profile *profile, uint32_t asked)
{
	return profile->rounding == SN_ROUND_MLX5 ? sn_round_up_pow2(asked + 1) - 1
						  : sn_round_up_pow2(asked);
}

uint64_t sn_mlx5_qp_bytes(const struct sn_qp_params *params)
{
	const struct ibv_qp_cap *cap = &params->cap;
	uint64_t send_bytes =
		depth_for(cap->max_send_wr * mlx5_entry_bytes(mlx5_header_bytes(params), cap));

	if (params->srq)
		return send_bytes;
	return send_bytes + (uint64_t)depth_for(cap->max_recv_wr) *
				    sn_round_up_pow2(sn_max(cap->max_recv_sge, 1)) * SGE_BYTES;
}

uint64_t sn_mlx5_cq_bytes(uint32_t capacity)
{
	return (uint64_t)sn_round_up_pow2(capacity) * BLOCK_BYTES;
}

/*
 * libmlx5 doubles an SRQ if the device allows that, and each entry begins with a link of 16 bytes.
 */
uint64_t sn_mlx5_srq_bytes(const struct sn_profile *profile, uint32_t asked, uint32_t max_sge)
{
	uint32_t entries = 2 * asked < profile->max_srq_wr ? 2 * asked + 1 : asked + 1;

	return (uint64_t)sn_round_up_pow2(entries) * sn_round_up_pow2(max_sge + 1) * SGE_BYTES;
}
