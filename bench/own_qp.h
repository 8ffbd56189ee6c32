/* RC queue pairs that are connected to themselves, for the programs of the benchmark. */
#ifndef BENCH_OWN_QP_H
#define BENCH_OWN_QP_H

#include <err.h>
#include <infiniband/verbs.h>

struct own_device {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	union ibv_gid gid;
};

static inline struct own_device open_own_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = list && list[0] ? ibv_open_device(list[0]) : NULL;
	struct own_device device = { .pd = context ? ibv_alloc_pd(context) : NULL,
				     .cq = context ? ibv_create_cq(context, 1, NULL, NULL, 0)
						   : NULL };

	if (!device.pd || !device.cq || ibv_query_gid(context, 1, 0, &device.gid))
		err(1, "cannot open the device");
	ibv_free_device_list(list);
	return device;
}

/* Each of its queues holds one request. */
static inline struct ibv_qp *connect_own_qp(const struct own_device *device)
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
	struct ibv_qp_init_attr init = { .send_cq = device->cq,
					 .recv_cq = device->cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(device->pd, &init);

	if (!qp)
		err(1, "ibv_create_qp");

	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = { .grh.dgid = device->gid, .is_global = 1, .port_num = 1 },
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.timeout = 14
	};

	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		attr.qp_state = steps[i].state;
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask))
			err(1, "ibv_modify_qp");
	}
	return qp;
}

#endif
