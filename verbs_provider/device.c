#include "verbs_provider/device.h"

#include "verbs_provider/context.h"

#define OP(op) .op = sn_verbs_##op

const struct sn_driver sn_driver = {
	.context_bytes = sizeof(struct sn_context),
	.open_context = sn_context_open,
	.ops = {
		OP(free_context),
		OP(query_device_ex),
		OP(query_port),
		OP(async_event),
		OP(alloc_pd),
		OP(dealloc_pd),
		OP(reg_mr),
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
		OP(post_send),
		OP(post_recv),
	},
};
