/* The process's configuration, and the verbs that this folder implements for libibverbs. */
#ifndef VERBS_PROVIDER_OPS_H
#define VERBS_PROVIDER_OPS_H

#include "softnic/device/table.h"
#include "verbs_provider/private_abi.h"

/* The configuration is loaded before any device is listed, and does not change from then on. */
extern struct sn_process_config sn_config;

/* What the provider registers with libibverbs. */
extern const struct sn_driver sn_driver;

/*
 * Declare sn_verbs_OP(), which has the contract of the libibverbs function ibv_OP(). The caller
 * holds no lock. The exceptions are free_context, which ends ibv_close_device(), and async_event
 * and cq_event, which libibverbs calls after it has read an event.
 */
#define SN_OP(op) __typeof__(*((struct sn_verbs_ops *)NULL)->op) sn_verbs_##op

SN_OP(free_context);
SN_OP(query_device_ex);
SN_OP(query_port);
SN_OP(async_event);
SN_OP(alloc_pd);
SN_OP(dealloc_pd);
SN_OP(reg_mr);
SN_OP(dereg_mr);
SN_OP(create_ah);
SN_OP(destroy_ah);
SN_OP(create_cq);
SN_OP(destroy_cq);
SN_OP(poll_cq);
SN_OP(req_notify_cq);
SN_OP(cq_event);
SN_OP(create_qp);
SN_OP(destroy_qp);
SN_OP(modify_qp);
SN_OP(query_qp);
SN_OP(query_qp_data_in_order);
SN_OP(create_srq);
SN_OP(create_srq_ex);
SN_OP(destroy_srq);
SN_OP(modify_srq);
SN_OP(query_srq);
SN_OP(post_srq_recv);
SN_OP(attach_mcast);
SN_OP(detach_mcast);
SN_OP(alloc_td);
SN_OP(dealloc_td);
SN_OP(alloc_parent_domain);
SN_OP(rereg_mr);
SN_OP(advise_mr);
SN_OP(alloc_mw);
SN_OP(dealloc_mw);
SN_OP(bind_mw);
SN_OP(create_cq_ex);
SN_OP(resize_cq);
SN_OP(create_qp_ex);
SN_OP(query_rt_values);
SN_OP(open_xrcd);
SN_OP(alloc_dm);
SN_OP(reg_dmabuf_mr);
SN_OP(post_send);
SN_OP(post_recv);

#undef SN_OP

#endif
