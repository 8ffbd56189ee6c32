/* The verbs that query a device, its port and its clock. */
#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "softnic/os/clock.h"
#include "verbs_provider/context.h"
#include "verbs_provider/entry.h"

/* The codes of 4 lanes at 25 Gb/s, and of one virtual lane. */
enum {
	WIDTH_4X = 2,
	SPEED_EDR = 32,
	ONE_VL = 1
};

/* The device's clock is CLOCK_MONOTONIC, and a tick is a nanosecond. */
enum {
	CLOCK_KHZ = 1000000
};

enum {
	ODP_MESSAGES = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
	ODP_UC = ODP_MESSAGES | IBV_ODP_SUPPORT_WRITE,
	ODP_RC = ODP_UC | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC
};

static unsigned int device_cap_flags_of(const struct sn_profile *profile)
{
	return profile->device_cap_flags |
	       (sn_profile_can(profile, SN_CAN_RESIZE_SRQ) ? IBV_DEVICE_SRQ_RESIZE : 0);
}

static struct ibv_device_attr device_attr_of(const struct sn_profile *profile, uint64_t guid)
{
	return (struct ibv_device_attr){
		.fw_ver = PACKAGE_VERSION,
		.node_guid = htobe64(guid),
		.sys_image_guid = htobe64(guid),
		.max_mr_size = profile->max_mr_bytes,
		.page_size_cap = -(uint64_t)getpagesize(),
		.vendor_id = profile->vendor_id,
		.vendor_part_id = profile->part_id,
		.hw_ver = profile->hw_version,
		.max_qp = (int)profile->max_qp,
		.max_qp_wr = (int)profile->max_send_wr,
		.device_cap_flags = device_cap_flags_of(profile),
		.max_sge = (int)profile->max_send_sge,
		.max_sge_rd = (int)profile->max_rdma_sge,
		.max_cq = (int)profile->max_cq,
		.max_cqe = (int)profile->max_cqe,
		.max_mr = (int)profile->max_mr,
		.max_mw = (int)profile->max_mw,
		.max_pd = (int)profile->max_pd,
		.max_qp_rd_atom = (int)profile->max_read_depth,
		.max_res_rd_atom = (int)(profile->max_read_depth * profile->max_qp),
		.max_qp_init_rd_atom = (int)profile->max_read_depth,
		/* Atomics are also atomic against the CPU, but hardware promises no such thing. */
		.atomic_cap = profile->max_read_depth ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
		.max_ah = (int)profile->max_ah,
		.max_srq = (int)profile->max_srq,
		.max_srq_wr = (int)profile->max_srq_wr,
		.max_srq_sge = profile->max_srq ? (int)profile->max_recv_sge : 0,
		.max_mcast_grp = (int)profile->max_mcast_groups,
		.max_mcast_qp_attach = (int)profile->max_mcast_qps,
		.max_total_mcast_qp_attach =
			(int)(profile->max_mcast_groups * profile->max_mcast_qps),
		.max_pkeys = sn_profile_pkey_count(profile),
		.local_ca_ack_delay = profile->min_ack_timeout,
		.phys_port_cnt = 1,
	};
}

int sn_verbs_query_device_ex(struct ibv_context *context,
			     const struct ibv_query_device_ex_input *input,
			     struct ibv_device_attr_ex *attr, size_t attr_bytes)
{
	const struct sn_profile *profile = sn_device_of(context)->nic.profile;
	struct ibv_device_attr_ex full_attr = {
		.orig_attr = device_attr_of(profile, sn_device_of(context)->config->guid),
		.phys_port_cnt_ex = 1
	};

	if ((input && input->comp_mask) || attr_bytes < sizeof(attr->orig_attr))
		return EINVAL;

	int err = sn_call_check_unlocked(context, SN_CALL_QUERY_DEVICE);

