#include "verbs_provider/ops.h"

#include "verbs_provider/command_fds.h"
#include "verbs_provider/context.h"

static int open_context(struct ibv_context *ibv)
{
	int err = sn_context_open(ibv);

	if (!err)
		sn_command_fds_add(ibv->cmd_fd);
	return err;
}

#define OP(op) .op = sn_verbs_##op

const struct sn_driver sn_driver = {
	.context_bytes = sizeof(struct sn_context),
	.open_context = open_context,
	.ops = {
		OP(free_context),
		OP(query_device_ex),
		OP(query_port),
		OP(async_event),
		OP(alloc_pd),
		OP(dealloc_pd),
		OP(reg_mr),
		OP(reg_mr_ex),
		OP(dereg_mr),
		OP(create_ah),
		OP(destroy_ah),
		OP(create_cq),
		OP(destroy_cq),
		OP(poll_cq),
		OP(req_notify_cq),
		OP(cq_event),
		OP(create_qp),
		OP(destroy_qp),
		OP(modify_qp),
		OP(query_qp),
		OP(query_qp_data_in_order),
		OP(create_srq),
		OP(create_srq_ex),
		OP(destroy_srq),
		OP(modify_srq),
		OP(query_srq),
		OP(post_srq_recv),
		OP(attach_mcast),
		OP(detach_mcast),
		OP(alloc_td),
		OP(dealloc_td),
		OP(alloc_parent_domain),
		OP(rereg_mr),
		OP(advise_mr),
		OP(alloc_mw),
		OP(dealloc_mw),
		OP(bind_mw),
		OP(create_cq_ex),
		OP(resize_cq),
		OP(create_qp_ex),
		OP(query_rt_values),
		OP(open_xrcd),
		OP(alloc_dm),
		OP(free_dm),
		OP(reg_dm_mr),
		OP(reg_dmabuf_mr),
		OP(post_send),
		OP(post_recv),
	},
};
