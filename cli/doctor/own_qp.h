/*
 * RC queue pairs of softnic0 that are connected to themselves, for the probe and the benchmark's
 * programs. A failure ends the program.
 */
#ifndef CLI_DOCTOR_OWN_QP_H
#define CLI_DOCTOR_OWN_QP_H

#include <err.h>
#include <infiniband/verbs.h>

#include "softnic/host/names.h"
#include "softnic/util/util.h"

struct own_device {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	union ibv_gid gid;
	uint16_t lid;
	enum ibv_mtu mtu;
};

/* Return @object, or end the program with the name of @call and errno if it is NULL. */
static inline void *must(void *object, const char *call)
{
	if (!object)
		err(1, "%s", call);
	return object;
}

/* Return softnic0 from the list of libibverbs, or end the program if it is not listed. */
static inline struct ibv_device *find_own_device(void)
{
	for (struct ibv_device **at = must(ibv_get_device_list(NULL), "ibv_get_device_list"); *at;
	     at++)
		if (!strcmp(ibv_get_device_name(*at), SN_FIRST_DEVICE_NAME))
			return *at;
	errx(1, "libibverbs does not list " SN_FIRST_DEVICE_NAME);
}

/* Open @listed with a PD and a CQ of one entry. A failure ends the program. */
static inline struct own_device open_own_device(struct ibv_device *listed)
{
	struct ibv_context *context = must(ibv_open_device(listed), "ibv_open_device");
	struct own_device device = {
		.pd = must(ibv_alloc_pd(context), "ibv_alloc_pd"),
		.cq = must(ibv_create_cq(context, 1, NULL, NULL, 0), "ibv_create_cq"),
	};
	struct ibv_port_attr port;

	if (ibv_query_port(context, 1, &port) || ibv_query_gid(context, 1, 0, &device.gid))
		errx(1, "cannot query the port");
	device.lid = port.lid;
	device.mtu = port.active_mtu;
	return device;
}

/*
 * Move the new RC QP @qp to RTS, with the QP @peer_qpn of the same @device as its peer. It accepts
 * WRITEs. A failure ends the program.
 */
static inline void connect_qp_to(const struct own_device *device, struct ibv_qp *qp,
				 uint32_t peer_qpn)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .ah_attr = { .grh.dgid = device->gid,
						 .dlid = device->lid,
						 .is_global = 1,
						 .port_num = 1 },
				    .path_mtu = device->mtu,
				    .dest_qp_num = peer_qpn,
				    .timeout = 14,
				    .retry_cnt = 7 };

	for (size_t i = 0; i < SN_ARRAY_SIZE(steps); i++) {
		attr.qp_state = steps[i].state;
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask))
			err(1, "ibv_modify_qp");
	}
}

/*
 * Return a new RC QP of @device in RTS that is its own peer, and accepts WRITEs. Each of its queues
 * holds one request. A failure ends the program.
 */
static inline struct ibv_qp *connect_own_qp(const struct own_device *device)
{
	struct ibv_qp_init_attr init = { .send_cq = device->cq,
					 .recv_cq = device->cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = must(ibv_create_qp(device->pd, &init), "ibv_create_qp");

	connect_qp_to(device, qp, qp->qp_num);
	return qp;
}

#endif