	/* ibv_query_gid_table() begins by querying the device, and then reads sysfs. */
	if (!err)
		err = sn_call_check_unlocked(context, SN_CALL_QUERY_GID_TABLE);
	if (err)
		return err;
	if (sn_profile_can(profile, SN_CAN_PAGE))
		full_attr.odp_caps =
			(struct ibv_odp_caps){ IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
					       { ODP_RC, ODP_UC, ODP_MESSAGES } };
	if (sn_profile_can(profile, SN_CAN_PAGE) && !sn_profile_can(profile, SN_CAN_PAGE_ANY_QP)) {
		full_attr.odp_caps.per_transport_caps.uc_odp_caps = 0;
		full_attr.odp_caps.per_transport_caps.ud_odp_caps = IBV_ODP_SUPPORT_SEND;
	}
	full_attr.max_dm_size = profile->max_dm_bytes;
	if (sn_profile_can(profile, SN_CAN_TIMESTAMP)) {
		full_attr.completion_timestamp_mask = UINT64_MAX;
		full_attr.hca_core_clock = CLOCK_KHZ;
	}
	full_attr.device_cap_flags_ex = full_attr.orig_attr.device_cap_flags;
	if (sn_profile_can(profile, SN_CAN_FLUSH)) {
		full_attr.device_cap_flags_ex |= SN_IBV_DEVICE_FLUSH_GLOBAL |
						 SN_IBV_DEVICE_FLUSH_PERSISTENT |
						 SN_IBV_DEVICE_ATOMIC_WRITE;
		full_attr.odp_caps.per_transport_caps.rc_odp_caps |=
			SN_IBV_ODP_SUPPORT_FLUSH | SN_IBV_ODP_SUPPORT_ATOMIC_WRITE;
	}
	/* The program's struct may be older or newer than ours. */
	memset(attr, 0, attr_bytes);
	memcpy(attr, &full_attr, sn_min(attr_bytes, sizeof(full_attr)));
	return 0;
}

int sn_verbs_query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	struct sn_device *device = sn_device_of(context);
	int err = sn_call_check_unlocked(context, SN_CALL_QUERY_RT_VALUES);

	if (err)
		return err;
	if (!sn_profile_can(device->nic.profile, SN_CAN_TIMESTAMP))
		return sn_fail_with(EOPNOTSUPP);
	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK &&
	    sn_profile_follows_mlx5(device->nic.profile)) {
		sn_device_enter(device);
		sn_log_warn(&device->nic,
			    "ibv_query_rt_values_ex: comp_mask, %#x, has unknown flags",
			    values->comp_mask);
		sn_device_leave(device);
		return sn_fail_with(EINVAL);
	}
	values->comp_mask &= IBV_VALUES_MASK_RAW_CLOCK;
	/* As on ConnectX, all the ticks are in tv_nsec. */
	if (values->comp_mask)
		values->raw_clock = (struct timespec){ .tv_nsec = (long)sn_clock_ns() };
	return 0;
}

int sn_verbs_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	struct sn_device *device = sn_device_of(context);
	struct sn_nic *nic = &device->nic;
	int err = sn_call_enter(context, SN_CALL_QUERY_PORT);

	sn_device_follow_interfaces(device);

	const struct sn_port_traits *traits = &nic->profile->port;
	bool is_down = nic->is_port_down;
	struct ibv_port_attr full_attr = {
		.state = is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = traits->fixed_mtu ?: sn_mtu_from_bytes(nic->gids->active_mtu_bytes),
		.gid_tbl_len = (int)traits->gid_table_len,
		.port_cap_flags = traits->cap_flags,
		.max_msg_sz = nic->profile->max_message_bytes,
		.bad_pkey_cntr = nic->counters.bad_pkey,
		.qkey_viol_cntr = nic->counters.bad_qkey,
		.pkey_tbl_len = sn_profile_pkey_count(nic->profile),
		.lid = sn_gids_lid(nic->gids),
		.sm_lid = sn_profile_is_ib(nic->profile) ? SN_SM_LID : 0,
		.lmc = traits->lmc,
		.max_vl_num = ONE_VL,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = is_down ? SN_PHYS_DISABLED : SN_PHYS_LINK_UP,
		.link_layer = traits->link_layer,
		.flags = traits->flags |
			 (nic->gids->port.is_grh_required ? IBV_QPF_GRH_REQUIRED : 0),
	};

	if (!err && port != 1)
		err = sn_refuse(nic, EINVAL, "ibv_query_port: port_num is %u; the only port is 1",
				port);
	sn_device_leave(device);
	/* libibverbs has zeroed the later fields, whose number depends on its release. */
	if (!err)
		memcpy(attr, &full_attr, offsetof(struct ibv_port_attr, port_cap_flags2));
	return sn_fail_with(err);
}
